//! `@pytest.mark.gpu_memory`. `scripts/check-wheel` tries its entry point.

use crate::live::{python_on_the_null_runtime, script, with_the_package};
use crate::project::{Output, Project, python};
use needs::needs;
use std::process::Command;

const PYTEST: &str = "-m pytest -p leaklings.pytest_plugin -p no:cacheprovider --strict-markers -v";

fn project() -> Project {
    let project = Project::new();
    for name in ["test_model.py", "test_on_import.py"] {
        project.write(name, std::fs::read(script(name)).unwrap());
    }
    project
}

fn pytest(mut python: Command, project: &Project, arguments: &[&str]) -> Output {
    python.current_dir(&project.root).env("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1");
    Output::of(python.args(PYTEST.split(' ')).args(arguments))
}

fn python_without_a_gpu() -> Command {
    let mut command = with_the_package(Command::new(python()));
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

/// The same whether the process has a GPU or is given one.
const VERDICTS: &[&str] = &[
    "test_training PASSED",
    "test_leak FAILED",
    "The test's leak is 24 MiB, over its limit of 0 B",
    "12 MiB model.outputs[*] (in a fixture), from Linear at test_model.py:",
    "self.outputs.append(self(x))",
    "test_peak[1024] PASSED",
    "test_peak[2048] FAILED",
    "The test's peak is 16 MiB, over its limit of 8 MiB",
    "8 MiB batch (in test_peak), from ones at test_model.py:",
    "test_no_gpu ERROR",
    "its body used no GPU, so nothing was checked",
];

#[needs(pytest)]
#[test]
fn with_no_gpu_the_marked_tests_get_a_simulated_one() {
    let arguments = ["test_on_import.py", "test_model.py", "--junitxml=report.xml"];
    let project = project();
    pytest(python_without_a_gpu(), &project, &arguments).expect(1, VERDICTS).expect(
        1,
        &[
            "5 failed, 5 passed, 1 skipped, 6 errors",
            "test_unmarked PASSED",
            "TestTable::test_sum PASSED",
            "test_plain SKIPPED",
            "test_set_up PASSED",
            "4 MiB test_model.CACHE[*], from ones",
            "test_values FAILED",
            "assert 6 == 7",
            "test_oom FAILED",
            "When it ran out: 4 MiB hidden (in test_oom)",
            "test_made_up ERROR",
            "after it had read values that the simulation made up",
            "`gpu_memory` cannot read its `peak`: expected a size such as",
            "`gpu_memory` has no keyword `peek`",
            "test_caught_fault ERROR",
            "the simulation failed, and not your code",
            "test_dies ERROR",
            "the pytest that had the simulated GPU has ended",
            "tests: ran on a simulated GPU",
        ],
    );
    let report = std::fs::read_to_string(project.root.join("report.xml")).unwrap();
    assert_eq!(report.matches("<testcase ").count(), 17);
}

#[needs(pytest)]
#[test]
fn a_process_that_has_a_gpu_checks_them_itself() {
    let project = project();
    let chosen = ["test_model.py", "-k", "training or leak or peak or no_gpu"];
    let output = pytest(python_on_the_null_runtime(&project), &project, &chosen);
    let output = output.expect(1, VERDICTS).expect(1, &["2 failed, 2 passed", "1 error"]);
    assert!(!output.stdout.contains("ran on a simulated GPU"), "{}", output.stdout);
}

#[needs(xdist)]
#[test]
fn a_worker_of_xdist_stops_at_the_first_failure() {
    let project = project();
    let chosen = ["test_on_import.py::TestTable::test_sum", "test_model.py::test_peak"];
    let arguments = [&["-p", "xdist", "-n1", "-x", "--simulate-gpu=h100"], &chosen[..]].concat();
    pytest(python_without_a_gpu(), &project, &arguments).expect(
        2,
        &["1 failed, 2 passed", "The test's peak is 16 MiB", "3 tests: ran on a simulated GPU"],
    );
}

#[needs(pytest)]
#[test]
fn a_project_with_no_marker_loads_nothing_more() {
    let project = Project::new();
    project.write(
        "test_plain.py",
        "import sys
def test_modules():
    loaded = {name for name in sys.modules if name.startswith(('torch', 'leaklings'))}
    assert loaded == {'leaklings', 'leaklings.pytest_plugin'}
",
    );
    pytest(python_without_a_gpu(), &project, &[]).expect(0, &["1 passed"]);
}
