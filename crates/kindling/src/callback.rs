//! The user's code, kept inside an engine object: a `Function`, a hook or a schedule.
//!
//! Such code can hold the object that holds it, and reference counting never frees the pair. All
//! of it is kept in a [`Callback`], so that `inspect` can take it out again and see what dies.

use crate::origin::{self, Origin};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

pub struct Callback<T: ?Sized> {
    id: u64,
    code: RefCell<Option<Rc<T>>>,
}

pub trait Release {
    fn release(&self);
}

#[derive(Clone)]
pub struct Listed {
    pub callback: Weak<dyn Release>,
    /// What it is to its owner, such as `forward hook`.
    pub role: &'static str,
    pub type_name: &'static str,
    pub origin: Origin,
}

thread_local! {
    pub static CALLBACKS: RefCell<BTreeMap<u64, Listed>> = RefCell::default();
    static MADE: Cell<u64> = const { Cell::new(0) };
}

impl<T: ?Sized + 'static> Callback<T> {
    pub fn new(code: Rc<T>, role: &'static str, type_name: &'static str) -> Rc<Self> {
        let id = MADE.replace(MADE.get() + 1);
        let this = Rc::new(Self { id, code: RefCell::new(Some(code)) });
        let callback = Rc::downgrade(&this) as Weak<dyn Release>;
        let listed = Listed { callback, role, type_name, origin: origin::current() };
        CALLBACKS.with_borrow_mut(|callbacks| callbacks.insert(id, listed));
        this
    }

    /// `None` once it has been released.
    pub fn get(&self) -> Option<Rc<T>> {
        self.code.borrow().clone()
    }
}

impl<T: ?Sized> Release for Callback<T> {
    fn release(&self) {
        drop(self.code.take());
    }
}

impl<T: ?Sized> Drop for Callback<T> {
    fn drop(&mut self) {
        let _ = CALLBACKS.try_with(|callbacks| callbacks.borrow_mut().remove(&self.id));
    }
}
