//! The scripts of `pytorch/test_scripts`, and those of the reports that the course began with.

use super::{Project, case, has_no_caveats, holders_add_up, read_json, says, text_of};
use crate::workbook::{Output, files_in};
use needs::needs;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;

fn folders() -> Vec<PathBuf> {
    let expectations =
        files_in(&case("scripts")).into_iter().filter(|it| it.ends_with("expect.json"));
    let mut folders = Vec::from_iter(expectations.map(|path| path.parent().unwrap().to_owned()));
    folders.sort();
    assert!(folders.len() >= 19);
    folders
}

fn ask(project: &Project, script: &Path, flags: &str) -> Value {
    project.copy(script, "train.py");
    let answer = project.run(&format!("why train.py --json {flags}")).expect(0, &[]).json();
    holders_add_up(&answer);
    answer
}

/// `recorded` is the peak of `train.py` with no probe, on the pinned PyTorch. Another release may
/// take other buffers, so where it differs, the bare script runs on that release too.
#[track_caller]
fn has_the_bare_peak(project: &Project, answer: &Value, recorded: &Value) {
    const BARE: &str = "import runpy, torch; \
        runpy.run_path('train.py', run_name='__main__'); print(torch.cuda.max_memory_allocated())";
    let peak = &answer["summary"]["peak_allocated"];
    if peak == recorded || std::env::var_os("TEST_PYTHON").is_none() {
        return assert_eq!(peak, recorded, "{}", text_of(answer));
    }
    let mut python = Command::new(project.python.as_ref().unwrap());
    python.args(["-c", BARE]).current_dir(&project.root).env("LD_PRELOAD", project.null_runtime());
    python.env("CUBLAS_WORKSPACE_CONFIG", ":0:0").env("CUBLASLT_WORKSPACE_SIZE", "0");
    let printed = Output::of(&mut python).expect(0, &[]).stdout;
    assert_eq!(Some(&*peak.to_string()), printed.lines().last(), "{}", text_of(answer));
}

#[needs(pytorch)]
#[test]
fn each_buggy_script_gets_its_verdict_holder_line_and_peak() {
    let project = Project::with_pytorch();
    for folder in crate::stock::sample(folders()) {
        let expect = read_json(&folder.join("expect.json"));
        let answer = ask(&project, &folder.join("buggy.py"), "");
        let text = text_of(&answer);
        let context = format!("{}:\n{text}", folder.display());

        // With no reference, a needless peak is explained, but is no verdict.
        let verdict = expect["kind"].as_str().unwrap().replace("peak", "steady");
        if expect["note"].as_str().is_some_and(|note| note.contains("with the collector off")) {
            let [fixed, most] = ["peak_fixed", "peak_buggy"].map(|it| expect[it].as_u64().unwrap());
            let peak = answer["summary"]["peak_allocated"].as_u64().unwrap();
            assert!((2 * fixed..=most).contains(&peak), "{context}");
            says(&answer, &["cycle"]);
        } else {
            assert_eq!(answer["verdict"], verdict, "{context}");
            has_the_bare_peak(&project, &answer, &expect["peak_buggy"]);
        }
        let mut names = expect["named_as"].as_array().unwrap().iter();
        assert!(names.any(|name| text.contains(name.as_str().unwrap())), "{context}");
        let mut lines = expect["lines"].as_array().unwrap().iter();
        assert!(lines.any(|line| text.contains(&format!("train.py:{line}  "))), "{context}");
        has_no_caveats(&answer);
    }
}

#[needs(pytorch)]
#[test]
fn fixed_scripts_are_steady_and_have_their_peaks() {
    let project = Project::with_pytorch();
    for folder in crate::stock::sample(folders()) {
        let expect = read_json(&folder.join("expect.json"));
        let answer = ask(&project, &folder.join("fixed.py"), "");
        let context = format!("{}:\n{}", folder.display(), text_of(&answer));
        has_the_bare_peak(&project, &answer, &expect["peak_fixed"]);
        let growth = &answer["summary"]["growth_per_step"];
        let note = expect["note"].as_str().unwrap_or_default();
        let rightly_grows = note.contains(&format!("rightly grows {growth} bytes"));
        assert_eq!(answer["verdict"], if rightly_grows { "grows" } else { "steady" }, "{context}");
    }
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn the_first_reports_are_explained_with_their_own_lessons() {
    let project = Project::with_pytorch();
    for (folder, flags, verdict, words) in [
        (
            "01_lost_detach",
            "",
            "grows",
            ["worn_total (in train) → grad_fn → Linear", "+= worn_error"],
        ),
        ("02_stored_output", "", "grows", ["ctx.output.grad_fn leads back", "ctx.output = output"]),
        // Its verdict depends on when Python's collector runs.
        ("03_lingering_scheduler", "", "", ["lr_lambdas[*].__self__", "collector can free"]),
        ("04_model_churn", "", "out_of_memory", ["more was wanted by backward", "after 36 steps"]),
        ("16_traced_replicas", "--gpus 2", "grows", ["host heap grows", "_loader.eval_cache"]),
    ] {
        let answer = ask(&project, &case(&format!("reports/{folder}.py")), flags);
        assert!(verdict.is_empty() || answer["verdict"] == verdict, "{}", text_of(&answer));
        says(&answer, &words);
        assert_eq!(answer["lesson"]["page"], format!("book/src/exercises/{}.md", &folder[3..]));
    }
}

/// The script has printed PyTorch's own peak as its last line.
#[track_caller]
fn has_the_printed_peak(answer: &Value) {
    let peak = &answer["summary"]["peak_allocated"];
    assert!(
        answer["output"].as_str().unwrap().trim_end().ends_with(&format!("peak {peak}")),
        "{answer}"
    );
}

#[needs(peft)]
#[test]
fn library_lora_on_a_7b_llama() {
    let project = Project::with_pytorch();
    let answer =
        ask(&project, &case("libraries/llama_lora.py"), "--gpu-memory 24GiB --memory-limit 2GiB");
    says(&answer, &["✓ steady", "It fits in 24 GiB"]);
    has_the_printed_peak(&answer);
    // Rank 8 on two matrices of 4,096 squared in each of 32 layers, in f32.
    let adapters = 32 * 2 * 2 * 8 * 4096 * 4;
    assert_eq!(answer["peak_split"]["parameters"], 6_738_415_616_u64 * 2 + adapters);
    assert_eq!(answer["peak_split"]["optimizer_state"], 2 * adapters);
}

#[needs(accelerate)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn library_trainer_with_workers_and_checkpoints() {
    let project = Project::with_pytorch();
    project.write("checkpoints/checkpoint-1/model.safetensors", "mine");
    let answer = ask(&project, &case("libraries/trainer.py"), "--timeout 600");
    says(&answer, &["✓ steady", "16 steps, each an update of the optimizer"]);
    assert!(answer["output"].as_str().unwrap().contains("saved"));
    let kept = project.root.join("checkpoints/checkpoint-1/model.safetensors");
    assert_eq!(std::fs::read(&kept).unwrap(), b"mine");
    assert_eq!(files_in(&project.root.join("checkpoints")), [kept]);
}

#[needs(transformers)]
#[test]
fn library_generation_with_a_model_from_the_hub() {
    let project = Project::with_pytorch();
    let answer = ask(&project, &case("libraries/generate.py"), "--timeout 600");
    says(&answer, &["✓ steady", "20 steps, each a token", "as a KV cache does"]);
    // A key and a value of 768 floats in each of six layers, and a few indices.
    let growth = answer["summary"]["growth_per_step"].as_u64().unwrap();
    assert!((0..64).contains(&(growth - 6 * 2 * 768 * 4)), "{growth}");
}

#[needs(torchvision)]
#[test]
fn library_resnet_in_mixed_precision() {
    let project = Project::with_pytorch();
    let answer = ask(&project, &case("libraries/resnet.py"), "");
    says(&answer, &["✓ steady", "With `cudnn.benchmark`"]);
    has_the_printed_peak(&answer);
    assert_eq!(answer["peak_split"]["parameters"], 11_689_512 * 4);
}

#[needs(lightning)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn library_lightning_module_that_keeps_its_outputs() {
    let project = Project::with_pytorch();
    let answer = ask(&project, &case("libraries/lightning_module.py"), "");
    says(&answer, &["✗ grows", "noisy_outputs[*] → grad_fn", "train.py:18  "]);
}

/// Each line that the chapter quotes is still printed, with the workspaces as a reader has them.
#[needs(peft)]
#[test]
fn library_examples_of_the_book_are_current() {
    let project = Project::with_pytorch();
    let chapter = std::fs::read_to_string(case("../../book/src/reading-why.md")).unwrap();
    let examples = Vec::from_iter(chapter.split("$ leaklings why ").skip(1));
    assert_eq!(examples.len(), 3);
    for example in examples {
        let (arguments, rest) = example.split_once('\n').unwrap();
        let path = arguments.split(' ').next().unwrap();
        let folder = if path.contains('/') { "../.." } else { "../../book/src/jobs" };
        project.copy(&case(folder).join(path), path);
        let mut command = project.command(&format!("why {arguments}"));
        command.env_remove("CUBLAS_WORKSPACE_CONFIG").env_remove("CUBLASLT_WORKSPACE_SIZE");
        let printed = Output::of(&mut command).stdout;
        for line in rest.lines().take_while(|line| *line != "```").filter(|line| *line != "…") {
            assert!(printed.contains(line), "no {line:?} in:\n{printed}");
        }
    }
}
