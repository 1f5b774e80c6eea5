//! Reads from backtraces where each handle was made, and where it was kept.

use super::capture::origin;
use crate::witness;
use kindling::inspect;
use record::{RetainerPath, Root, Within, backtrace};
use std::collections::{HashMap, HashSet};

/// Resolving a backtrace takes most of a millisecond, so only the newest 1,000 are resolved. An older
/// handle with the same line and size borrows theirs.
const MOST_READ: usize = 1000;

/// The handles whose backtraces are resolved, each with all the handles that share its answer.
#[derive(Default)]
pub struct Examined(HashMap<u64, Vec<u64>>);

impl Examined {
    pub fn choose(roots: &[inspect::Root]) -> Self {
        let mut examined = Self::default();
        let mut last_read = HashMap::new();
        for root in roots.iter().rev() {
            let example = last_read.entry((root.origin, root.numel)).or_insert(root.id);
            if examined.0.len() < MOST_READ {
                *example = root.id;
            }
            examined.0.entry(*example).or_default().push(root.id);
        }
        examined
    }

    pub fn describe(&self, roots: &[inspect::Root]) -> Vec<Root> {
        let mut stacks = HashMap::new();
        for root in roots {
            if let (Some(alike), Some(trace)) = (self.0.get(&root.id), &root.backtrace) {
                let lines = backtrace::own_lines(&trace.to_string());
                stacks.extend(alike.iter().map(|id| (*id, lines.clone())));
            }
        }
        // A tensor with several handles is still only one parameter.
        let mut accounted_for = HashSet::<usize>::from_iter(witness::optimized());
        let describe = |root: &inspect::Root| {
            let mut origin = origin(root.origin);
            let mut lines = stacks.remove(&root.id).unwrap_or_default().into_iter();
            // The clone of a struct or a collection does not pass its caller's line on.
            if let Some(own) = lines.next().filter(|_| origin.op == "clone") {
                origin.file = own.file;
                origin.line = own.line;
            }
            Root {
                id: root.id,
                origin,
                nodes: root.nodes as u64,
                callers: lines.collect(),
                lacks_optimizer: root.collects_gradient && accounted_for.insert(root.tensor),
                variable: None,
            }
        };
        roots.iter().map(describe).collect()
    }

    pub fn watch(&self) {
        inspect::watch(self.0.keys().copied());
    }

    /// For the handles that have been dropped since the last call. The drop glue on the stack names
    /// the containers.
    pub fn retainer_paths(&self, within: Within) -> Vec<RetainerPath> {
        let mut found = Vec::new();
        for (id, trace) in inspect::take_drop_backtraces() {
            let Some(handles) = self.0.get(&id).cloned() else { continue };
            let trace = trace.to_string();
            let types = backtrace::holder_types(&trace, inspect::holder_name);
            let is_running = types.is_empty() && backtrace::was_dropped_by_engine(&trace);
            let within = if is_running { Within::RunningCall } else { within };
            found.push(RetainerPath { handles, types, within });
        }
        found
    }
}
