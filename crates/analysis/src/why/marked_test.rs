//! The rules of `@pytest.mark.gpu_memory`. They count requested bytes, which no earlier test can change.

use super::live::{DeviceHolders, Gpu, Process, remove_blocks};
use record::script::Role;
use record::{Block, Capture, Link, SizeOrZero};
use serde::Deserialize;
use std::collections::HashSet;

/// How the path of what a fixture holds ends. `python/leaklings/pytest_plugin/gauge.py` names it so.
const IN_A_FIXTURE: &str = "(in a fixture)";

#[derive(Deserialize)]
pub struct MarkedTest {
    /// Its capture is from when the test had returned, and only a limit on leaks needs one.
    pub process: Process,
    pub peak_limit: Option<u64>,
    pub leak_limit: Option<u64>,
    pub has_used_a_gpu: bool,
    /// The most that it has added to what was there before it, on any one device, without workspaces.
    pub peak: u64,
    /// From the peak or a little below it, if that is over the limit.
    pub near_the_peak: Option<Part>,
    /// The blocks of the process's capture that were there before the test.
    pub earlier: Blocks,
}

/// Each by its segment's number and its offset.
type Blocks = HashSet<(u64, u64)>;

#[derive(Deserialize)]
pub struct Part {
    pub capture: Capture,
    pub earlier: Blocks,
}

/// A limit, which unlike other sizes may be zero.
pub fn parse_limit(text: &str) -> Result<u64, String> {
    text.parse().map(|size: SizeOrZero| size.0)
}

impl MarkedTest {
    pub fn is_over_its_peak(&self) -> bool {
        self.peak_limit.is_some_and(|limit| self.peak > limit)
    }

    /// What the test had made, near its peak.
    pub fn holders_of_the_peak(&self) -> Option<DeviceHolders> {
        let Part { capture, earlier } = self.near_the_peak.as_ref()?;
        let gpu = self.process.gpu(capture.allocation.as_ref()?.device)?;
        only_the_tests(capture, gpu, earlier, |_| false)
    }

    /// What the test has made and left, on the device that has the most of that.
    pub fn leak(&self) -> Option<DeviceHolders> {
        let capture = self.process.capture.as_ref()?;
        let on = |gpu| only_the_tests(capture, gpu, &self.earlier, |it| is_a_fixtures(it, capture));
        self.process.gpus.iter().filter_map(on).max_by_key(DeviceHolders::requested)
    }
}

/// A first step gives a fixture's model its gradients, and its optimizer its state.
fn is_a_fixtures(block: &Block, capture: &Capture) -> bool {
    let variable = block.root.and_then(|root| capture.roots.get(root)?.variable.as_ref());
    variable.is_some_and(|variable| {
        let is_its_own = block.link == Link::Gradient || variable.role != Role::Other;
        is_its_own && variable.path.ends_with(IN_A_FIXTURE)
    })
}

fn only_the_tests(
    capture: &Capture,
    gpu: &Gpu,
    earlier: &Blocks,
    is_excused: impl Fn(&Block) -> bool,
) -> Option<DeviceHolders> {
    let mut own = capture.clone();
    let device = own.devices.get_mut(gpu.device)?;
    let removed = remove_blocks(device, |segment, block| {
        let is_a_workspace = block.link == Link::Workspace || gpu.is_likely_a_workspace(block);
        earlier.contains(&(segment, block.offset)) || is_a_workspace || is_excused(block)
    });
    let counters = &mut device.counters;
    counters.requested = counters.requested.saturating_sub(removed);
    counters.peak_requested = counters.peak_requested.saturating_sub(removed);
    counters.workspace = 0;
    DeviceHolders::of(&own, gpu)
}

#[cfg(test)]
mod tests {
    use super::parse_limit;

    #[test]
    fn a_limit_may_be_zero() {
        for text in ["0", "0B", " 0 MiB", "0.0GiB"] {
            assert_eq!(parse_limit(text), Ok(0), "{text}");
        }
        assert_eq!(parse_limit("0.5 KiB"), Ok(512));
        for text in ["", "B", ".", "0 bits", "-0", "lots"] {
            assert!(parse_limit(text).is_err(), "{text}");
        }
    }
}
