//! The functions that change a file through its descriptor. They work on a file that was opened only
//! for reading, and that is the user's real file. So they go by its path, and change the copy.

use crate::hook::{Name, Word, c_string, uninterrupted, with_overlay};
use crate::paths::{chmod, chown, removexattr, setxattr, utimensat, utimes};
use libc::AT_FDCWD;
use std::ffi::{CString, c_int, c_uint};
use std::fs;

fn path_if_real(descriptor: c_int) -> Option<CString> {
    with_overlay(|overlay| {
        let path = fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?;
        let is_real = path.is_absolute() && path.exists() && !overlay.is_exempt(&path);
        (overlay.guards_files() && is_real).then(|| c_string(path))
    })?
}

/// Each line has a function, its parameters after the descriptor, and the same call with a path.
macro_rules! by_path {
    ($($name:ident($($parameter:ident: $kind:ty),*) => |$path:ident| $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(descriptor: c_int, $($parameter: $kind),*) -> c_int {
            // SAFETY: both functions get their caller's arguments, and a path that outlives the call.
            unsafe {
                let original = original!($name: fn(c_int, $($kind),*) -> c_int);
                match path_if_real(descriptor).as_ref().map(|path| path.as_ptr()) {
                    Some($path) => $call,
                    None => uninterrupted(|| original(descriptor, $($parameter),*)),
                }
            }
        }
    )*};
}

by_path! {
    fchmod(mode: c_uint) => |path| chmod(path, mode);
    fchown(user: c_uint, group: c_uint) => |path| chown(path, user, group);
    futimens(times: Word) => |path| utimensat(AT_FDCWD, path, times, 0);
    futimes(times: Word) => |path| utimes(path, times);
    fsetxattr(key: Name, value: Word, size: Word, flags: c_int) => |path| setxattr(path, key, value, size, flags);
    fremovexattr(key: Name) => |path| removexattr(path, key);
}
