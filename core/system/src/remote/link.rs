//! The controller's end of the socket to an agent.

use std::io::{ErrorKind, IoSlice, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessage, MsgFlags, getsockopt, sendmsg, sockopt};
use nix::unistd::{Pid, geteuid, getpgid};
use retake_agent::protocol::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::remote::Memory;
use crate::{Error, Result};

/// No command but running a call takes anywhere near this long.
const PATIENCE: Duration = Duration::from_secs(10);

fn wait_readable(socket: BorrowedFd, timeout: Duration) -> Result<bool> {
    let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
    match poll(&mut [PollFd::new(socket, PollFlags::POLLIN)], timeout) {
        Err(nix::Error::EINTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

/// The socket on which agents report.
pub struct Listener {
    socket: UnixListener,
    group: Pid,
}

impl Listener {
    /// Under an abstract name, for the processes of one group.
    pub fn bind(name: &[u8], group: Pid) -> Result<Self> {
        Ok(Self { socket: UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?, group })
    }

    /// The next agent that connects, and its first message.
    pub fn accept(&self, timeout: Duration) -> Result<Option<(Link, Message)>> {
        if !wait_readable(self.socket.as_fd(), timeout)? {
            return Ok(None);
        }
        let (socket, _) = self.socket.accept()?;
        // Anyone can connect to an abstract socket.
        let peer = getsockopt(&socket, sockopt::PeerCredentials)?;
        let pid = Pid::from_raw(peer.pid());
        if peer.uid() != geteuid().as_raw() && getpgid(Some(pid)) != Ok(self.group) {
            return Ok(None);
        }
        let link = Link { socket, pid };
        Ok(link.expect_message().ok().map(|message| (link, message)))
    }
}

/// An agent that is waiting for commands. A running program goes on when this is dropped; a copy exits.
pub struct Link {
    socket: UnixStream,
    /// The process at the other end.
    pub pid: Pid,
}

impl Link {
    /// Another handle on the same connection.
    pub fn try_clone(&self) -> Result<Self> {
        Ok(Self { socket: self.socket.try_clone()?, pid: self.pid })
    }

    /// The process's memory.
    pub fn memory(&self) -> Memory {
        Memory(self.pid)
    }

    /// The error for when the process no longer answers.
    pub fn gone(&self) -> Error {
        super::gone(self.pid)
    }

    /// Reads memory that is known to be mapped.
    pub fn value<T: FromBytes>(&self, address: u64) -> Result<T> {
        self.memory().value(address).ok_or_else(|| self.gone())
    }

    /// Maps fresh memory in the process, and returns its address.
    pub fn map_memory(&self, size: u64) -> Result<u64> {
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        self.syscall("map memory", libc::SYS_mmap, &[0, size, protection as u64, flags as u64, u64::MAX, 0])
    }

    /// Gives a command, and does not wait.
    pub fn send(&self, kind: u64, given: &[u64]) -> Result<()> {
        let mut message = Message { kind, words: [0; 7] };
        message.words[..given.len()].copy_from_slice(given);
        (&self.socket).write_all(message.as_bytes()).map_err(|_| self.gone())
    }

    /// The next event; `None` if there is none in time.
    pub fn receive(&self, timeout: Duration) -> Result<Option<Message>> {
        if !wait_readable(self.socket.as_fd(), timeout)? {
            return Ok(None);
        }
        let mut bytes = [0; size_of::<Message>()];
        match (&self.socket).read_exact(&mut bytes) {
            Ok(()) => Ok(Message::read_from_bytes(&bytes).ok()),
            Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
                Err(self.gone())
            }
            Err(error) => Err(error.into()),
        }
    }

    fn expect_message(&self) -> Result<Message> {
        let deadline = Instant::now() + PATIENCE;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if let Some(message) = self.receive(left)? {
                return Ok(message);
            }
        }
        Err(Error::Stuck)
    }

    fn result(&self) -> Result<u64> {
        Ok(self.expect_message()?.words[0])
    }

    /// Gives a command, and waits for its result.
    pub fn request(&self, kind: u64, words: &[u64]) -> Result<u64> {
        self.send(kind, words)?;
        self.result()
    }

    /// Calls a function in the process.
    pub fn call(&self, function: u64, arguments: &[u64]) -> Result<u64> {
        self.request(command::CALL, &[&[function], arguments].concat())
    }

    /// `action` completes "cannot … in the target".
    pub fn syscall(&self, action: &'static str, number: i64, arguments: &[u64]) -> Result<u64> {
        check(action, self.request(command::SYSCALL, &[&[number as u64], arguments].concat())?)
    }

    /// Writes to its memory.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        self.send(command::WRITE, &[address, bytes.len() as u64])?;
        (&self.socket).write_all(bytes).map_err(|_| self.gone())
    }

    /// The same for many places.
    pub fn write_each(&self, changes: &[(u64, Vec<u8>)]) -> Result<()> {
        let header = |address, bytes: &[u8]| Message {
            kind: command::WRITE,
            words: [address, bytes.len() as u64, 0, 0, 0, 0, 0],
        };
        let all: Vec<u8> =
            changes.iter().flat_map(|(address, bytes)| [header(*address, bytes).as_bytes(), bytes].concat()).collect();
        (&self.socket).write_all(&all).map_err(|_| self.gone())
    }

    /// Fills one of the agent's lists.
    pub fn write_list<T: IntoBytes + Immutable>(&self, address: u64, items: &[T]) -> Result<()> {
        self.write(address, &(items.len() as u64).to_le_bytes())?;
        self.write(address + 8, items.as_bytes())
    }

    /// Gives the agent a descriptor, and returns its number there. `scratch` is 128 bytes of the agent's memory, and
    /// `socket` its end of this link.
    pub fn give(&self, descriptor: BorrowedFd, socket: u64, scratch: u64) -> Result<u64> {
        let vector = scratch + 56;
        let control = scratch + 72;
        let byte = scratch + 96;
        // A msghdr, its iovec, and room for one descriptor.
        self.write(scratch, [0, 0, vector, 1, control, 24, 0, byte, 1, 0, 0, u64::MAX].as_bytes())?;
        self.send(command::SYSCALL, &[libc::SYS_recvmsg as u64, socket, scratch])?;
        let rights = [ControlMessage::ScmRights(&[descriptor.as_raw_fd()])];
        sendmsg::<()>(self.socket.as_raw_fd(), &[IoSlice::new(&[0])], &rights, MsgFlags::MSG_NOSIGNAL, None)?;
        check("receive a descriptor", self.result()?)?;
        let number = self.value::<u64>(control + 16)? as i32;
        u64::try_from(number).map_err(|_| Error::Remote { action: "receive a descriptor", cause: nix::Error::EMFILE })
    }

    /// Forks a copy of the process, which connects to `copies`.
    pub fn copy(&self, copies: &std::sync::Mutex<Listener>) -> Result<Link> {
        // Under the lock, whoever connects next is this copy.
        let copies = copies.lock().expect("accepting does not panic");
        check("fork", self.request(command::COPY, &[])?)?;
        let deadline = Instant::now() + PATIENCE;
        while let Some(left) = deadline.checked_duration_since(Instant::now()) {
            if let Some((link, _)) = copies.accept(left)? {
                return Ok(link);
            }
        }
        Err(Error::Stuck)
    }
}

fn check(action: &'static str, result: u64) -> Result<u64> {
    match result as i64 {
        error @ -4095..0 => Err(Error::Remote { action, cause: nix::Error::from_raw(-error as i32) }),
        _ => Ok(result),
    }
}
