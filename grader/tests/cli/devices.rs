//! Choosing a device.

use crate::workbook::{MAIN, Output, Workbook, stand_in};

#[test]
fn auto_takes_a_gpu_only_if_it_passes_its_self_test() {
    let Some(libraries) = stand_in() else { return };
    let workbook = Workbook::with(&[1]);
    let run = |arguments: &[&str], fault| {
        Output::of(
            workbook
                .command(arguments)
                .env("LD_LIBRARY_PATH", libraries)
                .env("STANDIN_FAULT", fault),
        )
    };
    let check = |device, fault| run(&["check", "--solutions", "--json", "--device", device], fault);
    assert_eq!(check("auto", "").expect(0, &["Using CUDA"]).json()["device"], "cuda");
    for (fault, reason) in [("wrong", "failed its self-test"), ("no-gpu", "CUDA_ERROR_NO_DEVICE")] {
        let output = check("auto", fault).expect(0, &["Using the CPU", reason]);
        assert_eq!(
            (output.json()["device"].as_str(), output.stderr.lines().count()),
            (Some("cpu"), 1)
        );
        assert_eq!(check("cuda", fault).expect(2, &[reason, "--device cpu"]).stdout, "");
    }
    run(&["doctor", "--device", "auto"], "")
        .expect(0, &["driver found", "cuBLAS found", "passed its self-test"]);
}

#[test]
fn cuda_without_a_gpu_is_an_error_and_no_fallback() {
    let workbook = Workbook::with(&[1]);
    let run = |arguments: &[&str]| {
        Output::of(workbook.command(arguments).env("CUDA_VISIBLE_DEVICES", ""))
    };
    let output = run(&["check", "--device", "cuda"])
        .expect(2, &["cannot use `--device cuda`", "--device cpu"]);
    assert!(output.stdout.is_empty() && !output.stderr.contains("panicked"));
    run(&["doctor", "--device", "auto"])
        .expect(0, &["cargo 1.", "rustc 1.", "device cpu, because"]);
}

#[test]
fn the_cuda_back_end_is_built_only_where_it_may_be_used() {
    let Some(libraries) = stand_in() else { return };
    let workbook = Workbook::with(&[1]);
    workbook.write(MAIN, workbook.solution_with("println!(\"{:?}\", kindling::Device::cuda());"));
    for (device, printed) in [("cpu", "without its `cuda` feature"), ("auto", "Ok(cuda:0)")] {
        let mut check = workbook.command(&["check", "--device", device]);
        Output::of(check.env("LD_LIBRARY_PATH", libraries)).expect(0, &[printed]);
    }
}
