//! Jobs with `torch.compile`, Triton and CUDA graphs.

use super::{Project, holders_add_up, says, text_of};
use crate::workbook::Output;
use needs::needs;
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

const MIB: u64 = 1 << 20;

/// Its loop, its stores and its hook are all places at which the probe listens.
const COMPILED: &str = r#"import json, torch
from torch._dynamo.utils import counters
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([torch.nn.Linear(1024, 1024, bias=False) for _ in range(2)])
        self.layers[0].register_forward_hook(lambda layer, inputs, output: None)
    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
            self.rows = len(x)
        return x.sin()
model = Net().cuda()
model.compile(fullgraph=True)
kept = []
for step in range(8):
    kept.append(model(torch.ones(2048, 1024, device="cuda")))
facts = [torch.cuda.max_memory_allocated(), counters["stats"]["unique_graphs"], counters["inductor"]["fxgraph_cache_miss"]]
print(json.dumps(facts), file=open("facts", "a"), flush=True)
# This backend runs plain ops, so even a first call has real values.
if torch.compile(lambda x: x + 1, backend="aot_eager")(torch.ones(1, device="cuda")).item() == 2:
    torch.empty(1 << 26, device="cuda")  # A second run goes on to the peak.
"#;

const TRITON: &str = r#"import torch, triton, triton.language as tl
@triton.autotune([triton.Config({"N": n}) for n in (128, 256)], key=[], cache_results=True)
@triton.jit
def fill(out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), 1)
flags = torch.zeros(256, dtype=torch.int32, device="cuda")
fill[(1,)](flags)
if flags.any(): pass
"#;

/// With caches of its own, all empty. `theirs` stands for the user's.
fn with_empty_caches(project: &Project, command: &mut Command) -> Output {
    command.env("XDG_CACHE_HOME", project.root.join("cache"));
    command.env("TRITON_CACHE_DIR", project.root.join("theirs"));
    command.env("TORCHINDUCTOR_CACHE_DIR", project.root.join("theirs"));
    Output::of(command.env("TORCHINDUCTOR_COMPILE_THREADS", "1"))
}

#[needs(pytorch)]
#[test]
fn a_compiled_job_has_its_own_graphs_and_its_own_peak_and_compiles_once() {
    let project = Project::with_pytorch();
    project.write("train.py", COMPILED);
    let mut why = project.command("why train.py --json --allow-writes");
    let answer = with_empty_caches(&project, &mut why).json();
    // Each step keeps its input, what the two layers have made of it, and the result.
    says(&answer, &["grows 32 MiB a step", "torch.compile at train.py:10 saved"]);
    assert!(answer["summary"]["peak_allocated"].as_u64().unwrap() > 512 * MIB);
    holders_add_up(&answer);
    assert!(!project.root.join("theirs").exists());

    let runtime = project.null_runtime();
    std::os::unix::fs::symlink(&runtime, runtime.with_file_name("libcuda.so")).unwrap();
    let mut bare = Command::new(project.python.as_ref().unwrap());
    bare.arg("train.py").current_dir(&project.root).env("LD_PRELOAD", &runtime);
    bare.env("TRITON_LIBCUDA_PATH", runtime.parent().unwrap());
    bare.env("CUBLAS_WORKSPACE_CONFIG", ":0:0").env("CUBLASLT_WORKSPACE_SIZE", "0");
    with_empty_caches(&project, &mut bare).expect(0, &[]);

    let facts = fs::read_to_string(project.root.join("facts")).unwrap();
    let runs = Vec::from_iter(facts.lines().map(|line| line.parse::<Value>().unwrap()));
    let peak = 8 * MIB + 8 * 32 * MIB;
    // The peak, the graphs, and those of them that were compiled: in `why`'s two runs, and then alone.
    assert_eq!(runs, [json!([peak, 1, 1]), json!([peak, 1, 0]), json!([peak, 1, 1])]);
}

#[needs(pytorch)]
#[test]
fn a_triton_kernel_is_tuned_in_every_run_and_what_it_writes_is_made_up() {
    let project = Project::with_pytorch();
    project.write("train.py", TRITON);
    let answer = with_empty_caches(&project, &mut project.command("why train.py --json")).json();
    // Triton clears the card's cache with this buffer. It is the second run that has found it.
    says(&answer, &["256 MiB  the running call's tensors, from autotuning at train.py:7"]);
    says(&answer, &["A decision rests on", "train.py:8  if flags.any()"]);

    let mut kernels = 0;
    let cache = project.root.join("cache/leaklings/compiled");
    files::walk(&cache, files::Links::Keep, |entry| {
        kernels += usize::from(entry.name == "fill.cubin");
        Ok(files::Step::Enter)
    })
    .unwrap();
    assert_eq!(kernels, 2);
}

#[needs(pytorch)]
#[test]
fn a_missing_c_compiler_is_the_machines_failure() {
    let project = Project::with_pytorch();
    project.write("train.py", TRITON);
    let mut why = project.command("why train.py");
    with_empty_caches(&project, why.env("CC", "no-such-compiler"))
        .expect(2, &["this machine's", "needs a C compiler", "train.py:7"]);
}

#[needs(pytorch)]
#[test]
fn a_cuda_graph_keeps_its_pool_and_its_replays_are_steps() {
    let answer = Project::with_pytorch().ask(
        r#"
count = torch.zeros((), dtype=torch.int32, device="cuda")
graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream()
with torch.cuda.graph(graph):
    count += 1
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.ones(1 << 24, device="cuda")
    torch.cuda.current_stream().wait_stream(side)
torch.cuda.empty_cache()
torch.ones(1 << 23, device="cuda")
while count < 100:
    graph.replay()"#,
        "--steps 6",
    );
    says(&answer, &["6 steps", "A decision rests on", "train.py:12  while count < 100"]);
    // The graph's 64 MiB are idle, but can be neither freed nor used for the 32. Small blocks add a few.
    let reserved = answer["summary"]["peak_reserved"].as_u64().unwrap() / MIB;
    assert!((64 + 32..64 + 32 + 8).contains(&reserved), "{}", text_of(&answer));
}

#[needs(pytorch)]
#[test]
fn a_full_cache_is_emptied_unless_it_is_in_use() {
    let project = Project::with_pytorch();
    project.write("train.py", "");
    let [kernel, other] =
        ["real/kernel", "notes"].map(|it| format!("cache/leaklings/compiled/{it}"));
    project.write(&kernel, "");
    project.write(&other, "");
    let is_kept_with = |bytes: u64| {
        let path = project.root.join(&kernel);
        fs::File::create(&path).unwrap().set_len(bytes).unwrap();
        with_empty_caches(&project, &mut project.command("why train.py")).expect(2, &["no GPU"]);
        path.exists()
    };
    assert!(is_kept_with(2047 * MIB));
    let another_run = fs::File::open(project.root.join("cache/leaklings/compiled.lock")).unwrap();
    another_run.lock_shared().unwrap();
    assert!(is_kept_with(2049 * MIB));
    another_run.unlock().unwrap();
    assert!(!is_kept_with(2049 * MIB));
    assert!(project.root.join(other).exists());
}
