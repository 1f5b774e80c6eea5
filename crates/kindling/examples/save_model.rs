//! Saves a small model, with one input and its output, for PyTorch to load: `save_model FILE`.

use kindling::nn::{BatchNorm, Conv2d, Flatten, Linear, Module, Relu, Sequential};
use kindling::{Device, Error, Generator, Result};

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).ok_or_else(|| Error::msg("usage: save_model FILE"))?;
    let rng = Generator::new(0, &Device::cpu());
    let model = Sequential::new()
        .push(Conv2d::new(2, 3, 3, &rng)?)
        .push(BatchNorm::new(3, rng.device())?)
        .push(Relu)
        .push(Flatten)
        .push(Linear::new(27, 4, &rng)?);
    let x = rng.normal(&[8, 2, 5, 5])?;
    // One pass in training mode, so that the running statistics are not their defaults.
    model.forward(&x)?;
    model.eval();

    let mut state = model.state_dict();
    state.insert("output", model.forward(&x)?);
    state.insert("input", x);
    state.save(path)
}
