//! Runs a call for an exact number of instructions, with no help from the processor's counters.
//!
//! A tracee does not run its own code, but copies of it that count (`trace`). The copies leave the program's
//! registers, stack and memory exactly as the original would, so between runs a tracee is an ordinary stopped process.

mod access;
pub(crate) mod cache;
pub(crate) mod effect;
mod emit;
mod footprint;
mod guard;
pub(crate) mod outside;
pub(crate) mod remapping;
mod run;
mod trace;
pub(crate) mod tracee;
mod undo;
mod watch;
mod wide_watch;

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

pub(crate) use access::is_plain;
pub use access::{MemoryAccess, accesses};
use cache::Cache;
pub use effect::{Effect, Event};
pub(crate) use footprint::Detail;
pub use footprint::{Footprint, Operands};
pub use guard::{Guard, Operator};
use nix::sys::signal::Signal;
use retake_agent::protocol::command;
use retake_log::Check;
use retake_process::call::{SingleCall, Snapshot};
use retake_process::remote::{AddressSpace, Modules, SYSCALL_BYTES, Traced};
use retake_process::{ApplyError, Error, Result};
pub use run::Branch;
pub use tracee::{Context, Tracee};
pub use undo::Undo;
pub use watch::{Watch, WatchKind};

/// Where a run stops before its limit.
#[derive(Clone, Default)]
pub struct Traps {
    /// Before these instructions.
    pub breakpoints: Rc<BTreeSet<u64>>,
    /// After an access to this memory.
    pub watches: Vec<Watch>,
    /// For some of the breakpoints, what must hold. A run may still stop where it does not.
    pub guards: Rc<BTreeMap<u64, Guard>>,
}

impl Traps {
    /// Only these breakpoints.
    pub fn at(addresses: impl IntoIterator<Item = u64>) -> Self {
        Self { breakpoints: Rc::new(addresses.into_iter().collect()), ..Self::default() }
    }

    /// Only writes to this memory.
    pub fn on_writes(address: u64, length: u64) -> Self {
        Self { watches: vec![Watch { address, length, kind: WatchKind::Write }], ..Self::default() }
    }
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
    pub(crate) cache: Cache,
    /// How much of standard output and error has been handed out.
    output_read: [u64; 2],
    branches: Vec<Branch>,
    /// What has been logged of each instruction, while anybody wants that.
    pub(crate) collected: Option<(Vec<Footprint>, Vec<Operands>)>,
    /// Whether the call has tried to start a thread, which it is not allowed here.
    pub refused_thread: bool,
    /// `None` for a whole run, which has no agent to confine it.
    call: Option<SingleCall>,
    modules: Modules,
    /// The files of which the call has a shared mapping, by their devices and inodes.
    shared_files: Vec<(u64, u64)>,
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
        if call.snapshot.setting().checks.contains(&Check::Bounds) {
            ends.push((space.agent_symbol("retake_out_of_bounds")?, End::Sanitizer));
        }
        // lldb has the functions that it calls return to the program's entry.
        ends.extend(space.symbols("_start").next().map(|entry| (entry, End::Returned)));
        let cache = Cache::new(ends, space.agent_symbol("retake_gate")?)?;
        let descriptor = link.give_parked(cache.file.as_fd())?;
        for arguments in Cache::mappings(descriptor) {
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
        let modules = call.snapshot.modules().clone();
        Ok((Self::new(cache, Some(call), modules), tracee))
    }

    fn new(cache: Cache, call: Option<SingleCall>, modules: Modules) -> Self {
        Self {
            cache,
            output_read: [0; 2],
            branches: Vec::new(),
            collected: None,
            refused_thread: false,
            call,
            modules,
            shared_files: Vec::new(),
        }
    }

    /// For a process that has no agent, and is stopped between two instructions.
    pub(crate) fn in_process(tracee: &mut Tracee, modules: Modules) -> Result<Self> {
        const BELOW_RED_ZONE: u64 = 256;
        let mut cache = Cache::new(Vec::new(), 0)?;
        cache.expects_new_code = true;
        let (entry, path) = (tracee.registers.rip, tracee.registers.rsp - BELOW_RED_ZONE);
        let text = format!("/proc/{}/fd/{}\0", std::process::id(), cache.file.as_raw_fd());
        let originals = [(entry, SYSCALL_BYTES as usize), (path, text.len())]
            .map(|(at, size)| (at, tracee.memory().read(at, size)));
        tracee.write(entry, &[0x0f, 0x05])?;
        tracee.write(path, text.as_bytes())?;
        tracee.gate = entry + SYSCALL_BYTES;
        let descriptor = tracee.require("open the counting code", libc::SYS_open, &[path, libc::O_RDWR as u64])?;
        for arguments in Cache::mappings(descriptor) {
            tracee.require("map the counting code", libc::SYS_mmap, &arguments)?;
        }
        tracee.inject(libc::SYS_close, &[descriptor])?;
        originals.iter().try_for_each(|(at, bytes)| tracee.write(*at, bytes))?;
        tracee.gate = cache::SYSCALL_STUB + SYSCALL_BYTES;
        cache.prepare_for(tracee)?;
        tracee.leave_rseq()?;
        Ok(Self::new(cache, None, modules))
    }

    /// The state that a log's call starts from. `None` for a whole run.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.call.as_ref().map(|call| &call.snapshot)
    }

    /// What the tracee has mapped.
    pub fn address_space(&self, tracee: &Tracee) -> Result<AddressSpace> {
        AddressSpace::read(tracee.pid, &self.modules)
    }
}
