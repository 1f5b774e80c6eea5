//! What a program spends besides device memory. These are counts, so every machine gives the same.

use crate::origin;
use crate::setting::{self, Guard, Setting};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::Location;

/// What one line of the user's code has spent. The lines add up to the whole program's.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Cost {
    /// Those in matrix products, convolutions and attention, on any device.
    pub multiplications: u64,
    /// The kernels that did them. The same arithmetic in more kernels leaves a GPU idle.
    pub products: u64,
    /// The bytes that were copied to or from the host, or between two devices.
    pub traffic: u64,
    /// The bytes by which it has raised the peak of the host's tensors.
    pub host_peak: u64,
}

thread_local! {
    static BY_LINE: RefCell<BTreeMap<&'static Location<'static>, Cost>> = RefCell::default();
    static HOST_PEAK: Cell<usize> = const { Cell::new(0) };
    static UNCOUNTED: Setting<()> = const { Setting::new() };
}

fn spend(change: impl FnOnce(&mut Cost)) {
    if setting::current(&UNCOUNTED).is_none() {
        let site = origin::current().site;
        // While the thread ends, there may be no table any more.
        let _ = BY_LINE.try_with(|lines| change(lines.borrow_mut().entry(site).or_default()));
    }
}

pub(crate) fn note_product(multiplications: u64) {
    spend(|cost| {
        cost.multiplications = cost.multiplications.saturating_add(multiplications);
        cost.products += 1;
    });
}

pub(crate) fn note_traffic(bytes: usize) {
    spend(|cost| cost.traffic = cost.traffic.saturating_add(bytes as u64));
}

pub(crate) fn note_host_level(bytes: usize) {
    if bytes > HOST_PEAK.get() {
        spend(|cost| cost.host_peak += (bytes - HOST_PEAK.replace(bytes)) as u64);
    }
}

/// What each line on this thread has spent since the last call.
///
/// ```
/// # use kindling::*;
/// let x = Tensor::zeros(&[4, 4], &Device::cpu())?;
/// x.matmul(&x)?;
/// x.to_host()?;
/// let [(_, product), (_, copy)] = inspect::take_costs()[..] else { panic!() };
/// assert_eq!((product.multiplications, product.products), (64, 1));
/// assert_eq!((copy.traffic, copy.host_peak), (64, 64));
/// # Ok::<(), Error>(())
/// ```
pub fn take_costs() -> Vec<(&'static Location<'static>, Cost)> {
    HOST_PEAK.take();
    Vec::from_iter(BY_LINE.take())
}

/// For a tool's own work, which is none of the program's.
#[doc(hidden)]
pub fn uncounted<T>(work: impl FnOnce() -> T) -> T {
    let _guard = Guard::new(&UNCOUNTED, ());
    work()
}
