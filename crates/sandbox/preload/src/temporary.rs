//! The functions that make up a file's name. The C library opens that file without calling `open`.

use crate::hook::{Outcome, c_string, path_at, redirect, uninterrupted};
use crate::overlay::Intent;
use crate::paths::unlink;
use libc::AT_FDCWD;
use std::ffi::{c_char, c_int, c_void};

/// Has `make` fill in a template in the copy, and gives the caller's template the same last part.
unsafe fn in_the_copy<T: Outcome>(template: *mut c_char, make: impl Fn(*mut c_char) -> T) -> T {
    // SAFETY: a template is a C string that may be written to. Both have the same last part.
    unsafe {
        let asked = path_at(template);
        let Some(given) = or_fail!(redirect(AT_FDCWD, asked, Intent::Entry, false)) else {
            return make(template);
        };
        let last_part = given.file_name().unwrap_or_default().len();
        let start = template.add(asked.map_or(0, |it| it.as_os_str().len()) - last_part);
        uninterrupted(|| {
            let mut own = c_string(given.clone()).into_bytes_with_nul();
            let outcome = make(own.as_mut_ptr().cast());
            start.copy_from(own[own.len() - 1 - last_part..].as_ptr().cast(), last_part);
            outcome
        })
    }
}

macro_rules! files {
    ($($name:ident($($number:ident),*))*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(template: *mut c_char, $($number: c_int),*) -> c_int {
            // SAFETY: the original gets a template, and its caller's other arguments. Any that it
            // does not take, it does not read.
            unsafe {
                let original = original!($name: fn(*mut c_char, c_int, c_int) -> c_int);
                let [first, second, ..] = [$($number,)* 0, 0];
                in_the_copy(template, |template| original(template, first, second))
            }
        }
    )*};
}

files! {
    mkstemp() mkostemp(flags) mkstemps(suffix) mkostemps(suffix, flags)
    mkstemp64() mkostemp64(flags) mkstemps64(suffix) mkostemps64(suffix, flags)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mkdtemp(template: *mut c_char) -> *mut c_char {
    // SAFETY: the original gets a template.
    unsafe {
        let original = original!(mkdtemp: fn(*mut c_char) -> *mut c_char);
        let made = in_the_copy(template, |template| original(template));
        if made.is_null() { made } else { template }
    }
}

#[unsafe(no_mangle)]
extern "C" fn tmpfile() -> *mut c_void {
    let mut template = *b"/tmp/tmpfileXXXXXX\0";
    // SAFETY: that is a template, and the stream takes over the new descriptor.
    unsafe {
        match mkstemp(template.as_mut_ptr().cast()) {
            ..0 => std::ptr::null_mut(),
            descriptor => {
                unlink(template.as_ptr().cast());
                libc::fdopen(descriptor, c"w+".as_ptr()).cast()
            }
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn tmpfile64() -> *mut c_void {
    tmpfile()
}
