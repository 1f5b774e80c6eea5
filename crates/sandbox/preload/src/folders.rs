//! The current folder, and the functions that return a path. None may show the program a path in the copy.

use crate::hook::{Name, absolute, c_string, path_at, with_overlay};
use crate::overlay::Overlay;
use libc::{AT_FDCWD, ERANGE, strdup};
use std::ffi::{c_char, c_int};
use std::path::{Path, PathBuf};
use std::{env, fs, io, ptr};

const PATH_MAX: usize = libc::PATH_MAX as usize;

/// The name of what exists at a path, with no links in it, and where it now is.
fn find(overlay: &Overlay, path: &Path) -> io::Result<(PathBuf, PathBuf)> {
    let (name, place) = overlay.resolve(&absolute(AT_FDCWD, path)?, true)?;
    fs::metadata(&place)?;
    Ok((name, place))
}

/// It stays in the real folder if there is one. Code that goes round the C library then reads the real
/// files there, and not their placeholders.
#[unsafe(no_mangle)]
unsafe extern "C" fn chdir(path: Name) -> c_int {
    // SAFETY: the original gets a C string that outlives the call.
    unsafe {
        let original = original!(chdir: fn(Name) -> c_int);
        let choose = |overlay: &Overlay, path| -> io::Result<PathBuf> {
            let (name, place) = find(overlay, path)?;
            Ok(if name.is_dir() && place.is_dir() { name } else { place })
        };
        match path_at(path).and_then(|path| with_overlay(|overlay| choose(overlay, path))) {
            Some(folder) => original(c_string(or_fail!(folder)).as_ptr()),
            None => original(path),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getcwd(out: *mut c_char, size: usize) -> *mut c_char {
    // SAFETY: `out` is null or has room for `size` bytes.
    unsafe {
        match with_overlay(|overlay| env::current_dir().map(|it| overlay.name_of(&it))) {
            Some(name) => hand_over(or_fail!(name), out, size),
            None => original!(getcwd: fn(*mut c_char, usize) -> *mut c_char)(out, size),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realpath(path: Name, out: *mut c_char) -> *mut c_char {
    // SAFETY: `out` is null or has room for the longest path.
    unsafe {
        match path_at(path).and_then(|path| with_overlay(|overlay| find(overlay, path))) {
            Some(found) => hand_over(or_fail!(found).0, out, PATH_MAX),
            None => original!(realpath: fn(Name, *mut c_char) -> *mut c_char)(path, out),
        }
    }
}

/// Into the caller's buffer or, if there is none, into one that the caller frees.
unsafe fn hand_over(path: PathBuf, out: *mut c_char, size: usize) -> *mut c_char {
    let text = c_string(path);
    let length = text.count_bytes() + 1;
    // SAFETY: the text is copied only where it fits.
    unsafe {
        if out.is_null() {
            return strdup(text.as_ptr());
        }
        if length > size {
            return crate::hook::fail(&io::Error::from_raw_os_error(ERANGE));
        }
        out.copy_from(text.as_ptr(), length);
    }
    out
}

/// Other names for those two. Hardened builds call the ones that end in `_chk`.
macro_rules! aliases {
    ($($name:ident($($parameter:ident: $kind:ty),*) => $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $kind),*) -> *mut c_char {
            // SAFETY: the contract is the same.
            unsafe { $call }
        }
    )*};
}

aliases! {
    __getcwd_chk(out: *mut c_char, size: usize) => getcwd(out, size);
    get_current_dir_name() => getcwd(ptr::null_mut(), 0);
    __realpath_chk(path: Name, out: *mut c_char) => realpath(path, out);
    canonicalize_file_name(path: Name) => realpath(path, ptr::null_mut());
}
