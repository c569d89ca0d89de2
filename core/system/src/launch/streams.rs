//! The program's standard streams: its input is recorded for the log, and the end of its output is kept.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{
    IsTerminal, PipeReader, Read, Seek, Write, {self},
};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::remote::memory_file;
use crate::{Error, Result};

const MAX_INPUT_BYTES: usize = 64 << 20;
/// Of more output, only the end is kept.
pub const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// How much can be read from a pipe at once.
pub fn pending_bytes(pipe: &impl AsRawFd) -> usize {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one int.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut count) };
    count as usize
}

/// What the program gets as standard input.
pub enum Input {
    /// retake's own, unless that is a terminal.
    Inherited,
    /// These bytes.
    Recorded(Vec<u8>),
}

/// Tells afterwards what a program has read of its standard input.
pub enum InputRecord {
    /// The program shares this file's offset, which tells how far it has read.
    File {
        /// The file.
        file: File,
        /// Its offset at the start.
        start: u64,
    },
    /// What has gone into the pipe; whatever is still in there has not been read.
    Relayed {
        /// The bytes so far.
        sent: Arc<Mutex<Vec<u8>>>,
        /// Another handle on the end that the program reads.
        pipe: PipeReader,
    },
}

/// Returns whether the stream has ended. One that falls silent may be a pipe that nobody means to write to.
fn gather(mut stream: &File, bytes: &mut Vec<u8>) -> io::Result<bool> {
    const SILENCE_MS: u16 = 1000;
    let mut chunk = vec![0; 1 << 16];
    while bytes.len() <= MAX_INPUT_BYTES && poll(&mut [PollFd::new(stream.as_fd(), PollFlags::POLLIN)], SILENCE_MS)? > 0
    {
        match stream.read(&mut chunk)? {
            0 => return Ok(true),
            count => bytes.extend_from_slice(&chunk[..count]),
        }
    }
    Ok(false)
}

impl InputRecord {
    /// A copy of a process sees only what is in its pipe by then. `is_gathered` waits for the rest first.
    pub fn new(input: &Input, is_gathered: bool) -> io::Result<(Self, Stdio)> {
        let mut file = match input {
            Input::Recorded(bytes) => memory_file("stdin", bytes)?,
            Input::Inherited if io::stdin().is_terminal() => memory_file("stdin", &[])?,
            Input::Inherited => File::from(io::stdin().as_fd().try_clone_to_owned()?),
        };
        let mut gathered = Vec::new();
        if is_gathered && !file.metadata()?.is_file() && gather(&file, &mut gathered)? {
            file = memory_file("stdin", &gathered)?;
        }
        if file.metadata()?.is_file() {
            let stdio = file.try_clone()?.into();
            return Ok((Self::File { start: file.stream_position()?, file }, stdio));
        }
        let (pipe, mut writer) = io::pipe()?;
        let sent = Arc::new(Mutex::new(Vec::new()));
        let record = sent.clone();
        std::thread::spawn(move || {
            let mut source = io::Cursor::new(gathered).chain(file);
            let mut chunk = [0; 4096];
            while let Ok(count @ 1..) = source.read(&mut chunk) {
                // Recording first errs towards a log with a chunk too many.
                if let Ok(mut record) = record.lock()
                    && record.len() <= 2 * MAX_INPUT_BYTES
                {
                    record.extend_from_slice(&chunk[..count]);
                }
                if writer.write_all(&chunk[..count]).is_err() {
                    break;
                }
            }
        });
        let stdio = pipe.try_clone()?.into();
        Ok((Self::Relayed { sent, pipe }, stdio))
    }

    /// How much the program has read so far, or its copies, which have come to the offset `furthest`.
    pub fn consumed_length(&self, furthest: u64) -> Result<usize> {
        let length = match self {
            Self::File { file, start } => {
                (&*file).stream_position()?.max(furthest).min(file.metadata()?.len()).saturating_sub(*start) as usize
            }
            Self::Relayed { sent, pipe } => {
                let sent = sent.lock().expect("the relay does not panic");
                sent.len().saturating_sub(pending_bytes(pipe).saturating_sub(furthest as usize))
            }
        };
        if length > MAX_INPUT_BYTES { Err(Error::TooMuchInput(MAX_INPUT_BYTES >> 20)) } else { Ok(length) }
    }

    /// Those bytes.
    pub fn consumed(&self, furthest: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; self.consumed_length(furthest)?];
        let length = bytes.len();
        match self {
            Self::File { file, start } => file.read_exact_at(&mut bytes, *start)?,
            Self::Relayed { sent, .. } => {
                bytes.copy_from_slice(&sent.lock().expect("the relay does not panic")[..length])
            }
        }
        Ok(bytes)
    }
}

/// The last `MAX_OUTPUT_BYTES` that came through a pipe.
pub struct OutputTail {
    kept: Arc<Mutex<VecDeque<u8>>>,
    pipe: Arc<PipeReader>,
    reader: JoinHandle<()>,
}

impl OutputTail {
    /// Returns it with the end that the program writes to.
    pub fn new() -> io::Result<(Self, Stdio)> {
        let (pipe, writer) = io::pipe()?;
        let kept = Arc::new(Mutex::new(VecDeque::new()));
        let pipe = Arc::new(pipe);
        let (tail, source) = (kept.clone(), pipe.clone());
        let reader = std::thread::spawn(move || {
            let mut ready = [PollFd::new(source.as_fd(), PollFlags::POLLIN)];
            loop {
                _ = poll(&mut ready, PollTimeout::NONE);
                if Self::drain(&source, &tail) == 0
                    && ready[0].revents().is_some_and(|events| events.contains(PollFlags::POLLHUP))
                {
                    break;
                }
            }
        });
        Ok((Self { kept, pipe, reader }, writer.into()))
    }

    /// Reads under the lock, so that `contents` never misses bytes that are on their way.
    fn drain(mut pipe: &PipeReader, kept: &Mutex<VecDeque<u8>>) -> usize {
        let mut kept = kept.lock().expect("draining does not panic");
        let mut chunk = vec![0; pending_bytes(pipe)];
        let count = if chunk.is_empty() { 0 } else { pipe.read(&mut chunk).unwrap_or(0) };
        kept.extend(&chunk[..count]);
        let excess = kept.len().saturating_sub(MAX_OUTPUT_BYTES);
        kept.drain(..excess);
        count
    }

    /// What has come so far.
    pub fn contents(&self) -> Vec<u8> {
        Self::drain(&self.pipe, &self.kept);
        self.kept.lock().expect("draining does not panic").iter().copied().collect()
    }

    /// Whether every process that could write has closed the pipe.
    pub fn is_closed(&self) -> bool {
        self.reader.is_finished()
    }
}
