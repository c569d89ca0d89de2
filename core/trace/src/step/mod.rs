//! Runs a call for an exact number of instructions, with no help from the processor's counters.
//!
//! A tracee does not run its own code, but copies of it that count (`trace`). The copies leave the program's
//! registers, stack and memory exactly as the original would, so between runs a tracee is an ordinary stopped process.

mod cache;
mod effect;
mod emit;
mod outside;
mod run;
mod trace;
mod tracee;
mod undo;
mod watch;

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cache::Cache;
pub use effect::Effect;
use nix::sys::signal::Signal;
use retake_agent::protocol::command;
use retake_process::call::{SingleCall, Snapshot};
use retake_process::remote::{AddressSpace, Traced};
use retake_process::{ApplyError, Error, Result};
pub use run::Branch;
pub use tracee::Tracee;
pub use undo::Undo;
pub use watch::{Watch, WatchKind};

/// Where a run stops before its limit.
#[derive(Clone, Default)]
pub struct Traps {
    /// Before these instructions.
    pub breakpoints: Rc<BTreeSet<u64>>,
    /// After an access to this memory.
    pub watches: Vec<Watch>,
}

/// Why a run has stopped.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    /// It has run as far as it was asked to.
    Limit,
    /// The next instruction has a breakpoint.
    Breakpoint,
    /// The last instruction touched this.
    Watch(Watch),
    /// The next instruction depends on something outside the process: it has to be performed, or repeated.
    Outside,
    /// It can go no further.
    End(End),
}

/// Why a call goes no further.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    /// It has returned.
    Returned,
    /// It left by `longjmp`.
    Jumped,
    /// It has ended the process.
    Exited,
    /// A sanitizer has found an error, and is about to report it.
    Sanitizer,
    /// A fatal signal has come.
    Signal {
        /// Which.
        signal: Signal,
        /// The address that came with it.
        address: u64,
    },
    /// It waits in a system call for something that never comes.
    Blocked,
    /// It is still running after its timeout.
    Hung,
    /// Recording stopped early, for this reason.
    Cut(&'static str),
}

/// Runs tracees for exact numbers of instructions.
pub struct Stepper {
    cache: Cache,
    /// How much of standard output and error has been handed out.
    output_read: [u64; 2],
    branches: Vec<Branch>,
    /// Whether the call has tried to start a thread, which it is not allowed here.
    pub refused_thread: bool,
    call: SingleCall,
}

impl Stepper {
    /// Returns with a tracee at the function's first instruction, with the edits applied.
    pub fn start(call: SingleCall) -> Result<(Self, Tracee)> {
        let Snapshot { link, space, .. } = &call.snapshot;
        let mut ends = Vec::new();
        for (name, end) in [
            ("retake_returned", End::Returned),
            ("retake_end", End::Returned),
            ("retake_exit", End::Exited),
            ("retake_asan_error", End::Sanitizer),
            ("retake_ubsan_error", End::Sanitizer),
        ] {
            let goes_on = name == "retake_returned" && call.has_other_calls;
            ends.extend(Some((space.agent_symbol(name)?, end)).filter(|_| !goes_on));
        }
        // lldb has the functions that it calls return to the program's entry.
        ends.extend(space.symbols("_start").next().map(|entry| (entry, End::Returned)));
        let cache = Cache::new(ends, space.agent_symbol("retake_gate")?)?;
        let descriptor = link.give_parked(cache.file.as_fd())?;
        for (addresses, protection) in cache::AREAS {
            let flags = libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE;
            let offset = addresses.start - cache::BASE;
            let arguments =
                [addresses.start, addresses.end - addresses.start, protection as u64, flags as u64, descriptor, offset];
            link.syscall("map the counting code", libc::SYS_mmap, &arguments)?;
        }
        link.syscall("map the counting code", libc::SYS_close, &[descriptor])?;

        let mut first = Traced::seize(link.pid, cache.gate)?;
        let entry = call.first_entry;
        let original = link.memory().read(entry, 1);
        first.write(entry, &[emit::INT3])?;
        link.send(command::CALL, &[space.agent_symbol("retake_run_once")?])?;
        let deadline = Instant::now() + Duration::from_secs(10);
        // If the agent speaks first, it could not apply the edits.
        let mut go_on = || Instant::now() < deadline && matches!(link.receive(Duration::ZERO), Ok(None));
        loop {
            match first.wait_while(&mut go_on)? {
                Some(Signal::SIGTRAP) => break,
                Some(signal) => first.go_on(Some(signal))?,
                None => return Err(Error::Apply(ApplyError::Unreachable)),
            }
        }
        first.write(entry, &original)?;
        first.load_registers()?;
        first.registers.rip = entry;
        first.leave_rseq()?;
        let tracee = Tracee::at_start(first.fork()?);
        Ok((Self { cache, output_read: [0; 2], branches: Vec::new(), refused_thread: false, call }, tracee))
    }

    /// The state that the call starts from.
    pub fn snapshot(&self) -> &Snapshot {
        &self.call.snapshot
    }

    /// What the tracee has mapped.
    pub fn address_space(&self, tracee: &Tracee) -> Result<AddressSpace> {
        AddressSpace::read(tracee.pid, self.call.snapshot.modules())
    }
}
