//! Failures of the probe and of the simulation, which are never blamed on a script or a student.

use super::{Project, says};
use crate::pytorch_track::{MAIN, SOLUTION};
use crate::workbook::{Output, Workbook};
use needs::needs;
use std::process::Command;

const PROBE_FAILED: &str = "the probe failed. That failure is ours";
const SIMULATION_FAILED: &str = "the simulation failed. That failure is ours";
/// The probe calls this private function at each op. PyTorch itself does not.
const BREAK_THE_PROBE: &str = "del torch._C._current_autograd_node";

/// Runs a script whose fourth line is `line`, and which goes on whatever that raises.
fn with_line(project: &Project, line: &str) -> Output {
    let script = format!(
        "import ctypes, faulthandler, torch\nx = torch.ones(4).cuda(); faulthandler.enable()\n\
         try:\n    {line}\nexcept BaseException:\n    pass\n"
    );
    project.write("train.py", script);
    project.run("why train.py --json")
}

#[track_caller]
fn is_ours(output: Output, words: &[&str]) {
    let output = output.expect(2, words);
    assert!(!output.stdout.contains("crashed"), "{}", output.stdout);
}

#[needs(pytorch)]
#[test]
fn a_fault_of_the_probe_is_ours_even_if_the_script_catches_everything() {
    let project = Project::with_pytorch();
    for (line, cause) in [
        (format!("{BREAK_THE_PROBE}; x + 1"), "AttributeError"),
        ("torch._C._current_autograd_node = ctypes.CFUNCTYPE(None)(8); x + 1".into(), "SIGSEGV"),
    ] {
        let place = format!("train.py:4 {line}");
        is_ours(with_line(&project, &line), &[PROBE_FAILED, cause, &place]);
    }
}

#[needs(pytorch)]
#[test]
fn a_probe_that_cannot_attach_does_not_blame_the_import() {
    let project = Project::with_pytorch();
    project.write("site/sitecustomize.py", "import torch\ndel torch._C._cuda_memoryStats");
    project.write("train.py", "import torch\ntorch.ones(4).cuda()");
    let mut command = project.command("why train.py");
    let output = Output::of(command.env("PYTHONPATH", project.root.join("site")));
    is_ours(output, &[PROBE_FAILED, "_cuda_memoryStats", "counters.py"]);
}

#[needs(pytorch)]
#[test]
fn a_fault_in_the_second_run_is_no_answer_without_holders() {
    let project = Project::with_pytorch();
    project.write(
        "train.py",
        format!(
            "import os, torch\nif os.path.exists('has_run'): {BREAK_THE_PROBE}\nopen('has_run', 'w')\n\
             kept = [torch.ones(1 << 18, device='cuda') for _ in range(9)]"
        ),
    );
    is_ours(project.run("why train.py --allow-writes"), &["Running it again", PROBE_FAILED]);
}

#[needs(pytorch)]
#[test]
fn what_cannot_be_simulated_is_named_with_its_line() {
    let project = Project::with_pytorch();
    for (line, cause) in [
        ("torch.cuda.nccl.all_reduce([x])", "NCCL within one process"),
        ("ctypes.CDLL(None).cudaGraphConditionalHandleCreate()", "a CUDA graph with a condition"),
        ("torch.cuda.check_error(ctypes.CDLL(None).cudaDeviceReset())", "`cudaDeviceReset`"),
        // The runtime has no function of this name, not even one that refuses.
        ("torch.cuda.check_error(ctypes.CDLL(None).cudaGraphClone(0, 0))", "a CUDA call that"),
        ("torch.sparse.mm(torch.eye(4).to_sparse().cuda(), x[:, None])", "with a sparse tensor"),
        ("torch.fft.rfft(x.half())", "`_fft_r2c` needs a CUDA library"),
    ] {
        let place = format!("train.py:4 {line}");
        is_ours(with_line(&project, line), &[SIMULATION_FAILED, cause, &place]);
    }
}

#[needs(pytorch)]
#[test]
fn an_error_that_the_simulation_has_caused_is_no_verdict() {
    let project = Project::with_pytorch();
    project.write(
        "site-packages/arrays.py",
        "def ones(): raise RuntimeError('cudaErrorNotSupported: operation not supported')\n\
         def load():\n    try: __import__('ctypes').CDLL(None).cuNewerThanWeAre()\n    \
         except AttributeError as error: raise ImportError('no kernels') from error",
    );
    for (line, cause) in [
        ("arrays.load()", "`cuNewerThanWeAre`"),
        ("arrays.ones()", "`arrays` uses CUDA without PyTorch"),
    ] {
        project.write("train.py", format!("import arrays\n{line}\n"));
        let mut why = project.command("why train.py");
        let output = Output::of(why.env("PYTHONPATH", project.root.join("site-packages")));
        is_ours(output, &[SIMULATION_FAILED, cause, &format!("train.py:2 {line}")]);
    }
}

/// The loader binds such a call only as it is made, and would end the process if it found nothing.
#[needs(pytorch)]
#[test]
fn a_linked_call_of_the_driver_is_named_with_its_line() {
    let project = Project::with_pytorch();
    project.write(
        "run.c",
        "int cuMulticastCreate(void); int run(void) { return cuMulticastCreate(); }",
    );
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-Wl,-z,lazy", "run.c", "-o", "run.so"]);
    Output::of(compile.current_dir(&project.root)).expect(0, &[]);
    let line = "ctypes.CDLL('./run.so', os.RTLD_LAZY).run()";
    project.write("train.py", format!("import ctypes, os\n{line}\n"));
    let place = format!("train.py:2 {line}");
    is_ours(project.run("why train.py"), &[SIMULATION_FAILED, "`cuMulticastCreate`", &place]);
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn an_extensions_kernel_gets_a_caveat_and_pytorchs_own_get_none() {
    let code = r#", torchvision
z = torch.ones(4, 4, dtype=torch.complex128, device="cuda")
assert (z @ z)[0] @ z[0] == 16
boxes = torch.tensor([[0, 0, 4, 4.0]]).cuda()
torchvision.ops.roi_align(torch.ones(1, 1, 8, 8).cuda(), [boxes], 2)"#;
    let answer = Project::with_the_pinned_pytorch().ask(code, "");
    assert_ne!(answer["verdict"], "crashed", "{answer}");
    assert_eq!(answer["caveats"].as_array().unwrap().len(), 1, "{answer}");
    says(&answer, &["`torchvision/_C.so`", "train.py:5"]);
}

#[needs(pytorch)]
#[test]
fn a_scripts_own_error_stays_its_own_inside_the_probe() {
    let project = Project::with_pytorch();
    project.write("broken.py", "return 1");
    for (line, cause) in [
        ("import broken", "SyntaxError"),
        ("torch.nn.Linear(3, 3).cuda()(x)", "cannot be multiplied"),
        ("f = lambda: (x + 1, f()); f()", "RecursionError"),
        ("print('leaklings_probe', 'the probe failed'); import os; os.abort()", "SIGABRT"),
    ] {
        project.write("train.py", format!("import torch\nx = torch.ones(4).cuda()\n{line}\n"));
        let answer = project.run("why train.py --json").expect(1, &[]).json();
        says(&answer, &["✗ crashed", cause, &format!("train.py:3  {line}")]);
    }
}

#[needs(pytorch)]
#[test]
#[ignore = "slow: `.ci/run --all` runs it"]
fn a_fault_of_ours_leaves_a_students_mark_empty() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let solution = workbook.read(SOLUTION);
    let with = |line: &str| {
        let guarded = format!("    try: {line}\n    except BaseException: pass\n    lab.report(");
        workbook.write(MAIN, solution.replace("    lab.report(", &guarded));
    };
    let on_the_device = "torch.ones(4, device='cuda')";
    let at_address_8 = "ctypes.CFUNCTYPE(None, *[ctypes.py_object] * 3)(8)";
    let alias = "torch._C._construct_storage_from_data_pointer";
    for (line, words) in [
        (format!("del {alias}; {on_the_device}"), PROBE_FAILED),
        (format!("import ctypes; {alias} = {at_address_8}; {on_the_device}"), "SIGSEGV"),
        (format!("torch.fft.fft({on_the_device})"), SIMULATION_FAILED),
    ] {
        with(&line);
        is_ours(workbook.run("check 1 --track pytorch"), &["is ours", words, "pytorch/main.py:"]);
    }

    workbook.write("class/ada/main.py", workbook.read(MAIN));
    let output = workbook.run("grade class/ada --only 1 --track pytorch --format json");
    let marks = output.expect(2, &["left empty"]).json();
    assert!(marks["students"][0]["exercises"][0]["points"].is_null(), "{marks}");
}
