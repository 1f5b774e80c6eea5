//! Figures that people have seen on real GPUs, built from the engine's layers and run dry.

use kindling::nn::{BatchNorm, Conv2d, Linear, Module, Relu, Sequential};
use kindling::optim::Optimizer;
use kindling::{Device, Generator, Result, Tensor, inspect};

#[test]
fn eight_one_unit_layers_keep_36_mib_a_step() -> Result<()> {
    let device = Device::dry();
    let rng = Generator::new(0, &device);
    let mut model = Sequential::new().push(Linear::new(1, 1, &rng)?);
    for _ in 1..8 {
        model = model.push(Relu).push(Linear::new(1, 1, &rng)?);
    }
    let mib = || format!("{:.3}", device.memory_stats().allocated as f64 / 1048576.0);
    let (mut outputs, mut curve) = (Vec::new(), vec![mib()]);
    for _ in 0..10 {
        outputs.push(model.forward(&rng.normal(&[1 << 20, 1])?)?);
        curve.push(mib());
    }
    assert_eq!(
        curve.join(" "),
        "0.008 44.133 80.133 116.133 152.133 188.133 224.133 260.133 296.133 332.133 368.133"
    );
    Ok(())
}

#[test]
fn resnet_18_takes_what_the_recorder_says() -> Result<()> {
    let device = Device::dry();
    let rng = Generator::new(0, &device);
    let unit = |model: Sequential, channels, filters, size| -> Result<Sequential> {
        Ok(model
            .push(Conv2d::new(channels, filters, size, &rng)?.without_bias())
            .push(BatchNorm::new(filters, &device)?))
    };
    let (mut model, mut channels) = (unit(Sequential::new(), 3, 64, 7)?, 64);
    for filters in [64, 64, 128, 128, 256, 256, 512, 512] {
        model = unit(unit(model, channels, filters, 3)?, filters, filters, 3)?;
        if channels != filters {
            model = unit(model, channels, filters, 1)?;
        }
        channels = filters;
    }
    let model = model.push(Linear::new(512, 1000, &rng)?);
    assert_eq!(model.parameters().iter().map(Tensor::numel).sum::<usize>(), 11_689_512);
    let stats = device.memory_stats();
    assert_eq!((stats.requested, stats.allocated), (46_796_608, 46_861_312));
    Ok(())
}

#[test]
fn a_listed_loss_costs_512_bytes_and_its_nodes() -> Result<()> {
    let device = Device::dry();
    let rng = Generator::new(0, &device);
    let model = Linear::new(64, 1, &rng)?;
    let optimizer = Optimizer::adam(model.parameters(), 0.1)?;
    let (mut losses, mut levels) = (Vec::new(), Vec::new());
    for _ in 0..4 {
        optimizer.zero_grad();
        let loss = model.forward(&rng.normal(&[512, 64])?)?.mse_loss(&rng.normal(&[512, 1])?)?;
        loss.backward()?;
        optimizer.step()?;
        losses.push(loss);
        levels.push((device.memory_stats().allocated, inspect::live_nodes()));
    }
    assert!(
        levels.windows(2).all(|pair| (pair[1].0 - pair[0].0, pair[1].1 - pair[0].1) == (512, 2)),
        "{levels:?}"
    );
    Ok(())
}
