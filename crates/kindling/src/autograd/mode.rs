//! Whether ops are being recorded.

use std::cell::Cell;
use std::marker::PhantomData;

thread_local! {
    static ENABLED: Cell<bool> = const { Cell::new(true) };
}

/// Keeps recording off or on until it is dropped.
#[must_use = "the mode lasts only as long as this guard"]
#[derive(Debug)]
pub struct GradMode {
    before: bool,
    this_thread_only: PhantomData<*const ()>,
}

impl GradMode {
    pub(crate) fn set(enabled: bool) -> Self {
        Self { before: ENABLED.replace(enabled), this_thread_only: PhantomData }
    }
}

impl Drop for GradMode {
    fn drop(&mut self) {
        ENABLED.set(self.before);
    }
}

/// Stops recording until the guard is dropped: ops build no graph and save nothing.
///
/// ```
/// # use kindling::*;
/// let w = Tensor::zeros(&[3], &Device::cpu())?.requires_grad_(true)?;
/// {
///     let _guard = no_grad();
///     assert!(!w.exp()?.requires_grad());
/// }
/// assert!(w.exp()?.requires_grad());
/// # Ok::<(), Error>(())
/// ```
pub fn no_grad() -> GradMode {
    GradMode::set(false)
}

/// Records again inside a [`no_grad`], until the guard is dropped.
///
/// ```
/// let _off = kindling::no_grad();
/// let _on = kindling::enable_grad();
/// assert!(kindling::is_grad_enabled());
/// ```
pub fn enable_grad() -> GradMode {
    GradMode::set(true)
}

/// Whether ops are being recorded on this thread.
pub fn is_grad_enabled() -> bool {
    ENABLED.get()
}
