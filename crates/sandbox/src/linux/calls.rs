//! The system calls that change files, and which of their arguments say what they change.

use libc::*;

// These are newer than `libc` knows on some processors. Each has one number on all of them.
const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const SYS_REMOVEXATTRAT: c_long = 466;
const SYS_FILE_SETATTR: c_long = 469;

/// Where a call has a file, by the indices of its arguments.
#[derive(Clone, Copy)]
pub enum File {
    Descriptor(usize),
    /// A link at its end is followed.
    Path(usize),
    /// A path whose last part is itself changed, even if that is a link.
    Entry(usize),
    /// The descriptor of a folder, and then a path from there.
    PathAt(usize),
    EntryAt(usize),
    /// Either of those two, by `AT_SYMLINK_NOFOLLOW` in the second of these arguments.
    FlaggedAt(usize, usize),
}

use File::*;

/// Each with the index of its flags. Only some flags change the file.
pub const OPENING: &[(c_long, File, u8)] = &[
    (SYS_openat, PathAt(0), 2),
    #[cfg(target_arch = "x86_64")]
    (SYS_open, Path(0), 1),
];
pub const WRITING_FLAGS: [c_int; 4] = [O_WRONLY, O_RDWR, O_CREAT, O_TRUNC];

/// These change what is in a file or in a folder.
pub const CONTENTS: &[(c_long, &[File])] = &[
    (SYS_truncate, &[Path(0)]),
    (SYS_mkdirat, &[EntryAt(0)]),
    (SYS_mknodat, &[EntryAt(0)]),
    (SYS_unlinkat, &[EntryAt(0)]),
    (SYS_symlinkat, &[EntryAt(1)]),
    (SYS_linkat, &[PathAt(0), EntryAt(2)]),
    (SYS_renameat2, &[EntryAt(0), EntryAt(2)]),
    // `renameat`, which `libc` does not name there.
    #[cfg(target_arch = "aarch64")]
    (38, &[EntryAt(0), EntryAt(2)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_renameat, &[EntryAt(0), EntryAt(2)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_creat, &[Path(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_mkdir, &[Entry(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_mknod, &[Entry(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_rmdir, &[Entry(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_unlink, &[Entry(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_symlink, &[Entry(1)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_link, &[Entry(0), Entry(1)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_rename, &[Entry(0), Entry(1)]),
];

/// These change a file's permissions, owner, times or extended attributes. Landlock stops none of them.
pub const ATTRIBUTES: &[(c_long, &[File])] = &[
    (SYS_fchmod, &[Descriptor(0)]),
    (SYS_fchmodat, &[PathAt(0)]),
    (SYS_FCHMODAT2, &[FlaggedAt(0, 3)]),
    (SYS_fchown, &[Descriptor(0)]),
    (SYS_fchownat, &[FlaggedAt(0, 4)]),
    (SYS_utimensat, &[FlaggedAt(0, 3)]),
    (SYS_setxattr, &[Path(0)]),
    (SYS_lsetxattr, &[Entry(0)]),
    (SYS_fsetxattr, &[Descriptor(0)]),
    (SYS_SETXATTRAT, &[FlaggedAt(0, 2)]),
    (SYS_removexattr, &[Path(0)]),
    (SYS_lremovexattr, &[Entry(0)]),
    (SYS_fremovexattr, &[Descriptor(0)]),
    (SYS_REMOVEXATTRAT, &[FlaggedAt(0, 2)]),
    (SYS_FILE_SETATTR, &[FlaggedAt(0, 4)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_chmod, &[Path(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_chown, &[Path(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_lchown, &[Entry(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_utime, &[Path(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_utimes, &[Path(0)]),
    #[cfg(target_arch = "x86_64")]
    (SYS_futimesat, &[PathAt(0)]),
];

/// The requests of `ioctl` with which `chattr` sets a file's flags.
pub const SETTING_FLAGS: [c_int; 2] = [FS_IOC_SETFLAGS as c_int, 0x401c_5820];

/// Whether a call only opens a file, which does a device no harm.
pub fn only_opens(call: c_long) -> bool {
    #[cfg(target_arch = "x86_64")]
    if call == SYS_creat {
        return true;
    }
    OPENING.iter().any(|it| it.0 == call)
}

/// The files that a call changes. It is empty for a call that is in none of the lists.
pub fn files_of(call: c_long) -> Vec<File> {
    if call == SYS_ioctl {
        return vec![Descriptor(0)];
    }
    let opened = OPENING.iter().filter(|it| it.0 == call).map(|it| it.1);
    let changed = CONTENTS.iter().chain(ATTRIBUTES).filter(|it| it.0 == call);
    opened.chain(changed.flat_map(|it| it.1.iter().copied())).collect()
}
