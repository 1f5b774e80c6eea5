//! Jobs on cuDNN's path.

use super::{Project, case, has_no_caveats, holders_add_up, says, text_of};
use crate::workbook::Output;
use needs::needs;
use serde_json::Value;
use std::process::Command;

const GIB: u64 = 1 << 30;

/// The numbers that the script has printed, a line to each.
fn printed(answer: &Value) -> Vec<u64> {
    let lines = answer["output"].as_str().unwrap().lines();
    lines.map(|line| line.parse().unwrap_or_else(|_| panic!("{answer}"))).collect()
}

/// Each call of `rise` prints what a convolution from 1 GiB to 1 GiB takes besides its output.
const LARGE_IMAGE: &str = "
def rise(dtype=torch.half, layout=torch.contiguous_format):
    x = torch.empty(1, 256, 2048, 2048 // dtype.itemsize, dtype=dtype, device='cuda', memory_format=layout)
    weight = torch.empty(256, 256, 3, 3, dtype=dtype, device='cuda', memory_format=layout)
    torch.cuda.reset_peak_memory_stats()
    y = torch.conv2d(x, weight, padding=1)
    print(torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated())
";

#[needs(pytorch)]
#[test]
fn a_convolutions_workspace_follows_its_layout_and_the_scripts_settings() {
    let calls = "
rise()
rise(layout=torch.channels_last)
rise(torch.float)
torch.backends.cudnn.allow_tf32 = False
rise(torch.float)
torch.backends.cudnn.enabled = False
rise()";
    let answer = Project::with_pytorch().ask(&format!("{LARGE_IMAGE}{calls}"), "");
    let in_gib = Vec::from_iter(printed(&answer).iter().map(|bytes| bytes / GIB));
    // Tensor cores need both tensors in channels-last, but at TF32 only the input.
    // Without cuDNN, the image is unfolded nine times.
    assert_eq!(in_gib, [2, 0, 1, 0, 9]);
}

#[needs(pytorch)]
#[test]
fn a_convolution_does_without_a_workspace_that_has_no_room() {
    let calls = "
rise()
torch.backends.cudnn.benchmark = True
rise(torch.bfloat16)";
    let answer =
        Project::with_pytorch().ask(&format!("{LARGE_IMAGE}{calls}"), "--gpu-memory 3.5GiB");
    assert_eq!(answer["verdict"], "steady", "{}", text_of(&answer));
    assert!(matches!(printed(&answer)[..], [first, second] if first.max(second) < GIB));
}

#[needs(pytorch)]
#[test]
fn small_tensors_have_the_values_of_the_cpu() {
    let project = Project::with_pytorch();
    project.copy(&case("cudnn_values.py"), "train.py");
    let answer = project.run("why train.py --json --steps 1000").json();
    assert_eq!(answer["verdict"], "steady", "{}", text_of(&answer));
    has_no_caveats(&answer);
    let lines = answer["output"].as_str().unwrap().lines();
    let nodes = Vec::from_iter(lines.filter_map(|line| line.strip_suffix("Backward0")));
    assert_eq!(
        nodes.join(" "),
        "Convolution CudnnBatchNorm CudnnRnn CudnnRnn CudnnRnn CudnnRnn CudnnGridSampler \
         CudnnCtcLoss ScaledDotProductCudnnAttention ScaledDotProductEfficientAttention"
    );
}

#[needs(pytorch)]
#[test]
fn a_kept_graph_of_an_lstm_holds_its_reserve_space() {
    let script = "
lstm, kept = torch.nn.LSTM(64, 256, 2, dropout=0.1).cuda(), []
for step in range(8):
    torch.manual_seed(step)
    kept.append(lstm(torch.ones(50, 32, 64, device='cuda'))[0].sum())";
    let answer = Project::with_pytorch().ask(script, "");
    says(&answer, &["✗ grows", "kept[*] → grad_fn → LSTM at train.py:5 saved its reserve space"]);
    holders_add_up(&answer);
}

#[needs(pytorch)]
#[test]
fn a_call_that_is_not_simulated_is_named() {
    let project = Project::with_pytorch();
    project.write("train.py", "import torch\ntorch.conv1d(*torch.ones(2, 4, 4, 4).cuda())");
    let mut with_the_old_api = project.command("why train.py");
    with_the_old_api.env("TORCH_CUDNN_V8_API_DISABLED", "1");
    let words = ["That failure is ours", "cuDNN's `cudnn", "` cannot be simulated", "train.py:2"];
    Output::of(&mut with_the_old_api).expect(2, &words);
}

#[needs(pytorch)]
#[test]
fn the_largest_workspaces_are_kept_for_the_probe() {
    let script = "
from leaklings.cudnn import largest_workspace
torch.conv2d(*torch.empty(2, 64, 64, 32, 32, dtype=torch.half, device='cuda'))
print(largest_workspace(optional=True))
print(largest_workspace(optional=False))";
    let answer = Project::with_pytorch().ask(script, "");
    // A copy of the input, of the weight and of the output.
    assert_eq!(printed(&answer), [2 * (2 * 64 * 64 * 32 * 32 + 64 * 64), 0]);
}

/// The book's page names the reports that these figures are from.
#[needs(pytorch)]
#[test]
fn public_reports_from_real_gpus_are_met() {
    let script = "
def is_near(simulated, real):
    assert abs(simulated / real - 1) < 0.01, (simulated, real)

torch.nn.Conv2d(256, 256, 3, padding=1).half().cuda()(torch.empty(1, 256, 2048, 1024, dtype=torch.half, device='cuda'))
is_near(torch.cuda.memory_reserved(), 4.02 * 2**30)
torch.nn.Conv3d(64, 32, 3, padding=1).half().cuda()(torch.empty(1, 64, 361, 370, 251, dtype=torch.half, device='cuda'))
is_near(torch.cuda.max_memory_allocated(), 12_874_233_344)
torch.backends.cudnn.deterministic = True
torch.nn.Conv3d(256, 64, 3).cuda()(torch.empty(1, 256, 4, 1090, 1922, device='cuda'))
is_near(torch.cuda.max_memory_allocated(), 17 * 2**30)

for cell, reserve in [(torch.nn.LSTM, 736e6), (torch.nn.GRU, 864e6)]:
    output, _ = cell(123, 320, 4).cuda()(torch.empty(25, 1000, 123, device='cuda'))
    is_near(output.grad_fn._saved_result3.nbytes, reserve)
print(0)";
    assert_eq!(printed(&Project::with_pytorch().ask(script, "")), [0]);
}

/// The figures are those of the pinned PyTorch.
#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn the_book_has_the_models_errors() {
    let project = Project::with_the_pinned_pytorch();
    let page = std::fs::read_to_string(case("../../book/src/reference/cudnn.md")).unwrap();
    for (folder, card) in [
        ("cudnn_heuristics/sm_75", "7,5,40,T4"),
        ("cudnn_heuristics/sm_80", "8,0,108,A100"),
        ("cudnn_heuristics/sm_86", "8,6,82,RTX 3090"),
        ("cudnn_heuristics/sm_90", "9,0,132,H100"),
        ("cudnn_heuristics/sm_100", "10,0,148,B200"),
    ] {
        let mut python = Command::new(project.python.as_ref().unwrap());
        python.arg(case("../real_gpu/cudnn_sweep.py")).arg("compare").arg(case("..").join(folder));
        python.env("LD_PRELOAD", project.null_runtime()).env("NULLCUDA_CARD", card);
        let rows = Output::of(&mut python).expect(0, &["| convolution |"]).stdout;
        assert!(page.contains(&rows), "the errors are now:\n{rows}");
    }
}

#[needs(pytorch)]
#[test]
fn a_large_packed_sequence_keeps_its_batch_sizes() {
    let code = r#"
x = torch.ones(3, 2, 1 << 18, device="cuda")
packed = torch.nn.utils.rnn.pack_padded_sequence(x, [1, 3], enforce_sorted=False)
assert packed.batch_sizes.tolist() == [2, 1, 1]
assert torch.nn.GRU(1 << 18, 1).cuda()(packed)[1].shape == (1, 2, 1)"#;
    let answer = Project::with_pytorch().ask(code, "");
    assert_ne!(answer["verdict"], "crashed", "{answer}");
}
