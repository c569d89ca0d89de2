//! One copy of the process, stopped at a known position of the call.

use std::time::Duration;

use nix::sys::ptrace;
use nix::sys::signal::Signal;
use retake_process::remote::Traced;
use retake_process::{Error, Result};

use super::{Watch, cache};

/// One copy of the process, stopped at a known position of the call.
pub struct Tracee {
    process: Traced,
    /// How many instructions the call has executed.
    pub position: u64,
    /// The position at which code was last mapped or unmapped.
    pub code_epoch: u64,
    /// What its debug registers hold.
    pub(super) watches: Vec<Watch>,
}

impl std::ops::Deref for Tracee {
    type Target = Traced;

    fn deref(&self) -> &Traced {
        &self.process
    }
}

impl std::ops::DerefMut for Tracee {
    fn deref_mut(&mut self) -> &mut Traced {
        &mut self.process
    }
}

impl Tracee {
    pub(super) fn at_start(process: Traced) -> Self {
        Self { process, position: 0, code_epoch: 0, watches: Vec::new() }
    }

    /// Another copy at the same position.
    pub fn fork(&mut self) -> Result<Self> {
        Ok(Self { process: self.process.fork()?, watches: Vec::new(), ..*self })
    }

    /// At a trap of the agent's own: runs its handler, whose only system call is the one that returns from it.
    pub(super) fn run_trap_handler(&mut self) -> Result<()> {
        self.set_watches(&[])?;
        let trap = self.registers.rip;
        self.start_at(trap)?;
        self.wait()?;
        for signal in [Some(Signal::SIGTRAP), None] {
            ptrace::syscall(self.pid, signal)?;
            self.wait()?;
        }
        self.load_registers()
    }

    /// Calls a function of a runtime in a throwaway copy, and returns its result.
    pub fn ask(&mut self, function: u64, arguments: &[u64]) -> Result<u64> {
        const BELOW_RED_ZONE: u64 = 512;
        let mut copy = self.fork()?;
        copy.registers.set_syscall(0, arguments);
        copy.registers.rcx = copy.registers.r10;
        copy.registers.rsp = (copy.registers.rsp.wrapping_sub(BELOW_RED_ZONE) & !15).wrapping_sub(8);
        let stack = copy.registers.rsp;
        copy.write(stack, &cache::TRAP_STUB.to_le_bytes())?;
        copy.start_at(function)?;
        let deadline = std::time::Instant::now() + Duration::from_secs(2);
        loop {
            match copy.wait_while(&mut || std::time::Instant::now() < deadline)? {
                Some(Signal::SIGTRAP) => return copy.load_registers().map(|()| copy.registers.rax),
                Some(Signal::SIGSYS) => copy.go_on(Some(Signal::SIGSYS))?,
                _ => return Err(Error::Stuck),
            }
        }
    }
}
