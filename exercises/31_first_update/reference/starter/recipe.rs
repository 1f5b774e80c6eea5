//! How the weights are updated.

use kindling::optim::{Adam, LambdaLr, Rule};
use kindling::optim::{Optimizer, clip_grad_norm};
use kindling::{Result, Tensor};

const RATE: f32 = 1e-3;
const WARM_UP: usize = 3;
const LARGEST_GRADIENT: f32 = 1.0;

fn adamw(parameters: Vec<Tensor>) -> Result<Optimizer> {
    let mut adam = Adam::adamw();
    adam.betas = (0.9, 0.95);
    adam.weight_decay = 0.1;
    Optimizer::new(parameters, RATE, Rule::Adam(adam))
}

pub struct Recipe {
    parameters: Vec<Tensor>,
    optimizer: Optimizer,
    schedule: LambdaLr,
}

impl Recipe {
    pub fn new(parameters: Vec<Tensor>) -> Result<Self> {
        let optimizer = adamw(parameters.clone())?;
        let warm_up = |step: usize| ((step + 1) as f32 / WARM_UP as f32).min(1.0);
        Ok(Self { schedule: LambdaLr::new(&optimizer, warm_up)?, parameters, optimizer })
    }

    /// Uses the gradients, and drops them.
    pub fn update(&self) -> Result<()> {
        clip_grad_norm(&self.parameters, LARGEST_GRADIENT)?;
        self.optimizer.step()?;
        self.optimizer.zero_grad();
        self.schedule.step()
    }
}
