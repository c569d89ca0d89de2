//! The connection to a debugger: a socket, or a pair of pipes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use gdbstub::conn::{Connection, ConnectionExt};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// The connection to a debugger.
pub struct Wire {
    input: BufReader<File>,
    output: BufWriter<File>,
}

fn is_readable(file: &File) -> bool {
    poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO).is_ok_and(|ready| ready > 0)
}

impl Wire {
    /// Both may be the same socket.
    pub fn new(input: impl AsFd, output: impl AsFd) -> io::Result<Self> {
        let [input, output]: [OwnedFd; 2] = [input.as_fd().try_clone_to_owned()?, output.as_fd().try_clone_to_owned()?];
        Ok(Self { input: BufReader::new(input.into()), output: BufWriter::new(output.into()) })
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
            write!(self.output, "${body}#{:02x}", body.bytes().fold(0u8, u8::wrapping_add))?;
        }
        self.output.flush()
    }
}

impl Connection for Wire {
    type Error = io::Error;

    fn write(&mut self, byte: u8) -> io::Result<()> {
        self.output.write_all(&[byte])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}

impl ConnectionExt for Wire {
    fn read(&mut self) -> io::Result<u8> {
        let mut byte = [0];
        self.output.flush()?;
        self.input.read_exact(&mut byte).map(|()| byte[0])
    }

    fn peek(&mut self) -> io::Result<Option<u8>> {
        if self.input.buffer().is_empty() && !is_readable(self.input.get_ref()) {
            return Ok(None);
        }
        self.input.fill_buf()?.first().copied().map(Some).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }
}
