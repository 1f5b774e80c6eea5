//! A Unix socket's address is a path, so it goes to the copy. And a server that the job has started
//! must answer only the job.

use crate::hook::{Word, redirect, uninterrupted};
use crate::overlay::Intent;
use libc::{AT_FDCWD, ENETUNREACH, MSG_NOSIGNAL, getpeername, sendto};
use std::ffi::{OsStr, c_int, c_uint};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const AF_UNIX: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();
const LONGEST_PATH: usize = 107;

/// The address to use. A path in the copy may be too long for one. It then goes through its open
/// folder, which is returned too.
unsafe fn in_the_copy(
    address: *const u8,
    length: c_uint,
    intent: Intent,
) -> io::Result<Option<(Vec<u8>, Option<File>)>> {
    // SAFETY: the caller's address has this length.
    let bytes = (!address.is_null())
        .then(|| unsafe { std::slice::from_raw_parts(address, length as usize) });
    let name = bytes.and_then(|it| it.strip_prefix(&AF_UNIX)?.split(|byte| *byte == 0).next());
    let name = name.filter(|it| !it.is_empty()).map(|it| Path::new(OsStr::from_bytes(it)));
    let Some(mut path) = redirect(AT_FDCWD, name, intent, intent == Intent::Read)? else {
        return Ok(None);
    };
    let mut folder = None;
    if path.as_os_str().len() > LONGEST_PATH {
        let open = folder.insert(File::open(path.parent().unwrap_or(&path))?).as_raw_fd();
        let short = PathBuf::from(format!("/proc/{}/fd/{open}", std::process::id()));
        path = short.join(path.file_name().unwrap_or_default());
    }
    Ok(Some(([&AF_UNIX, path.as_os_str().as_bytes()].concat(), folder)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn bind(socket: c_int, address: *const u8, length: c_uint) -> c_int {
    // SAFETY: the original gets an address with its length.
    unsafe {
        let original = original!(bind: fn(c_int, *const u8, c_uint) -> c_int);
        let Some((other, folder)) = or_fail!(in_the_copy(address, length, Intent::Entry)) else {
            return uninterrupted(|| original(socket, address, length));
        };
        // The program may pass this address on, so the folder has to stay open.
        std::mem::forget(folder);
        uninterrupted(|| original(socket, other.as_ptr(), other.len() as c_uint))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn connect(socket: c_int, address: *const u8, length: c_uint) -> c_int {
    // SAFETY: the original gets an address with its length.
    unsafe {
        let original = original!(connect: fn(c_int, *const u8, c_uint) -> c_int);
        match or_fail!(in_the_copy(address, length, Intent::Read)) {
            Some((other, _folder)) => original(socket, other.as_ptr(), other.len() as c_uint),
            None => original(socket, address, length),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept4(socket: c_int, address: Word, length: Word, flags: c_int) -> c_int {
    // SAFETY: the original gets its caller's arguments, and returns a new descriptor.
    unsafe {
        let original = original!(accept4: fn(c_int, Word, Word, c_int) -> c_int);
        loop {
            match original(socket, address, length, flags) {
                connection if connection < 0 || may_answer(connection) => return connection,
                stranger => drop(OwnedFd::from_raw_fd(stranger)),
            }
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn accept(socket: c_int, address: Word, length: Word) -> c_int {
    // SAFETY: the contract is the same.
    unsafe { accept4(socket, address, length, 0) }
}

/// Sends no bytes to the other end by its address, so that the supervisor has to decide about it.
fn may_answer(connection: c_int) -> bool {
    let (mut peer, mut length) = ([0; 128], 128);
    // SAFETY: any address fits in that buffer.
    unsafe {
        if getpeername(connection, peer.as_mut_ptr().cast(), &mut length) != 0
            || peer[..2] == AF_UNIX
        {
            return true;
        }
        let sent = uninterrupted(|| {
            sendto(connection, std::ptr::null(), 0, MSG_NOSIGNAL, peer.as_ptr().cast(), length)
        });
        sent == 0 || io::Error::last_os_error().raw_os_error() != Some(ENETUNREACH)
    }
}
