//! The allocator at work, for a picture in the book. Each line that it prints is a caption.

use kindling::{Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

/// The floats in one MiB.
const MIB: usize = 1 << 18;

fn main() -> ExitCode {
    lab::run(show)
}

fn show(lab: &Lab) -> Result<()> {
    let device = lab.device();
    let make = |floats| Tensor::zeros(&[floats], device);
    let mut steps = lab.steps(0..);
    steps.next();
    let mut caption = |text: &str| {
        println!("{text}");
        steps.next();
    };

    let _one = make(1)?;
    caption("Make one float. It takes the smallest block, in a small segment.");
    let a = make(3 * MIB)?;
    caption("Make A, of 3 MiB. It needs a large segment.");
    let b = make(15 * MIB)?;
    caption("Make B, of 15 MiB. It fits beside A.");
    drop(b);
    caption("Free B. Its block goes to the cache, so reserved memory stays.");
    let c = make(4 * MIB)?;
    caption("Make C, of 4 MiB. It is cut from that block.");
    drop(a);
    device.empty_cache();
    caption("Free A, and empty the cache. C pins the segment.");
    let d = make(14 * MIB)?;
    caption("Make D, of 14 MiB. There are 16 MiB free, but not in one piece.");
    drop((c, d));
    device.empty_cache();
    caption("Free C and D, and empty the cache. Their segments go back to the driver.");
    Ok(())
}
