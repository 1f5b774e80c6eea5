//! The list of ops that ran while a model was being traced.

use super::{Op, is_grad_enabled};
use crate::error::{Result, require};
use crate::origin;
use crate::tensor::{Tensor, Variable};
use std::cell::RefCell;
use std::rc::Rc;

pub struct Entry {
    pub name: &'static str,
    /// `None` for `detach`.
    pub op: Option<Rc<dyn Op>>,
    pub inputs: Vec<Rc<Variable>>,
    pub output: Rc<Variable>,
    pub grad_enabled: bool,
}

thread_local! {
    static TAPE: RefCell<Option<Vec<Entry>>> = const { RefCell::new(None) };
}

/// Runs `work`, and returns the ops that it ran.
pub fn record<T>(work: impl FnOnce() -> T) -> (T, Vec<Entry>) {
    /// Puts the outer tape back, also when `work` panics.
    struct Restore(Option<Vec<Entry>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            TAPE.replace(self.0.take());
        }
    }
    let _outer = Restore(TAPE.replace(Some(Vec::new())));
    (work(), TAPE.take().unwrap_or_default())
}

pub fn is_running() -> bool {
    TAPE.with_borrow(Option::is_some)
}

/// Fails during a trace, for an op that a listing cannot hold.
pub fn refuse() -> Result<()> {
    require!(!is_running(), "this op cannot be traced; trace the parts around it");
    Ok(())
}

pub fn note(op: &Rc<dyn Op>, inputs: &[&Tensor], output: &Tensor) {
    push(Some(op), inputs, output);
}

pub fn note_detach(input: &Tensor, output: &Tensor) {
    push(None, &[input], output);
}

fn push(op: Option<&Rc<dyn Op>>, inputs: &[&Tensor], output: &Tensor) {
    TAPE.with_borrow_mut(|tape| {
        let Some(tape) = tape else { return };
        tape.push(Entry {
            name: origin::current().op,
            op: op.cloned(),
            inputs: inputs.iter().map(|input| input.variable.clone()).collect(),
            output: output.variable.clone(),
            grad_enabled: is_grad_enabled(),
        });
    });
}
