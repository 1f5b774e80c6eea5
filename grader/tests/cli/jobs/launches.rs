//! Jobs that are started by a command, or that start processes of their own.

use super::{Project, case, says, text_of};
use needs::needs;

const LEAK: &str = "import sys, torch
kept = []
for _ in range(int(sys.argv[1])):
    kept.append(torch.ones(1 << 18, device='cuda'))
";

#[needs(pytorch)]
#[test]
fn a_shell_script_is_followed_into_a_module() {
    let project = Project::with_pytorch();
    project.write("trainer/__init__.py", "");
    project.write("trainer/steps.py", LEAK);
    project.write("trainer/__main__.py", "from . import steps");
    // The second line fails, as a test for a package may, and the script goes on.
    let script = "python -c 'print(\"prepared\")'\npython -c 'import absent' || echo without\npython -um trainer 60\necho deployed";
    project.write("run.sh", script);
    let answer = project.run("why --json --steps 6 -- bash run.sh").json();
    assert_eq!(answer["summary"]["growth_per_step"], 1 << 20, "{}", text_of(&answer));
    says(&answer, &["bash run.sh: PyTorch", "kept[*]", "trainer/steps.py:4  kept.append"]);
    let printed = |word| answer["output"].as_str().unwrap().contains(word);
    assert!(
        printed("prepared") && printed("without") && !printed("deployed"),
        "{}",
        answer["output"]
    );
}

#[needs(pytorch)]
#[test]
fn a_shell_scripts_next_program_is_part_of_the_job() {
    let project = Project::with_pytorch();
    project.write("train.py", LEAK.replace("kept.append", ""));
    project.write("run.sh", "python train.py \\\n  100000 2>&1\n# python old.py\npython test.py");
    let answer = project.run("why --json --steps 6 -- bash run.sh").json();
    says(&answer, &["? unknown", "run.sh:4  python test.py"]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn spawn_is_followed_into_its_child() {
    let project = Project::with_pytorch();
    project.copy(&case("launches/spawn.py"), "spawn.py");
    let answer = project.run("why spawn.py --json").json();
    says(&answer, &["✗ grows: Memory grows 1 GiB a step", "kept[*] (in work)", "spawn.py:9"]);
}

#[needs(pytorch)]
#[test]
fn a_command_that_fails_is_told_why() {
    let project = Project::with_pytorch();
    project.write("train.py", "import absent");
    project.write("run.sh", "echo no data; exit 3");
    project.run("why -- python train.py").expect(1, &["✗ crashed", "train.py:1 import absent"]);
    project.run("why -- python -m absent").expect(1, &["No module named 'absent'"]);
    project.run("why -- bash run.sh").expect(2, &["exit status: 3", "no data"]);
    project.run("why -- train.py").expect(2, &["there is no command `train.py`", "before `--`"]);
    project.run("why -- python -c pass").expect(2, &["used no GPU"]);
}

#[needs(pytorch)]
#[test]
fn a_fork_that_uses_the_gpu_is_refused_with_its_line() {
    let project = Project::with_pytorch();
    let code = "import multiprocessing, torch
def work(): torch.ones(4).cuda()
child = multiprocessing.get_context('fork').Process(target=work)
child.start(); child.join()";
    project.write("train.py", code);
    project.run("why train.py").expect(2, &["a forked process", "train.py:2"]);
}

#[needs(pytorch)]
#[test]
fn each_gpu_has_its_own_peak() {
    let project = Project::with_pytorch();
    project.copy(&case("launches/second_gpu.py"), "train.py");
    let answer = project.run("why train.py --json --gpus 2 --steps 10").json();
    says(&answer, &["✗ grows: Memory on device 1", "cache[*]", "on GPU 0, and", "on GPU 1, and"]);
}
