//! Which global variable a holder is in.

use super::Holder;
use record::{Place, Within};
use serde::Serialize;
use std::collections::BTreeSet;

/// A variable that lasts as long as the program or its thread, and could hold a tensor.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Global {
    pub kind: GlobalKind,
    pub name: String,
    pub place: Place,
    /// The names of all the types that it is made of.
    #[serde(skip)]
    pub types: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GlobalKind {
    Static,
    ThreadLocal,
}

/// Those that fit best; several only if nothing tells them apart.
pub fn holding(holder: &Holder, globals: &[Global]) -> Vec<Global> {
    // A thread-local is seen to drop its tensors as the thread ends. A static never drops them.
    let kind = match holder.within {
        Within::ThreadLocal => GlobalKind::ThreadLocal,
        _ if holder.never_dropped && holder.cycle.is_none() => GlobalKind::Static,
        _ => return Vec::new(),
    };
    let fit =
        |global: &Global| holder.held_in.iter().filter(|name| global.types.contains(*name)).count();
    let candidates = globals.iter().filter(|global| global.kind == kind);
    let best = candidates.clone().map(fit).max();
    candidates.filter(|global| Some(fit(global)) == best).cloned().collect()
}
