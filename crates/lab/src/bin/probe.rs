//! Tells the grader, which does not link the engine, whether there is a GPU to use.

#[path = "../gpu.rs"]
mod gpu;

use kindling::inspect::{has_cublas, has_driver};

fn main() {
    let gpu = gpu::tested().map(|device| device.name());
    println!("{}", record::Probe { driver: has_driver(), cublas: has_cublas(), gpu }.to_json());
}
