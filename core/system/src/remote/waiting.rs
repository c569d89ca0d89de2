//! Waiting for traced threads and letting them go on. nix has no names for real-time signals, so this uses numbers.

use nix::errno::Errno;
use nix::unistd::Pid;

use super::gone;
use crate::Result;

/// What a traced thread has done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It has stopped before getting the signal of this number.
    Signal(i32),
    /// It has stopped at the start or the end of a system call.
    Syscall,
    /// It has stopped at one of `PTRACE_EVENT_*`.
    Event(i32),
    /// It has ended with this status.
    Exited(i32),
    /// The signal of this number has ended it.
    Killed(i32),
}

/// How far a stopped thread is to go.
#[derive(Clone, Copy)]
#[repr(u32)]
pub enum Until {
    /// To its next signal or event.
    Signal = libc::PTRACE_CONT,
    /// To the next start or end of a system call, at most.
    Syscall = libc::PTRACE_SYSCALL,
    /// One instruction, or into a signal's handler.
    Step = libc::PTRACE_SINGLESTEP,
}

/// The next status of one thread, or of any that the calling thread traces. `None` if there is none yet.
pub fn wait_for(thread: Option<Pid>, blocks: bool) -> Result<Option<(Pid, Status)>, Errno> {
    let flags = libc::__WALL | if blocks { 0 } else { libc::WNOHANG } | thread.map_or(libc::__WNOTHREAD, |_| 0);
    let mut word = 0;
    // SAFETY: the kernel writes one int.
    let pid = match Errno::result(unsafe { libc::waitpid(thread.map_or(-1, Pid::as_raw), &raw mut word, flags) }) {
        Ok(0) | Err(Errno::EINTR) => return Ok(None),
        outcome => Pid::from_raw(outcome?),
    };
    let status = match word {
        _ if libc::WIFEXITED(word) => Status::Exited(libc::WEXITSTATUS(word)),
        _ if libc::WIFSIGNALED(word) => Status::Killed(libc::WTERMSIG(word)),
        _ if word >> 16 != 0 => Status::Event(word >> 16),
        _ if libc::WSTOPSIG(word) == libc::SIGTRAP | 0x80 => Status::Syscall,
        _ => Status::Signal(libc::WSTOPSIG(word)),
    };
    Ok(Some((pid, status)))
}

/// Lets a stopped thread go on, with the signal of this number unless that is 0.
pub fn resume(thread: Pid, until: Until, signal: i32) -> Result<()> {
    // SAFETY: these requests read and write no memory of this process.
    let outcome = unsafe { libc::ptrace(until as u32, thread.as_raw(), 0usize, signal as usize) };
    Errno::result(outcome).map(drop).map_err(|_| gone(thread))
}
