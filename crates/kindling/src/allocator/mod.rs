//! PyTorch's caching allocator, rule for rule.
//!
//! Memory comes from the driver in large *segments*, which are cut into *blocks*. A freed block
//! goes back to the cache, not to the driver.

mod stats;

pub use stats::{Action, Address, Block, Event, MemoryStats};

use crate::error::{Error, OutOfMemory, Result};
use crate::origin;
use backend::{Backend, Segment};
use std::collections::BTreeMap;
use std::rc::Rc;

const MIB: usize = 1 << 20;
/// Every block is a multiple of this: PyTorch's `kMinBlockSize`.
const MIN_BLOCK: usize = 512;
/// Up to here a block belongs to the small pool: `kSmallSize`. The two pools share nothing.
const SMALL_LIMIT: usize = MIB;
/// The segments of the small pool: `kSmallBuffer`.
const SMALL_SEGMENT: usize = 2 * MIB;
/// A large block below this limit gets a segment with room for others: `kMinLargeAlloc`.
const SHARED_LIMIT: usize = 10 * MIB;
/// Such a segment: `kLargeBuffer`.
const SHARED_SEGMENT: usize = 20 * MIB;
/// Any other segment is a multiple of this: `kRoundLarge`.
const ROUND_LARGE: usize = 2 * MIB;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pool {
    Small,
    Large,
}

/// A free block. They sort by size first, so the first that is large enough is the best fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FreeBlock {
    size: usize,
    address: Address,
}

impl FreeBlock {
    fn as_block(self) -> Block {
        Block { address: self.address, size: self.size, requested: 0, origin: None }
    }
}

pub(crate) struct CachedSegment {
    pub memory: Rc<Segment>,
    pub pool: Pool,
    /// Its blocks, free ones too, in order and with no gaps.
    pub blocks: Vec<Block>,
}

impl CachedSegment {
    fn index_of(&self, address: Address) -> usize {
        count_before(&self.blocks, |block| block.address.offset < address.offset)
    }
}

/// The free blocks of one pool, sorted. There are few, since neighbours merge, so a vector is
/// quicker than a tree.
#[derive(Default)]
struct FreeList(Vec<FreeBlock>);

impl FreeList {
    fn insert(&mut self, block: FreeBlock) {
        self.0.insert(count_before(&self.0, |other| *other < block), block);
    }

    fn remove(&mut self, block: FreeBlock) {
        self.0.remove(count_before(&self.0, |other| *other < block));
    }

    fn take_best_fit(&mut self, needed: usize) -> Option<FreeBlock> {
        let index = count_before(&self.0, |block| block.size < needed);
        (index < self.0.len()).then(|| self.0.remove(index))
    }
}

/// How many of these sorted items come before a place. Among a few, a scan is quicker than bisecting.
fn count_before<T>(items: &[T], is_before: impl Fn(&T) -> bool) -> usize {
    if items.len() > 32 {
        return items.partition_point(is_before);
    }
    items.iter().rposition(is_before).map_or(0, |last| last + 1)
}

pub(crate) struct Allocator {
    backend: Backend,
    pub capacity: usize,
    /// Without caching, each block is a segment of its exact size, released when it is freed.
    pub caching: bool,
    pub stats: MemoryStats,
    pub segments: BTreeMap<usize, CachedSegment>,
    /// Events that nobody has collected yet; `None` while nobody listens.
    pub events: Option<Vec<Event>>,
    /// One for each [`Pool`].
    free_lists: [FreeList; 2],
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
            events: None,
            free_lists: Default::default(),
            next_segment: 0,
        }
    }

    /// A block for `requested` bytes, which must not be zero.
    pub fn allocate(&mut self, requested: usize) -> Result<(Rc<Segment>, Address)> {
        // Round the size up, which also settles the pool.
        let needed = if self.caching { requested.next_multiple_of(MIN_BLOCK) } else { requested };
        let pool = if needed <= SMALL_LIMIT { Pool::Small } else { Pool::Large };

        // Take the smallest cached block that fits, or else a whole new segment.
        let free_list = &mut self.free_lists[pool as usize];
        let cached = if self.caching { free_list.take_best_fit(needed) } else { None };
        let found = match cached {
            Some(block) => block,
            None => self.reserve(requested, needed, pool)?,
        };

        // Give back what is left over, unless it is too little to serve this pool.
        let rest = found.size - needed;
        let worth_splitting = match pool {
            Pool::Small => rest >= MIN_BLOCK,
            Pool::Large => rest > SMALL_LIMIT,
        };
        let address = found.address;
        let size = if worth_splitting { needed } else { found.size };
        let segment = self.segments.get_mut(&address.segment).expect("the block lies in it");
        let index = segment.index_of(address);
        segment.blocks[index] = Block { address, size, requested, origin: Some(origin::current()) };
        if worth_splitting {
            let rest = FreeBlock { size: rest, address: address.plus(needed) };
            segment.blocks.insert(index + 1, rest.as_block());
            self.free_lists[pool as usize].insert(rest);
        }
        let memory = segment.memory.clone();

        // Count it.
        self.stats.requested += requested;
        self.stats.total_requested = self.stats.total_requested.saturating_add(requested);
        self.stats.allocated += size;
        self.stats.num_uncached += usize::from(!self.caching);
        self.stats.peak_requested = self.stats.peak_requested.max(self.stats.requested);
        self.stats.peak_allocated = self.stats.peak_allocated.max(self.stats.allocated);
        self.note(Action::Allocate, Some(address), requested);
        Ok((memory, address))
    }

    /// Puts a block back into the cache. `reserved` stays as it is.
    pub fn free(&mut self, address: Address) {
        let segment = self.segments.get_mut(&address.segment).expect("the block lies in it");
        let free_list = &mut self.free_lists[segment.pool as usize];
        let mut index = segment.index_of(address);
        let block = segment.blocks[index];

        // Merge it with its free neighbours. Blocks of two segments never merge, which is why free
        // memory can be fragmented.
        let is_free = |block: &Block| block.origin.is_none();
        let mut merged = FreeBlock { size: block.size, address };
        if segment.blocks.get(index + 1).is_some_and(is_free) {
            let after = segment.blocks.remove(index + 1);
            free_list.remove(FreeBlock { size: after.size, address: after.address });
            merged.size += after.size;
        }
        if segment.blocks[..index].last().is_some_and(is_free) {
            index -= 1;
            let before = segment.blocks.remove(index);
            free_list.remove(FreeBlock { size: before.size, address: before.address });
            merged = FreeBlock { size: before.size + merged.size, address: before.address };
        }
        segment.blocks[index] = merged.as_block();
        free_list.insert(merged);

        self.stats.requested -= block.requested;
        self.stats.allocated -= block.size;
        self.note(Action::Free, Some(address), block.requested);
        if !self.caching {
            self.empty_cache();
        }
    }

    /// Gives back the segments that are wholly free. One live block pins its whole segment.
    pub fn empty_cache(&mut self) {
        let is_whole_segment =
            |block: &FreeBlock| self.segments[&block.address.segment].memory.bytes() == block.size;
        let [small, large] = &self.free_lists;
        let free_blocks = large.0.iter().chain(&small.0).copied();
        let unused: Vec<_> = free_blocks.filter(is_whole_segment).collect();
        for block in unused {
            let segment = self.segments.remove(&block.address.segment).expect("it was just seen");
            self.free_lists[segment.pool as usize].remove(block);
            self.stats.reserved -= block.size;
            self.stats.num_device_free += 1;
            self.note(Action::Release, Some(block.address), block.size);
        }
    }

    /// Takes a new segment from the driver, as one block.
    fn reserve(&mut self, requested: usize, needed: usize, pool: Pool) -> Result<FreeBlock> {
        let size = match pool {
            _ if !self.caching => needed,
            Pool::Small => SMALL_SEGMENT,
            Pool::Large if needed < SHARED_LIMIT => SHARED_SEGMENT,
            Pool::Large => needed.next_multiple_of(ROUND_LARGE),
        };

        // If there is no room, empty the cache and try once more. Only then is it an error.
        let mut memory = self.ask_driver(size)?;
        if memory.is_none() {
            self.empty_cache();
            memory = self.ask_driver(size)?;
        }
        let Some(memory) = memory else {
            self.note(Action::OutOfMemory, None, requested);
            return Err(Error::no_room(OutOfMemory {
                requested,
                allocated: self.stats.allocated,
                reserved: self.stats.reserved,
                segment: size,
                capacity: self.would_pass_capacity(size).then_some(self.capacity),
            }));
        };

        let address = Address { segment: self.next_segment, offset: 0 };
        self.next_segment += 1;
        let whole = FreeBlock { size, address };
        let blocks = vec![whole.as_block()];
        self.segments
            .insert(address.segment, CachedSegment { memory: Rc::new(memory), pool, blocks });
        self.stats.reserved += size;
        self.stats.num_device_alloc += 1;
        self.stats.peak_reserved = self.stats.peak_reserved.max(self.stats.reserved);
        self.note(Action::Reserve, Some(address), size);
        Ok(whole)
    }

    fn ask_driver(&self, size: usize) -> Result<Option<Segment>> {
        if self.would_pass_capacity(size) {
            return Ok(None);
        }
        Ok(self.backend.reserve(size)?)
    }

    fn would_pass_capacity(&self, size: usize) -> bool {
        self.stats.reserved + size > self.capacity
    }

    fn note(&mut self, action: Action, address: Option<Address>, size: usize) {
        if let Some(events) = &mut self.events {
            events.push(Event { action, address, size, origin: origin::current() });
        }
    }
}
