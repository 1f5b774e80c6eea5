//! Folds a capture's blocks into holders: the tensors that were made in one place and kept in one way.

use super::Global;
use super::sharing::Sharing;
use record::script::{Reach, Variable};
use record::{
    Block, Capture, Link, Origin, Place, RetainerPath, Root, Shape, TeardownReport, Within,
};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap, HashSet};

/// Handles from one line or in one variable, and what they keep. A block that several holders keep is given to one of them.
#[derive(Serialize)]
pub struct Holder {
    /// Where the handles were made; for working memory, the op that is running.
    pub origin: Origin,
    /// The lines that called the function with that line, innermost first.
    pub callers: Vec<Place>,
    /// Those of the handles whose blocks or nodes are counted here. Zero for working memory.
    pub handles: usize,
    pub bytes: u64,
    /// How much of that no other holder keeps.
    pub bytes_alone: u64,
    pub nodes: u64,
    /// The types around the handles, outermost first; empty for a plain variable, or if unknown.
    pub held_in: Vec<String>,
    #[serde(skip)]
    pub within: Within,
    /// The global variables that they are in, or may be in.
    pub globals: Vec<Global>,
    /// For a PyTorch script, the variable that they are in.
    pub variable: Option<Variable>,
    pub cycle: Option<Cycle>,
    /// Nothing dropped them, not even at the end.
    pub never_dropped: bool,
    /// Whether this is part of what the finding is about.
    pub suspect: bool,
    /// Where growth is explained, the bytes that it has gained since an early step.
    pub gain: Option<u64>,
    /// Whether there are more handles than at an early step. If not, it is their graph that grows.
    #[serde(skip)]
    pub gains_handles: bool,
    pub parts: Vec<Part>,
}

/// The `Function`, hook or callback in which the handles were stuck.
#[derive(Clone, PartialEq, Serialize)]
pub struct Cycle {
    pub role: String,
    pub name: Option<String>,
    pub origin: Origin,
    pub holds_its_owner: bool,
}

impl Cycle {
    fn of_garbage(variable: &Variable, origin: &Origin) -> Option<Self> {
        variable.is_kept_by_a_cycle().then(|| Self {
            role: "object".to_owned(),
            name: variable.cycle.as_ref().map(|cycle| cycle.path.clone()),
            origin: origin.clone(),
            holds_its_owner: true,
        })
    }
}

/// Blocks that a holder keeps in one way.
#[derive(Clone, Serialize)]
pub struct Part {
    #[serde(flatten)]
    pub how: How,
    /// Where another holder of the same blocks was made.
    pub shared_with: Option<Origin>,
    /// Whether that one is kept in the same types, and so most likely in the same variable.
    #[serde(skip)]
    pub is_shared_nearby: bool,
    /// That one's path, if it is in one of a script's variables.
    #[serde(skip)]
    pub shared_path: Option<String>,
    pub blocks: usize,
    pub bytes: u64,
    /// How many blocks there are of each size.
    #[serde(skip)]
    pub sizes: BTreeMap<u64, usize>,
    /// For a tensor's own buffers, how much of them the tensors see.
    pub seen: u64,
    /// Those that are known, with the most bytes first.
    pub shapes: Vec<Tensors>,
    /// Where growth is explained, whether an early step had as much that was kept in this way.
    #[serde(skip)]
    pub is_old: bool,
}

/// Blocks of one shape.
#[derive(Clone, Serialize)]
pub struct Tensors {
    #[serde(flatten)]
    pub shape: Shape,
    pub blocks: usize,
    pub bytes: u64,
}

/// One entry for each shape, with the most bytes first.
fn by_shape(all: impl Iterator<Item = Tensors>) -> Vec<Tensors> {
    let mut totals = BTreeMap::<Shape, (usize, u64)>::new();
    for Tensors { shape, blocks, bytes } in all {
        let total = totals.entry(shape).or_default();
        *total = (total.0 + blocks, total.1 + bytes);
    }
    let totals =
        totals.into_iter().map(|(shape, (blocks, bytes))| Tensors { shape, blocks, bytes });
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|it| std::cmp::Reverse(it.bytes));
    totals
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "how", rename_all = "snake_case")]
pub enum How {
    Buffer { made_by: Origin },
    Gradient,
    Saved { by: Origin, slot: String, retained: bool },
    Parameter,
    Working,
}

/// What the handles of one holder have in common.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key<'a> {
    Variable {
        path: &'a str,
        reach: Reach,
    },
    Line {
        origin: &'a Origin,
        callers: &'a [Place],
        held_in: &'a [String],
        within: Within,
    },
    /// The memory of an op, which no handle has.
    Working(&'a Origin),
}

/// A block, and the number of another group that keeps it too.
type Held<'a> = (&'a Block, Option<usize>);

struct Group<'a> {
    key: Key<'a>,
    /// The origin of its first handle or block.
    origin: &'a Origin,
    /// Indices into the capture's roots.
    roots: Vec<usize>,
    /// By how they are kept, and by whether they are shared.
    parts: BTreeMap<(How, bool), Vec<Held<'a>>>,
}

#[derive(Default)]
struct Groups<'a> {
    all: Vec<Group<'a>>,
    numbers: BTreeMap<Key<'a>, usize>,
}

impl<'a> Groups<'a> {
    fn number_of(&mut self, key: Key<'a>, origin: &'a Origin) -> usize {
        *self.numbers.entry(key.clone()).or_insert_with(|| {
            self.all.push(Group { key, origin, roots: Vec::new(), parts: BTreeMap::new() });
            self.all.len() - 1
        })
    }
}

/// The holders of one device's blocks, largest first. With the workspace, they add up to `requested`.
pub fn fold(capture: &Capture, device: usize, teardown: &TeardownReport) -> Vec<Holder> {
    let fates = Fates::new(teardown);
    let mut groups = Groups::default();
    let mut group_of_root = Vec::new();
    for (index, root) in capture.roots.iter().enumerate() {
        let number = groups.number_of(fates.key(root), &root.origin);
        groups.all[number].roots.push(index);
        group_of_root.push(number);
    }

    let sharing = Sharing::new(capture, &group_of_root);
    let segments = capture.devices.get(device).into_iter().flat_map(|device| &device.segments);
    for block in segments.flat_map(|segment| &segment.blocks) {
        let Some(made_by) = &block.origin else { continue };
        let Some(how) = How::of(&block.link, made_by) else { continue };
        let number = match block.root.and_then(|root| group_of_root.get(root)) {
            Some(&number) => number,
            None => groups.number_of(Key::Working(made_by), made_by),
        };
        let other = sharing.other(block, number);
        groups.all[number].parts.entry((how, other.is_some())).or_default().push((block, other));
    }

    let holders = groups.all.iter().map(|group| group.holder(capture, &groups, &fates));
    let mut holders: Vec<_> =
        holders.filter(|holder| holder.bytes > 0 || holder.nodes > 0).collect();
    holders.sort_by(|a, b| (b.bytes, b.nodes, &a.origin).cmp(&(a.bytes, a.nodes, &b.origin)));
    holders
}

impl Holder {
    /// Whether it is only the temporaries of the call that is running.
    pub fn is_temporary(&self) -> bool {
        self.within == Within::RunningCall
    }

    /// How much it has to do with what is being explained.
    pub fn weight(&self) -> u64 {
        self.gain.unwrap_or(self.bytes)
    }
}

impl Key<'_> {
    fn held_in(&self) -> Vec<String> {
        match self {
            Self::Variable { path, .. } => path.split(" → ").map(String::from).collect(),
            Self::Line { held_in, .. } => held_in.to_vec(),
            Self::Working(_) => Vec::new(),
        }
    }

    fn within(&self) -> Within {
        match self {
            Self::Line { within, .. } => *within,
            Self::Working(_) | Self::Variable { reach: Reach::RunningCall, .. } => {
                Within::RunningCall
            }
            Self::Variable { .. } => Within::Program,
        }
    }

    fn path_in_the_script(&self) -> Option<String> {
        let Self::Variable { path, reach: Reach::Script } = self else { return None };
        Some((*path).to_owned())
    }
}

impl How {
    /// `None` for the workspace, which has no holder.
    fn of(link: &Link, made_by: &Origin) -> Option<Self> {
        Some(match link {
            Link::Workspace => return None,
            Link::Buffer { .. } => Self::Buffer { made_by: made_by.clone() },
            Link::Gradient => Self::Gradient,
            Link::Saved { by, slot, retained } => {
                Self::Saved { by: by.clone(), slot: slot.clone(), retained: *retained }
            }
            Link::Leaf => Self::Parameter,
            Link::None => Self::Working,
        })
    }
}

impl Part {
    /// Takes in the blocks of another part.
    pub fn absorb(&mut self, other: &Self) {
        self.blocks += other.blocks;
        self.bytes += other.bytes;
        self.seen += other.seen;
        self.shapes = by_shape(self.shapes.iter().chain(&other.shapes).cloned());
        for (&size, blocks) in &other.sizes {
            *self.sizes.entry(size).or_default() += blocks;
        }
    }

    fn of(how: &How, blocks: &[Held<'_>], own: &Key<'_>, groups: &Groups<'_>) -> Self {
        let largest = blocks.iter().max_by_key(|(block, _)| block.requested);
        let other = largest.and_then(|(_, other)| *other).map(|number| &groups.all[number]);
        let held_in = own.held_in();
        let mut part = Self {
            how: how.clone(),
            shared_with: other.map(|other| other.origin.clone()),
            is_shared_nearby: !held_in.is_empty()
                && other.is_some_and(|other| other.key.held_in() == held_in),
            shared_path: other.and_then(|other| other.key.path_in_the_script()),
            blocks: blocks.len(),
            bytes: 0,
            sizes: BTreeMap::new(),
            seen: 0,
            is_old: false,
            shapes: by_shape(blocks.iter().filter_map(|(block, _)| {
                Some(Tensors { shape: block.shape.clone()?, blocks: 1, bytes: block.requested })
            })),
        };
        for (block, _) in blocks {
            part.bytes += block.requested;
            *part.sizes.entry(block.requested).or_default() += 1;
            part.seen += match block.link {
                Link::Buffer { seen } => seen,
                _ => block.requested,
            };
        }
        part
    }
}

impl Group<'_> {
    fn holder(&self, capture: &Capture, groups: &Groups<'_>, fates: &Fates<'_>) -> Holder {
        let parts =
            self.parts.iter().map(|((how, _), blocks)| Part::of(how, blocks, &self.key, groups));
        let mut parts: Vec<_> = parts.collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.bytes));
        let unshared = parts.iter().filter(|part| part.shared_with.is_none());

        let roots = || self.roots.iter().map(|&index| &capture.roots[index]);
        let cycle = roots().find_map(|root| fates.cycles.get(&root.id)).map(|cycle| Cycle {
            role: cycle.role.clone(),
            name: cycle.name.clone(),
            origin: cycle.origin.clone(),
            holds_its_owner: cycle.held_its_owner,
        });
        // A variable's tensors may come from several lines. The holder gets the line of the largest.
        let blocks = self.parts.values().flatten();
        let largest =
            blocks.max_by_key(|(block, _)| block.requested).and_then(|(block, _)| block.root);
        let typical = largest.and_then(|index| capture.roots.get(index)).or(roots().next());
        let mut variable = typical.and_then(|root| root.variable.clone());
        if let Some(variable) = &mut variable {
            variable.summed_at = roots().find_map(|root| root.variable.as_ref()?.summed_at.clone());
        }
        let is_beyond_the_collector =
            variable.as_ref().is_some_and(|it| it.collectable == Some(false));
        Holder {
            origin: typical.map_or(self.origin, |root| &root.origin).clone(),
            callers: typical.map(|root| root.callers.clone()).unwrap_or_default(),
            handles: self.handles_that_count(capture),
            bytes: parts.iter().map(|part| part.bytes).sum(),
            bytes_alone: unshared.map(|part| part.bytes).sum(),
            nodes: roots().map(|root| root.nodes).sum(),
            held_in: self.key.held_in(),
            within: self.key.within(),
            globals: Vec::new(),
            cycle: cycle.or_else(|| Cycle::of_garbage(variable.as_ref()?, self.origin)),
            variable,
            never_dropped: is_beyond_the_collector
                || roots().any(|root| fates.survivors.contains(&root.id)),
            suspect: true,
            gain: None,
            gains_handles: false,
            parts,
        }
    }

    /// A handle whose blocks were all given to another holder would make the count and the bytes
    /// disagree.
    fn handles_that_count(&self, capture: &Capture) -> usize {
        let mut keepers = HashSet::new();
        for (block, _) in self.parts.values().flatten() {
            keepers.extend(block.kept_by.iter().copied().chain(block.root));
        }
        let counts = |index: &&usize| keepers.contains(*index) || capture.roots[**index].nodes > 0;
        self.roots.iter().filter(counts).count()
    }
}

/// The teardown report, by handle.
struct Fates<'a> {
    retainer_paths: HashMap<u64, &'a RetainerPath>,
    cycles: HashMap<u64, &'a record::Cycle>,
    survivors: HashSet<u64>,
}

impl<'a> Fates<'a> {
    fn new(teardown: &'a TeardownReport) -> Self {
        let mut retainer_paths = HashMap::new();
        for path in &teardown.retainer_paths {
            retainer_paths.extend(path.handles.iter().map(|id| (*id, path)));
        }
        let mut cycles = HashMap::new();
        for cycle in &teardown.cycles {
            cycles.extend(cycle.freed.iter().map(|id| (*id, cycle)));
        }
        let survivors = teardown.survivors.iter().copied().collect();
        Self { retainer_paths, cycles, survivors }
    }

    fn key(&self, root: &'a Root) -> Key<'a> {
        if let Some(Variable { path, reach, .. }) = &root.variable {
            return Key::Variable { path, reach: *reach };
        }
        let path = self.retainer_paths.get(&root.id);
        Key::Line {
            origin: &root.origin,
            callers: &root.callers,
            held_in: path.map_or(&[], |path| &path.types),
            within: path.map(|path| path.within).unwrap_or_default(),
        }
    }
}
