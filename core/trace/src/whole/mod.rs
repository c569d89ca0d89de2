//! Records a whole run of any program, from its first instruction and with real system calls.
//!
//! Only the recorder has real threads, files and children. A replay starts from a copy of the process at its first
//! instruction, is given everything else from the record, and plays all threads with one.

mod clock;
mod family;
mod outputs;
mod recorder;
mod schedule;
mod shared;
mod signals;
mod syscalls;
mod thread;

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use clock::Clock;
pub use family::Descent;
use family::{CRASH_SIGNALS, FOLLOWING, Family};
use nix::sys::personality::{self, Persona};
use nix::sys::ptrace::{self, Options};
use nix::sys::resource::{Resource, getrlimit};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use recorder::{Recorder, Stop};
use retake_agent::protocol::PAGE;
use retake_log::CallId;
use retake_process::remote::{AddressSpace, Modules, SignalInfo, Until, resume, wait_for};
use retake_process::{Error, Result};
use schedule::{LONGEST_TURN, Schedule};
use shared::SharedMemory;
use thread::Thread;

use crate::step::remapping::{contents, fresh_memory};
use crate::step::{Effect, End, Stepper, Tracee, Traps};

/// How a recording ends that has come to its plan's call.
pub const AT_CALL: End = End::Cut("from there on it is the edited call");

/// Once the recorded program has ended, the rest of its command gets this long to end too.
const GRACE: Duration = Duration::from_secs(5);

/// What to record of a command.
#[derive(Clone, Default)]
pub struct Plan {
    /// Which of its programs. If that starts another in its place, the last is kept.
    pub program: Descent,
    /// The seed of the order in which its threads run.
    pub schedule: u64,
    /// The files that have been read already.
    pub modules: Modules,
    /// If given, the recording ends at the entry of this call.
    pub until: Option<CallId>,
    /// A run that takes longer ends as a hang.
    pub timeout: Option<Duration>,
}

/// One program's run.
pub struct Recording {
    pub(crate) stepper: Stepper,
    /// A copy of its process at its first instruction.
    pub(crate) origin: Tracee,
    pub(crate) effects: BTreeMap<u64, Effect>,
    pub(crate) space: AddressSpace,
    /// Its last position. After a crash, that is where it went wrong, and not where its handlers gave up.
    pub length: u64,
    /// What happens there.
    pub end: End,
    /// If that is a signal, what came with it.
    pub signal: SignalInfo,
    /// The status with which it has exited, if it has.
    pub status: Option<i32>,
    /// What it has read from standard input.
    pub stdin: Vec<u8>,
    /// The end of what it has written to standard error.
    pub stderr: Vec<u8>,
    /// The first of the command's other programs that has crashed.
    pub crashed_elsewhere: Option<Descent>,
}

impl Recording {
    /// Whether it has started a thread.
    pub fn has_threads(&self) -> bool {
        self.effects.values().any(|effect| effect.born.is_some())
    }

    /// Whether it ends in a sanitizer's error or in a signal that stands for a bug.
    pub fn has_crashed(&self) -> bool {
        self.end == End::Sanitizer
            || matches!(self.end, End::Signal { signal, .. } if CRASH_SIGNALS.contains(&(signal as i32)))
    }
}

/// Starts the command. `None` if it has ended, or `go_on` has said no, before the plan's program began.
pub fn record(mut command: Command, plan: &Plan, go_on: &mut dyn FnMut() -> bool) -> Result<Option<Recording>> {
    let prepare = || {
        // Containers may forbid this. Nothing depends on it but the sameness of addresses between runs.
        _ = personality::get().and_then(|persona| personality::set(persona | Persona::ADDR_NO_RANDOMIZE));
        Ok(ptrace::traceme()?)
    };
    // SAFETY: the closure only makes system calls.
    let child = unsafe { command.pre_exec(prepare) }.spawn();
    let child = child.map_err(|cause| Error::CannotStart { program: command.get_program().into(), cause })?;
    record_stopping(Pid::from_raw(child.id() as i32), plan, go_on)
}

/// The same for a process that is running, and that has one thread.
pub fn record_running(process: u32, plan: &Plan, go_on: &mut dyn FnMut() -> bool) -> Result<Option<Recording>> {
    let process = Pid::from_raw(process as i32);
    ptrace::attach(process).map_err(Error::CannotTrace)?;
    record_stopping(process, plan, go_on)
}

fn record_stopping(first: Pid, plan: &Plan, go_on: &mut dyn FnMut() -> bool) -> Result<Option<Recording>> {
    // The copies from which a replay starts are orphans by design.
    nix::sys::prctl::set_child_subreaper(true)?;
    while wait_for(Some(first), true)?.is_none() {}
    ptrace::setoptions(first, FOLLOWING).map_err(Error::CannotTrace)?;
    let clock = Clock::start(plan.timeout);
    let go_on = &mut || go_on() && !clock.is_overdue();
    let mut family = Family::new(first, plan.program.clone(), plan.modules.clone());
    family.serve_while(|family| family.arrived.is_none() && go_on());
    let Some(process) = family.arrived else { return Ok(None) };
    let mut is_in_exec = plan.program.execs > 0;
    let mut recording = loop {
        if is_in_exec {
            resume(process, Until::Syscall, 0)?;
            while wait_for(Some(process), true)?.is_none() {}
        }
        match record_program(process, &mut family, plan, &clock, go_on)? {
            Some(recording) => break recording,
            None => is_in_exec = true,
        }
    };
    let (ended, is_cut) = (Instant::now(), matches!(recording.end, End::Cut(_)));
    if is_cut && clock.is_overdue() {
        recording.end = End::Hung;
    }
    family.serve_while(|_| !is_cut && ended.elapsed() < GRACE && go_on());
    recording.crashed_elsewhere = family.crashed.take().filter(|_| !recording.has_crashed());
    Ok(Some(recording))
}

/// `None` if the process starts another program.
fn record_program(
    process: Pid,
    family: &mut Family,
    plan: &Plan,
    clock: &Clock,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<Option<Recording>> {
    const CODE_SEGMENT_OF_64_BITS: u64 = 0x33;
    let started = Instant::now();
    let mut first = Thread::new(process)?;
    if first.tracee.registers.cs != CODE_SEGMENT_OF_64_BITS {
        return Err(retake_program::ModuleError::WrongProcessor("the program".into()).into());
    }
    let stepper = Stepper::in_process(&mut first.tracee, plan.modules.clone())?;
    let shared = SharedMemory::inherited(&first.tracee)?;
    let space = stepper.address_space(&first.tracee)?;
    let origin = copy_apart(&mut first.tracee, &shared, &space)?;
    clock.excuse(started);
    let mut recorder = Recorder {
        stepper,
        family,
        threads: BTreeMap::from([(1, first)]),
        current: 1,
        last_number: 1,
        effects: BTreeMap::new(),
        space,
        shared,
        schedule: Schedule::new(plan.schedule),
        turn_end: LONGEST_TURN,
        suspect: None,
        until: plan.until.clone(),
        stdin: Vec::new(),
        stderr: Vec::new(),
        traps: Traps::default(),
        size: 0,
        clock,
        go_on,
    };
    recorder.look_at_modules()?;
    let (end, status) = match recorder.run() {
        Stop::Exec => return Ok(None),
        Stop::Failed(error) => return Err(error),
        Stop::Exit(status) => (End::Exited, Some(status)),
        Stop::End(end) => (end, None),
    };
    _ = recorder.look_at_modules();
    let Tracee { position, fault, .. } = *recorder.tracee();
    // It may be gone already.
    _ = let_it_end(recorder.thread(), &end);
    let Recorder { stepper, mut effects, space, stdin, stderr, suspect, .. } = recorder;
    let is_reporting = suspect.as_ref().is_some_and(|suspect| suspect.is_fatal);
    let has_failed = status != Some(0) && (is_reporting || !matches!(end, End::Cut(_)));
    // A sanitizer that has only warned is not to blame for a later fault.
    let suspect =
        suspect.filter(|suspect| has_failed && (suspect.handler.is_some() || !fault.is_fault() || status.is_some()));
    let (length, end, signal) = suspect.map_or((position, end, fault), |own| (own.position, own.end, own.signal));
    effects.split_off(&length);
    Ok(Some(Recording {
        stepper,
        origin,
        effects,
        space,
        length,
        end,
        signal,
        status,
        stdin,
        stderr,
        crashed_elsewhere: None,
    }))
}

/// Has the process end as it was about to, so that its parent sees the same.
fn let_it_end(thread: &mut Thread, end: &End) -> Result<()> {
    let (pid, at) = (thread.tracee.pid, thread.tracee.registers.rip);
    match end {
        End::Exited => thread.tracee.keep_signals_out().and_then(|()| thread.tracee.start_at(at)),
        End::Signal { signal, .. } if *signal != Signal::SIGKILL => resume(pid, Until::Signal, *signal as i32),
        _ => Ok(nix::sys::signal::kill(pid, Signal::SIGKILL)?),
    }
}

/// A copy that is no relative of the program's, and shares no file and no memory with it.
fn copy_apart(original: &mut Tracee, shared: &SharedMemory, space: &AddressSpace) -> Result<Tracee> {
    const LARGEST_STACK: u64 = 256 << 20;
    let mut between = original.clone_with(0)?;
    ptrace::setoptions(
        between.pid,
        Options::PTRACE_O_EXITKILL | Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEFORK,
    )?;
    let mut copy = Tracee::at_start(between.clone_with(0)?);
    let between_pid = between.pid.as_raw() as u64;
    drop(between);
    original.inject(libc::SYS_wait4, &[between_pid, 0, libc::__WALL as u64])?;

    copy.inject(libc::SYS_setpgid, &[])?;
    for descriptor in
        procfs::process::Process::new(copy.pid.as_raw()).and_then(|own| own.fd()).into_iter().flatten().flatten()
    {
        copy.inject(libc::SYS_close, &[descriptor.fd as u64])?;
    }
    for (addresses, protection) in shared.all() {
        let (start, bytes) = contents(&copy, addresses.start, addresses.end - addresses.start)?;
        copy.require("copy shared memory", libc::SYS_mmap, &fresh_memory(start, addresses.end - start, protection))?;
        copy.write(start, &bytes)?;
    }
    // retake's writes do not make a stack grow, as those of the kernel that they stand for did.
    if let Some(stack) = space.mappings.iter().find(|mapping| mapping.name.as_os_str() == "[stack]") {
        let limit = getrlimit(Resource::RLIMIT_STACK)?.0.min(LARGEST_STACK) / PAGE * PAGE;
        let lowest = stack.addresses.end - limit;
        if lowest < stack.addresses.start {
            copy.inject(libc::SYS_getcpu, &[lowest])?;
            copy.write(lowest, &[0; 4]).unwrap_or_default();
        }
    }
    Ok(copy)
}
