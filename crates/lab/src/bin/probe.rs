//! Tells the grader, which does not link the engine, whether there is a GPU to use.

#[path = "../gpu.rs"]
mod gpu;

fn main() {
    match gpu::tested() {
        Ok(device) => println!("{}{}", record::GPU_WORKS, device.name()),
        Err(why) => println!("{}{why}", record::NO_GPU),
    }
}
