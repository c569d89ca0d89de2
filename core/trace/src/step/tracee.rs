//! One copy of the process, stopped at a known position of the call.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::ptrace;
use nix::sys::signal::Signal;
use retake_process::remote::{Registers, SYSCALL_BYTES, SignalInfo, Traced};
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
    /// The thread whose registers it has. One kernel thread plays all of them, which are numbered from 1.
    pub thread: u32,
    others: Rc<BTreeMap<u32, Context>>,
    /// Whether a signal from outside ends a run at once, if it comes between two instructions.
    pub(crate) heeds: Heeding,
    /// The fault at which its last run has ended.
    pub(crate) fault: SignalInfo,
}

/// Which signals end a run. The others wait until it has ended anyway.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Heeding {
    None,
    /// After a handler, the program must get somewhere before a fast timer calls it again.
    AllButTimers,
    All,
}

/// The registers of a thread that is not running.
#[derive(Clone)]
pub struct Context {
    /// The general ones.
    pub registers: Registers,
    /// The rest, as `xsave` writes them.
    pub extended_state: Rc<[u8]>,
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
    pub(crate) fn at_start(process: Traced) -> Self {
        let (watches, others, fault) = Default::default();
        Self { process, position: 0, code_epoch: 0, watches, thread: 1, others, heeds: Heeding::None, fault }
    }

    /// Another copy at the same position.
    pub fn fork(&mut self) -> Result<Self> {
        Ok(Self { process: self.process.fork()?, watches: Vec::new(), others: self.others.clone(), ..*self })
    }

    /// The numbers of the threads that exist at this position, in order.
    pub fn threads(&self) -> Vec<u32> {
        let mut all: Vec<_> = self.others.keys().copied().chain([self.thread]).collect();
        all.sort_unstable();
        all
    }

    /// The registers of any thread.
    pub fn context_of(&self, thread: u32) -> Result<Context> {
        match self.others.get(&thread) {
            Some(context) => Ok(context.clone()),
            None => Ok(Context { registers: self.registers, extended_state: self.extended_state()?.into() }),
        }
    }

    pub(super) fn add_thread(&mut self, number: u32, context: Context) {
        Rc::make_mut(&mut self.others).insert(number, context);
    }

    /// Gives it another thread's registers.
    pub(crate) fn switch_to(&mut self, thread: u32, has_ended: bool) -> Result<()> {
        if thread == self.thread {
            return Ok(());
        }
        let next = Rc::make_mut(&mut self.others).remove(&thread).ok_or(Error::Diverged)?;
        if !has_ended {
            self.add_thread(self.thread, self.context_of(self.thread)?);
        }
        (self.thread, self.registers) = (thread, next.registers);
        self.set_extended_state(&next.extended_state)
    }

    /// Makes a system call of retake's own, which must not fail. `action` says what it is for.
    pub(crate) fn require(&mut self, action: &'static str, number: i64, arguments: &[u64]) -> Result<u64> {
        match self.inject(number, arguments)? {
            error @ -4095..0 => Err(Error::Remote { action, cause: nix::Error::from_raw(-error as i32) }),
            result => Ok(result as u64),
        }
    }

    /// Goes past the system call at which it stands, as if that had this result.
    pub(crate) fn end_syscall(&mut self, result: u64) {
        self.registers.rax = result;
        self.registers.rip += SYSCALL_BYTES;
        self.position += 1;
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
