//! The connection to a debugger: a socket, or a pair of pipes.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use gdbstub::conn::{Connection, ConnectionExt};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// The connection to a debugger.
pub struct Wire {
    input: BufReader<File>,
    output: File,
    /// What has been written since the last flush.
    unsent: Vec<u8>,
    /// The rest of a packet that has been looked at, and is gdbstub's to read.
    unread: VecDeque<u8>,
    acknowledges: bool,
}

/// What `packets` adds to gdbstub's features.
const FEATURES: &[u8] = b";qXfer:siginfo:read+;ConditionalBreakpoints+";

fn framed(body: &[u8]) -> Vec<u8> {
    let sum = body.iter().fold(0u8, |sum, &byte| sum.wrapping_add(byte));
    [b"$", body, format!("#{sum:02x}").as_bytes()].concat()
}

fn is_readable(file: &File) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

impl Wire {
    /// Both may be the same socket.
    pub fn new(input: impl AsFd, output: impl AsFd) -> io::Result<Self> {
        let [input, output]: [OwnedFd; 2] = [input.as_fd().try_clone_to_owned()?, output.as_fd().try_clone_to_owned()?];
        Ok(Self {
            input: BufReader::new(input.into()),
            output: output.into(),
            unsent: Vec::new(),
            unread: VecDeque::new(),
            acknowledges: true,
        })
    }

    /// Tells whether the debugger has spoken, which during a move it does only for Ctrl-C.
    pub(super) fn watcher(&self) -> io::Result<impl Fn() -> bool + use<>> {
        let file = self.input.get_ref().try_clone()?;
        Ok(move || is_readable(&file))
    }

    /// Prints on the debugger's console. gdbstub offers that only within `monitor`.
    pub(super) fn console(&mut self, text: &str) -> io::Result<()> {
        for chunk in text.as_bytes().chunks(512) {
            let body: String =
                std::iter::once("O".to_owned()).chain(chunk.iter().map(|byte| format!("{byte:02x}"))).collect();
            self.unsent.extend(framed(body.as_bytes()));
        }
        Connection::flush(self)
    }

    /// The next byte for gdbstub. It does not get the packets to which `answer` has a reply.
    pub(super) fn read_unless(&mut self, mut answer: impl FnMut(&str) -> Option<Vec<u8>>) -> io::Result<u8> {
        loop {
            let is_inside = !self.unread.is_empty();
            let first = ConnectionExt::read(self)?;
            if is_inside || first != b'$' {
                return Ok(first);
            }
            let (mut packet, mut sum) = (Vec::new(), [0; 2]);
            self.input.read_until(b'#', &mut packet)?;
            self.input.read_exact(&mut sum)?;
            let body = String::from_utf8_lossy(packet.strip_suffix(b"#").unwrap_or(&packet));
            self.acknowledges &= body != "QStartNoAckMode";
            let Some(reply) = answer(&body) else {
                self.unread.extend(packet.into_iter().chain(sum));
                return Ok(first);
            };
            self.unsent.extend(self.acknowledges.then_some(b'+').into_iter().chain(framed(&reply)));
        }
    }
}

impl Connection for Wire {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.unsent.push(byte);
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let mut bytes = std::mem::take(&mut self.unsent);
        let start = usize::from(bytes.starts_with(b"+"));
        if bytes[start..].starts_with(b"$PacketSize=") {
            let body = [&bytes[start + 1..bytes.len() - "#00".len()], FEATURES].concat();
            bytes.splice(start.., framed(&body));
        }
        self.output.write_all(&bytes)
    }
}

impl ConnectionExt for Wire {
    fn read(&mut self) -> io::Result<u8> {
        if let Some(byte) = self.unread.pop_front() {
            return Ok(byte);
        }
        let mut byte = [0];
        Connection::flush(self)?;
        self.input.read_exact(&mut byte).map(|()| byte[0])
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        if self.input.buffer().is_empty() && !is_readable(self.input.get_ref()) {
            return Ok(None);
        }
        self.input.fill_buf()?.first().copied().map(Some).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}
