//! What is said of scripts that run.

use super::{Project, has_no_caveats, holders_add_up, says, text_of};
use crate::workbook::Output;
use needs::needs;

const MIB: u64 = 1 << 20;

/// Each step keeps an output whose graph has 1 MiB. It would run for days.
const LONG_JOB: &str = "
import sys
model = torch.nn.Linear(512, 1).cuda()
optimizer = torch.optim.Adam(model.parameters())
history = []
for step in range(10**9):
    model(torch.ones(int(sys.argv[1]), 512).cuda()).sum().backward()
    optimizer.step()
    history.append(model(torch.ones(int(sys.argv[1]), 512).cuda()).sum())";

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_long_job_is_stopped_and_gets_its_arguments() {
    let project = Project::with_pytorch();
    let answer = project.ask(LONG_JOB, "-- 512");
    assert!(answer["summary"]["steps"].as_u64().unwrap() < 2000);
    assert_eq!(answer["summary"]["growth_per_step"], MIB + 4);
    says(&answer, &["history[*] → grad_fn → Linear at train.py:9 saved its input"]);
    says(&answer, &["--steps", "This run was simulated", "kept_outputs.md"]);
    assert_eq!(project.ask(LONG_JOB, "--steps 7 -- 512")["summary"]["steps"], 7);
}

#[needs(pytorch)]
#[test]
fn the_peak_is_split_and_held_against_the_gpus_size() {
    let project = Project::with_pytorch();
    let code = "
model = torch.nn.Linear(2048, 2048, bias=False).cuda()
optimizer = torch.optim.Adam(model.parameters(), fused=True)
for _ in range(4):
    model(torch.ones(8192, 2048, device='cuda')).relu().sum().backward()
    optimizer.step()";
    let answer = project.ask(code, "--gpu-memory 1GiB");
    says(&answer, &["✓ steady", "It fits in 1 GiB"]);
    let split = answer["peak_split"].as_object().unwrap();
    assert_eq!([&split["parameters"], &split["gradients"]], [16 * MIB; 2]);
    assert_eq!(split["optimizer_state"], 32 * MIB + 4);
    assert_eq!(split["saved_activations"], 128 * MIB);
    let all: u64 = split.values().map(|bytes| bytes.as_u64().unwrap()).sum();
    assert_eq!(answer["summary"]["peak_requested"], all);

    let answer = project.ask(code, "--gpu-memory 200MiB");
    says(&answer, &["✗ out_of_memory", "not fit in 200 MiB", "With more, it peaks at 256 MiB"]);
    holders_add_up(&answer);
}

#[needs(pytorch)]
#[test]
fn small_tensors_have_real_values_and_workers_run() {
    let project = Project::with_pytorch();
    let code = "
from torch.utils.data import DataLoader
for batch in DataLoader(torch.arange(12.0), batch_size=4, num_workers=2, pin_memory=True):
    x = batch.cuda() * 2
    print(x[x > 17].tolist(), int(x.argmax()))
print(x)";
    let answer = project.ask(code, "");
    let output = answer["output"].as_str().unwrap();
    let printed = "[] 3\n[] 3\n[18.0, 20.0, 22.0] 3\ntensor([16., 18., 20., 22.], device='cuda:0')";
    assert!(output.contains(printed), "{output}");
    has_no_caveats(&answer);
}

/// The probe sees ops through the dispatch key of negated views, and so must do that key's work.
#[needs(pytorch)]
#[test]
fn lazy_views_and_transforms_keep_their_values() {
    let project = Project::with_pytorch();
    let code = "
for device in ['cpu', 'cuda']:
    z = torch.tensor([1 + 2j, 3 + 4j], device=device)
    negated = z.conj().imag
    doubled, joined = negated * 2, torch.cat([negated, negated.clone()])
    negated += 10
    slopes = torch.func.vmap(torch.func.grad(lambda x: x * x))(doubled)
    print(doubled.tolist(), joined.tolist(), (z.conj() * 1).tolist(), slopes.tolist())";
    let answer = project.ask(code, "");
    let line = "[-4.0, -8.0] [-2.0, -4.0, -2.0, -4.0] [(1+8j), (3+6j)] [-8.0, -16.0]\n";
    assert_eq!(answer["output"], line.repeat(2));
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn checkpoints_of_both_kinds_are_seen_through() {
    let project = Project::with_pytorch();
    let code = "
import sys
from torch.utils.checkpoint import checkpoint
layer = torch.nn.TransformerEncoderLayer(256, 4, 512, batch_first=True).cuda()
def forward():
    x = torch.ones(16, 128, 256, device='cuda', requires_grad=True)
    return checkpoint(layer, x * 2, use_reentrant='again' in sys.argv).mean()
kept = []
for _ in range(8):
    forward().backward()
    kept.append(forward())";
    for flags in ["", "-- again"] {
        let answer = project.ask(code, flags);
        says(
            &answer,
            &["kept[*] → grad_fn → checkpoint at train.py:7 saved its tensors, 8 × 2 MiB\n"],
        );
        says(&answer, &["kept[*] → grad_fn → a leaf, from ones at train.py:6, 8 × 2 MiB"]);
        has_no_caveats(&answer);
        assert!(answer["peak_split"]["parameters"].as_u64().unwrap() < 3 * MIB);
    }
}

#[needs(pytorch)]
#[test]
fn memory_that_no_variable_reaches_is_left_behind() {
    let project = Project::with_pytorch();
    let code = "
class Stage:
    def __init__(self):
        self.buffer = torch.ones(1 << 20, device='cuda')
        self.callback = self.__init__
Stage()";
    let answer = project.ask(code, "");
    assert_eq!(answer["verdict"], "left_behind");
    says(
        &answer,
        &["4 MiB  Stage.buffer", "Stage.callback.__self__ leads back", "collector can free"],
    );
}

/// PyTorch's own cycles hold the locals of the call that made the first optimizer.
#[needs(pytorch)]
#[test]
fn a_function_that_has_returned_leaves_nothing_behind() {
    let project = Project::with_pytorch();
    let code = "
class Net(torch.nn.Linear):
    pass
def main():
    model = Net(512, 512).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.5)
    for _ in range(5):
        model(torch.ones(512).cuda()).sum().backward()
        optimizer.step()
        schedule.step()
main()";
    says(&project.ask(code, ""), &["✓ steady"]);
}

#[needs(pytorch)]
#[test]
fn offloading_to_pinned_memory_does_not_fill_the_host() {
    let code = "
old = torch.ones(1 << 20).pin_memory()
old[5:].copy_(torch.empty((1 << 20) - 5, device='cuda'))
assert old.sum() == 5
torch.empty(1 << 30, pin_memory=True).copy_(torch.empty(1 << 30, device='cuda'))";
    says(&Project::with_pytorch().ask(code, "--memory-limit 2GiB"), &["✓ steady"]);
}

#[needs(pytorch)]
#[test]
fn ops_under_a_dispatch_mode_have_values_and_lines() {
    let code = "
from torch.utils.flop_counter import FlopCounterMode
kept = []
with FlopCounterMode(display=False) as counter:
    x = torch.ones(4, 4, device='cuda')
    assert (x @ x * 2).sum().item() == 128
    for _ in range(6):
        kept.append(torch.ones(1 << 20, device='cuda').exp())
assert counter.get_total_flops() == 128";
    let answer = Project::with_pytorch().ask(code, "");
    assert_eq!(answer["verdict"], "grows", "{}", text_of(&answer));
    says(&answer, &["kept[*], from exp at train.py:8"]);
}

#[needs(pytorch)]
#[test]
fn fragmentation_is_told_from_a_lack_of_room() {
    let project = Project::with_pytorch();
    let code = "
def take(mib): return torch.empty(mib << 20, dtype=torch.uint8, device='cuda')
pairs = [(take(2), take(9), take(9)) for _ in range(3)]
pins = [pair[0] for pair in pairs]
del pairs
take(24)";
    let answer = project.ask(code, "--gpu-memory 64MiB");
    says(&answer, &["pins[*]", "There was room, but in pieces", "pinned_segments.md"]);
}

/// Under the bare null runtime, the probe finds a GPU, and takes the path that it does on a real one.
#[needs(pytorch)]
#[test]
fn with_a_gpu_nothing_is_simulated() {
    let project = Project::with_pytorch();
    project.write("train.py", format!("import torch{LONG_JOB}"));
    let mut command = project.command("why train.py --json --device auto --steps 6 -- 512");
    let answer = Output::of(command.env("LD_PRELOAD", project.null_runtime())).json();
    assert_eq!(answer["simulated"], false);
    says(
        &answer,
        &[
            "on null sm_86",
            "history[*] → grad_fn → Linear at train.py:9 saved its input, 6 × 1 MiB",
        ],
    );
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_scripts_report_and_export_agree_with_why() {
    let project = Project::with_pytorch();
    let code = format!("{LONG_JOB}  # <b>bold</b>\n    print('<script>')");
    let answer = project.ask(&code, "--steps 9 -- 512");
    project.run("report train.py --out page.html --steps 9 -- 512").expect(0, &["page.html"]);
    let page = std::fs::read_to_string(project.root.join("page.html")).unwrap();
    assert!(
        page.contains("<polyline")
            && page.contains("history[*]")
            && page.contains("&#60;b&#62;bold")
    );
    assert!(!page.contains("<script") && !page.contains("<b>"));

    project.run("export train.py --out run.pickle --steps 9 -- 512").expect(0, &["run.pickle"]);
    let snapshot = project.run("why run.pickle --json").json();
    for figure in ["steps", "growth_per_step", "peak_requested", "peak_reserved", "end_allocated"] {
        assert_eq!(snapshot["summary"][figure], answer["summary"][figure], "{figure}");
    }
    says(&snapshot, &["✗ grows", "train.py:9"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn the_book_has_a_lesson_for_pythons_own_traps() {
    let project = Project::with_pytorch();
    for (name, title) in [
        ("cached_method", "Python's own traps: A cache that keeps its keys"),
        ("kept_errors", "The second try fails too"),
        ("autocast_cache", "Half the precision"),
    ] {
        project.copy(&super::case("scripts").join(name).join("buggy.py"), "train.py");
        project.run("why train.py").expect(0, &["Lesson:", title]);
    }
}
