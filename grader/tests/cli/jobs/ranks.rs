//! Jobs of many ranks, on PyTorch's own process groups.

use super::{Project, case, says, text_of};
use needs::needs;
use serde_json::Value;

const MIB: u64 = 1 << 20;
const EIGHT: &str = "torchrun --nproc-per-node 8";

/// The first word of `rest` that ends in .py is one of the test scripts.
fn ask(rest: &str) -> Value {
    let project = Project::with_pytorch();
    let script = rest.split(' ').find(|word| word.ends_with(".py")).unwrap();
    project.copy(&case("launches").join(script), script);
    project.run(&format!("why {rest}")).json()
}

fn ranks_of(answer: &Value) -> Vec<u64> {
    answer["ranks"].as_array().unwrap().iter().map(|it| it["rank"].as_u64().unwrap()).collect()
}

#[track_caller]
fn is_steady(answer: &Value) {
    assert_eq!(answer["verdict"], "steady", "{}", text_of(answer));
}

/// The figures are those of PyTorch alone, as rank 0 of 8 on the null runtime.
#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn ddp_and_fsdp_have_the_peaks_that_they_have_with_no_probe() {
    let ddp = ask(&format!("--json --gpu rtx3090 -- {EIGHT} ddp.py"));
    is_steady(&ddp);
    assert_eq!(ddp["summary"]["peak_allocated"], 2_589_197_312_u64);
    assert_eq!(ranks_of(&ddp), [0, 1]);
    says(
        &ddp,
        &["It has 8 ranks. Ranks 0 and 1 were run", "768 MiB  DDP's buckets", "for NCCL's buffers"],
    );

    let fsdp = ask(&format!("--json --rank 5 -- {EIGHT} fsdp.py"));
    is_steady(&fsdp);
    assert_eq!(fsdp["summary"]["peak_allocated"], 2_502_509_568_u64);
    assert_eq!(ranks_of(&fsdp), [0, 1, 5]);
    says(&fsdp, &["This is rank 5.", "a gathered block of FSDP's parameters"]);
    says(&fsdp, &["this rank's shard of FSDP's parameters"]);
    assert_eq!(fsdp["lesson"], Value::Null);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn the_last_rank_runs_if_it_has_code_of_its_own() {
    let answer = ask("--json --steps 12 -- torchrun --nproc-per-node 4 last_rank.py");
    assert_eq!(ranks_of(&answer), [0, 1, 3]);
    says(&answer, &["This is rank 3.", "device 3 grows 4 MiB a step", "outputs[*]"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn small_collectives_have_values() {
    is_steady(&ask("--json -- torchrun --nnodes 2 --nproc-per-node 4 collectives.py"));
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn what_a_rank_puts_on_anothers_gpu_is_counted_there() {
    let answer = ask("--json --steps 5 --gpu t4 -- torchrun --nproc-per-node 4 resume_on_rank0.py");
    says(
        &answer,
        &["Rank 1 reserves 66 MiB on GPU 0", "saved['model'][*]", "With 3 ranks doing so"],
    );
    // Each of the three has a context there, of 130 MiB on this card.
    says(&answer, &["588 MiB for the other ranks"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_pipeline_runs_one_rank_for_each_stage() {
    let answer = ask(&format!("--json -- {EIGHT} schemes.py pipeline"));
    is_steady(&answer);
    assert_eq!(ranks_of(&answer), [0, 4]);
    assert_eq!(answer["rank"], 4);
    assert_eq!(answer["peak_split"]["parameters"], 3 * 8 * MIB);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_fault_on_any_rank_is_the_jobs_verdict() {
    let project = Project::with_pytorch();
    let with = |line: &str| {
        let code = format!(
            "import os, torch, torch.distributed as dist
def work(rank):
    dist.init_process_group('nccl', rank=rank, world_size=4)
    torch.cuda.set_device(rank)
    kept = [torch.ones(1 << (26 - 8 * rank), device='cuda')]
    for step in range(6):
        if rank: {line}
        dist.all_reduce(torch.ones(1, device='cuda'))
if __name__ == '__main__': torch.multiprocessing.spawn(work, nprocs=4)"
        );
        project.write("train.py", code);
        project.run("why train.py --json").json()
    };
    says(&with("kept.append(kept[0] + 1)"), &["✗ grows", "This is rank 1.", "train.py:7"]);
    says(
        &with("1 / (3 - step)"),
        &["✗ crashed: ZeroDivisionError", "This is rank 1.", "train.py:7"],
    );
    says(&with("os.abort()"), &["✗ crashed: Python died of a fault", "train.py:7"]);
}

/// A block has 4,104 KiB. The save gathers one kind of its state at a time, from a copy of this rank's eighth.
#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn the_first_fsdp_saves_and_loads_its_optimizer() {
    let answer = ask(&format!("--json -- {EIGHT} fsdp_checkpoints.py"));
    is_steady(&answer);
    let output = answer["output"].as_str().unwrap();
    assert!(output.contains("True FULL_STATE_DICT takes 4617 KiB"), "{output}");
}

/// The figures are those of PyTorch alone on the null runtime.
#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn data_parallel_has_a_peak_on_each_gpu_that_the_script_names() {
    let answer = ask("data_parallel.py --json --gpu rtx3090");
    is_steady(&answer);
    assert_eq!(answer["summary"]["peak_allocated"], 813_919_232);
    says(&answer, &["320 MiB  on GPU 2", "for NCCL's buffers", "Addmm at data_parallel.py:22"]);
}

#[needs(pytorch)]
#[test]
fn a_script_that_finds_too_few_gpus_is_told_of_the_option() {
    let project = Project::with_pytorch();
    project.write("train.py", "import torch\nassert torch.cuda.device_count() >= 4");
    let answer = project.run("why train.py --json --gpus 2").json();
    says(&answer, &["✗ crashed", "was told 2. `--gpus`"]);
}

#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn library_launchers_and_other_schemes_run_unchanged() {
    let accelerate = "accelerate launch --num_processes 8 --use_fsdp --mixed_precision bf16";
    let jobs = [
        (format!("--json -- {accelerate} --fsdp_version 2 trainer.py"), "a gathered block"),
        (format!("--json -- {accelerate} trainer.py"), "It has 8 ranks"),
        (format!("--json -- {EIGHT} schemes.py fsdp1"), "32 MiB  whole gradients"),
        (format!("--json -- {EIGHT} schemes.py zero"), "DDP's buckets"),
        (
            "--json -- torchrun --nnodes 64 --nproc-per-node 8 schemes.py mesh".to_owned(),
            "It has 512 ranks",
        ),
        ("lightning_ddp.py --json".to_owned(), "DDP's buckets"),
        ("--json -- deepspeed --num_gpus 8 deepspeed_zero.py 2".to_owned(), "It has 8 ranks"),
        ("--json -- deepspeed --num_gpus 8 deepspeed_zero.py 3".to_owned(), "It has 8 ranks"),
    ];
    for (job, words) in &jobs {
        let answer = ask(job);
        is_steady(&answer);
        says(&answer, &[words]);
    }
    // Its next evaluation is far beyond those steps.
    let answer = ask(&format!("--json --steps 4 -- {EIGHT} small_gpt.py 1"));
    says(&answer, &["? unknown", "if step % 2000 == 0", "DDP's buckets", "torch.compile at"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_scheme_has_a_lesson_only_where_it_holds_more_than_it_needs() {
    for (job, lesson) in [
        ("copies.py ddp", "two_replicas"),
        ("copies.py ddp views", "more_cards"),
        ("copies.py ddp views zero", ""),
        ("copies.py fsdp1", "sharded_model"),
        ("copies.py fsdp1 layers no_sync", "long_accumulation"),
        ("copies.py fsdp1 layers", ""),
        ("copies.py fsdp2", "sharded_model"),
        ("copies.py fsdp2 layers no_sync", "long_accumulation"),
        ("copies.py fsdp2 layers sgd built_whole", "first_and_last_minute"),
        ("copies.py fsdp2 layers sgd saved_whole", "first_and_last_minute"),
        ("copies.py fsdp2 layers", ""),
        ("splits.py gpipe", "four_stages"),
        ("splits.py 1f1b", ""),
        ("splits.py gathered", "wide_head"),
        ("splits.py split", ""),
    ] {
        // A pipeline runs all its ranks, and the other schemes only two.
        let ranks = if job.starts_with("splits") { 2 } else { 8 };
        let answer = ask(&format!("--json -- torchrun --nproc-per-node {ranks} {job}"));
        is_steady(&answer);
        let page = answer["lesson"]["page"].as_str().unwrap_or_default();
        let slug = page.trim_start_matches("book/src/exercises/").trim_end_matches(".md");
        assert_eq!(slug, lesson, "{job}");
    }
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn ddp_rebuilds_its_buckets_after_micro_batches_without_a_reduction() {
    let answer = ask("--json -- torchrun --nproc-per-node 2 copies.py ddp views no_sync");
    is_steady(&answer);
    says(&answer, &["DDP's buckets"]);
}
