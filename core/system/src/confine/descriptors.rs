//! What a process's descriptors stand for at a call, as plain data from which private twins can be made.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, tee};
use retake_agent::protocol::{MAX_DESCRIPTORS, SOCKET_DESCRIPTOR};
use zerocopy::IntoBytes;

use crate::launch::streams::pending_bytes;
use crate::remote::Link;
use crate::remote::areas::setup_field;
use crate::{Error, Result};

/// A larger file is not copied, and edited calls can only read it.
const MAX_WRITABLE_BYTES: u64 = 64 << 20;
/// A file that is only read is copied in case the real run goes on to change it. A large one is seldom a test's own.
const MAX_READABLE_BYTES: u64 = 1 << 20;

/// Something that descriptors lead to.
pub(super) enum Object {
    /// A file, or what waits in a pipe that only another process writes to.
    Copied {
        contents: Vec<u8>,
        path: Option<PathBuf>,
        is_writable: bool,
    },
    /// A folder or a large file, which is opened anew.
    Shared,
    /// A pipe or a pair of sockets, of which the process has both ends. Each has the messages that wait to be read there.
    Channel {
        socket_type: Option<u64>,
        waiting: [Vec<Vec<u8>>; 2],
    },
    Counter {
        count: u64,
        is_semaphore: bool,
    },
    /// An epoll instance: each descriptor with its events and its data.
    Watchlist(Vec<(u64, u32, u64)>),
    /// It leads out of the process, so `/dev/null` takes its place.
    Outside,
}

pub(super) struct Descriptor {
    pub number: u64,
    /// An index into `Inheritance::objects`.
    pub object: usize,
    /// Which end of a channel it is.
    pub end: usize,
    pub flags: i32,
    pub offset: u64,
    /// An earlier descriptor of which it is a duplicate, so that both have one offset.
    pub twin: Option<u64>,
}

/// A process's descriptors at a call.
#[derive(Default)]
pub struct Inheritance {
    pub(super) objects: Vec<Object>,
    /// Sorted. Those that need no private twin are left out.
    pub(super) descriptors: Vec<Descriptor>,
    /// Every number that is in use.
    pub(super) numbers: Vec<u64>,
}

/// One descriptor as `/proc` shows it.
struct Seen {
    number: u64,
    path: PathBuf,
    metadata: Metadata,
    info: String,
}

impl Seen {
    fn field(&self, name: &str, radix: u32) -> Option<u64> {
        u64::from_str_radix(self.info.lines().find_map(|line| line.strip_prefix(name))?.trim(), radix).ok()
    }

    fn flags(&self) -> i32 {
        self.field("flags:", 8).unwrap_or(0) as i32
    }

    fn access(&self) -> i32 {
        self.flags() & libc::O_ACCMODE
    }

    fn identity(&self) -> (u64, u64) {
        (self.metadata.dev(), self.metadata.ino())
    }

    /// null, zero and random have no state to share.
    fn is_stateless(&self) -> bool {
        let device = self.metadata.rdev();
        self.metadata.file_type().is_char_device()
            && matches!((libc::major(device), libc::minor(device)), (1, 3 | 5 | 7..=9))
    }

    fn is_retakes_output(&self) -> bool {
        let mut own =
            ["/proc/self/fd/1", "/proc/self/fd/2"].into_iter().filter_map(|path| std::fs::metadata(path).ok());
        matches!(self.number, 1 | 2) && own.any(|own| (own.dev(), own.ino()) == self.identity())
    }
}

impl Inheritance {
    /// The real process must still be waiting, since this looks into its pipes.
    pub fn read(link: &Link) -> Result<Self> {
        let entries = std::fs::read_dir(format!("/proc/{}/fd", link.pid)).map_err(|_| link.gone())?;
        let mut numbers: Vec<u64> =
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
        numbers.retain(|&number| number != SOCKET_DESCRIPTOR);
        numbers.sort_unstable();
        if numbers.len() > MAX_DESCRIPTORS {
            return Err(Error::TooLarge(format!("{} open descriptors", numbers.len())));
        }
        let see = |&number: &u64| {
            let path = PathBuf::from(format!("/proc/{}/fd/{number}", link.pid));
            let info = std::fs::read_to_string(format!("/proc/{}/fdinfo/{number}", link.pid))?;
            Ok(Seen { number, metadata: path.metadata()?, path, info })
        };
        let all: Vec<Seen> = numbers.iter().map(see).collect::<io::Result<_>>()?;
        let mut inheritance = Self { numbers, ..Self::default() };
        let mut known = HashMap::new();
        let mut sockets: Vec<_> = all.iter().filter(|seen| seen.metadata.file_type().is_socket()).collect();
        sockets.sort_by_key(|socket| socket.identity());
        for socket in sockets {
            if !known.contains_key(&socket.identity())
                && let Some(peer) = peer_of(link, socket, &all)
            {
                let index = inheritance.objects.len();
                known.extend([(socket.identity(), (index, 0)), (peer.identity(), (index, 1))]);
                inheritance.objects.push(socket_pair(link, [socket, peer])?);
            }
        }
        for seen in all.iter().filter(|seen| !seen.is_stateless() && !seen.is_retakes_output()) {
            inheritance.add(link, seen, &all, &mut known);
        }
        Ok(inheritance)
    }

    /// `known` has the object, and the end of it, that each file stands for.
    fn add(&mut self, link: &Link, seen: &Seen, all: &[Seen], known: &mut HashMap<(u64, u64), (usize, usize)>) {
        let same_file = || all.iter().filter(|other| other.identity() == seen.identity());
        let twin =
            same_file().take_while(|other| other.number < seen.number).find(|other| is_duplicate(link, seen, other));
        let twin = twin.and_then(|twin| self.descriptors.iter().find(|known| known.number == twin.number));
        let kind = seen.metadata.file_type();
        // Counters and watchlists all have one inode.
        let has_own_inode = seen.path.read_link().is_ok_and(|name| !name.to_string_lossy().starts_with("anon_inode:"));
        let shared =
            twin.map(|twin| (twin.object, twin.end)).or(known.get(&seen.identity()).copied().filter(|_| has_own_inode));
        let twin = twin.map(|twin| twin.number);
        let (object, end) = match shared {
            Some(shared) => shared,
            None => {
                let index = self.objects.len();
                self.objects.push(describe(seen, &same_file().collect::<Vec<_>>()).unwrap_or(Object::Outside));
                known.insert(seen.identity(), (index, 0));
                (index, 0)
            }
        };
        let end = if kind.is_fifo() { usize::from(seen.access() == libc::O_WRONLY) } else { end };
        let offset = seen.field("pos:", 10).unwrap_or(0);
        self.descriptors.push(Descriptor { number: seen.number, object, end, flags: seen.flags(), offset, twin });
    }
}

/// Where containers forbid asking the kernel, two descriptors of a file that agree in everything count as one.
fn is_duplicate(link: &Link, one: &Seen, other: &Seen) -> bool {
    const OF_FILES: u64 = 0;
    let pid = link.pid.as_raw() as u64;
    let state = |seen: &Seen| (seen.flags() & !libc::O_CLOEXEC, seen.field("pos:", 10), seen.field("eventfd-id:", 10));
    state(one) == state(other)
        && link.syscall("compare", libc::SYS_kcmp, &[pid, pid, OF_FILES, one.number, other.number]).unwrap_or(0) == 0
}

fn describe(seen: &Seen, same_file: &[&Seen]) -> io::Result<Object> {
    let has = |access: i32| same_file.iter().any(|other| other.access() != access);
    let (is_read, is_written) = (has(libc::O_WRONLY), has(libc::O_RDONLY));
    // What goes to standard output and error is dropped, unless the program has the means to read it back.
    let is_only_output =
        same_file.iter().all(|other| matches!(other.number, 1 | 2) || other.access() == libc::O_WRONLY)
            && same_file.iter().any(|other| matches!(other.number, 1 | 2));
    let largest = if is_written { MAX_WRITABLE_BYTES } else { MAX_READABLE_BYTES };
    let kind = seen.metadata.file_type();
    let name = seen.path.read_link()?;
    Ok(if let Some(count) = seen.field("eventfd-count:", 16) {
        Object::Counter { count, is_semaphore: seen.field("eventfd-semaphore:", 10) == Some(1) }
    } else if name == Path::new("anon_inode:[eventpoll]") {
        Object::Watchlist(seen.info.lines().filter_map(watched).collect())
    } else if is_only_output || (kind.is_fifo() && !is_read) {
        Object::Outside
    } else if kind.is_fifo() && is_written {
        Object::Channel { socket_type: None, waiting: [vec![peek(&seen.path)?], Vec::new()] }
    } else if kind.is_fifo() {
        Object::Copied { contents: peek(&seen.path)?, path: None, is_writable: false }
    } else if kind.is_file()
        && seen.metadata.len() <= largest
        && !name.starts_with("/proc")
        && !name.starts_with("/sys")
    {
        let path = Some(name).filter(|_| seen.metadata.nlink() > 0);
        Object::Copied { contents: std::fs::read(&seen.path)?, path, is_writable: is_written }
    } else if kind.is_file() || kind.is_dir() {
        Object::Shared
    } else {
        Object::Outside
    })
}

/// From a line such as `tfd: 5 events: 19 data: 7f pos:0`.
fn watched(line: &str) -> Option<(u64, u32, u64)> {
    let ["tfd:", number, _, events, _, data, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    Some((number.parse().ok()?, u32::from_str_radix(events, 16).ok()?, u64::from_str_radix(data, 16).ok()?))
}

/// What is waiting in a pipe, which stays there for the real call.
fn peek(path: &Path) -> io::Result<Vec<u8>> {
    let pipe = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let (mut reader, writer) = io::pipe()?;
    let waiting = pending_bytes(&pipe);
    if waiting > 0 {
        fcntl(&writer, FcntlArg::F_SETPIPE_SZ(fcntl(&pipe, FcntlArg::F_GETPIPE_SZ)?))?;
        tee(&pipe, &writer, waiting, SpliceFFlags::SPLICE_F_NONBLOCK)?;
    }
    drop(writer);
    let mut contents = Vec::new();
    reader.read_to_end(&mut contents)?;
    Ok(contents)
}

/// The two ends that `socketpair` makes have no names, and inodes that follow each other.
fn peer_of<'a>(link: &Link, socket: &Seen, all: &'a [Seen]) -> Option<&'a Seen> {
    let is_of_a_pair = |seen: &Seen| {
        let (address, length) = (setup_field!(scratch) + 8, setup_field!(scratch));
        let is_unnamed = |number| {
            link.write(length, 128u64.as_bytes()).is_ok()
                && link.syscall("name a socket", number, &[seen.number, address, length]).is_ok()
                && link.memory().word(length) == Some(size_of::<libc::sa_family_t>() as u64)
        };
        seen.metadata.file_type().is_socket() && is_unnamed(libc::SYS_getsockname) && is_unnamed(libc::SYS_getpeername)
    };
    let peer = all.iter().find(|other| other.metadata.ino() == socket.metadata.ino() + 1)?;
    (is_of_a_pair(socket) && is_of_a_pair(peer)).then_some(peer)
}

fn socket_pair(link: &Link, ends: [&Seen; 2]) -> Result<Object> {
    const ACTION: &str = "look into a socket";
    const ROOM: u64 = 8192;
    const MOST_MESSAGES: usize = 256;
    let (value, length, room) = (setup_field!(scratch), setup_field!(scratch) + 8, setup_field!(scratch) + 16);
    let level = libc::SOL_SOCKET as u64;
    let waiting = |end: &Seen| {
        let peek_from = |offset: i32| {
            link.write(value, offset.as_bytes())?;
            link.syscall(ACTION, libc::SYS_setsockopt, &[end.number, level, libc::SO_PEEK_OFF as u64, value, 4])
        };
        peek_from(0)?;
        let arguments = [end.number, room, ROOM, (libc::MSG_PEEK | libc::MSG_DONTWAIT) as u64];
        let sizes =
            std::iter::from_fn(|| link.syscall(ACTION, libc::SYS_recvfrom, &arguments).ok().filter(|&size| size > 0));
        let messages = sizes.take(MOST_MESSAGES).map(|size| link.memory().read(room, size as usize)).collect();
        peek_from(-1).map(|_| messages)
    };
    let waiting = [waiting(ends[0])?, waiting(ends[1])?];
    link.write(value, [0u64, 4].as_bytes())?;
    link.syscall(ACTION, libc::SYS_getsockopt, &[ends[0].number, level, libc::SO_TYPE as u64, value, length])?;
    Ok(Object::Channel { socket_type: link.memory().word(value), waiting })
}
