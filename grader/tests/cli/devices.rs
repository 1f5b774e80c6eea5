//! Choosing a device.

use crate::workbook::{MAIN, Output, Workbook, stand_in};
use needs::needs;
use std::fs;

#[needs(standin)]
#[test]
fn auto_takes_a_gpu_only_if_it_passes_its_self_test() {
    let libraries = stand_in();
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let run = |arguments: &[&str], fault| {
        Output::of(
            workbook
                .command(arguments)
                .env("LD_LIBRARY_PATH", libraries)
                .env("STANDIN_FAULT", fault),
        )
    };
    let check = |device, fault| run(&["check", "--solutions", "--json", "--device", device], fault);
    for (fault, reason) in [("wrong", "failed its self-test"), ("no-gpu", "CUDA_ERROR_NO_DEVICE")] {
        let output = check("auto", fault).expect(0, &["Using the CPU", reason]);
        assert_eq!(
            (output.json()["device"].as_str(), output.stderr.lines().count()),
            (Some("cpu"), 1)
        );
        assert_eq!(check("cuda", fault).expect(2, &[reason, "--device cpu"]).stdout, "");
    }
    assert_eq!(check("auto", "").expect(0, &["Using CUDA"]).json()["device"], "cuda");
    check("auto", "no-gpu").expect(0, &["Using the CPU"]);
    run(&["doctor", "--device", "auto"], "wrong").expect(0, &["failed its self-test"]);
    run(&["doctor", "--device", "auto"], "")
        .expect(0, &["driver found", "cuBLAS found", "passed its self-test"]);
}

#[test]
fn cuda_without_a_gpu_is_an_error_and_no_fallback() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let run = |arguments: &[&str]| {
        Output::of(workbook.command(arguments).env("CUDA_VISIBLE_DEVICES", ""))
    };
    let output = run(&["check", "--device", "cuda"])
        .expect(2, &["cannot use `--device cuda`", "--device cpu"]);
    assert!(output.stdout.is_empty() && !output.stderr.contains("panicked"));
    run(&["doctor", "--device", "auto"])
        .expect(0, &["cargo 1.", "rustc 1.", "device cpu, because"]);
}

#[needs(standin)]
#[test]
fn the_cuda_back_end_is_built_only_where_it_may_be_used() {
    let libraries = stand_in();
    let Some(workbook) = Workbook::with(&[1]) else { return };
    workbook.write(MAIN, workbook.solution_with("println!(\"{:?}\", kindling::Device::cuda());"));
    for (device, printed) in [("cpu", "without its `cuda` feature"), ("auto", "Ok(cuda:0)")] {
        let mut check = workbook.command(&["check", "--device", device]);
        Output::of(check.env("LD_LIBRARY_PATH", libraries)).expect(0, &[printed]);
    }
}

#[needs(standin)]
#[test]
fn a_pass_of_the_self_test_is_remembered_for_a_day_and_for_that_card() {
    let libraries = stand_in();
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let log = workbook.root.join("calls.log");
    let runs_the_self_test = |card: &str| {
        fs::write(&log, "").unwrap();
        let mut check = workbook.command(&["check", "--solutions", "--device", "cuda"]);
        check.env("LD_LIBRARY_PATH", libraries).env("STANDIN_LOG", &log).env("STANDIN_CARD", card);
        Output::of(&mut check).expect(0, &["Using CUDA"]);
        // The exercise has no pooling.
        workbook.read("calls.log").contains("max_pool")
    };
    assert_eq!(["86", "86", "61", "61"].map(runs_the_self_test), [true, false, true, false]);
    let yesterday = std::time::SystemTime::now() - std::time::Duration::from_secs(25 * 60 * 60);
    let remembered =
        fs::File::options().write(true).open(workbook.target().join("leaklings/gpu.json"));
    remembered.unwrap().set_modified(yesterday).unwrap();
    assert!(runs_the_self_test("61"));
}

#[cfg(target_os = "linux")]
#[needs(standin)]
#[test]
fn cublas_is_found_in_pytorchs_wheels_in_a_version_that_the_driver_and_the_card_can_use() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let libraries = stand_in();
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let home = workbook.scratch.path();
    let install = |file: &str| {
        fs::create_dir_all(home.join(file).parent().unwrap()).unwrap();
        symlink(libraries.join("libcuda.so"), home.join(file)).unwrap();
    };
    install("driver/libcuda.so.1");
    install("driver/libcuda.so");
    install("packages/nvidia/cu13/lib/libcublas.so.13");
    fs::write(home.join("python3"), format!("#!/bin/sh\necho {:?}", home.join("packages")))
        .unwrap();
    fs::set_permissions(home.join("python3"), fs::Permissions::from_mode(0o755)).unwrap();
    let run = |arguments: &[&str], cuda: &str, card: &str| {
        let mut command = workbook.command(&[arguments, &["--device", "auto"]].concat());
        command.env("PATH", format!("{}:{}", home.display(), std::env::var("PATH").unwrap()));
        command.env("LD_LIBRARY_PATH", home.join("driver")).env("XDG_CACHE_HOME", home);
        Output::of(command.env("STANDIN_CUDA", cuda).env("STANDIN_CARD", card))
    };
    // A cuBLAS of the machine's own would be found first.
    if run(&["doctor"], "12", "86").stdout.contains("found: libcublas") {
        return;
    }

    run(&["doctor"], "13", "86").expect(0, &["cu13/lib/libcublas.so.13", "passed its self-test"]);
    run(&["doctor"], "12", "86").expect(0, &["13 needs driver 580", "device cpu"]);
    run(&["doctor"], "13", "61").expect(0, &["13 does not support this card", "device cpu"]);
    run(&["doctor"], "11", "61").expect(0, &["525 or later", "device cpu"]);
    workbook.write(MAIN, workbook.solution_with("println!(\"{:?}\", kindling::Device::cuda());"));
    run(&["check"], "12", "61").expect(0, &["Using the CPU", "without its `cuda` feature"]);

    install("packages/nvidia/cublas/lib/libcublas.so.12");
    run(&["check"], "12", "61").expect(0, &["Using CUDA", "Ok(cuda:0)"]);
}

#[test]
fn a_marked_run_gets_the_order_of_the_cards_and_a_cache_for_the_kernels() {
    let Some(workbook) = Workbook::with(&[1]) else { return };
    let tell = r#"if true { panic!("{:?}", ["CUDA_DEVICE_ORDER", "CUDA_CACHE_PATH", "SECRET"].map(std::env::var)); }"#;
    workbook.write("class/a/lost_detach/src/main.rs", workbook.solution_with(tell));
    let mut grade = workbook.command(&["grade", "class/a"]);
    grade.env("CUDA_DEVICE_ORDER", "PCI_BUS_ID").env("SECRET", "1").env_remove("CUDA_CACHE_PATH");
    Output::of(&mut grade).expect(0, &["PCI_BUS_ID", "ptx-cache", "NotPresent"]);
}
