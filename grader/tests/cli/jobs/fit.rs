//! Named cards, and whether a job fits one.

use super::{Project, says, text_of};
use needs::needs;
use serde_json::{Value, json};

const MIB: u64 = 1 << 20;

fn taking(mib: u64) -> String {
    format!("\nbig = torch.empty({mib} << 20, dtype=torch.uint8, device='cuda')")
}

#[track_caller]
fn answers(answer: &Value, expected: &str) {
    assert_eq!(answer["fit"]["answer"], expected, "{}", text_of(answer));
}

#[needs(pytorch)]
#[test]
fn the_context_counts_and_a_close_call_is_unknown() {
    let project = Project::with_pytorch();
    let ask = |mib| project.ask(&taking(mib), "--gpu rtx3090 --gpu-memory 24GiB");
    let answer = ask(24 * 1024 - 60);
    answers(&answer, "does_not_fit");
    assert_eq!(answer["fit"]["available"], 24 * 1024 * MIB);
    let context = answer["fit"]["needs"].as_u64().unwrap() / MIB - (24 * 1024 - 60);
    says(&answer, &["It does not fit in 24 GiB", &format!("{} MiB too much", context - 60)]);

    // On either side of the usual context, but within what has been seen.
    for (mib, verdict) in [(context - 10, "out_of_memory"), (context + 10, "steady")] {
        let answer = ask(24 * 1024 - mib);
        answers(&answer, "unknown");
        assert_eq!(answer["verdict"], verdict);
        says(&answer, &["too close to call", "it takes 24 GiB: 10 MiB"]);
    }
}

#[needs(pytorch)]
#[test]
fn a_cache_that_fills_the_card_is_no_close_call() {
    let code = "
for mib in range(1000, 2000, 10):
    torch.empty(mib << 20, dtype=torch.uint8, device='cuda')";
    let answer = Project::with_pytorch().ask(code, "--gpu t4 --steps 100");
    let [needs, available] = ["needs", "available"].map(|it| answer["fit"][it].as_u64().unwrap());
    assert!(available - needs < 200 * MIB, "a larger context would leave too little");
    answers(&answer, "fits");
    says(&answer, &["Less may do, since 12.4 GiB of that is PyTorch's cache."]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn what_grows_with_no_end_in_sight_is_not_said_to_fit() {
    let code = "\nkept = []\nwhile True:\n    kept.append(torch.ones(1 << 20, device='cuda'))";
    let project = Project::with_pytorch();
    let answer = project.ask(code, "--gpu h100");
    answers(&answer, "unknown");
    says(&answer, &["It fits so far, but it grows."]);
    assert_eq!(project.ask(code, "")["fit"], json!(null));
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_card_has_its_own_kernels_and_properties() {
    let project = Project::with_pytorch();
    let code = "
print(torch.cuda.get_device_name(), torch.cuda.get_device_capability(), torch.cuda.is_bf16_supported(False))
query = torch.empty(1, 32, 4096, 64, dtype=torch.half, device='cuda', requires_grad=True)
key = torch.empty(1, 4, 4096, 64, dtype=torch.half, device='cuda')
torch.nn.functional.scaled_dot_product_attention(query, key, key, is_causal=True, enable_gqa=True).sum().backward()";
    let peak = |answer: &Value| answer["summary"]["peak_allocated"].as_u64().unwrap();
    // A T4 has no flash attention, so the scores are written out.
    let t4 = project.ask(code, "--gpu T4");
    assert!(t4["output"].as_str().unwrap().contains("Tesla T4 (7, 5) False"));
    assert!(peak(&t4) > 2048 * MIB);
    says(&t4, &["on a simulated Tesla T4", "It fits in the Tesla T4's 14.6 GiB."]);
    assert!(peak(&project.ask(code, "--gpu A100_80GB")) < 512 * MIB);
}

/// Sorts and scans look for the code that was built for the card's architecture.
#[needs(pytorch)]
#[test]
fn every_generation_of_card_can_sort_and_scan() {
    let code = "\ntorch.rand(1 << 20, device='cuda').sort().values.cumsum(0)";
    for card in crate::stock::sample(["l4", "v100", "t4", "a100-40gb", "h100", "rtx5090"]) {
        answers(&Project::with_pytorch().ask(code, &format!("--gpu {card}")), "fits");
    }
}

/// Under the bare null runtime, the probe finds a GPU, and takes the path that it does on a real one.
#[needs(pytorch)]
#[test]
fn a_real_gpu_that_others_have_filled_gives_no_answer() {
    let project = Project::with_pytorch();
    let ask = |mib, taken: u64| {
        project.write("train.py", format!("import torch{}", taking(mib)));
        let mut command = project.command("why train.py --json --device auto");
        command.env("LD_PRELOAD", project.null_runtime());
        crate::workbook::Output::of(command.env("NULLCUDA_CONTEXT", (taken * MIB).to_string()))
            .json()
    };
    let answer = ask(30_000, 60_000);
    answers(&answer, "unknown");
    says(&answer, &["nvidia-smi"]);
    answers(&ask(90_000, 300), "does_not_fit");
}

#[test]
fn an_unknown_card_is_refused_with_the_known_ones() {
    let project = Project::new();
    project.run("why train.py --gpu a100").expect(2, &["a100-40gb, a100-80gb", "--gpu-memory"]);
}
