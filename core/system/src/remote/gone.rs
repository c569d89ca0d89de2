//! Says how a process has ended.

use std::time::Duration;

use nix::sys::wait::WaitStatus;
use nix::unistd::Pid;
use procfs::process::Process;

use crate::{Error, Fate};

impl Fate {
    pub(super) fn of(status: WaitStatus) -> Self {
        match status {
            WaitStatus::Exited(_, status) => Self::Exited(status),
            WaitStatus::Signaled(_, signal, _) => Self::Killed(signal),
            _ => Self::Unknown,
        }
    }
}

/// For a process that has stopped answering. It is left for its parent to reap.
pub fn gone(pid: Pid) -> Error {
    /// A dying process closes its descriptors a moment before its status is set.
    const TRIES: u32 = 50;
    for _ in 0..TRIES {
        match Process::new(pid.as_raw()).and_then(|process| process.stat()) {
            Ok(stat) if stat.state == 'Z' => {
                let status = stat.exit_code.and_then(|code| WaitStatus::from_raw(pid, code).ok());
                return Error::Gone(status.map_or(Fate::Unknown, Fate::of));
            }
            Ok(_) => std::thread::sleep(Duration::from_millis(1)),
            Err(_) => break,
        }
    }
    Error::Gone(Fate::Unknown)
}
