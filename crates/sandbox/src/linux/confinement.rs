//! For a program that is not trusted. Landlock limits its files, and seccomp all that Landlock does
//! not cover.

use super::calls;
use super::filter::{self, Match};
use crate::Confinement;
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError,
    RulesetStatus, Scope, make_bitflags, path_beneath_rules,
};
use seccompiler::BpfProgram;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// The newest version of Landlock whose rules are used. An older kernel applies those that it knows.
const LANDLOCK: ABI = ABI::V6;

const REFUSED: &[Match] = &[
    // The network, and the machine's own services. CUDA needs a Unix socket, but no connection.
    Match::Unless(libc::SYS_socket, 0, libc::AF_UNIX),
    Match::Always(libc::SYS_connect),
    Match::WithPointer(libc::SYS_sendto, 4),
    Match::Always(libc::SYS_sendmsg),
    Match::Always(libc::SYS_sendmmsg),
    // It makes calls that no filter sees.
    Match::Always(libc::SYS_io_uring_setup),
    // Landlock covers this one only since Linux 6.2.
    Match::Always(libc::SYS_truncate),
    // A process that left its group would outlive the run.
    Match::Always(libc::SYS_setsid),
    Match::Always(libc::SYS_setpgid),
    // Stores that are outside the file system, and last longer than the run.
    Match::Always(libc::SYS_shmget),
    Match::Always(libc::SYS_msgget),
    Match::Always(libc::SYS_semget),
    Match::Always(libc::SYS_mq_open),
    Match::Always(libc::SYS_add_key),
    Match::Always(libc::SYS_keyctl),
    // Typing into the terminal that the marking runs in.
    Match::If(libc::SYS_ioctl, 1, libc::TIOCSTI as i32),
];

/// A confinement as the kernel takes it, for a process that applies it to itself.
pub struct Restrictions {
    pub ruleset: OwnedFd,
    /// The instructions of each seccomp filter.
    pub filters: Vec<Vec<(u16, u8, u8, u32)>>,
}

impl Confinement {
    /// Fails where this system cannot confine a program.
    pub fn check() -> io::Result<()> {
        Self::default().restrictions()?;
        // A filter can never be taken off again, so it is tried on a thread of its own.
        let filter = filter::compile(REFUSED, filter::errno(libc::EPERM))?;
        match std::thread::spawn(move || seccompiler::apply_filter(&filter).is_ok()).join() {
            Ok(true) => Ok(()),
            _ => Err(io::Error::other("this kernel has no seccomp filters")),
        }
    }

    /// Has the command confine itself before its program starts.
    pub fn apply_to(&self, command: &mut Command) -> io::Result<()> {
        let (ruleset, filters) = (self.ruleset().map_err(io::Error::other)?, self.filters()?);
        let confine = move || {
            // Its own part of /proc is known only now. A Rust program finds its stack there.
            let own = path_beneath_rules(["/proc/self"], AccessFs::from_read(LANDLOCK));
            let status =
                ruleset.try_clone()?.add_rules(own).and_then(RulesetCreated::restrict_self);
            let is_confined = status.is_ok_and(|it| it.ruleset != RulesetStatus::NotEnforced)
                && filters.iter().all(|filter| seccompiler::apply_filter(filter).is_ok());
            if is_confined { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
        };
        // SAFETY: this only makes system calls, so it is safe between `fork` and `exec`.
        unsafe { command.pre_exec(confine) };
        Ok(())
    }

    pub fn restrictions(&self) -> io::Result<Restrictions> {
        let ruleset: Option<OwnedFd> = self.ruleset().map_err(io::Error::other)?.into();
        let no_landlock = "Landlock, which came with Linux 5.13, is missing or switched off";
        let fields = |filter: &BpfProgram| {
            Vec::from_iter(filter.iter().map(|it| (it.code, it.jt, it.jf, it.k)))
        };
        Ok(Restrictions {
            ruleset: ruleset.ok_or_else(|| io::Error::other(no_landlock))?,
            filters: self.filters()?.iter().map(fields).collect(),
        })
    }

    fn ruleset(&self) -> Result<RulesetCreated, RulesetError> {
        // Only plain files and folders. Whoever reads the results afterwards is not confined, and
        // would follow a link to the solutions, or wait for ever at a pipe.
        let special =
            make_bitflags!(AccessFs::{MakeSym | MakeFifo | MakeSock | MakeBlock | MakeChar});
        let write = AccessFs::from_all(LANDLOCK) & !special;
        Ruleset::default()
            .handle_access(AccessFs::from_all(LANDLOCK))?
            .scope(Scope::from_all(LANDLOCK))?
            .create()?
            .add_rules(path_beneath_rules(&self.readable, AccessFs::from_read(LANDLOCK)))?
            .add_rules(path_beneath_rules(&self.writable, write))
    }

    fn filters(&self) -> io::Result<Vec<BpfProgram>> {
        let mut filters = vec![filter::compile(REFUSED, filter::errno(libc::EPERM))?];
        if !self.may_set_permissions {
            // A filter cannot see which file is meant. These calls seem to work and do nothing,
            // because an honest copy of a file makes them too.
            let mut skipped =
                Vec::from_iter(calls::ATTRIBUTES.iter().map(|it| Match::Always(it.0)));
            skipped.extend(calls::SETTING_FLAGS.map(|it| Match::If(libc::SYS_ioctl, 1, it)));
            filters.push(filter::compile(&skipped, filter::errno(0))?);
        }
        Ok(filters)
    }
}
