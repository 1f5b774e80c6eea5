//! Looks inside a running program: where its memory is, and what holds it.

mod census;
mod cycles;

pub use crate::allocator::{Action, Address, Block, Event};
pub use crate::cost::{Cost, take_costs, uncounted};
pub use crate::generator::{Draw, observe_draws};
pub use crate::optim::observer::{OptimizerObserver, WeakParameter, observe_optimizers};
pub use crate::origin::Origin;
pub use census::{Census, Hold, Link, Root, census, trace_handles};
pub use cycles::{Cycle, break_cycles, holder_name, take_drop_backtraces, watch};

use crate::allocator::Pool;
use crate::device::Device;
use std::rc::Rc;

/// How many graph nodes are alive on this thread.
///
/// ```
/// # use kindling::*;
/// let x = Tensor::zeros(&[3], &Device::cpu())?.requires_grad_(true)?;
/// let loss = x.exp()?.sum()?;
/// loss.backward()?;
/// assert_eq!(inspect::live_nodes(), 3); // the leaf's, exp and sum
/// drop(loss);
/// assert_eq!(inspect::live_nodes(), 0);
/// # Ok::<(), Error>(())
/// ```
pub fn live_nodes() -> usize {
    crate::autograd::live_nodes()
}

/// How many hooks are registered on this thread's modules and optimizers.
///
/// ```
/// # use kindling::{nn::*, *};
/// let layer = Linear::new(4, 2, &Generator::new(0, &Device::cpu()))?;
/// let handle = layer.register_forward_hook(|_, _, _| Ok(()))?;
/// assert_eq!(inspect::live_hooks(), 1);
/// assert_eq!(inspect::callbacks()[0].op, "register_forward_hook");
/// handle.remove();
/// assert_eq!(inspect::live_hooks(), 0);
/// # Ok::<(), Error>(())
/// ```
pub fn live_hooks() -> usize {
    crate::hooks::LIVE_HOOKS.get()
}

/// Where each live hook, schedule and `Function` was given to the engine, oldest first.
pub fn callbacks() -> Vec<Origin> {
    crate::callback::CALLBACKS.with_borrow(|all| all.values().map(|listed| listed.origin).collect())
}

/// The first thing that went wrong with the device through no fault of the program: an error of
/// the driver or of cuBLAS, or memory that was refused though the capacity had room for it.
///
/// ```
/// # use kindling::*;
/// assert_eq!(inspect::fault(&Device::cpu()), None);
/// ```
pub fn fault(device: &Device) -> Option<String> {
    device.backend().fault().map(String::from)
}

/// The device's counters, with their peaks since the last sample. Unlike those of
/// [`Device::memory_stats`], these peaks survive the program's own calls to `reset_peak`.
///
/// ```
/// # use kindling::*;
/// let device = Device::cpu();
/// Tensor::zeros(&[3], &device)?;
/// device.reset_peak();
/// assert_eq!(inspect::sample(&device).peak_requested, 12);
/// assert_eq!(inspect::sample(&device).peak_requested, 0);
/// # Ok::<(), Error>(())
/// ```
pub fn sample(device: &Device) -> crate::MemoryStats {
    device.sample()
}

/// The multiplications in the matrix products and convolutions of one device, or with `None` of
/// all the devices on this thread.
///
/// ```
/// # use kindling::*;
/// let x = Tensor::zeros(&[4, 4], &Device::cpu())?;
/// x.matmul(&x)?;
/// assert_eq!(inspect::multiplications(Some(x.device())), 64);
/// # Ok::<(), Error>(())
/// ```
pub fn multiplications(device: Option<&Device>) -> u64 {
    Device::multiplications(device)
}

/// One piece of memory from the driver.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Segment {
    /// Its bytes.
    pub size: usize,
    /// Whether it serves requests of up to 1 MiB. Otherwise it serves the larger ones.
    pub small: bool,
    /// Its blocks, free ones too, in order and with no gaps.
    pub blocks: Vec<Block>,
}

/// The device's segments, oldest first: PyTorch's `memory_snapshot`.
///
/// ```
/// # use kindling::*;
/// let device = Device::cpu();
/// let _x = Tensor::zeros(&[3], &device)?;
/// let sizes: Vec<_> = inspect::segments(&device)[0].blocks.iter().map(|block| block.size).collect();
/// assert_eq!(sizes, [512, (2 << 20) - 512]);
/// # Ok::<(), Error>(())
/// ```
pub fn segments(device: &Device) -> Vec<Segment> {
    let allocator = device.allocator();
    let segments = allocator.segments.values().map(|cached| Segment {
        size: cached.memory.bytes(),
        small: cached.pool == Pool::Small,
        blocks: cached.blocks.clone(),
    });
    segments.collect()
}

/// Calls `observer` after each thing that the device's allocator does, in place of any earlier
/// observer. It may look at the program, but must not make or drop tensors.
///
/// ```
/// # use kindling::*;
/// let device = Device::cpu();
/// inspect::observe(&device, |event| println!("{:?} {}", event.action, event.size));
/// Tensor::zeros(&[3], &device)?; // Reserve 2097152, Allocate 12, Free 12
/// inspect::stop_observing(&device);
/// # Ok::<(), Error>(())
/// ```
pub fn observe(device: &Device, observer: impl Fn(&Event) + 'static) {
    device.set_observer(Some(Rc::new(observer)));
}

/// Drops the device's observer.
pub fn stop_observing(device: &Device) {
    device.set_observer(None);
}
