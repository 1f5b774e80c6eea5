//! Named shared memory and semaphores. Each is a file in `/dev/shm`, which would outlast a job that
//! is stopped before it has cleaned up. So they are in the copy even where other files are not.

use crate::hook::{Name, c_string, path_at, uninterrupted, with_overlay};
use crate::overlay::{Intent, SHARED_MEMORY};
use crate::paths::of_flags;
use libc::{MAP_FAILED, MAP_SHARED, O_CLOEXEC, O_CREAT, O_RDWR, PROT_READ, PROT_WRITE};
use std::ffi::{CString, OsString, c_int, c_uint, c_void};
use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::path::Path;
use std::ptr::null_mut;

const SEMAPHORE: usize = size_of::<libc::sem_t>();

/// Where the object of this name is. The C library puts `sem.` before a semaphore's.
unsafe fn place_of(prefix: &str, name: Name, intent: Intent) -> io::Result<CString> {
    // SAFETY: the name is a C string.
    let name = unsafe { path_at(name) }.and_then(Path::file_name).unwrap_or_default();
    let path = Path::new(SHARED_MEMORY).join(OsString::from_iter([prefix.as_ref(), name]));
    let place = with_overlay(|overlay| overlay.redirect(&path, intent, false));
    Ok(c_string(place.unwrap_or(Ok(path))?))
}

unsafe fn open(prefix: &str, name: Name, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the original gets a C string that outlives the call.
    unsafe {
        let place = or_fail!(place_of(prefix, name, of_flags(flags)));
        let original = original!(open: fn(Name, c_int, c_uint) -> c_int);
        uninterrupted(|| original(place.as_ptr(), flags | O_CLOEXEC, mode))
    }
}

unsafe fn unlink(prefix: &str, name: Name) -> c_int {
    // SAFETY: the original gets a C string that outlives the call.
    unsafe {
        let place = or_fail!(place_of(prefix, name, Intent::Entry));
        let original = original!(unlink: fn(Name) -> c_int);
        uninterrupted(|| original(place.as_ptr()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shm_open(name: Name, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the name is a C string.
    unsafe { open("", name, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn shm_unlink(name: Name) -> c_int {
    // SAFETY: the name is a C string.
    unsafe { unlink("", name) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sem_open(
    name: Name,
    flags: c_int,
    mode: c_uint,
    value: c_uint,
) -> *mut c_void {
    // SAFETY: the descriptor is new, and its file is as long as the mapping.
    unsafe {
        let descriptor = open("sem.", name, flags | O_RDWR, mode);
        if descriptor < 0 {
            return null_mut();
        }
        let file = File::from_raw_fd(descriptor);
        // Two processes may be making it at once.
        or_fail!(file.lock());
        let is_new = flags & O_CREAT != 0 && or_fail!(file.metadata()).len() == 0;
        or_fail!(file.set_len(SEMAPHORE as u64));
        let access = PROT_READ | PROT_WRITE;
        let semaphore = libc::mmap(null_mut(), SEMAPHORE, access, MAP_SHARED, descriptor, 0);
        if semaphore == MAP_FAILED {
            return null_mut();
        }
        if is_new {
            libc::sem_init(semaphore.cast(), 1, value);
        }
        // The mapping keeps the file open, and so would keep it locked.
        or_fail!(file.unlock());
        semaphore
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sem_close(semaphore: *mut c_void) -> c_int {
    // SAFETY: it came from `sem_open`.
    unsafe { libc::munmap(semaphore, SEMAPHORE) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sem_unlink(name: Name) -> c_int {
    // SAFETY: the name is a C string.
    unsafe { unlink("sem.", name) }
}
