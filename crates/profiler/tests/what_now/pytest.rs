//! `@pytest.mark.gpu_memory`. `scripts/check-wheel` tries its entry point.

use crate::live::{python_on_the_null_runtime, script, with_the_package};
use crate::project::{Output, Project, python};
use needs::needs;
use std::process::Command;

const PYTEST: &str =
    "-m pytest -p leaklings.pytest_plugin -p no:cacheprovider --strict-markers -rA";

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
    "PASSED test_model.py::test_training",
    "FAILED test_model.py::test_leak",
    "The test's leak is 24 MiB, over its limit of 0 B",
    "12 MiB model.outputs[*] (in a fixture), from Linear at test_model.py:",
    "self.outputs.append(self(x))",
    "PASSED test_model.py::test_peak[1024]",
    "FAILED test_model.py::test_peak[2048]",
    "The test's peak is 16 MiB, over its limit of 8 MiB",
    "8 MiB batch (in test_peak), from ones at test_model.py:",
    "ERROR test_model.py::test_no_gpu",
    "its body used no GPU, so nothing was checked",
];

/// Under xdist, the reports have the furthest to go.
#[needs(xdist)]
#[test]
fn with_no_gpu_the_marked_tests_get_a_simulated_one() {
    let arguments = "test_on_import.py::TestTable::test_sum test_on_import.py::test_plain test_model.py \
        -p xdist -n1 --simulate-gpu=h100 --junitxml=report.xml";
    let arguments = Vec::from_iter(arguments.split(' '));
    let project = project();
    pytest(python_without_a_gpu(), &project, &arguments).expect(1, VERDICTS).expect(
        1,
        &[
            "5 failed, 5 passed, 1 skipped, 6 errors",
            "PASSED test_model.py::test_unmarked",
            "PASSED test_on_import.py::TestTable::test_sum",
            "its module needs a GPU",
            "PASSED test_model.py::Case::test_set_up",
            "4 MiB test_model.CACHE[*], from ones",
            "FAILED test_model.py::test_values",
            "assert 6 == 7",
            "FAILED test_model.py::test_oom",
            "When it ran out: 4 MiB hidden (in test_oom)",
            "ERROR test_model.py::test_made_up",
            "after it had read values that the simulation made up",
            "`gpu_memory` cannot read its `peak`: expected a size such as",
            "`gpu_memory` has no keyword `peek`",
            "ERROR test_model.py::test_caught_fault",
            "the simulation failed, and not your code",
            "ERROR test_model.py::test_dies",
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
