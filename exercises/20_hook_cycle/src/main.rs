//! Learns the torque that each joint of a robot arm needs, with a model for each joint.

use kindling::nn::{Hooks, Linear, Module, Parts};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor, no_grad};
use lab::Lab;
use std::cell::RefCell;
use std::process::ExitCode;
use std::rc::Rc;

const JOINTS: usize = 6;
/// The angle, speed and acceleration of every joint.
const STATE: usize = 3 * JOINTS;
const HIDDEN: usize = 320;
const BATCH: usize = 32;
const STEPS_PER_JOINT: usize = 5;

fn main() -> ExitCode {
    lab::run(train)
}

/// From the state of the whole arm to the torque at one joint.
#[derive(Clone)]
struct TorqueModel {
    input: Linear,
    coupling: Linear,
    output: Linear,
    hooks: Hooks,
}

impl TorqueModel {
    fn new(rng: &Generator) -> Result<Self> {
        Ok(Self {
            input: Linear::new(STATE, HIDDEN, rng)?,
            coupling: Linear::new(HIDDEN, HIDDEN, rng)?,
            output: Linear::new(HIDDEN, 1, rng)?,
            hooks: Hooks::default(),
        })
    }
}

impl Module for TorqueModel {
    fn forward(&self, state: &Tensor) -> Result<Tensor> {
        let features = self.input.forward(state)?.tanh()?;
        let coupled = features.add(&self.coupling.forward(&features)?.tanh()?)?;
        self.hooks.run(self, state, self.output.forward(&coupled)?)
    }

    fn parts(&self) -> Parts<'_> {
        Parts::new()
            .child("input", &self.input)
            .child("coupling", &self.coupling)
            .child("output", &self.output)
            .hooks(&self.hooks)
    }
}

/// The mean size of each parameter, added up. Large weights make a jerky arm.
fn stiffness(parameters: &[Tensor]) -> Result<f32> {
    parameters.iter().map(|parameter| parameter.abs()?.mean()?.item()).sum()
}

/// The safety record: the torque that was asked for in each pass, and how stiff the model was.
#[derive(Clone, Default)]
struct Audit(Rc<RefCell<Vec<(f32, f32)>>>);

impl Audit {
    fn watch(&self, model: &TorqueModel) -> Result<()> {
        let (audit, watched) = (self.clone(), model.clone());
        model.register_forward_hook(move |_, _, torque| {
            let _guard = no_grad();
            let entry = (torque.abs()?.mean()?.item()?, stiffness(&watched.parameters())?);
            audit.0.borrow_mut().push(entry);
            Ok(())
        })?;
        Ok(())
    }

    fn mean_risk(&self) -> f32 {
        let entries = self.0.borrow();
        let total: f32 = entries.iter().map(|(torque, stiffness)| torque * stiffness).sum();
        total / entries.len() as f32
    }
}

/// States of the arm, and the torque that each needs at one joint.
fn motions(rng: &Generator, inertia: &Tensor) -> Result<(Tensor, Tensor)> {
    let state = rng.uniform(&[BATCH, STATE], -1.0, 1.0)?;
    let torque = state.matmul(inertia)?.tanh()?;
    Ok((state, torque))
}

/// Trains a fresh model for one joint, and returns its first and last loss.
fn fit_joint(lab: &Lab, joint: usize, audit: &Audit) -> Result<(f32, f32)> {
    let model = TorqueModel::new(&lab.rng(&format!("model {joint}")))?;
    audit.watch(&model)?;
    let optimizer = Optimizer::sgd(model.parameters(), 0.03)?;
    let data = lab.rng(&format!("data {joint}"));
    let inertia = data.uniform(&[STATE, 1], -0.5, 0.5)?;

    let mut losses = Vec::new();
    for _ in lab.steps(0..STEPS_PER_JOINT) {
        let (state, torque) = motions(&data, &inertia)?;

        optimizer.zero_grad();
        let loss = model.forward(&state)?.mse_loss(&torque)?;
        loss.backward()?;
        optimizer.step()?;
        losses.push(loss.item()?);
    }
    Ok((losses[0], losses[STEPS_PER_JOINT - 1]))
}

fn train(lab: &Lab) -> Result<()> {
    let audit = Audit::default();
    let (mut first, mut last) = (0.0, 0.0);
    for joint in 0..JOINTS {
        let (before, after) = fit_joint(lab, joint, &audit)?;
        first += before / JOINTS as f32;
        last += after / JOINTS as f32;
    }

    println!("mean loss {first:.4} at first, {last:.4} at last");
    lab.report("mean_risk", audit.mean_risk());
    Ok(())
}
