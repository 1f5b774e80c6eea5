//! Optimizers and a learning-rate scheduler.

mod optimizer;
mod rules;
mod scheduler;
pub(crate) mod witness;

pub use optimizer::Optimizer;
pub use rules::{Adam, Rule, Sgd};
pub use scheduler::LambdaLr;
