//! Runs the real threads of one program in turns, through the counting copies, and notes all that comes from outside.

use std::collections::BTreeMap;

use std::time::Instant;

use iced_x86::Mnemonic;

use retake_log::CallId;
use retake_process::remote::{AddressSpace, SignalInfo, Status, Until, resume, wait_for};
use retake_process::{Error, Fate, Result};

use super::clock::Clock;
use super::family::{Family, rest};
use super::schedule::Schedule;
use super::shared::SharedMemory;
use super::thread::Thread;
use crate::step::tracee::Heeding;
use crate::step::{Effect, End, Event, Halt, Stepper, Tracee, Traps};

const MAX_RECORD_BYTES: usize = 4 << 30;
/// A sanitizer calls the first before it prints a report, or else the second afterwards.
const SANITIZER_SIGNS: [&str; 2] = ["__asan_on_error", "__sanitizer_report_error_summary"];

/// Why recording stops.
pub enum Stop {
    End(End),
    Exit(i32),
    /// The process has started another program.
    Exec,
    Failed(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<End> for Stop {
    fn from(end: End) -> Self {
        Self::End(end)
    }
}

/// A step of the recording, which may be its last.
pub type Step<T = ()> = std::result::Result<T, Stop>;

/// Something that is the run's crash, if the program does not get over it.
pub struct Suspect {
    pub position: u64,
    pub end: End,
    pub signal: SignalInfo,
    /// For a signal, the thread whose handler runs, and that handler's frame.
    pub handler: Option<(u32, u64)>,
    /// Whether it is an error that ends the program, however long its report takes.
    pub is_fatal: bool,
}

/// The recording of one program.
pub struct Recorder<'a> {
    pub stepper: Stepper,
    pub family: &'a mut Family,
    /// By their numbers.
    pub threads: BTreeMap<u32, Thread>,
    pub current: u32,
    pub last_number: u32,
    pub effects: BTreeMap<u64, Effect>,
    pub space: AddressSpace,
    pub shared: SharedMemory,
    pub schedule: Schedule,
    pub turn_end: u64,
    pub suspect: Option<Suspect>,
    /// The call at which it stops, with the ordinal counted down.
    pub until: Option<CallId>,
    /// What it has read from standard input, and the end of what it has written to standard error.
    pub stdin: Vec<u8>,
    pub stderr: Vec<u8>,
    pub traps: Traps,
    pub size: usize,
    pub clock: &'a Clock,
    pub go_on: &'a mut dyn FnMut() -> bool,
}

impl Recorder<'_> {
    pub fn thread(&mut self) -> &mut Thread {
        self.threads.get_mut(&self.current).expect("the current thread stays until another has taken its place")
    }

    pub fn tracee(&mut self) -> &mut Tracee {
        &mut self.thread().tracee
    }

    /// The current thread's tracee, and the other parts that are needed together with it.
    pub fn parts(&mut self) -> (&mut Tracee, &mut Stepper, &mut SharedMemory) {
        let thread = self.threads.get_mut(&self.current).expect("as in `thread`");
        (&mut thread.tracee, &mut self.stepper, &mut self.shared)
    }

    pub fn run(&mut self) -> Stop {
        loop {
            let step = match &self.thread().syscall {
                None => self.run_turn(),
                Some(syscall) if syscall.has_returned => self.finish_syscall(),
                Some(_) => self.await_syscall(),
            };
            match step {
                // The exit of another thread or a signal from outside can end it at any moment.
                Err(Stop::Failed(Error::Gone(Fate::Exited(status)))) => return Stop::Exit(status),
                Err(Stop::Failed(Error::Gone(_))) => {
                    return End::Signal { signal: nix::sys::signal::SIGKILL, address: 0 }.into();
                }
                Err(stop) => return stop,
                Ok(()) if self.size > MAX_RECORD_BYTES => return End::Cut("its system calls fill over 4 GiB").into(),
                Ok(()) if !(self.go_on)() => return End::Cut("recording was interrupted").into(),
                Ok(()) => {}
            }
        }
    }

    /// Adds an effect at the current position, which leaves the current thread with the registers that it has now.
    pub fn add(&mut self, mut effect: Effect) -> Result<()> {
        let tracee = self.tracee();
        let position = tracee.position;
        effect.registers = tracee.registers;
        effect.conclude(tracee);
        self.keep(position, effect)
    }

    fn keep(&mut self, position: u64, effect: Effect) -> Result<()> {
        if effect.adds_code {
            self.look_at_modules()?;
        }
        self.size += effect.size();
        self.effects.insert(position, effect);
        Ok(())
    }

    pub fn look_at_modules(&mut self) -> Result<()> {
        let started = Instant::now();
        let (tracee, stepper, _) = self.parts();
        self.space = stepper.address_space(tracee)?.with_modules_of(&self.space);
        let signs = SANITIZER_SIGNS.iter().flat_map(|name| self.space.symbols(name));
        self.traps = Traps::at(match &self.until {
            Some(call) => self.space.entries_of(&call.function),
            None => signs.collect(),
        });
        self.clock.excuse(started);
        Ok(())
    }

    fn run_turn(&mut self) -> Step {
        let (traps, turn_end) = (self.traps.clone(), self.turn_end);
        let (clock, started, translated) = (self.clock, Instant::now(), self.stepper.cache.sites.len());
        let (tracee, stepper, shared) = self.parts();
        shared.set_closed(tracee, true)?;
        let halt = stepper.run(tracee, turn_end, &traps)?;
        if stepper.cache.sites.len() != translated {
            clock.excuse(started);
        }
        let (position, fault) = (tracee.position, tracee.fault);
        match halt {
            Halt::End(_) if fault.number() == libc::SIGSEGV && shared.guards(fault.address()) => {
                self.use_shared_memory()
            }
            Halt::End(_) => self.deliver(fault),
            Halt::Breakpoint if self.until.is_some() => self.count_call(),
            Halt::Breakpoint => {
                self.suspect_sanitizer(position);
                Ok(())
            }
            _ if let Some(signal) = self.take_signal() => self.deliver(signal),
            Halt::Outside => self.perform(),
            _ if position < turn_end => Ok(()),
            _ => {
                self.tracee().heeds = Heeding::All;
                self.end_turn()
            }
        }
    }

    fn count_call(&mut self) -> Step {
        let tracee = self.tracee();
        let back = tracee.memory().word(tracee.registers.rsp).unwrap_or_default();
        let Some(call) = self.until.as_mut().filter(|call| call.caller == self.space.caller_name(back)) else {
            return Ok(());
        };
        call.ordinal -= 1;
        if call.ordinal == 0 { Err(super::AT_CALL.into()) } else { Ok(()) }
    }

    /// The summary of an error comes after its first sign, and perhaps in the handler of a signal.
    fn suspect_sanitizer(&mut self, position: u64) {
        let here = self.tracee().registers.rip;
        let is_summary = self.space.symbols(SANITIZER_SIGNS[1]).any(|address| address == here);
        let is_in_handler = self.suspect.as_ref().is_some_and(|suspect| suspect.handler.is_some());
        if !is_in_handler && (self.suspect.is_none() || !is_summary) {
            self.suspect = Some(Suspect {
                position,
                end: End::Sanitizer,
                signal: SignalInfo::default(),
                handler: None,
                is_fatal: !is_summary,
            });
        }
    }

    fn perform(&mut self) -> Step {
        let (tracee, stepper, shared) = self.parts();
        let (position, at) = (tracee.position, tracee.registers.rip);
        let is_in_vdso = stepper.cache.vdso.contains(&at);
        match stepper.cache.decode(tracee, at).map(|(instruction, _)| instruction.mnemonic()).filter(|_| !is_in_vdso) {
            Some(Mnemonic::Syscall) => self.begin_syscall(),
            Some(Mnemonic::Int | Mnemonic::Sysenter) => {
                Err(End::Cut("it makes a 32-bit system call, which retake cannot record").into())
            }
            Some(Mnemonic::Int3) => self.deliver_trap(),
            _ => {
                if is_in_vdso {
                    shared.set_closed(tracee, false)?;
                }
                match stepper.perform(tracee)? {
                    Ok(effect) => Ok(self.keep(position, effect)?),
                    Err(End::Signal { .. }) => {
                        let fault = tracee.fault;
                        self.deliver(fault)
                    }
                    Err(end) => Err(end.into()),
                }
            }
        }
    }

    /// Takes in one status of any traced thread. Returns false if there is none.
    pub fn hear(&mut self) -> Step<bool> {
        let Ok(Some((pid, status))) = wait_for(None, false) else { return Ok(false) };
        let Some((&number, thread)) = self.threads.iter_mut().find(|(_, thread)| thread.tracee.pid == pid) else {
            if status == Status::Event(libc::PTRACE_EVENT_EXEC) && self.family.is_recorded(pid) {
                return Err(Stop::Exec);
            }
            self.family.serve(pid, status);
            return Ok(true);
        };
        match (status, &mut thread.syscall) {
            (Status::Syscall, Some(syscall)) => syscall.has_returned = true,
            (Status::Event(libc::PTRACE_EVENT_EXEC), _) => return Err(Stop::Exec),
            (Status::Event(libc::PTRACE_EVENT_EXIT), _) => _ = resume(pid, Until::Signal, 0),
            (Status::Event(_), Some(_)) => self.note_birth(number)?,
            (Status::Exited(_) | Status::Killed(_), _) => {
                self.family.serve(pid, status);
                // `execve` ends all other threads first.
                let is_exec =
                    |thread: &Thread| thread.syscall.as_ref().is_some_and(|call| call.number == libc::SYS_execve);
                if number == self.current || !self.threads.values().any(is_exec) {
                    return Err(Error::Gone(Fate::Unknown).into());
                }
                self.threads.remove(&number);
            }
            _ => resume(pid, Until::Syscall, 0)?,
        }
        Ok(true)
    }

    fn ready(&self) -> Vec<u32> {
        self.threads.iter().filter(|(_, thread)| thread.is_ready()).map(|(&number, _)| number).collect()
    }

    /// Lets the schedule choose among the threads that can run, if there are any.
    pub fn end_turn(&mut self) -> Step {
        while self.hear()? {}
        let next = self.schedule.next(self.current, &self.ready());
        self.switch(next.unwrap_or(self.current), None)
    }

    /// With `ended`, the current thread is gone, and the kernel has changed these words as it went.
    pub fn switch(&mut self, to: u32, ended: Option<Vec<u64>>) -> Step {
        if to != self.current {
            let (left, thread) = (self.current, self.thread());
            let Tracee { position, code_epoch, .. } = thread.tracee;
            let mut effect = Effect::new(Event::Switch { to, has_ended: ended.is_some() }, thread.tracee.registers);
            // The kernel marks a lock that a thread waits for.
            let waited =
                thread.syscall.iter().filter(|call| call.number == libc::SYS_futex).map(|call| call.arguments[0]);
            let words: Vec<_> = waited.chain(ended.iter().flatten().copied()).collect();
            self.current = to;
            let tracee = self.tracee();
            (tracee.position, tracee.code_epoch) = (position, code_epoch);
            effect.refreshed.extend(words.into_iter().map(|word| (word, tracee.memory().read(word, 4))));
            self.add(effect)?;
            ended.iter().for_each(|_| _ = self.threads.remove(&left));
        }
        self.turn_end = self.tracee().position + self.schedule.turn(self.threads.len());
        Ok(())
    }

    /// Waits until the current thread's system call has returned, or it sleeps there and another thread can run.
    fn await_syscall(&mut self) -> Step {
        let since = Instant::now();
        while !self.thread().is_ready() && (self.go_on)() {
            if self.hear()? {
                continue;
            } else if self.threads.values().any(Thread::is_ready) && self.thread().state() == 'S' {
                return self.end_turn();
            }
            rest(since);
        }
        Ok(())
    }

    /// A thread that has been woken counts as ready at once, or the schedule would depend on the kernel's haste.
    pub fn await_woken(&mut self) -> Step {
        let since = Instant::now();
        let is_waking = |thread: &Thread| !thread.is_ready() && matches!(thread.state(), 'R' | 't');
        while self.threads.values().any(is_waking) && since.elapsed().as_millis() < 100 {
            if !self.hear()? {
                rest(since);
            }
        }
        Ok(())
    }
}
