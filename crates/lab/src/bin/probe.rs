//! Tells the grader, which does not link the engine, whether there is a GPU to use.

#[path = "../gpu.rs"]
mod gpu;

fn main() {
    println!("{}", record::Probe { gpu: gpu::tested().map(|device| device.name()) }.to_json());
}
