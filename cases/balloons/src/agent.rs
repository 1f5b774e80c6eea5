//! An actor that works the burner, and a critic that says what a choice is worth.

use crate::replay::Transition;
use crate::sky::SENSES;
use kindling::nn::{Linear, Module, Sequential, Tanh};
use kindling::optim::Optimizer;
use kindling::{Generator, Result, Tensor};

const ACTOR_WIDTH: usize = 192;
const CRITIC_WIDTH: usize = 32;
const DISCOUNT: f32 = 0.5;
const PACE: f32 = 0.2;

fn network(inputs: usize, width: usize, rng: &Generator) -> Result<Sequential> {
    let first = Linear::new(inputs, width, rng)?;
    Ok(Sequential::new().push(first).push(Tanh).push(Linear::new(width, 1, rng)?))
}

pub struct Agent {
    actor: Sequential,
    critic: Sequential,
    /// The weights of a critic that follows the first slowly, and so gives steady targets.
    slow: Vec<Tensor>,
    for_actor: Optimizer,
    for_critic: Optimizer,
}

impl Agent {
    pub fn new(rng: &Generator) -> Result<Self> {
        let actor = network(SENSES, ACTOR_WIDTH, rng)?.push(Tanh);
        let critic = network(SENSES + 1, CRITIC_WIDTH, rng)?;
        let slow = critic.parameters().into_iter().map(|weight| weight.detach().copy());
        Ok(Self {
            slow: slow.collect::<Result<_>>()?,
            for_actor: Optimizer::sgd(actor.parameters(), 0.02)?,
            for_critic: Optimizer::sgd(critic.parameters(), 0.05)?,
            actor,
            critic,
        })
    }

    pub fn act(&self, senses: &Tensor) -> Result<Tensor> {
        self.actor.forward(senses)
    }

    fn target(&self, minute: &Transition) -> Result<Tensor> {
        let _guard = kindling::no_grad();
        let next = Tensor::cat([&minute.after, &self.act(&minute.after)?], 1)?;
        let hidden = next.linear(&self.slow[0], Some(&self.slow[1]))?.tanh()?;
        minute.reward.add(&hidden.linear(&self.slow[2], Some(&self.slow[3]))?.scale(DISCOUNT)?)
    }

    /// Returns how far off the critic was.
    pub fn teach_critic(&self, minute: &Transition) -> Result<Tensor> {
        self.for_critic.zero_grad();
        let choice = Tensor::cat([&minute.before, &minute.burn.detach()], 1)?;
        let loss = self.critic.forward(&choice)?.mse_loss(&self.target(minute)?)?;
        loss.backward()?;
        self.for_critic.step()?;
        Ok(loss)
    }

    /// Returns what the critic thinks that the actor's choices are worth.
    pub fn teach_actor(&self, minute: &Transition) -> Result<Tensor> {
        self.for_actor.zero_grad();
        let choice = Tensor::cat([&minute.before, &self.act(&minute.before)?], 1)?;
        let worth = self.critic.forward(&choice)?.mean()?;
        worth.neg()?.backward()?;
        self.for_actor.step()?;
        Ok(worth)
    }

    pub fn follow(&mut self) -> Result<()> {
        for (slow, weight) in self.slow.iter_mut().zip(self.critic.parameters()) {
            *slow = slow.scale(1.0 - PACE)?.add(&weight.detach().scale(PACE)?)?;
        }
        Ok(())
    }
}
