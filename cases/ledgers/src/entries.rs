//! A made-up ledger. A token is an account, and each tends to be followed by one of a few others.

use kindling::{Generator, Result, Tensor};

pub const ACCOUNTS: usize = 512;
pub const CONTEXT: usize = 192;
/// Only this many of the accounts are in use.
const BUSY: usize = 24;

pub struct Clerk {
    habit: usize,
    rng: Generator,
}

impl Clerk {
    pub fn new(rng: Generator) -> Self {
        Self { habit: 1 + rng.below(BUSY - 1), rng }
    }

    /// `[pages, context + 1]`
    pub fn pages(&self, pages: usize) -> Result<Tensor> {
        let mut account = 0;
        let mut tokens = Vec::new();
        for _ in 0..pages * (CONTEXT + 1) {
            account = (account + self.habit + self.rng.below(3)) % BUSY;
            tokens.push(account as i64);
        }
        Tensor::from_indices(&tokens, &[pages, CONTEXT + 1], self.rng.device())
    }
}
