//! The calls that the sandbox has refused, each with the user's line.

use super::channel;
use record::Place;
use record::script::Caveat;
use sandbox::Target;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

/// A job may try a thousand addresses, or one address from a thousand threads.
const MOST_KEPT: usize = 200;
const MOST_SHOWN: usize = 3;

#[derive(Clone, PartialEq)]
pub struct Blocked {
    /// A sentence about it.
    pub text: String,
    /// The option that would let it through.
    pub option: &'static str,
    /// Innermost first.
    pub places: Vec<Place>,
}

pub struct Log {
    folder: PathBuf,
    calls: Mutex<Vec<Blocked>>,
}

impl Log {
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), calls: Mutex::default() }
    }

    /// The thread, if it is known, must still be waiting in its call.
    pub fn add(&self, thread: Option<u32>, target: Target) {
        let caller = channel::ask_the_probe(&self.folder, thread.unwrap_or(0)).ok();
        let (places, host) = caller.map(|it| (it.places, it.host)).unwrap_or_default();
        let network =
            |to: &str| (format!("A call to the network was blocked: {to}."), "--allow-network");
        let (text, option) = match target {
            Target::Network(to) => network(&to),
            Target::NameServer => network(host.as_deref().unwrap_or("looking up a host's name")),
            Target::File(path) => (
                format!(
                    "A change to {} was blocked, since it was made without the C library.",
                    path.display()
                ),
                "--allow-writes",
            ),
        };
        let blocked = Blocked { text, option, places };
        let mut calls = self.calls();
        if calls.len() < MOST_KEPT && !calls.contains(&blocked) {
            calls.push(blocked);
        }
    }

    pub fn all(&self) -> Vec<Blocked> {
        self.calls().clone()
    }

    pub fn clear(&self) {
        self.calls().clear();
    }

    fn calls(&self) -> MutexGuard<'_, Vec<Blocked>> {
        self.calls.lock().expect("pushing does not panic")
    }
}

/// One for each of the first few things that a line has tried to reach.
pub fn caveats(calls: &[Blocked]) -> Vec<Caveat> {
    let mut caveats: Vec<Caveat> = Vec::new();
    for call in calls {
        let text = format!("{} `{}` would let it through.", call.text, call.option);
        let places = Vec::from_iter(call.places.first().cloned());
        let of_the_line = Vec::from_iter(caveats.iter().filter(|it| it.places == places));
        if of_the_line.len() < MOST_SHOWN && of_the_line.iter().all(|it| it.text != text) {
            caveats.push(Caveat { text, places });
        }
    }
    caveats
}
