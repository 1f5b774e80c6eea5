//! Jobs with `expandable_segments`.

use super::{Project, has_no_caveats, holders_add_up, says, text_of};
use crate::workbook::Workbook;
use needs::needs;
use serde_json::Value;

const MIB: u64 = 1 << 20;
const SWITCH_ON: &str =
    "import os; os.environ['PYTORCH_CUDA_ALLOC_CONF'] = 'expandable_segments:True'\n";

fn segment_sizes(answer: &Value) -> Vec<u64> {
    let segments = answer["explanation"]["segments"].as_array().unwrap();
    segments.iter().map(|segment| segment["size"].as_u64().unwrap() / MIB).collect()
}

#[needs(pytorch)]
#[test]
fn growing_sizes_reuse_one_expandable_segment() {
    let project = Project::with_pytorch();
    let code = "import torch
for step in range(1, 13):
    torch.empty(step * 30 << 20, dtype=torch.uint8, device='cuda')";
    project.write("train.py", format!("{SWITCH_ON}{code}"));
    let answer = project.run("why train.py --json").json();
    assert_eq!(answer["verdict"], "steady", "{}", text_of(&answer));
    // Without the setting, it would be the sum of all twelve: 2,340 MiB.
    assert_eq!(answer["summary"]["peak_reserved"], 360 * MIB);
    has_no_caveats(&answer);
}

#[needs(pytorch)]
#[test]
fn each_device_has_its_own_pages_and_their_values() {
    let code = "
torch.cuda.memory._set_allocator_settings('expandable_segments:True')
def take(mib, device):
    return torch.empty(mib << 20, dtype=torch.uint8, device=device)
def is_refused(mib, device):
    try:
        take(mib, device)
    except torch.OutOfMemoryError:
        return True
def free(device):
    return torch.cuda.mem_get_info(device)[0] >> 20

counts = torch.arange(5, device='cuda:1')
first, second = take(61, 0), take(30, 1)
assert [free(0), free(1)] == [20, 58]
# 39 MiB would fill the last page and one more. The pages of a request that fails go back.
assert is_refused(60, 0) and free(0) == 20 and not is_refused(39, 0)
assert is_refused(51, 1) and not is_refused(50, 1)
del first
assert not is_refused(100, 0)
for _ in range(3):
    torch.cuda.empty_cache()
    assert free(0) == 100 and torch.full([9], 2, device='cuda:0').sum().item() == 18
assert (counts * counts).sum().item() == 30";
    let answer = Project::with_pytorch().ask(code, "--gpus 2 --gpu-memory 100MiB");
    assert_eq!(answer["verdict"], "steady", "{}", text_of(&answer));
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn an_oom_among_expandable_segments_is_told_in_pages() {
    let project = Project::with_pytorch();
    // Each page of 20 MiB gets 12 MiB that go and 8 MiB that stay, but for three pages in the middle.
    let code = format!(
        "
{SWITCH_ON}def take(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device='cuda')
# With no limit, these need more addresses than the host has.
for stream in [torch.cuda.Stream() for _ in range(20)]:
    with torch.cuda.stream(stream):
        take(3)
torch.cuda.empty_cache()
scratch, kept = map(list, zip(*[(take(12), take(8)) for _ in range(20)]))
del scratch, kept[5:8]
try:
    take(150)
finally:
    del kept
    torch.cuda.empty_cache()"
    );
    let answer = project.ask(&code, "--gpu-memory 420MiB");
    holders_add_up(&answer);
    says(&answer, &["kept[*]", "560 MiB reserved"]);

    // The snapshot ends with no segments, so its history has to be undone.
    project.run("export train.py --gpu-memory 420MiB --out oom.pickle").expect(0, &[]);
    for answer in [answer, project.run("why oom.pickle --json").json()] {
        assert_eq!(answer["verdict"], "out_of_memory", "{}", text_of(&answer));
        assert_eq!(segment_sizes(&answer), [100, 240]);
        says(
            &answer,
            &[
                "204 MiB  reserved but unusable: no free block is over 12 MiB, and only wholly free pages",
                "[·▒·▒·▒·▒·▒·▒·▒·▒·▒·▒·▒·▒] 1 expandable segment",
                "144 MiB free in 12 blocks, beside such blocks as 8 MiB",
                "one block in use pins its page",
            ],
        );
    }
    project.run("report oom.pickle --out page.html").expect(0, &[]);
    let page = std::fs::read_to_string(project.root.join("page.html")).unwrap();
    assert!(page.contains("100 MiB, expandable, 60 MiB free in 5 blocks"), "{page}");
}

#[needs(pytorch)]
#[test]
fn an_exercise_exports_its_expandable_segments() {
    let Some(workbook) = Workbook::with(&[21]) else { return };
    let program = "
import lab, torch
def train():
    first = torch.empty(10 << 20, device='cuda')
    middle = torch.empty(10 << 20, device='cuda')
    last = torch.empty(10 << 20, device='cuda')
    for _ in lab.steps([1]):
        del middle
        torch.cuda.empty_cache()
lab.run(train)";
    workbook.write("exercises/21_growing_batches/pytorch/main.py", format!("{SWITCH_ON}{program}"));
    workbook.run("export 21 --track pytorch --out runs.pickle").expect(0, &[]);
    let answer = workbook.run("why runs.pickle --json").json();
    says(&answer, &["2 expandable segments of 40 MiB"]);
    assert_eq!(answer["summary"]["end_reserved"], 80 * MIB);
    // At the peak, the two runs of pages were one.
    assert_eq!(segment_sizes(&answer), [120]);
}
