//! How work that is under way is told to the user. Only `commands` prints.

pub enum Notice<'a> {
    Note(&'a str),
    Warning(&'a str),
    /// Sent when the work begins, and after each of its parts.
    Progress {
        label: &'a str,
        done: usize,
        total: usize,
    },
    /// How far a job has come. It is sent a few times a second.
    Status {
        text: &'a str,
        elapsed: std::time::Duration,
    },
    StatusIsOver,
    /// That work has ended, whether or not all of it was done.
    Finished {
        label: &'a str,
        total: usize,
    },
}

pub type Listener = fn(Notice<'_>);
