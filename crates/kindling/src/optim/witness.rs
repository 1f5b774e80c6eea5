//! A few numbers that show what an optimizer did, taken without any device memory.

use crate::Result;
use crate::backend::random_bits;
use crate::tensor::{Tensor, Variable};
use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

/// By this update, rounding has not yet grown, and a change to the training already shows.
const EARLY_UPDATE: usize = 20;
const PROJECTIONS: usize = 16;

type Projections = [f64; PROJECTIONS];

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
            squares += values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>();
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
        // Each value draws sixteen signs, as two bytes. Values with the same byte share eight signs,
        // so they are added up first: two additions a value, in place of sixteen.
        let mut by_signs = [[0.0_f64; 256]; 2];
        for parameter in self.parameters.iter().filter_map(Weak::upgrade) {
            // The signs depend on the shape alone, so the order of the parameters does not matter.
            let key =
                parameter.array.shape().iter().fold(0, |key, &size| random_bits(key, size as u64));
            for (index, values) in (0..).zip(parameter.array.to_f32()?.chunks(4)) {
                let bytes = random_bits(key, index).to_le_bytes();
                for (&value, signs) in values.iter().zip(bytes.chunks(2)) {
                    by_signs[0][usize::from(signs[0])] += f64::from(value);
                    by_signs[1][usize::from(signs[1])] += f64::from(value);
                }
            }
        }
        Ok(std::array::from_fn(|projection| {
            let sums = by_signs[projection / 8].iter().enumerate();
            sums.map(|(signs, sum)| if signs >> (projection % 8) & 1 == 0 { *sum } else { -sum })
                .sum()
        }))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.conclude();
    }
}
