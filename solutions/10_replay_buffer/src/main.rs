//! Learns when to heat or vent a greenhouse, by Q-learning from many of them at once.

use kindling::nn::{Linear, Module, Relu, Sequential};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};
use lab::Lab;
use std::collections::VecDeque;
use std::process::ExitCode;

const HOUSES: usize = 1024;
const PROBES: usize = 8;
const ACTIONS: usize = 3;
const HIDDEN: usize = 192;
const CODE: usize = 4;
const DENOISED_ROWS: usize = 64;
const CAPACITY: usize = 12;
const DISCOUNT: f32 = 0.5;
const STEPS: usize = 36;

fn main() -> ExitCode {
    lab::run(train)
}

/// Each probe reads how far its corner is from the right temperature.
struct Greenhouses {
    probes: Tensor,
    weather: Generator,
}

impl Greenhouses {
    /// Vents, waits or heats in each house at random. Returns the one-hot actions and the rewards.
    fn explore(&mut self) -> Result<(Tensor, Tensor)> {
        let (rng, device) = (&self.weather, self.weather.device());
        let one_hot = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        let one_hot = Tensor::from_slice(one_hot.as_flattened(), &[ACTIONS, ACTIONS], device)?;
        let action = rng.indices(&[HOUSES], ACTIONS)?.embedding(&one_hot)?;
        let heat = action.matmul(&Tensor::from_slice(&[-0.5, 0.0, 0.5], &[ACTIONS, 1], device)?)?;
        let draught = rng.uniform(&[HOUSES, PROBES], -0.1, 0.1)?;
        self.probes = self.probes.scale(0.7)?.add(&heat)?.add(&draught)?;
        Ok((action, self.probes.abs()?.mean_dim(1, true)?.scale(-1.0)?.add_scalar(1.0)?))
    }
}

/// One step of all the houses. Codes are half the size of readings, so the buffer stores those.
struct Transition {
    before: Tensor,
    action: Tensor,
    reward: Tensor,
    after: Tensor,
}

struct Replay {
    transitions: VecDeque<Transition>,
    rng: Generator,
}

impl Replay {
    fn push(&mut self, transition: Transition) {
        self.transitions.push_back(transition);
        if self.transitions.len() > CAPACITY {
            self.transitions.pop_front();
        }
    }

    fn sample(&self) -> &Transition {
        &self.transitions[self.rng.below(self.transitions.len())]
    }
}

/// How far the critic is from the reward plus the value of what follows. Only the critic learns.
fn q_loss(critic: &Linear, past: &Transition) -> Result<Tensor> {
    let next = critic.forward(&past.after)?;
    let value = next.softmax(1)?.mul(&next)?.sum_dim(1, true)?;
    let target = past.reward.add(&value.scale(DISCOUNT)?)?.detach();
    critic.forward(&past.before.detach())?.mul(&past.action)?.sum_dim(1, true)?.mse_loss(&target)
}

fn train(lab: &Lab) -> Result<()> {
    let init = lab.rng("model");
    let encoder = Sequential::new()
        .push(Linear::new(PROBES, HIDDEN, &init)?)
        .push(Relu)
        .push(Linear::new(HIDDEN, CODE, &init)?);
    let decoder = Linear::new(CODE, PROBES, &init)?;
    let critic = Linear::new(CODE, ACTIONS, &init)?;
    let parameters = [encoder.parameters(), decoder.parameters(), critic.parameters()];
    let optimizer = Optimizer::sgd(parameters.concat(), 0.1)?;

    let (weather, noise) = (lab.rng("weather"), lab.rng("noise"));
    let mut houses =
        Greenhouses { probes: weather.uniform(&[HOUSES, PROBES], -1.0, 1.0)?, weather };
    let mut replay = Replay { transitions: VecDeque::new(), rng: lab.rng("replay") };
    let mut code = encoder.forward(&houses.probes)?.detach();
    let mut losses = Vec::new();

    for _ in lab.steps(0..STEPS) {
        let (action, reward) = houses.explore()?;
        let after = encoder.forward(&houses.probes)?.detach();
        replay.push(Transition { before: code, action, reward, after: after.clone() });
        code = after;

        // The encoder learns by taking the noise out of a few readings.
        let clean = houses.probes.narrow(0, 0, DENOISED_ROWS)?;
        let noisy = clean.add(&noise.uniform(clean.shape(), -0.2, 0.2)?)?;
        let denoising_loss = decoder.forward(&encoder.forward(&noisy)?)?.mse_loss(&clean)?;

        optimizer.zero_grad();
        let loss = q_loss(&critic, replay.sample())?.add(&denoising_loss)?;
        loss.backward()?;
        optimizer.step()?;
        losses.push(loss.item()?);
    }

    println!("loss {:.4} at first, {:.4} at last", losses[0], losses[STEPS - 1]);
    lab.report("mean_loss", losses.iter().sum::<f32>() / STEPS as f32);
    Ok(())
}
