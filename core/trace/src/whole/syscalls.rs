//! Makes the recorded program's system calls for real, at their own addresses, and records what they have changed.

use std::time::Instant;

use libc::*;
use nix::sys::ptrace;
use retake_agent::protocol::PAGE;
use retake_process::remote::{Disposition, Memory, Status, Until, read_mappings, resume, wait_for};
use retake_process::{Error, Fate};

use super::family::rest;
use super::outputs::{is_known, outputs};
use super::recorder::{Recorder, Step, Stop};
use super::thread::{Syscall, Thread};
use crate::step::cache::TRAP_STUB;
use crate::step::effect::Remapping;
use crate::step::outside::{Before, RESTARTS};
use crate::step::remapping::{contents, fresh_memory};
use crate::step::tracee::Heeding;
use crate::step::{Effect, End, Event, Tracee};

const MOST_STDIN_BYTES: usize = 64 << 20;
const MOST_STDERR_BYTES: usize = 1 << 20;

/// Why a system call cannot be recorded, if so.
#[expect(non_upper_case_globals, reason = "libc names the numbers so")]
fn obstacle(number: i64) -> Option<&'static str> {
    Some(match number {
        SYS_io_uring_enter | SYS_io_submit => "it has the kernel read in the background, which retake cannot record",
        SYS_userfaultfd => "it uses userfaultfd, which retake cannot record",
        SYS_ptrace => "it uses ptrace, which retake cannot record",
        SYS_pkey_mprotect => "it uses protection keys, which retake cannot record",
        _ => return None,
    })
}

/// The flags of a call that makes a thread or a process, and the addresses of the words in which the kernel puts its
/// id: the parent's, the child's, and that of a descriptor.
#[expect(non_upper_case_globals, reason = "libc names the numbers so")]
fn cloning(number: i64, arguments: [u64; 6], memory: Memory) -> Option<(c_int, [u64; 3])> {
    match number {
        SYS_fork => Some((0, [0; 3])),
        SYS_vfork => Some((CLONE_VM | CLONE_VFORK, [0; 3])),
        SYS_clone => Some((arguments[0] as c_int, [arguments[2], arguments[3], 0])),
        SYS_clone3 => memory
            .value(arguments[0])
            .map(|[flags, own, child, parent]: [u64; 4]| (flags as c_int, [parent, child, own])),
        _ => None,
    }
}

/// What a call that no table describes may write to: whatever its arguments lead to, in up to two steps.
fn around(tracee: &Tracee, arguments: [u64; 6]) -> Before {
    let inner =
        arguments.into_iter().flat_map(|address| tracee.memory().value::<[u64; 4]>(address).unwrap_or_default());
    Before::at(tracee, arguments.into_iter().chain(inner))
}

/// A child of `vfork` can write to any of its parent's memory. Large mappings are left out for their cost.
fn all_writable(tracee: &Tracee) -> retake_process::Result<Before> {
    const LARGEST: u64 = 16 << 20;
    let mappings = read_mappings(tracee.pid)?.into_iter();
    let small = mappings.filter(|mapping| mapping.allows(PROT_WRITE) && !mapping.shared && mapping.size() <= LARGEST);
    Ok(Before::at(tracee, small.flat_map(|mapping| mapping.addresses.step_by(PAGE as usize))))
}

impl Recorder<'_> {
    /// The current thread's next status.
    fn next_status(&mut self, until: Until) -> Step<Status> {
        let pid = self.tracee().pid;
        resume(pid, until, 0)?;
        loop {
            match wait_for(Some(pid), true).map_err(Error::from)? {
                Some((_, status @ (Status::Syscall | Status::Signal(_)))) => return Ok(status),
                Some((_, status)) => {
                    self.family.serve(pid, status);
                    return Err(Error::Gone(Fate::Unknown).into());
                }
                None => {}
            }
        }
    }

    #[expect(non_upper_case_globals, reason = "libc names the numbers so")]
    pub fn begin_syscall(&mut self) -> Step {
        let (is_alone, given) = (self.threads.len() == 1, self.tracee().registers);
        let (number, arguments) = (given.rax as i64, given.arguments_of_syscall());
        self.acquit(number == SYS_rt_sigreturn);
        match number {
            _ if let Some(reason) = obstacle(number) => return Err(End::Cut(reason).into()),
            SYS_exit_group if !self.thread().is_process => return Err(Stop::Exit(arguments[0] as u8 as i32)),
            SYS_exit | SYS_exit_group if is_alone => return Err(Stop::Exit(arguments[0] as u8 as i32)),
            SYS_exit | SYS_exit_group => return self.end_thread(),
            // The kernel would write the processor's number at any moment. glibc does without, as on an older kernel.
            SYS_rseq => {
                let registers = &mut self.tracee().registers;
                (registers.rax, registers.rip) = (-i64::from(ENOSYS) as u64, given.rip + 2);
                return Ok(self.add(Effect::new(Event::Syscall(number), given))?);
            }
            _ => {}
        }
        let (tracee, _, shared) = self.parts();
        shared.set_closed(tracee, false)?;
        let before = match cloning(number, arguments, tracee.memory()) {
            Some((flags, _)) if flags & CLONE_VFORK != 0 => Some(all_writable(tracee)?),
            _ => (!is_known(number, arguments, tracee.memory())).then(|| around(tracee, arguments)),
        };
        self.thread().restore_mask()?;
        ptrace::setregs(self.tracee().pid, *given).map_err(|_| Error::Gone(Fate::Unknown))?;
        while self.next_status(Until::Syscall)? != Status::Syscall {
            let tracee = self.tracee();
            // A timer that is quicker than its handler must lose some ticks, as it would on a slow machine.
            if !(tracee.heeds == Heeding::AllButTimers && tracee.signal_info()?.is_from_timer() && number != SYS_pause)
            {
                return Ok(tracee.note_signal()?);
            }
        }
        let thread = self.thread();
        thread.syscall = Some(Syscall { number, arguments, before, born: None, has_returned: false });
        Ok(resume(thread.tracee.pid, Until::Syscall, 0)?)
    }

    /// For a thread that has stopped in the middle of making another, or a process.
    pub fn note_birth(&mut self, parent: u32) -> Step {
        let Some(Thread { tracee, syscall: Some(syscall), .. }) = self.threads.get_mut(&parent) else { return Ok(()) };
        let new = self.family.take_in(tracee.pid).ok_or(Error::Gone(Fate::Unknown))?;
        match cloning(syscall.number, syscall.arguments, tracee.memory()) {
            Some((flags, _)) if flags & (CLONE_VM | CLONE_VFORK) == CLONE_VM => syscall.born = Some(new),
            _ => {
                self.shared.share_with_child();
                self.family.release(new);
            }
        }
        Ok(resume(tracee.pid, Until::Syscall, 0)?)
    }

    fn add_thread(&mut self, syscall: &Syscall, effect: &mut Effect) -> Step {
        let (memory, gate) = (self.tracee().memory(), self.tracee().gate);
        let Some((flags, words)) = cloning(syscall.number, syscall.arguments, memory) else { return Ok(()) };
        effect.refreshed.extend(words.map(|word| (word, memory.read(word, 4))));
        if let Some(pid) = syscall.born {
            let mut thread = Thread::new(pid)?;
            thread.tracee.gate = gate;
            thread.is_process = flags & CLONE_THREAD == 0;
            thread.cleared_word = if flags & CLONE_CHILD_CLEARTID == 0 { 0 } else { words[1] };
            self.last_number += 1;
            effect.born = Some((self.last_number, thread.tracee.context_of(thread.tracee.thread)?));
            self.threads.insert(self.last_number, thread);
            self.turn_end = self.tracee().position + self.schedule.turn(self.threads.len());
        }
        Ok(())
    }

    fn end_thread(&mut self) -> Step {
        let (tracee, _, shared) = self.parts();
        shared.set_closed(tracee, false)?;
        tracee.keep_signals_out()?;
        let (pid, memory, at) = (tracee.pid, tracee.memory(), tracee.registers.rip);
        let words = self.thread().words_at_exit(memory);
        self.tracee().start_at(at)?;
        // The first thread of a process is not reported until the last has ended.
        let since = Instant::now();
        while !matches!(self.thread().state(), 'Z' | 'X') {
            match wait_for(Some(pid), false) {
                Ok(Some((_, Status::Event(_)))) => resume(pid, Until::Signal, 0)?,
                Ok(Some((_, status))) => self.family.serve(pid, status),
                _ => rest(since),
            }
        }
        let other = self.threads.keys().copied().find(|&other| other != self.current);
        self.switch(other.unwrap_or(self.current), Some(words))?;
        self.await_woken()?;
        self.end_turn()
    }

    /// After a signal has ended the current thread's wait, lets the kernel go on until it has one to deliver.
    /// Returns false if there is none after all, or the call has started again.
    fn reach_signal(&mut self, restarts: bool) -> Step<bool> {
        let pid = self.tracee().pid;
        if !restarts {
            let now = ptrace::getregs(pid).map_err(Error::from)?;
            ptrace::setregs(pid, user_regs_struct { rip: TRAP_STUB, ..now }).map_err(Error::from)?;
        }
        loop {
            match self.next_status(Until::Syscall)? {
                Status::Signal(SIGTRAP) if !restarts => return Ok(false),
                Status::Signal(number) if self.tracee().disposition(number)? == Disposition::Harmless => {}
                status => return Ok(status != Status::Syscall),
            }
        }
    }

    /// For a current thread that has stopped at the end of its system call.
    pub fn finish_syscall(&mut self) -> Step {
        let Some(mut syscall) = self.thread().syscall.take() else { return Ok(()) };
        let (given, number) = (self.tracee().registers, syscall.number);
        self.tracee().load_registers()?;
        let result = self.tracee().registers.rax as i64;
        let restarts = RESTARTS.contains(&result);
        let is_interrupted = number != SYS_rt_sigreturn && (restarts || result == -i64::from(EINTR));
        let has_signal = is_interrupted && self.reach_signal(restarts)?;
        if is_interrupted && restarts && !has_signal {
            let thread = self.thread();
            (thread.tracee.registers, syscall.has_returned) = (given, false);
            thread.syscall = Some(syscall);
            return Ok(resume(thread.tracee.pid, Until::Syscall, 0)?);
        }
        let mut effect = Effect::new(Event::Syscall(number), given);
        self.note_changes(syscall, result, &mut effect)?;
        let tracee = self.tracee();
        tracee.heeds = if number == SYS_rt_sigreturn { Heeding::AllButTimers } else { Heeding::All };
        if has_signal {
            // With the number in place, the kernel decides between EINTR and a new start as it makes the frame.
            tracee.registers.orig_rax = number as u64;
            let signal = tracee.signal_info()?;
            return self.enter_handler(signal, effect);
        }
        self.add(effect)?;
        if number == SYS_futex && result > 0 {
            self.await_woken()?;
        }
        let gives_way = self.threads.len() > 1 && (number == SYS_sched_yield || self.schedule.ends_turn_early());
        if gives_way { self.end_turn() } else { Ok(()) }
    }

    #[expect(non_upper_case_globals, reason = "libc names the numbers so")]
    fn note_changes(&mut self, mut syscall: Syscall, result: i64, effect: &mut Effect) -> Step {
        let (number, arguments) = (syscall.number, syscall.arguments);
        let [first, second, third, _, fifth, _] = arguments;
        let (tracee, stepper, shared) = self.parts();
        // Another thread may have run since the call began.
        shared.set_closed(tracee, false)?;
        let memory = tracee.memory();
        let read = |(address, length): (u64, u64)| (address, memory.read(address, length.min(1 << 31) as usize));
        effect.writes.extend(outputs(number, arguments, result, memory).into_iter().map(read));
        effect.writes.extend(syscall.before.take().into_iter().flat_map(|before| before.changes(tracee)));
        if number == SYS_futex {
            effect.refreshed.extend([(first, 4), (fifth, 4)].map(read));
        } else if number == SYS_rt_sigreturn {
            effect.extended_state = Some(tracee.extended_state()?);
        }
        let has_failed = (-4095..0).contains(&result) && number != SYS_rt_sigreturn;
        if has_failed {
            return Ok(());
        }
        if !(number == SYS_madvise && shared.has(first)) {
            stepper.note_mapping(tracee, (number, arguments), result as u64, effect)?;
        }
        shared.follow(tracee, (number, arguments), result as u64);
        match number {
            SYS_shmat => self.note_segment(result as u64, effect)?,
            SYS_madvise if third as c_int == MADV_FREE => {
                _ = tracee.inject(SYS_madvise, &[first, second, MADV_DONTNEED as u64])?
            }
            SYS_rt_sigprocmask | SYS_rt_sigreturn => self.thread().mask = self.tracee().signal_mask()?,
            SYS_set_tid_address => self.thread().cleared_word = first,
            SYS_set_robust_list => self.thread().robust_list = first,
            SYS_read | SYS_readv if first == 0 && self.stdin.len() < MOST_STDIN_BYTES => {
                effect.writes.iter().for_each(|(_, bytes)| self.stdin.extend(bytes))
            }
            SYS_write if first == 2 => {
                self.stderr.extend(memory.read(second, result as usize));
                self.stderr.drain(
                    ..self.stderr.len().saturating_sub(2 * MOST_STDERR_BYTES) / MOST_STDERR_BYTES * MOST_STDERR_BYTES,
                );
            }
            _ => self.add_thread(&syscall, effect)?,
        }
        Ok(())
    }

    fn note_segment(&mut self, address: u64, effect: &mut Effect) -> Step {
        let (tracee, _, shared) = self.parts();
        for mapping in read_mappings(tracee.pid)?.into_iter().filter(|mapping| mapping.addresses.start == address) {
            let arguments = fresh_memory(address, mapping.size(), mapping.protection as u64);
            effect.mapping = Some(Remapping { number: SYS_mmap, arguments, file: None });
            effect.writes.push(contents(tracee, address, mapping.size())?);
            shared.add_segment(mapping.addresses, mapping.protection as u64);
        }
        Ok(())
    }
}
