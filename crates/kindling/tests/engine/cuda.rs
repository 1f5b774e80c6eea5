//! What only the CUDA back end has: a driver to answer to.

#[path = "../../examples/step_time/workloads.rs"]
mod workloads;

use crate::{device, on_cuda};
use kindling::{Result, Tensor};
use needs::needs;
use std::process::Command;

#[test]
fn the_drivers_free_memory_moves_with_reserved() -> Result<()> {
    let device = device();
    kindling::self_test(&device)?;
    let Some(at_first) = device.driver_free_bytes()? else {
        assert!(!on_cuda());
        return Ok(());
    };
    // A real driver keeps a little for its own page tables.
    let assert_in_step = |reserved: usize| {
        let taken = at_first as i64 - device.driver_free_bytes().unwrap().unwrap() as i64;
        assert_eq!(device.memory_stats().reserved, reserved);
        assert!(
            (taken - reserved as i64).abs() <= 4 << 20,
            "the driver lost {taken} bytes, with {reserved} reserved"
        );
    };
    let x = Tensor::zeros(&[16 << 20], &device)?;
    assert_in_step(64 << 20);
    drop(x);
    assert_in_step(64 << 20);
    device.empty_cache();
    assert_in_step(0);
    Ok(())
}

/// Asks the driver for its free memory around each steady step, which marks it in the stand-in's log.
#[test]
fn cpu_only_unless_asked_a_steady_step_reserves_nothing() -> Result<()> {
    // The stand-in would take minutes over `gpt`.
    for name in ["mlp", "tiny", "cnn", "small gpt"] {
        let device = device();
        let workload = workloads::Workload::new(name, &device)?;
        workload.step().and_then(|_| workload.step().map(drop))?;
        let before = device.memory_stats();
        device.driver_free_bytes()?;
        workload.step()?;
        device.driver_free_bytes()?;
        assert_eq!(
            (device.memory_stats().peak_reserved, device.memory_stats().requested),
            (before.reserved, before.requested)
        );
    }
    Ok(())
}

#[needs(standin)]
#[test]
fn on_the_stand_in_a_steady_step_never_waits_or_allocates() {
    let folder = standin::folder();
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg("a_steady_step_reserves_nothing").env("KINDLING_TEST_DEVICE", "cuda");
    let output =
        command.env("LD_LIBRARY_PATH", folder).env("STANDIN_LOG", log.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));

    let calls = std::fs::read_to_string(log.path()).unwrap();
    let steps: Vec<_> = calls.split("cuMemGetInfo_v2\n").skip(1).step_by(2).collect();
    let updates: Vec<_> =
        steps.iter().map(|step| step.lines().filter(|call| *call == "adam").count()).collect();
    assert_eq!(updates, [12, 6, 10, 53], "one update for each parameter");
    for call in steps.iter().flat_map(|step| step.lines()).filter(|call| call.starts_with("cu")) {
        assert!(
            call == "cuLaunchKernel" || call.starts_with("cublasGemm"),
            "a steady step called {call}"
        );
    }
}
