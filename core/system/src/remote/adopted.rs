//! A process whose end is retake's business.

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

/// A process that this one has adopted, and ends when it is dropped.
pub struct Adopted(pub Pid);

impl Drop for Adopted {
    fn drop(&mut self) {
        _ = kill(self.0, Signal::SIGKILL);
        while waitpid(self.0, Some(WaitPidFlag::__WALL)).is_ok_and(|status| {
            !matches!(status, nix::sys::wait::WaitStatus::Exited(..) | nix::sys::wait::WaitStatus::Signaled(..))
        }) {}
    }
}
