//! Which op is running, and from which line of the user's code.
//!
//! Each public entry point calls [`begin`]. Whatever the engine makes until the next call (handles,
//! nodes, buffers, errors) is stamped with that origin, so no function has to pass it along.

use std::cell::Cell;
use std::panic::Location;

/// The op that made something, and the line of the user's code that called it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Origin {
    /// The op's name, such as `linear`.
    pub op: &'static str,
    /// The user's line.
    pub site: &'static Location<'static>,
}

thread_local! {
    static CURRENT: Cell<Origin> = const { Cell::new(Origin { op: "kindling", site: Location::caller() }) };
}

/// Notes that `op` starts. When the engine itself is the caller, the user's last line stands.
#[track_caller]
pub(crate) fn begin(op: &'static str) -> Origin {
    let origin = here(op);
    resume(origin);
    origin
}

/// The origin that [`begin`] would give, without making it current.
#[track_caller]
pub(crate) fn here(op: &'static str) -> Origin {
    let caller = Location::caller();
    let last = current().site;
    // Most calls come from the same file as the last one, which saves searching its path.
    let site = if caller.file() == last.file() || is_users(caller.file()) { caller } else { last };
    Origin { op, site }
}

/// Goes back to an earlier origin, after other ops or the user's own code have run.
pub(crate) fn resume(origin: Origin) {
    CURRENT.set(origin);
}

pub(crate) fn current() -> Origin {
    CURRENT.get()
}

fn is_users(file: &str) -> bool {
    // The engine's own paths are relative or absolute, as the compiler pleases. The standard library
    // is the caller when it clones a collection of tensors.
    const NOT_THE_USERS: [&str; 4] = ["kindling/src/", "kindling\\src\\", "/rustc/", "rustlib"];
    !NOT_THE_USERS.iter().any(|part| file.contains(part))
}

#[cfg(test)]
mod tests {
    #[test]
    fn engine_files_are_known_by_any_path() {
        let foreign = [
            "crates/kindling/src/a.rs",
            "/home/b/crates/kindling/src/nn/a.rs",
            r"C:\b\kindling\src\a.rs",
            "/rustc/1/library/a.rs",
        ];
        assert!(!foreign.into_iter().any(super::is_users));
        assert!(["src/main.rs", "crates/kindling/tests/a.rs"].into_iter().all(super::is_users));
    }
}
