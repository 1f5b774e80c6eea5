//! The training's fingerprint: a few numbers that show what each optimizer did, and what became of
//! each parameter, taken without any device memory.

use inner_loops::projection::{self, Projections};
use kindling::Result;
use kindling::inspect::{self, OptimizerObserver, WeakParameter};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

/// By this update, rounding has not yet grown, and a change to the training already shows.
pub const EARLY_UPDATE: usize = 20;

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

/// What a fingerprint is made from. Projecting is linear, so a change needs no copy of the values.
#[derive(Clone, Default)]
struct History {
    updates: usize,
    first_gradient_squares: f64,
    start: Projections,
    early: Projections,
    last: Projections,
}

/// One parameter, through all the optimizers that have it.
struct Followed {
    parameter: WeakParameter,
    history: RefCell<History>,
}

/// Follows one optimizer, and dies with it.
struct Witness {
    parameters: Vec<Rc<Followed>>,
    history: Rc<RefCell<History>>,
}

/// An optimizer's history, which outlives its witness.
#[derive(Clone)]
struct Entry {
    witness: Weak<Witness>,
    history: Rc<RefCell<History>>,
}

#[derive(Default)]
struct Parameters {
    live: Vec<Rc<Followed>>,
    /// The sum of those that have been dropped, for each number of updates.
    dropped: BTreeMap<usize, History>,
}

thread_local! {
    static STARTED: Cell<bool> = const { Cell::new(false) };
    static OPTIMIZERS: RefCell<Vec<Entry>> = RefCell::default();
    static PARAMETERS: RefCell<Parameters> = RefCell::default();
}

/// Keeps a fingerprint of each optimizer that this thread makes from now on, and forgets any others.
pub fn start() {
    OPTIMIZERS.take();
    PARAMETERS.take();
    if !STARTED.replace(true) {
        inspect::observe_optimizers(witness_of);
    }
}

/// The fingerprints of the optimizers that have made a step, oldest first.
pub fn fingerprints() -> Vec<Fingerprint> {
    conclude_all();
    let entries = OPTIMIZERS.with_borrow(Vec::clone);
    entries.iter().filter_map(|entry| entry.history.borrow().fingerprint()).collect()
}

/// The fingerprints of all parameters together: one for each number of updates, fewest first.
pub fn parameter_fingerprints() -> Vec<Fingerprint> {
    conclude_all();
    PARAMETERS.with_borrow(|parameters| {
        let mut sums = parameters.dropped.clone();
        parameters.live.iter().for_each(|followed| followed.add_to(&mut sums));
        sums.values().filter_map(History::fingerprint).collect()
    })
}

/// The tensors that have been given to an optimizer.
pub fn optimized() -> Vec<usize> {
    PARAMETERS.with_borrow(|all| all.live.iter().map(|live| live.parameter.tensor()).collect())
}

fn conclude_all() {
    for entry in OPTIMIZERS.with_borrow(Vec::clone) {
        entry.witness.upgrade().inspect(|witness| witness.conclude());
    }
}

fn witness_of(parameters: Vec<WeakParameter>) -> Option<Rc<dyn OptimizerObserver>> {
    let has_no_values = parameters[0].device().kind() == "dry";
    if has_no_values {
        return None;
    }
    let parameters = PARAMETERS.with_borrow_mut(|all| all.follow(parameters));
    let witness = Rc::new(Witness { parameters, history: Rc::default() });
    let entry = Entry { witness: Rc::downgrade(&witness), history: witness.history.clone() };
    OPTIMIZERS.with_borrow_mut(|entries| entries.push(entry));
    Some(witness)
}

impl Parameters {
    fn follow(&mut self, parameters: Vec<WeakParameter>) -> Vec<Rc<Followed>> {
        // The host heap is judged too, so nothing is kept for each model that has come and gone.
        for followed in self.live.extract_if(.., |followed| followed.parameter.is_dropped()) {
            followed.add_to(&mut self.dropped);
        }
        let known = self.live.iter().map(|live| (live.parameter.tensor(), live.clone()));
        let known = BTreeMap::from_iter(known);
        let follow = |parameter: WeakParameter| {
            known.get(&parameter.tensor()).cloned().unwrap_or_else(|| {
                let new = Rc::new(Followed { parameter, history: RefCell::default() });
                self.live.push(new.clone());
                new
            })
        };
        parameters.into_iter().map(follow).collect()
    }
}

impl Followed {
    fn project(&self) -> Result<Projections> {
        Ok(projection::project(&self.parameter.values()?, self.parameter.shape()))
    }

    fn add_to(&self, sums: &mut BTreeMap<usize, History>) {
        let own = self.history.borrow();
        let sum = sums.entry(own.updates).or_default();
        sum.updates = own.updates;
        sum.first_gradient_squares += own.first_gradient_squares;
        projection::add(&mut sum.start, own.start);
        projection::add(&mut sum.early, own.early);
        projection::add(&mut sum.last, own.last);
    }
}

impl History {
    fn fingerprint(&self) -> Option<Fingerprint> {
        let change = |now: &Projections| {
            now.iter().zip(self.start).map(|(now, start)| now - start).collect()
        };
        (self.updates > 0).then(|| Fingerprint {
            updates: self.updates,
            first_gradient_norm: self.first_gradient_squares.sqrt(),
            early: change(if self.updates < EARLY_UPDATE { &self.last } else { &self.early }),
            last: change(&self.last),
        })
    }
}

impl OptimizerObserver for Witness {
    fn before_update(&self) -> Result<()> {
        if self.history.borrow().updates > 0 {
            return Ok(());
        }
        let mut total = History::default();
        for followed in &self.parameters {
            let gradient = followed.parameter.grad_values()?;
            let first = History {
                first_gradient_squares: projection::sum_of_squares(&gradient),
                start: followed.project()?,
                ..History::default()
            };
            total.first_gradient_squares += first.first_gradient_squares;
            projection::add(&mut total.start, first.start);
            if followed.history.borrow().updates == 0 {
                followed.history.replace(first);
            }
        }
        self.history.replace(total);
        Ok(())
    }

    fn after_update(&self) -> Result<()> {
        let total = &mut *self.history.borrow_mut();
        total.updates += 1;
        for followed in &self.parameters {
            let own = &mut *followed.history.borrow_mut();
            own.updates += 1;
            if total.updates != EARLY_UPDATE && own.updates != EARLY_UPDATE {
                continue;
            }
            let now = followed.project()?;
            if total.updates == EARLY_UPDATE {
                projection::add(&mut total.early, now);
            }
            if own.updates == EARLY_UPDATE {
                own.early = now;
            }
        }
        Ok(())
    }
}

impl Witness {
    fn conclude(&self) {
        let total = &mut *self.history.borrow_mut();
        if total.updates == 0 {
            return;
        }
        total.last = Projections::default();
        for followed in &self.parameters {
            // A parameter that cannot be read matches no other.
            let now = followed.project().unwrap_or([f64::NAN; 16]);
            projection::add(&mut total.last, now);
            followed.history.borrow_mut().last = now;
        }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.conclude();
    }
}
