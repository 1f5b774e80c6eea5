//! Tells whether a call stays among the job's own processes.
//!
//! An address on this machine is not enough, since a tracker or a proxy may be listening there. So
//! the socket that would receive the data is looked up, and must be one that the job has made.

use super::notifications::Call;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Services that pass nothing on: those of the GPU's driver, and those that list the machine's users.
const HARMLESS: [&str; 5] = [
    "/run/nvidia-persistenced",
    "/run/nvidia-fabricmanager",
    "/tmp/nvidia-mps",
    "/var/lib/sss/pipes/nss",
    "/run/systemd/userdb",
];
/// The C library tries these first, and does without them.
const OPTIONAL: [&str; 3] = ["/run/nscd", "/run/systemd/resolve", "/run/avahi-daemon"];
const DNS_PORT: u16 = 53;
/// The state of a TCP socket that is listening, in `/proc/net/tcp`.
const LISTENING: &str = "0A";

pub enum Address {
    Internet(SocketAddr),
    /// A Unix socket's file, by its real path.
    File(PathBuf),
    /// A Unix socket that has a name, but no file.
    Abstract(String),
    /// The kernel itself, or no address at all.
    Nowhere,
    /// Such as a raw Ethernet frame's.
    Other,
}

pub enum Receiver {
    Allowed,
    /// Nothing that the job needs is there. It may be waiting for a process of its own to start.
    Nobody,
    /// Somebody else, in words.
    Foreign(String),
    NameServer,
}

#[derive(Default)]
pub struct Sockets {
    /// By their inodes.
    own: HashSet<u64>,
}

impl Sockets {
    /// The socket in the first argument is one of the job's.
    pub fn note(&mut self, call: &Call) {
        self.own.extend(fs::metadata(call.descriptor(0)).map(|socket| socket.ino()));
    }

    pub fn add(&mut self, inode: u64) {
        self.own.insert(inode);
    }

    /// `folders` are those that the job alone writes to.
    pub fn receiver(&self, call: &Call, address: &Address, folders: &[PathBuf]) -> Receiver {
        let (inodes, words) = match address {
            Address::Nowhere => return Receiver::Allowed,
            Address::Other => return Receiver::Foreign("a raw socket".to_owned()),
            Address::Internet(to) if to.port() == DNS_PORT => return Receiver::NameServer,
            Address::Internet(to) => match bound_to(call, to) {
                Some(inodes) => (inodes, to.to_string()),
                None => return Receiver::Foreign(to.to_string()),
            },
            Address::File(path) if is_below(path, folders) || is_below(path, &HARMLESS) => {
                return Receiver::Allowed;
            }
            Address::File(path) if is_below(path, &OPTIONAL) || !path.exists() => {
                return Receiver::Nobody;
            }
            Address::File(path) => {
                let is_it = |name: &str| Path::new(name).canonicalize().is_ok_and(|it| it == *path);
                match unix_sockets(is_it) {
                    none if none.is_empty() => {
                        return Receiver::Foreign(path.display().to_string());
                    }
                    inodes => (inodes, path.display().to_string()),
                }
            }
            Address::Abstract(name) => (unix_sockets(|it| it == name), name.clone()),
        };
        if inodes.is_empty() {
            Receiver::Nobody
        } else if inodes.iter().any(|inode| self.own.contains(inode)) {
            Receiver::Allowed
        } else {
            Receiver::Foreign(words)
        }
    }
}

fn is_below(path: &Path, folders: &[impl AsRef<Path>]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// The addresses that a call of `bind`, `connect`, `sendto`, `sendmsg` or `sendmmsg` names.
pub fn addresses_of(call: &Call) -> io::Result<Vec<Address>> {
    let [_, second, third, _, fifth, sixth] = call.arguments;
    // A message's header begins with the pointer to its address, and that address's length.
    let of_message = |index: u64| {
        let header = call.read(second + index * size_of::<libc::mmsghdr>() as u64, 12)?;
        let length = u32::from_ne_bytes(field(&header, 8)?);
        address_at(call, u64::from_ne_bytes(field(&header, 0)?), length.into())
    };
    match call.number {
        libc::SYS_sendto => Ok(vec![address_at(call, fifth, sixth)?]),
        libc::SYS_sendmsg => Ok(vec![of_message(0)?]),
        libc::SYS_sendmmsg => (0..third.min(libc::UIO_MAXIOV as u64)).map(of_message).collect(),
        _ => Ok(vec![address_at(call, second, third)?]),
    }
}

fn address_at(call: &Call, pointer: u64, length: u64) -> io::Result<Address> {
    let length = (length as u32 as usize).min(size_of::<libc::sockaddr_storage>());
    if pointer == 0 || length == 0 {
        return Ok(Address::Nowhere);
    }
    let bytes = call.read(pointer, length)?;
    let internet = |host: IpAddr| -> io::Result<Address> {
        let port = u16::from_be_bytes(field(&bytes, 2)?);
        Ok(Address::Internet(SocketAddr::new(host.to_canonical(), port)))
    };
    match (u16::from_ne_bytes(field(&bytes, 0)?).into(), &bytes[2..]) {
        (libc::AF_INET, _) => internet(field::<4>(&bytes, 4)?.into()),
        (libc::AF_INET6, _) => internet(field::<16>(&bytes, 8)?.into()),
        (libc::AF_UNSPEC | libc::AF_NETLINK, _) | (libc::AF_UNIX, []) => Ok(Address::Nowhere),
        // As `/proc/net/unix` writes it.
        (libc::AF_UNIX, name @ [0, ..]) => {
            Ok(Address::Abstract(String::from_utf8_lossy(name).replace('\0', "@")))
        }
        (libc::AF_UNIX, name) => {
            let name = OsStr::from_bytes(name.split(|byte| *byte == 0).next().unwrap_or_default());
            Ok(Address::File(call.resolve(&call.in_proc("cwd"), Path::new(name), true)?))
        }
        _ => Ok(Address::Other),
    }
}

fn field<const SIZE: usize>(bytes: &[u8], offset: usize) -> io::Result<[u8; SIZE]> {
    let field = bytes.get(offset..).and_then(|rest| rest.first_chunk());
    field.copied().ok_or(io::Error::from_raw_os_error(libc::EINVAL))
}

/// The inodes of the sockets that would receive what is sent to this address. It is `None` if that
/// would go to another machine, or by a protocol other than TCP and UDP.
fn bound_to(call: &Call, to: &SocketAddr) -> Option<Vec<u64>> {
    let mut name = [0; 32];
    let length =
        rustix::fs::getxattr(call.descriptor(0), "system.sockprotoname", &mut name).ok()?;
    let protocol = ["tcp", "udp"]
        .into_iter()
        .find(|it| name[..length].to_ascii_lowercase().starts_with(it.as_bytes()))?;
    if !is_this_machine(to) {
        return None;
    }

    // The kernel prefers a socket that is bound to this very address to one that takes any.
    let (mut exact, mut wildcard) = (Vec::new(), Vec::new());
    for table in [protocol.to_owned(), format!("{protocol}6")] {
        for line in read_table(&table).lines() {
            let fields = Vec::from_iter(line.split_whitespace());
            let [_, local, _, state, _, _, _, _, _, inode, ..] = fields[..] else { continue };
            let (Some(local), Ok(inode)) = (parse_address(local), inode.parse::<u64>()) else {
                continue;
            };
            let must_listen = protocol == "tcp" && call.number == libc::SYS_connect;
            // A socket that has been closed has no inode.
            if local.port() != to.port() || inode == 0 || must_listen && state != LISTENING {
                continue;
            }
            if local.ip() == to.ip() || to.ip().is_unspecified() && local.ip().is_loopback() {
                exact.push(inode);
            } else if local.ip().is_unspecified() && (local.is_ipv6() || to.is_ipv4()) {
                wildcard.push(inode);
            }
        }
    }
    Some(if exact.is_empty() { wildcard } else { exact })
}

fn is_this_machine(to: &SocketAddr) -> bool {
    // Connecting a UDP socket sends nothing. It only has the kernel choose a route.
    let source = || {
        let socket = UdpSocket::bind(if to.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
        socket.connect(to)?;
        socket.local_addr()
    };
    to.ip().is_loopback() || to.ip().is_unspecified() || source().is_ok_and(|it| it.ip() == to.ip())
}

/// `0100007F:1F90` is 127.0.0.1:8080. Each four bytes of the address are written as one number.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..host.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(host.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let host: IpAddr = match bytes.len() {
        4 => field::<4>(&bytes, 0).ok()?.into(),
        _ => field::<16>(&bytes, 0).ok()?.into(),
    };
    Some(SocketAddr::new(host.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

/// The inodes of the Unix sockets that are bound to such a name.
fn unix_sockets(is_it: impl Fn(&str) -> bool) -> Vec<u64> {
    let of_line = |line: &str| {
        // Six fields of fixed width come first.
        let (inode, name) = line.splitn(7, ' ').nth(6)?.trim_start().split_once(' ')?;
        inode.parse().ok().filter(|_| is_it(name))
    };
    read_table("unix").lines().filter_map(of_line).collect()
}

fn read_table(name: &str) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/net/{name}")).unwrap_or_default()).into_owned()
}
