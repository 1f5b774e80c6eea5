//! A few numbers that show what an optimizer did, taken without any device memory.

use crate::Result;
use crate::tensor::{Tensor, Variable};
use backend::random;
use backend::summary::{self, Projections};
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

/// By this update, rounding has not yet grown, and a change to the training already shows.
const EARLY_UPDATE: usize = 20;

/// What one optimizer has done.
///
/// A projection is a sum of the parameters' changes under seeded random signs. Two runs whose
/// changes differ by some share have projections that differ by about that share.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Fingerprint {
    /// How many steps it has made.
    pub updates: usize,
    /// The length of the gradient at the first of them. Adam's updates hide a wrong scale.
    pub first_gradient_norm: f64,
    /// The projections after the twentieth update, or after the last if there were fewer.
    pub early: Vec<f64>,
    /// The projections after the last update.
    pub last: Vec<f64>,
}

pub struct Witness {
    parameters: Vec<Weak<Variable>>,
    start: Cell<Projections>,
    fingerprint: Rc<RefCell<Fingerprint>>,
}

type Entry = (Weak<Witness>, Rc<RefCell<Fingerprint>>);

thread_local! {
    /// Every optimizer made since the witnessing began; `None` before.
    static WITNESSED: RefCell<Option<Vec<Entry>>> = const { RefCell::new(None) };
}

/// Keeps a [`Fingerprint`] of each optimizer that this thread makes from now on.
///
/// ```
/// # use kindling::{optim::*, *};
/// inspect::witness_training();
/// let w = Tensor::zeros(&[4], &Device::cpu())?.requires_grad_(true)?;
/// w.sum()?.backward()?;
/// Optimizer::sgd(vec![w], 0.1)?.step()?;
/// assert_eq!(inspect::fingerprints()[0].first_gradient_norm, 2.0);
/// # Ok::<(), Error>(())
/// ```
pub fn witness_training() {
    WITNESSED.set(Some(Vec::new()));
}

/// The fingerprints of the optimizers that have made a step, oldest first.
pub fn fingerprints() -> Vec<Fingerprint> {
    let entries = WITNESSED.with_borrow(|entries| entries.clone().unwrap_or_default());
    entries
        .iter()
        .filter_map(|(witness, _)| witness.upgrade())
        .for_each(|witness| witness.conclude());
    let all = entries.iter().map(|(_, fingerprint)| fingerprint.borrow().clone());
    all.filter(|fingerprint| fingerprint.updates > 0).collect()
}

impl Witness {
    pub fn of(parameters: &[Tensor]) -> Option<Rc<Self>> {
        WITNESSED.with_borrow_mut(|entries| {
            let entries = entries.as_mut().filter(|_| !parameters[0].device().is_dry())?;
            let parameters =
                parameters.iter().map(|tensor| Rc::downgrade(&tensor.variable)).collect();
            let witness =
                Rc::new(Self { parameters, start: Cell::default(), fingerprint: Rc::default() });
            entries.push((Rc::downgrade(&witness), witness.fingerprint.clone()));
            Some(witness)
        })
    }

    pub fn before_update(&self) -> Result<()> {
        if self.fingerprint.borrow().updates > 0 {
            return Ok(());
        }
        self.start.set(self.project()?);
        let mut squares = 0.0;
        for parameter in self.parameters.iter().filter_map(Weak::upgrade) {
            let grad = parameter.grad.borrow().clone();
            let values = grad.map(|grad| grad.to_f32()).transpose()?.unwrap_or_default();
            squares += summary::sum_of_squares(&values);
        }
        self.fingerprint.borrow_mut().first_gradient_norm = squares.sqrt();
        Ok(())
    }

    pub fn after_update(&self) -> Result<()> {
        let mut fingerprint = self.fingerprint.borrow_mut();
        fingerprint.updates += 1;
        if fingerprint.updates == EARLY_UPDATE {
            fingerprint.early = self.change()?;
        }
        Ok(())
    }

    /// If the parameters cannot be read, the projections stay empty, and so match no others.
    fn conclude(&self) {
        let mut fingerprint = self.fingerprint.borrow_mut();
        if fingerprint.updates > 0 {
            fingerprint.last = self.change().unwrap_or_default();
        }
        if fingerprint.updates < EARLY_UPDATE {
            fingerprint.early = fingerprint.last.clone();
        }
    }

    /// Projecting is linear, so the change needs no copy of the first parameters.
    fn change(&self) -> Result<Vec<f64>> {
        Ok(self.project()?.iter().zip(self.start.get()).map(|(now, start)| now - start).collect())
    }

    fn project(&self) -> Result<Projections> {
        let mut totals = Projections::default();
        for parameter in self.parameters.iter().filter_map(Weak::upgrade) {
            // The signs depend on the shape alone, so the order of the parameters does not matter.
            let key =
                parameter.array.shape().iter().fold(0, |key, &size| random::bits(key, size as u64));
            let own = summary::project(&parameter.array.to_f32()?, key);
            totals.iter_mut().zip(own).for_each(|(total, part)| *total += part);
        }
        Ok(totals)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.conclude();
    }
}
