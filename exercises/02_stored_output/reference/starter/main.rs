//! Scores regions of a sonar trace for the echoes in them, as a detector's second stage does.

use kindling::nn::{Linear, Module};
use kindling::optim::Optimizer;
use kindling::{Context, Function, Generator, Result, Tensor};
use lab::Lab;
use std::process::ExitCode;

const POSITIONS: usize = 512;
const BANDS: usize = 16;
const CHANNELS: usize = 64;
const REGIONS: usize = 128;
const REGION_WIDTH: usize = 8;
const STEPS: usize = 30;

fn main() -> ExitCode {
    lab::run(train)
}

/// A soft maximum over each region: `log(sum(exp(features)))`, from `[positions, channels]` to
/// `[regions, channels]`.
struct RegionPool {
    /// `[regions, positions]`: one inside a region, and zero outside.
    boxes: Tensor,
    /// Where each region starts.
    indices: Tensor,
    output: Option<Tensor>,
}

impl RegionPool {
    /// Row `i` of `anchors` is the box that starts at position `i`.
    fn new(indices: Tensor, anchors: &Tensor) -> Result<Self> {
        Ok(Self { boxes: indices.embedding(anchors)?, indices, output: None })
    }
}

impl Function for RegionPool {
    fn forward(&mut self, ctx: &mut Context, inputs: &[&Tensor]) -> Result<Tensor> {
        let features = inputs[0];
        let output = self.boxes.matmul(&features.exp()?)?.log()?;
        ctx.save_for_backward("features", features);
        self.output = Some(output.clone());
        Ok(output)
    }

    fn backward(&self, ctx: &Context, grad: &Tensor) -> Result<Vec<Option<Tensor>>> {
        assert_eq!(grad.shape()[0], self.indices.numel(), "one gradient for each region");
        let output = self.output.as_ref().expect("forward has run");
        let spread = self.boxes.transpose(0, 1)?.matmul(&grad.div(&output.exp()?)?)?;
        Ok(vec![Some(spread.mul(&ctx.saved("features")?.exp()?)?)])
    }
}

fn anchor_boxes(lab: &Lab) -> Result<Tensor> {
    let starts = POSITIONS - REGION_WIDTH;
    let mut boxes = vec![0.0; starts * POSITIONS];
    for (start, row) in boxes.chunks_mut(POSITIONS).enumerate() {
        row[start..start + REGION_WIDTH].fill(1.0);
    }
    Tensor::from_slice(&boxes, &[starts, POSITIONS], lab.device())
}

/// A trace, where some regions of it start, and the strength of the echo in each.
fn sweep(rng: &Generator, anchors: &Tensor) -> Result<(Tensor, Tensor, Tensor)> {
    let trace = rng.uniform(&[POSITIONS, BANDS], -1.0, 1.0)?;
    let starts = rng.indices(&[REGIONS], anchors.shape()[0])?;
    let echo = starts.embedding(anchors)?.matmul(&trace.mean_dim(1, true)?)?;
    Ok((trace, starts, echo))
}

fn train(lab: &Lab) -> Result<()> {
    let init = lab.rng("model");
    let backbone = Linear::new(BANDS, CHANNELS, &init)?;
    let head = Linear::new(CHANNELS, 1, &init)?;
    let optimizer = Optimizer::adam([backbone.parameters(), head.parameters()].concat(), 1e-2)?;
    let (data, anchors) = (lab.rng("data"), anchor_boxes(lab)?);

    let mut losses = Vec::new();
    for _ in lab.steps(0..STEPS) {
        let (trace, starts, echo) = sweep(&data, &anchors)?;

        optimizer.zero_grad();
        let features = backbone.forward(&trace)?.tanh()?;
        let pooled = RegionPool::new(starts, &anchors)?.apply(&[&features])?;
        let centred = pooled.add_scalar(-(REGION_WIDTH as f32).ln())?;
        let loss = head.forward(&centred)?.mse_loss(&echo)?;
        loss.backward()?;
        optimizer.step()?;
        losses.push(loss.item()?);
    }

    println!("loss {:.4} at first, {:.4} at last", losses[0], losses[STEPS - 1]);
    lab.report("mean_loss", losses.iter().sum::<f32>() / STEPS as f32);
    Ok(())
}
