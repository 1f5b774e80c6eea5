//! A logical device: a back end with an allocator of its own.

use crate::allocator::{Address, Allocator, Event, MemoryStats};
use crate::cost;
use crate::error::Result;
use crate::origin::{self, Origin};
use backend::{Backend, Kernel, Segment, Span};
use std::cell::{Cell, OnceCell, Ref, RefCell};
use std::fmt;
use std::rc::Rc;

/// Where tensors live. Clones are handles to the same device.
///
/// Every kind of device goes through the same allocator, so a program's memory curve is the same
/// on all of them, to the byte.
///
/// ```
/// # use kindling::*;
/// let device = Device::cpu();
/// let x = Tensor::zeros(&[3], &device)?;
/// let stats = device.memory_stats();
/// assert_eq!((stats.requested, stats.allocated, stats.reserved), (12, 512, 2 << 20));
///
/// drop(x);
/// assert_eq!(device.memory_stats().reserved, 2 << 20); // cached for the next tensor
/// device.empty_cache();
/// assert_eq!(device.memory_stats().reserved, 0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Device(Rc<State>);

pub(crate) type Observer = Rc<dyn Fn(&Event)>;

struct State {
    backend: Backend,
    index: usize,
    /// How many logical devices share the back end.
    siblings: Rc<Cell<usize>>,
    allocator: RefCell<Allocator>,
    workspace_size: Cell<usize>,
    workspace: OnceCell<Allocation>,
    observer: RefCell<Option<Observer>>,
    /// The highest peaks that `reset_peak` has cleared since the last sample.
    cleared_peaks: Cell<MemoryStats>,
    multiplications: Cell<u64>,
}

thread_local! {
    /// The multiplications of all devices together.
    static MULTIPLICATIONS: Cell<u64> = const { Cell::new(0) };
}

/// Sets how many threads the calling thread's CPU work may use, itself included.
///
/// The default is one for each core, up to eight. Results are the same to the bit with any number.
///
/// ```
/// kindling::set_num_threads(1);
/// ```
pub fn set_num_threads(count: usize) {
    backend::set_num_threads(count);
}

/// A block in use.
pub(crate) struct Allocation {
    segment: Rc<Segment>,
    pub address: Address,
    bytes: usize,
}

impl Allocation {
    pub fn span(&self) -> Span<'_> {
        self.segment.span(self.address.offset, self.bytes)
    }
}

impl Device {
    /// What PyTorch gives cuBLAS as its workspace on most GPUs.
    pub const DEFAULT_WORKSPACE: usize = 8_519_680;

    /// A new device that computes on the processor and counts bytes as a GPU does.
    pub fn cpu() -> Self {
        Self::new(Backend::cpu(), Rc::default())
    }

    /// A new device on the first NVIDIA GPU, or an error that says why there is none.
    ///
    /// ```
    /// # use kindling::*;
    /// let gpu = Device::cuda().and_then(|gpu| self_test(&gpu).map(|()| gpu));
    /// let device = gpu.unwrap_or_else(|_| Device::cpu());
    /// ```
    #[track_caller]
    pub fn cuda() -> Result<Self> {
        origin::begin("Device::cuda");
        Ok(Self::new(Backend::cuda()?, Rc::default()))
    }

    /// A new device that counts bytes and computes nothing. Reading a value is an error.
    ///
    /// ```
    /// # use kindling::*;
    /// let device = Device::dry();
    /// let huge = Tensor::zeros(&[1 << 20, 1 << 16], &device)?;
    /// assert_eq!(device.memory_stats().allocated, 256 << 30);
    /// assert!(huge.sum()?.item().is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn dry() -> Self {
        Self::new(Backend::dry(), Rc::default())
    }

    /// Host memory: PyTorch's `"cpu"`. Its tensors count against no other device.
    pub fn host() -> Self {
        thread_local! {
            static HOST: Device = {
                let host = Device::new(Backend::host(), Rc::default());
                host.set_caching(false);
                host.set_workspace_size(0);
                host
            };
        }
        HOST.with(Self::clone)
    }

    /// Another logical device on the same hardware, with its own allocator and default settings.
    ///
    /// ```
    /// # use kindling::*;
    /// let first = Device::cpu();
    /// let second = first.sibling();
    /// let _x = Tensor::zeros(&[128], &second)?;
    /// assert_eq!((first.memory_stats().allocated, second.memory_stats().allocated), (0, 512));
    /// assert_eq!(second.to_string(), "cpu:1");
    /// # Ok::<(), Error>(())
    /// ```
    pub fn sibling(&self) -> Self {
        Self::new(self.0.backend.clone(), self.0.siblings.clone())
    }

    /// A device on the same hardware that takes no number from the siblings.
    pub(crate) fn scratch(&self) -> Self {
        Self::new(self.0.backend.clone(), Rc::default())
    }

    fn new(backend: Backend, siblings: Rc<Cell<usize>>) -> Self {
        Self(Rc::new(State {
            allocator: RefCell::new(Allocator::new(backend.clone())),
            backend,
            index: siblings.replace(siblings.get() + 1),
            siblings,
            workspace_size: Cell::new(Self::DEFAULT_WORKSPACE),
            workspace: OnceCell::new(),
            observer: RefCell::new(None),
            cleared_peaks: Cell::default(),
            multiplications: Cell::new(0),
        }))
    }

    /// `cpu`, `cuda`, `dry` or `host`.
    pub fn kind(&self) -> &'static str {
        self.0.backend.kind()
    }

    /// The GPU's model, or else the kind.
    pub fn name(&self) -> String {
        self.0.backend.description()
    }

    /// Limits `reserved`. A request that would pass the limit is an out-of-memory error.
    ///
    /// ```
    /// # use kindling::*;
    /// let device = Device::cpu();
    /// device.set_capacity(16 << 20);
    /// let error = Tensor::zeros(&[8 << 20], &device).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    /// ```
    pub fn set_capacity(&self, bytes: usize) {
        self.0.allocator.borrow_mut().capacity = bytes.min(usize::MAX / 2);
    }

    /// Sets the bytes that the first matrix product takes for good, if it has not yet run.
    pub fn set_workspace_size(&self, bytes: usize) {
        self.0.workspace_size.set(bytes.min(usize::MAX / 4));
    }

    /// With `false`, each buffer comes straight from the driver at its exact size, as under
    /// `PYTORCH_NO_CUDA_MEMORY_CACHING`. It is slow, and lets a memory checker see every overrun.
    pub fn set_caching(&self, caching: bool) {
        self.0.allocator.borrow_mut().caching = caching;
    }

    /// The counters, and their peaks.
    pub fn memory_stats(&self) -> MemoryStats {
        let workspace = self.0.workspace.get().map_or(0, |workspace| workspace.bytes);
        MemoryStats { workspace, ..self.0.allocator.borrow().stats }
    }

    /// Starts the peaks again from the counters as they are now.
    pub fn reset_peak(&self) {
        self.0.cleared_peaks.set(self.stats_with_cleared_peaks());
        let stats = &mut self.0.allocator.borrow_mut().stats;
        stats.peak_requested = stats.requested;
        stats.peak_allocated = stats.allocated;
        stats.peak_reserved = stats.reserved;
    }

    /// Gives wholly free segments back to the driver. It frees no tensor, so only `reserved` falls.
    #[track_caller]
    pub fn empty_cache(&self) {
        origin::begin("empty_cache");
        self.0.allocator.borrow_mut().empty_cache();
        self.tell_observer();
    }

    /// The GPU's free bytes as its driver reports them; `None` on other devices.
    pub fn driver_free_bytes(&self) -> Result<Option<usize>> {
        Ok(self.0.backend.free_bytes()?)
    }

    /// Waits until the device has finished its work. Only a benchmark needs this.
    pub fn synchronize(&self) -> Result<()> {
        Ok(self.0.backend.synchronize()?)
    }

    fn stats_with_cleared_peaks(&self) -> MemoryStats {
        let now = self.memory_stats();
        let cleared = self.0.cleared_peaks.get();
        MemoryStats {
            peak_requested: now.peak_requested.max(cleared.peak_requested),
            peak_allocated: now.peak_allocated.max(cleared.peak_allocated),
            peak_reserved: now.peak_reserved.max(cleared.peak_reserved),
            ..now
        }
    }

    pub(crate) fn sample(&self) -> MemoryStats {
        let stats = self.stats_with_cleared_peaks();
        self.reset_peak();
        self.0.cleared_peaks.take();
        stats
    }

    pub(crate) fn run(&self, kernel: &dyn Kernel) -> Result<()> {
        let count = kernel.multiplications() as u64;
        self.0.multiplications.set(self.0.multiplications.get().saturating_add(count));
        MULTIPLICATIONS.set(MULTIPLICATIONS.get().saturating_add(count));
        if count > 0 {
            cost::note_product(count);
        }
        Ok(self.0.backend.run(kernel)?)
    }

    /// Of one device, or of all on this thread.
    pub(crate) fn multiplications(device: Option<&Self>) -> u64 {
        device.map_or(MULTIPLICATIONS.get(), |device| device.0.multiplications.get())
    }

    pub(crate) fn is_dry(&self) -> bool {
        self.kind() == "dry"
    }

    pub(crate) fn is_host(&self) -> bool {
        self.kind() == "host"
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.0.backend
    }

    pub(crate) fn allocator(&self) -> Ref<'_, Allocator> {
        self.0.allocator.borrow()
    }

    /// Zero bytes take no block.
    pub(crate) fn allocate(&self, bytes: usize) -> Result<Option<Allocation>> {
        if bytes == 0 {
            return Ok(None);
        }
        let result = self.0.allocator.borrow_mut().allocate(bytes);
        self.tell_observer();
        if self.is_host() {
            cost::note_host_level(self.allocator().stats.requested);
        }
        result.map(|(segment, address)| Some(Allocation { segment, address, bytes }))
    }

    pub(crate) fn free(&self, allocation: Allocation) {
        self.0.allocator.borrow_mut().free(allocation.address);
        self.tell_observer();
    }

    /// The matrix library's workspace. The first product takes it, and it is never freed.
    pub(crate) fn workspace(&self) -> Result<Span<'_>> {
        if self.0.workspace.get().is_none() {
            let product = origin::current();
            origin::resume(Origin { op: "workspace", ..product });
            let workspace = self.allocate(self.0.workspace_size.get());
            origin::resume(product);
            if let Some(workspace) = workspace? {
                self.0.workspace.get_or_init(|| workspace);
            }
        }
        Ok(self.0.workspace.get().map_or(Span::EMPTY, Allocation::span))
    }

    pub(crate) fn workspace_address(&self) -> Option<Address> {
        self.0.workspace.get().map(|workspace| workspace.address)
    }

    pub(crate) fn set_observer(&self, observer: Option<Observer>) {
        self.0.allocator.borrow_mut().events = observer.is_some().then(Vec::new);
        self.0.observer.replace(observer);
    }

    /// Called once the allocator is no longer borrowed, so that the observer may look at it.
    fn tell_observer(&self) {
        let Some(observer) = self.0.observer.borrow().clone() else { return };
        let events = self.0.allocator.borrow_mut().events.replace(Vec::new());
        events.iter().flatten().for_each(|event| observer(event));
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind() {
            "host" => f.write_str("host"),
            kind => write!(f, "{kind}:{}", self.0.index),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
