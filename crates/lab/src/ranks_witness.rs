//! The fingerprint of a distributed exercise. It is one for all the ranks, and the same however they
//! share the model out: see [`by_value`]. It keeps copies of the weights on the host heap.

use crate::witness::{EARLY_UPDATE, Fingerprint};
use inner_loops::by_value::{self, Weights};
use kindling::Result;
use kindling::inspect::{self, OptimizerObserver, WeakParameter};
use std::cell::RefCell;
use std::rc::Rc;

/// One parameter, shard or replica.
struct Followed {
    parameter: WeakParameter,
    updates: usize,
    start: Vec<f32>,
    first_gradient: Vec<f32>,
    early: Vec<f32>,
    last: Vec<f32>,
}

#[derive(Clone, Default)]
pub struct RanksWitness(Rc<RefCell<Vec<Followed>>>);

/// Follows one optimizer.
struct Observer {
    witness: RanksWitness,
    indices: Vec<usize>,
}

impl RanksWitness {
    pub fn start() -> Self {
        let witness = Self::default();
        let shared = witness.clone();
        inspect::observe_optimizers(move |parameters| {
            let indices = parameters.into_iter().map(|it| shared.follow(it)).collect();
            Some(Rc::new(Observer { witness: shared.clone(), indices }))
        });
        witness
    }

    fn follow(&self, parameter: WeakParameter) -> usize {
        let all = &mut *self.0.borrow_mut();
        all.iter().position(|it| it.parameter.tensor() == parameter.tensor()).unwrap_or_else(|| {
            let [start, first_gradient, early, last] = Default::default();
            all.push(Followed { parameter, updates: 0, start, first_gradient, early, last });
            all.len() - 1
        })
    }

    /// None if nothing was trained, and otherwise one.
    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        let [mut gradients, mut early, mut last]: [Weights; 3] = Default::default();
        let all = self.0.borrow();
        for it in all.iter().filter(|it| it.updates > 0) {
            by_value::add(&mut gradients, &it.start, it.first_gradient.iter().copied());
            by_value::changes(&mut early, &it.start, &it.early);
            by_value::changes(&mut last, &it.start, &it.last);
        }
        let Some(updates @ 1..) = all.iter().map(|it| it.updates).max() else { return Vec::new() };
        let last = by_value::project(last).to_vec();
        let early =
            if updates <= EARLY_UPDATE { last.clone() } else { by_value::project(early).to_vec() };
        vec![Fingerprint { updates, first_gradient_norm: by_value::length(gradients), early, last }]
    }
}

impl OptimizerObserver for Observer {
    fn before_update(&self) -> Result<()> {
        let all = &mut *self.witness.0.borrow_mut();
        for &index in &self.indices {
            let it = &mut all[index];
            if it.updates == 0 {
                it.start = it.parameter.values()?;
                it.first_gradient = it.parameter.grad_values()?;
            }
        }
        Ok(())
    }

    fn after_update(&self) -> Result<()> {
        let all = &mut *self.witness.0.borrow_mut();
        for &index in &self.indices {
            let it = &mut all[index];
            it.updates += 1;
            // At every update, since the program may drop a shard before it ends.
            it.last = it.parameter.values()?;
            if it.updates == EARLY_UPDATE {
                it.early = it.last.clone();
            }
        }
        Ok(())
    }
}
