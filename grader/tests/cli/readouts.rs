//! What users read from `check`, `why` and `report`, word for word.
//!
//! After a change that is meant, accept the new text with `cargo insta review`.

use crate::jobs::{Project, case};
use crate::workbook::{Output, Workbook};
use insta::assert_snapshot;
#[cfg(target_os = "linux")]
use needs::needs;

/// A loss is left out, since its last digit may depend on the processor.
fn steady_text(text: &str) -> String {
    let line = |line: &str| match line.split_once(": loss ") {
        Some((step, _)) => format!("{step}: loss [a number]"),
        None => line.trim_end().replace('\\', "/"),
    };
    Vec::from_iter(text.lines().map(line)).join("\n")
}

fn printed(output: Output) -> String {
    format!("{}\n[exit status {}]", steady_text(&output.stdout), output.code)
}

/// The words of a page, with those of its plots.
fn words_of(page: &str) -> String {
    let body = page.split_once("</style>").unwrap().1;
    let texts = body.split('<').filter_map(|element| Some(element.split_once('>')?.1));
    steady_text(&Vec::from_iter(texts.filter(|text| !text.trim().is_empty())).join("\n"))
}

#[test]
fn a_leak() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    assert_snapshot!("check_a_leak", printed(workbook.run("check 1")));
    assert_snapshot!("why_a_leak", printed(workbook.run("why 1")));
    workbook.run("report --out page.html").expect(0, &[]);
    assert_snapshot!("report_a_leak", words_of(&workbook.read("page.html")));
    workbook.write(crate::workbook::MAIN, workbook.read(crate::workbook::SOLUTION));
    assert_snapshot!("check_a_fix", printed(workbook.run("check 1")));
}

#[test]
fn a_cycle_a_peak_and_fragmentation() {
    let Some(workbook) = Workbook::with(&[2, 11, 22]) else { return };
    assert_snapshot!("check_several", printed(workbook.run("check")));
    assert_snapshot!("why_a_cycle", printed(workbook.run("why 2")));
    assert_snapshot!("why_a_peak", printed(workbook.run("why 11")));
    assert_snapshot!("why_fragmentation", printed(workbook.run("why 22")));
}

#[test]
fn a_memory_snapshot() {
    let project = Project::new();
    project.copy(&case("snapshots/leak.pickle"), "leak.pickle");
    assert_snapshot!("why_a_snapshot", printed(project.run("why leak.pickle")));
    project.run("report leak.pickle --out page.html").expect(0, &[]);
    let page = std::fs::read_to_string(project.root.join("page.html")).unwrap();
    assert_snapshot!("report_a_snapshot", words_of(&page));
}

#[cfg(target_os = "linux")]
#[needs(pytorch)]
#[test]
fn a_script_that_leaks_and_one_that_runs_out() {
    let project = Project::with_the_pinned_pytorch();
    project.write("train.py", include_str!("../../../book/src/jobs/train.py"));
    assert_snapshot!("why_a_script", printed(project.run("why train.py --steps 12")));
    project.copy(&case("scripts/oom_retry/buggy.py"), "retry.py");
    assert_snapshot!("why_an_oom", printed(project.run("why retry.py")));
}

#[cfg(target_os = "linux")]
#[needs(pytorch)]
#[test]
fn a_pytorch_exercise() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    assert_snapshot!("why_in_pytorch", printed(workbook.run("why 1 --track pytorch")));
}
