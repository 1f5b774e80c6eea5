//! PyTorch's caching allocator, rule for rule.
//!
//! Memory comes from the driver in large *segments*, which are cut into *blocks*. A freed block
//! goes back to the cache, not to the driver.

use crate::error::{Error, ErrorKind, Result};
use crate::origin::{self, Origin};
use backend::{Backend, Segment};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const MIB: usize = 1 << 20;
/// Every block is a multiple of this.
const GRANULE: usize = 512;
/// Up to here a block belongs to the small pool. The two pools share nothing.
const SMALL_LIMIT: usize = MIB;
const SMALL_SEGMENT: usize = 2 * MIB;
/// A large block below this limit gets a segment with room for others.
const SHARED_LIMIT: usize = 10 * MIB;
const SHARED_SEGMENT: usize = 20 * MIB;

/// A device's memory counters, in bytes. `requested <= allocated <= reserved`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryStats {
    /// What live tensors asked for.
    pub requested: usize,
    /// The blocks they were given: `torch.cuda.memory_allocated`.
    pub allocated: usize,
    /// The segments taken from the driver, cache included: `torch.cuda.memory_reserved`.
    pub reserved: usize,
    /// The highest `requested` since [`Device::reset_peak`](crate::Device::reset_peak).
    pub peak_requested: usize,
    /// The highest `allocated` since then.
    pub peak_allocated: usize,
    /// The highest `reserved` since then.
    pub peak_reserved: usize,
    /// The part of `requested` that is the matrix library's workspace.
    pub workspace: usize,
    /// All that was ever requested, whether or not it has been freed since.
    pub total_requested: usize,
}

/// Where a block is. Addresses sort by the age of the segment, then by offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Address {
    /// The segment's number. They count up, and none is used twice.
    pub segment: usize,
    /// Bytes from the start of the segment.
    pub offset: usize,
}

/// A part of a segment, in use or free.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Block {
    /// Where it is.
    pub address: Address,
    /// Its bytes.
    pub size: usize,
    /// The bytes that were asked for; zero if it is free.
    pub requested: usize,
    /// The op that took it; `None` if it is free.
    pub origin: Option<Origin>,
}

/// What the allocator did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// It gave out a block.
    Allocate,
    /// A block came back to the cache.
    Free,
    /// It took a segment from the driver.
    Reserve,
    /// It gave a segment back to the driver.
    Release,
    /// It could not meet a request.
    OutOfMemory,
}

/// One step in the allocator's history.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Event {
    /// What happened.
    pub action: Action,
    /// Where; `None` for a request that failed.
    pub address: Option<Address>,
    /// The bytes that were requested, or those of the segment.
    pub size: usize,
    /// The op that was running, or had run last.
    pub origin: Origin,
}

pub(crate) struct CachedSegment {
    pub memory: Rc<Segment>,
    pub small: bool,
}

pub(crate) struct Allocator {
    backend: Backend,
    pub capacity: usize,
    /// Without caching, each block is a segment of its exact size, released when it is freed.
    pub caching: bool,
    pub stats: MemoryStats,
    pub segments: BTreeMap<usize, CachedSegment>,
    pub blocks: BTreeMap<Address, Block>,
    /// Events that nobody has collected yet; `None` while nobody listens.
    pub events: Option<Vec<Event>>,
    /// The free blocks of the large and of the small pool, best fit first.
    free: [BTreeSet<(usize, Address)>; 2],
    next_segment: usize,
}

impl Allocator {
    pub fn new(backend: Backend) -> Self {
        Self {
            backend,
            capacity: usize::MAX / 2,
            caching: true,
            stats: MemoryStats::default(),
            segments: BTreeMap::new(),
            blocks: BTreeMap::new(),
            events: None,
            free: Default::default(),
            next_segment: 0,
        }
    }

    /// A block for `requested` bytes, which must not be zero.
    pub fn allocate(&mut self, requested: usize) -> Result<(Rc<Segment>, Address)> {
        let needed = if self.caching { requested.next_multiple_of(GRANULE) } else { requested };
        let small = needed <= SMALL_LIMIT;
        let first = Address { segment: 0, offset: 0 };
        let best_fit = self.free[usize::from(small)].range((needed, first)..).next().copied();
        let (mut size, address) = match best_fit.filter(|_| self.caching) {
            Some(found) => {
                self.free[usize::from(small)].remove(&found);
                found
            }
            None => self.reserve(requested, needed, small)?,
        };
        let rest = size - needed;
        if if small { rest >= GRANULE } else { rest > SMALL_LIMIT } {
            self.add_free(Address { offset: address.offset + needed, ..address }, rest, small);
            size = needed;
        }
        let origin = Some(origin::current());
        self.blocks.insert(address, Block { address, size, requested, origin });
        self.stats.requested += requested;
        self.stats.total_requested = self.stats.total_requested.saturating_add(requested);
        self.stats.allocated += size;
        self.stats.peak_requested = self.stats.peak_requested.max(self.stats.requested);
        self.stats.peak_allocated = self.stats.peak_allocated.max(self.stats.allocated);
        self.note(Action::Allocate, Some(address), requested);
        Ok((self.segments[&address.segment].memory.clone(), address))
    }

    pub fn free(&mut self, mut address: Address) {
        let block = self.blocks[&address];
        self.stats.requested -= block.requested;
        self.stats.allocated -= block.size;
        self.note(Action::Free, Some(address), block.requested);

        let (small, mut size) = (self.segments[&address.segment].small, block.size);
        let before = self.blocks.range(..address).next_back().map(|(_, block)| *block);
        let after = self.blocks.get(&Address { offset: address.offset + size, ..address }).copied();
        for neighbour in [before, after].into_iter().flatten() {
            if neighbour.origin.is_none() && neighbour.address.segment == address.segment {
                self.free[usize::from(small)].remove(&(neighbour.size, neighbour.address));
                self.blocks.remove(&address.max(neighbour.address));
                address = address.min(neighbour.address);
                size += neighbour.size;
            }
        }
        self.add_free(address, size, small);
        if !self.caching {
            self.empty_cache();
        }
    }

    /// Gives back the segments that are wholly free. One live block pins its whole segment.
    pub fn empty_cache(&mut self) {
        let is_whole =
            |(size, at): &(usize, Address)| self.segments[&at.segment].memory.bytes() == *size;
        let unused: Vec<_> = self.free.iter().flatten().copied().filter(is_whole).collect();
        for (size, address) in unused {
            let segment = self.segments.remove(&address.segment).expect("a block has a segment");
            self.free[usize::from(segment.small)].remove(&(size, address));
            self.blocks.remove(&address);
            self.stats.reserved -= size;
            self.note(Action::Release, Some(address), size);
        }
    }

    fn reserve(
        &mut self,
        requested: usize,
        needed: usize,
        small: bool,
    ) -> Result<(usize, Address)> {
        let size = match needed {
            _ if !self.caching => needed,
            _ if small => SMALL_SEGMENT,
            ..SHARED_LIMIT => SHARED_SEGMENT,
            _ => needed.next_multiple_of(2 * MIB),
        };
        let mut memory = self.ask_driver(size)?;
        if memory.is_none() {
            self.empty_cache();
            memory = self.ask_driver(size)?;
        }
        let Some(memory) = memory else {
            self.note(Action::OutOfMemory, None, requested);
            return Err(self.out_of_memory(requested, size));
        };
        let address = Address { segment: self.next_segment, offset: 0 };
        self.next_segment += 1;
        self.segments.insert(address.segment, CachedSegment { memory: Rc::new(memory), small });
        self.stats.reserved += size;
        self.stats.peak_reserved = self.stats.peak_reserved.max(self.stats.reserved);
        self.note(Action::Reserve, Some(address), size);
        Ok((size, address))
    }

    fn ask_driver(&self, size: usize) -> Result<Option<Segment>> {
        if self.stats.reserved + size > self.capacity {
            Ok(None)
        } else {
            Ok(self.backend.reserve(size)?)
        }
    }

    fn add_free(&mut self, address: Address, size: usize, small: bool) {
        self.blocks.insert(address, Block { address, size, requested: 0, origin: None });
        self.free[usize::from(small)].insert((size, address));
    }

    fn note(&mut self, action: Action, address: Option<Address>, size: usize) {
        if let Some(events) = &mut self.events {
            events.push(Event { action, address, size, origin: origin::current() });
        }
    }

    fn out_of_memory(&self, requested: usize, segment: usize) -> Error {
        let mib = |bytes: usize| format!("{:.2} MiB", bytes as f64 / MIB as f64);
        let capacity = if self.stats.reserved + segment > self.capacity {
            format!("a capacity of {}", mib(self.capacity))
        } else {
            "the machine's capacity used up".to_owned()
        };
        let message = format!(
            "out of memory: {} requested, with {} allocated, {} reserved and {capacity}; \
             no free block fits, and a new segment would take {}",
            mib(requested),
            mib(self.stats.allocated),
            mib(self.stats.reserved),
            mib(segment),
        );
        Error::new(ErrorKind::OutOfMemory, message)
    }
}
