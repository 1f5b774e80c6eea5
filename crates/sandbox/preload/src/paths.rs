//! The C library's functions that take a path. Each gets another path, and is then called as usual.

use crate::hook::{Name, Word, c_string, path_at, redirect, uninterrupted};
use crate::overlay::Intent::{self, Create, Edit, Entry, Move, Overwrite, Read};
use libc::{
    AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, O_CREAT, O_NOFOLLOW, O_RDWR, O_TRUNC,
    O_WRONLY,
};
use std::ffi::{CStr, c_int, c_uint, c_void};

type Pointer = *mut c_void;

pub fn of_flags(flags: c_int) -> Intent {
    match flags {
        _ if flags & O_TRUNC != 0 => Overwrite,
        _ if flags & (O_WRONLY | O_RDWR | O_CREAT) != 0 => Edit,
        _ => Read,
    }
}

unsafe fn of_mode(mode: Name) -> Intent {
    // SAFETY: `fopen` takes a C string.
    match unsafe { CStr::from_ptr(mode) }.to_bytes() {
        [b'w', ..] => Overwrite,
        [b'r', rest @ ..] if !rest.contains(&b'+') => Read,
        _ => Edit,
    }
}

fn follows(flags: c_int) -> bool {
    flags & AT_SYMLINK_NOFOLLOW == 0
}

/// Each line has the names of functions, their signature, and for each path in it: the folder that
/// it is relative to, the intent, and whether a link at its end is followed.
macro_rules! hooks {
    ($($($name:ident)+ ($($parameters:tt)*) -> $result:ty [$($paths:tt)*];)*) => {
        $(hook_each! { $($name)+; ($($parameters)*); $result; [$($paths)*] })*
    };
}

macro_rules! hook_each {
    ($($name:ident)+; $parameters:tt; $result:ty; $paths:tt) => {
        $(hook! { $name $parameters -> $result; $paths })+
    };
}

macro_rules! hook {
    ($name:ident($($parameter:ident: $kind:ty),*) -> $result:ty;
     [$($path:ident: $folder:expr, $intent:expr, $follows_link:expr);+]) => {
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($parameter: $kind),*) -> $result {
            // SAFETY: the C library's function of this name has this signature, and gets its
            // caller's arguments but for the paths, which outlive the call.
            unsafe {
                let original = original!($name: fn($($kind),*) -> $result);
                $(
                    let other = or_fail!(redirect($folder, path_at($path), $intent, $follows_link));
                    let other = other.map(c_string);
                    let $path = other.as_ref().map_or($path, |other| other.as_ptr());
                )+
                uninterrupted(|| original($($parameter),*))
            }
        }
    };
}

hooks! {
    open open64 __open_2 __open64_2 (path: Name, flags: c_int, mode: c_uint) -> c_int
        [path: AT_FDCWD, of_flags(flags), flags & O_NOFOLLOW == 0];
    openat openat64 __openat_2 __openat64_2 (at: c_int, path: Name, flags: c_int, mode: c_uint) -> c_int
        [path: at, of_flags(flags), flags & O_NOFOLLOW == 0];
    fopen fopen64 (path: Name, mode: Name) -> Pointer [path: AT_FDCWD, of_mode(mode), true];
    freopen freopen64 (path: Name, mode: Name, stream: Word) -> Pointer [path: AT_FDCWD, of_mode(mode), true];
    posix_spawn_file_actions_addopen (actions: Word, target: c_int, path: Name, flags: c_int, mode: c_uint) -> c_int
        [path: AT_FDCWD, of_flags(flags), flags & O_NOFOLLOW == 0];
    creat creat64 (path: Name, mode: c_uint) -> c_int [path: AT_FDCWD, Overwrite, true];
}

hooks! {
    stat stat64 statvfs statvfs64 statfs statfs64 (path: Name, out: Word) -> c_int [path: AT_FDCWD, Read, true];
    lstat lstat64 (path: Name, out: Word) -> c_int [path: AT_FDCWD, Read, false];
    fstatat fstatat64 (at: c_int, path: Name, out: Word, flags: c_int) -> c_int
        [path: at, Read, follows(flags)];
    statx (at: c_int, path: Name, flags: c_int, mask: c_uint, out: Word) -> c_int
        [path: at, Read, follows(flags)];
    // Wheels that were built for an older C library call these.
    __xstat __xstat64 (version: c_int, path: Name, out: Word) -> c_int [path: AT_FDCWD, Read, true];
    __lxstat __lxstat64 (version: c_int, path: Name, out: Word) -> c_int [path: AT_FDCWD, Read, false];
    __fxstatat __fxstatat64 (version: c_int, at: c_int, path: Name, out: Word, flags: c_int) -> c_int
        [path: at, Read, follows(flags)];
    access eaccess euidaccess (path: Name, mode: c_int) -> c_int [path: AT_FDCWD, Read, true];
    faccessat (at: c_int, path: Name, mode: c_int, flags: c_int) -> c_int [path: at, Read, follows(flags)];
    readlink (path: Name, out: Word, size: Word) -> isize [path: AT_FDCWD, Read, false];
    readlinkat (at: c_int, path: Name, out: Word, size: Word) -> isize [path: at, Read, false];
    listxattr (path: Name, out: Word, size: Word) -> isize [path: AT_FDCWD, Read, true];
    getxattr (path: Name, key: Name, out: Word, size: Word) -> isize [path: AT_FDCWD, Read, true];
    llistxattr (path: Name, out: Word, size: Word) -> isize [path: AT_FDCWD, Read, false];
    lgetxattr (path: Name, key: Name, out: Word, size: Word) -> isize [path: AT_FDCWD, Read, false];
    opendir (path: Name) -> Pointer [path: AT_FDCWD, Read, true];
    scandir scandir64 (path: Name, out: Word, filter: Word, order: Word) -> c_int [path: AT_FDCWD, Read, true];
    pathconf (path: Name, limit: c_int) -> isize [path: AT_FDCWD, Read, true];
    inotify_add_watch (watcher: c_int, path: Name, events: c_uint) -> c_int [path: AT_FDCWD, Read, true];
}

hooks! {
    truncate truncate64 (path: Name, length: i64) -> c_int [path: AT_FDCWD, Edit, true];
    chmod (path: Name, mode: c_uint) -> c_int [path: AT_FDCWD, Edit, true];
    lchmod (path: Name, mode: c_uint) -> c_int [path: AT_FDCWD, Edit, false];
    fchmodat (at: c_int, path: Name, mode: c_uint, flags: c_int) -> c_int [path: at, Edit, follows(flags)];
    chown (path: Name, user: c_uint, group: c_uint) -> c_int [path: AT_FDCWD, Edit, true];
    lchown (path: Name, user: c_uint, group: c_uint) -> c_int [path: AT_FDCWD, Edit, false];
    fchownat (at: c_int, path: Name, user: c_uint, group: c_uint, flags: c_int) -> c_int
        [path: at, Edit, follows(flags)];
    utime utimes (path: Name, times: Word) -> c_int [path: AT_FDCWD, Edit, true];
    lutimes (path: Name, times: Word) -> c_int [path: AT_FDCWD, Edit, false];
    futimesat (at: c_int, path: Name, times: Word) -> c_int [path: at, Edit, true];
    utimensat (at: c_int, path: Name, times: Word, flags: c_int) -> c_int [path: at, Edit, follows(flags)];
    setxattr (path: Name, key: Name, value: Word, size: Word, flags: c_int) -> c_int [path: AT_FDCWD, Edit, true];
    lsetxattr (path: Name, key: Name, value: Word, size: Word, flags: c_int) -> c_int [path: AT_FDCWD, Edit, false];
    removexattr (path: Name, key: Name) -> c_int [path: AT_FDCWD, Edit, true];
    lremovexattr (path: Name, key: Name) -> c_int [path: AT_FDCWD, Edit, false];
}

hooks! {
    unlink rmdir remove (path: Name) -> c_int [path: AT_FDCWD, Entry, false];
    unlinkat (at: c_int, path: Name, flags: c_int) -> c_int [path: at, Entry, false];
    mkdir mkfifo (path: Name, mode: c_uint) -> c_int [path: AT_FDCWD, Create, false];
    mkdirat mkfifoat (at: c_int, path: Name, mode: c_uint) -> c_int [path: at, Create, false];
    mknod (path: Name, mode: c_uint, device: u64) -> c_int [path: AT_FDCWD, Create, false];
    mknodat (at: c_int, path: Name, mode: c_uint, device: u64) -> c_int [path: at, Create, false];
    symlink (target: Name, path: Name) -> c_int [path: AT_FDCWD, Create, false];
    symlinkat (target: Name, at: c_int, path: Name) -> c_int [path: at, Create, false];
    // A second name for the real file would be a way to write to it, so it names the copy.
    link (old: Name, new: Name) -> c_int [old: AT_FDCWD, Edit, false; new: AT_FDCWD, Create, false];
    linkat (from: c_int, old: Name, to: c_int, new: Name, flags: c_int) -> c_int
        [old: from, Edit, flags & AT_SYMLINK_FOLLOW != 0; new: to, Create, false];
    rename (old: Name, new: Name) -> c_int [old: AT_FDCWD, Move, false; new: AT_FDCWD, Entry, false];
    renameat renameat2 (from: c_int, old: Name, to: c_int, new: Name, flags: c_uint) -> c_int
        [old: from, Move, false; new: to, Entry, false];
}
