//! Seccomp's notifications: the kernel holds a thread's system call until a supervisor has answered.

use super::calls::File;
use super::filter::{self, Match};
use std::ffi::{CStr, OsStr};
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

pub struct Listener(OwnedFd);

/// A system call that is waiting.
pub struct Call {
    id: u64,
    pub thread: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

/// For those options of `prctl` that are a plain switch.
pub fn switch_on(option: libc::c_int) -> io::Result<()> {
    let [on, unused]: [libc::c_ulong; 2] = [1, 0];
    // SAFETY: none of these arguments is a pointer.
    match unsafe { libc::prctl(option, on, unused, unused, unused) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Listener {
    /// From now on, these calls wait for an answer, in this thread and in all that it starts.
    pub fn install(matches: &[Match]) -> io::Result<Self> {
        let mut filter = filter::compile(matches, libc::SECCOMP_RET_USER_NOTIF)?;
        let program =
            libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr().cast() };
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        switch_on(libc::PR_SET_NO_NEW_PRIVS)?;
        // SAFETY: the program outlives the call, which returns a new descriptor.
        unsafe {
            match libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) {
                ..0 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(OwnedFd::from_raw_fd(descriptor as i32))),
            }
        }
    }

    /// Waits for a call. It is `None` once no process is left that could make one.
    pub fn next(&self) -> Option<Call> {
        loop {
            let mut waiting =
                libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: the list has the one entry that the call is told of.
            if unsafe { libc::poll(&raw mut waiting, 1, -1) } < 0
                && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
            {
                continue;
            }
            if waiting.revents & libc::POLLIN == 0 {
                return None;
            }
            // SAFETY: the kernel wants this struct zeroed, and fills it in.
            let received = unsafe {
                let mut call: libc::seccomp_notif = std::mem::zeroed();
                let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
                (libc::ioctl(self.0.as_raw_fd(), request, &raw mut call) == 0).then_some(call)
            };
            // If not, a signal has taken the call back meanwhile.
            if let Some(libc::seccomp_notif { id, pid, data, .. }) = received {
                return Some(Call {
                    id,
                    thread: pid,
                    number: data.nr.into(),
                    arguments: data.args,
                });
            }
        }
    }

    pub fn allow(&self, call: &Call) {
        let flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        // Before Linux 5.5 a call cannot go on. It must still get an answer.
        if !self.send(libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags }) {
            self.refuse(call, libc::ENOSYS);
        }
    }

    pub fn refuse(&self, call: &Call, errno: i32) {
        self.send(libc::seccomp_notif_resp { id: call.id, val: 0, error: -errno, flags: 0 });
    }

    fn send(&self, answer: libc::seccomp_notif_resp) -> bool {
        let request = libc::SECCOMP_IOCTL_NOTIF_SEND;
        // SAFETY: the request takes this struct, and only reads it.
        unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw const answer) == 0 }
    }
}

impl Call {
    /// Up to `length` bytes of the caller's memory. There are fewer where its mapping ends.
    pub fn read(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let count = fs::File::open(self.in_proc("mem"))?.read_at(&mut bytes, address)?;
        bytes.truncate(count);
        Ok(bytes)
    }

    /// A link to what the caller has open under the descriptor in this argument.
    pub fn descriptor(&self, argument: usize) -> PathBuf {
        match self.arguments[argument] as i32 {
            libc::AT_FDCWD => self.in_proc("cwd"),
            number => self.in_proc(&format!("fd/{number}")),
        }
    }

    /// The real path of a file that the call names, which need not exist yet.
    pub fn path_of(&self, file: File) -> io::Result<PathBuf> {
        let here = self.in_proc("cwd");
        let (folder, at, follows_link) = match file {
            File::Descriptor(at) => return fs::read_link(self.descriptor(at)),
            File::Path(at) => (here, at, true),
            File::Entry(at) => (here, at, false),
            File::PathAt(at) => (self.descriptor(at), at + 1, true),
            File::EntryAt(at) => (self.descriptor(at), at + 1, false),
            File::FlaggedAt(at, flags) => {
                let follows_link = self.arguments[flags] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0;
                (self.descriptor(at), at + 1, follows_link)
            }
        };
        let bytes = match self.arguments[at] {
            0 => vec![0],
            address => self.read(address, libc::PATH_MAX as usize)?,
        };
        let too_long = |_| io::Error::from_raw_os_error(libc::ENAMETOOLONG);
        match CStr::from_bytes_until_nul(&bytes).map_err(too_long)?.to_bytes() {
            // No name stands for the descriptor itself.
            [] => fs::read_link(folder),
            name => self.resolve(&folder, Path::new(OsStr::from_bytes(name)), follows_link),
        }
    }

    pub fn resolve(&self, folder: &Path, name: &Path, follows_link: bool) -> io::Result<PathBuf> {
        let path = folder.join(self.as_the_caller_means(name));
        let (Some(parent), Some(last)) = (path.parent(), path.file_name()) else {
            return path.canonicalize();
        };
        let entry = parent.canonicalize()?.join(last);
        match fs::read_link(&entry) {
            // The first fails for a loop of links, which would otherwise be followed for ever.
            Ok(target) if follows_link => match entry.try_exists() {
                Ok(_) => self.resolve(parent, &target, true),
                Err(error) => Err(error),
            },
            _ => Ok(entry),
        }
    }

    /// These names would otherwise lead to the supervisor's own files.
    fn as_the_caller_means(&self, name: &Path) -> PathBuf {
        let own = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")];
        let in_proc =
            |(start, folder)| Some(self.in_proc(folder).join(name.strip_prefix(start).ok()?));
        own.into_iter().find_map(in_proc).unwrap_or(name.to_owned())
    }

    pub fn in_proc(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.thread).into()
    }
}
