//! Performs, once, an instruction that depends on the world outside: a system call, a call of the vDSO, `rdtsc`.

use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, Instant};

use iced_x86::Mnemonic;
use nix::sys::signal::Signal;
use retake_agent::protocol::{Action, OVERDUE_SIGNAL, PAGE};
use retake_process::confine::rules;
use retake_process::remote::{Disposition, SYSCALL_BYTES, SignalInfo, Until, resume, signal_bit};
use retake_process::{Error, Result};

use super::cache::{SYSCALL_STUB, TRAP_STUB};
use super::remapping::changes_mappings;
use super::{Effect, End, Event, Stepper, Tracee};

/// More than any struct that the kernel fills in for a system call with no size argument.
const STRUCT_BYTES: usize = 4096;

/// What a system call returns inside the kernel when a signal has come.
pub const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

pub type Outcome<T> = Result<std::result::Result<T, End>>;

/// Memory as it was before the kernel could write to it.
pub struct Before(Vec<(u64, Vec<u8>)>);

impl Before {
    pub fn at(tracee: &Tracee, addresses: impl IntoIterator<Item = u64>) -> Self {
        let plausible = addresses.into_iter().filter(|&address| address >= PAGE);
        Self(plausible.map(|address| (address, tracee.memory().read(address, STRUCT_BYTES))).collect())
    }

    pub fn changes(self, tracee: &Tracee) -> impl Iterator<Item = (u64, Vec<u8>)> {
        self.0.into_iter().filter_map(|(address, before)| {
            let after = tracee.memory().read(address, before.len());
            let mut differing = (0..after.len()).filter(|&index| after[index] != before[index]);
            let first = differing.next()?;
            Some((address + first as u64, after[first..=differing.next_back().unwrap_or(first)].to_vec()))
        })
    }
}

impl Stepper {
    /// Takes a tracee past `Halt::Outside`. Only the first to get there may do this; the others repeat the effect.
    pub fn perform(&mut self, tracee: &mut Tracee) -> Outcome<Effect> {
        let before = tracee.registers;
        let mnemonic = self.cache.decode(tracee, before.rip).map(|(instruction, _)| instruction.mnemonic());
        let is_syscall = mnemonic == Some(Mnemonic::Syscall) && !self.cache.vdso.contains(&before.rip);
        let mut effect =
            Effect::new(if is_syscall { Event::Syscall(before.rax as i64) } else { Event::Instruction }, before);
        let is_error_exit =
            self.snapshot().is_some_and(|snapshot| snapshot.error_exits().any(|address| address == before.rip));
        let outcome = match mnemonic {
            _ if self.cache.vdso.contains(&before.rip) => self.call_vdso(tracee, &mut effect)?,
            Some(Mnemonic::Syscall) => self.syscall(tracee, &mut effect)?,
            Some(Mnemonic::Int3) if is_error_exit => Ok(tracee.run_trap_handler()?),
            Some(Mnemonic::Int3) => Err(End::Signal { signal: Signal::SIGTRAP, address: before.rip }),
            _ => step_natively(tracee, None)?,
        };
        if let Err(end) = outcome {
            tracee.registers = before;
            return Ok(Err(end));
        }
        effect.registers = tracee.registers;
        effect.conclude(tracee);
        Ok(Ok(effect))
    }

    /// Runs from `address` to one of the stubs. The agent handles system calls on the way, as in any replay.
    pub(crate) fn run_natively(&self, tracee: &mut Tracee, address: u64) -> Outcome<()> {
        let deadline = Instant::now() + self.call.as_ref().map_or(Duration::from_secs(10), |call| call.limits.wall);
        tracee.set_watches(&[])?;
        tracee.start_at(address)?;
        loop {
            match tracee.wait_while(&mut || Instant::now() < deadline)? {
                None => return Ok(Err(End::Blocked)),
                Some(Signal::SIGTRAP) => return tracee.load_registers().map(Ok),
                Some(Signal::SIGSYS) => tracee.go_on(Some(Signal::SIGSYS))?,
                Some(signal @ (Signal::SIGSEGV | Signal::SIGBUS)) => {
                    return fault(tracee, signal);
                }
                Some(_) if is_interrupted(tracee)? => return tracee.load_registers().map(Ok),
                Some(_) => {
                    tracee.note_signal()?;
                    tracee.go_on(None)?;
                }
            }
        }
    }

    /// The vDSO reads a clock that the kernel keeps changing, so a whole call of it counts as one instruction.
    fn call_vdso(&self, tracee: &mut Tracee, effect: &mut Effect) -> Outcome<()> {
        let registers = tracee.registers;
        let return_address = tracee.memory().word(registers.rsp).ok_or(Error::Strayed)?;
        let own_frames = registers.rsp.wrapping_sub(STRUCT_BYTES as u64);
        let before = Before::at(tracee, [registers.rdi, registers.rsi, registers.rcx, own_frames]);
        tracee.write(registers.rsp, &TRAP_STUB.to_le_bytes())?;
        let outcome = self.run_natively(tracee, registers.rip)?;
        tracee.write(registers.rsp, &return_address.to_le_bytes())?;
        tracee.registers.rip = return_address;
        effect.writes.extend(before.changes(tracee));
        // `getrandom` is the one function there that fills a buffer of any size. It returns how much.
        if (STRUCT_BYTES as u64..=registers.rsi).contains(&tracee.registers.rax) {
            effect.writes.push((registers.rdi, tracee.memory().read(registers.rdi, tracee.registers.rax as usize)));
        }
        Ok(outcome)
    }

    fn syscall(&mut self, tracee: &mut Tracee, effect: &mut Effect) -> Outcome<()> {
        let given = tracee.registers;
        let number = tracee.registers.rax as i64;
        let arguments = given.arguments_of_syscall();
        if let Some(end) = ending(tracee, number, arguments) {
            return Ok(Err(end));
        }
        if number == libc::SYS_rt_sigreturn {
            tracee.let_signals_in()?;
            let outcome = step_natively(tracee, None)?;
            effect.extended_state = Some(tracee.extended_state()?);
            return Ok(outcome);
        }
        let rule = rules::table().get(number as usize).copied();
        let only_reads = number == libc::SYS_write || changes_mappings(number);
        if let Some(reason) = self.cannot_make(tracee, number, arguments) {
            return Ok(Err(End::Cut(reason)));
        }
        tracee.let_signals_in()?;
        let before = Before::at(tracee, arguments.into_iter().filter(|_| !only_reads));
        if number == libc::SYS_clone && arguments[0] & libc::CLONE_THREAD as u64 != 0 {
            tracee.registers.rax = -i64::from(libc::EAGAIN) as u64;
            self.refused_thread = true;
        } else if self.call.is_none() && number == libc::SYS_write {
            effect.output = tracee.memory().read(arguments[1], arguments[2].min(1 << 20) as usize);
            tracee.registers.rax = effect.output.len() as u64;
        } else {
            // Checkpoints would share such a mapping, and so each other's writes.
            if number == libc::SYS_mmap {
                tracee.registers.r10 = given.r10 & !(libc::MAP_SHARED_VALIDATE as u64) | libc::MAP_PRIVATE as u64;
            }
            if let Err(end) = self.run_natively(tracee, SYSCALL_STUB)? {
                return Ok(Err(end));
            }
        }
        let was_interrupted = RESTARTS.contains(&(tracee.registers.rax as i64));
        let result = tracee.registers.rax;
        let next = given.rip + SYSCALL_BYTES;
        tracee.registers = given;
        tracee.registers.rax = result;
        tracee.registers.rip = next;
        tracee.registers.rcx = next;
        tracee.registers.r11 = given.eflags;

        effect.writes.extend(before.changes(tracee));
        if let Some(rule) = rule.filter(|_| !(-4095..0).contains(&(result as i64))) {
            let mut keep = |address: u64, length: u64| {
                effect.writes.push((address, tracee.memory().read(address, length as usize)))
            };
            match (rule.action, arguments.get(usize::from(rule.output_size))) {
                (Action::ReadVector, _) => {
                    let mut left = result;
                    for [base, length] in (0..arguments[2].min(1024))
                        .filter_map(|index| tracee.memory().value::<[u64; 2]>(arguments[1] + 16 * index))
                    {
                        keep(base, length.min(left));
                        left -= length.min(left);
                    }
                }
                (_, Some(&size)) => keep(arguments[usize::from(rule.output)], size.min(result)),
                _ => {}
            }
            self.note_mapping(tracee, (number, arguments), result, effect)?;
        }
        if rule.is_some_and(|rule| matches!(rule.action, Action::UseDescriptor | Action::Send)) {
            effect.output.extend(self.new_output()?);
        }
        if was_interrupted {
            // With the number in place, the kernel decides between EINTR and a new start as it makes the handler's frame.
            tracee.registers.orig_rax = number as u64;
            let signal = tracee.signal_info()?;
            return enter_handler(tracee, signal, effect);
        }
        deliver_signal(tracee, effect)
    }

    /// Why a system call cannot be made here in a way that is true to the program, if so.
    fn cannot_make(&mut self, tracee: &Tracee, number: i64, arguments: [u64; 6]) -> Option<&'static str> {
        let is_of_file = number == libc::SYS_mmap && arguments[3] & libc::MAP_ANONYMOUS as u64 == 0;
        if self.call.is_none() {
            let is_harmless = (changes_mappings(number) && !is_of_file)
                || (number == libc::SYS_write && matches!(arguments[0], 1 | 2));
            return (!is_harmless).then_some("a changed copy of a whole run may only allocate and print");
        }
        let is_shared = is_of_file && arguments[3] & libc::MAP_SHARED as u64 != 0;
        let file =
            std::fs::metadata(format!("/proc/{}/fd/{}", tracee.pid, arguments[4] as i32)).ok().filter(|_| is_shared)?;
        let is_second_view = self.shared_files.contains(&(file.dev(), file.ino()));
        self.shared_files.extend((arguments[2] & libc::PROT_WRITE as u64 != 0).then_some((file.dev(), file.ino())));
        is_second_view.then_some("it maps one file twice, which only `retake debug -- PROGRAM` can record")
    }

    fn new_output(&mut self) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        for (file, read) in self.call.iter().flat_map(|call| &call.output).flatten().zip(&mut self.output_read) {
            let size = file.metadata()?.len();
            let start = output.len();
            output.resize(start + size.saturating_sub(*read) as usize, 0);
            file.read_exact_at(&mut output[start..], std::mem::replace(read, size))?;
        }
        Ok(output)
    }
}

/// The system calls with which the agent would end the call.
pub(crate) fn ending(tracee: &Tracee, number: i64, arguments: [u64; 6]) -> Option<End> {
    use Signal::*;
    let signal = match number {
        libc::SYS_exit | libc::SYS_exit_group => return Some(End::Exited),
        libc::SYS_kill | libc::SYS_tkill => arguments[1],
        libc::SYS_tgkill => arguments[2],
        _ => return None,
    };
    let is_fatal = |signal: &Signal| {
        matches!(signal, SIGILL | SIGTRAP | SIGABRT | SIGBUS | SIGFPE | SIGSEGV | SIGSYS)
            || *signal as i32 == OVERDUE_SIGNAL
    };
    let signal = Signal::try_from(signal as i32).ok().filter(is_fatal)?;
    (arguments[0] as i32 == tracee.pid.as_raw()).then_some(End::Signal { signal, address: 0 })
}

fn fault(tracee: &mut Tracee, signal: Signal) -> Outcome<()> {
    tracee.fault = tracee.signal_info()?;
    Ok(Err(End::Signal { signal, address: tracee.fault.address() }))
}

/// Whether a signal that has a handler has ended the wait of the system call in the stub.
fn is_interrupted(tracee: &Tracee) -> Result<bool> {
    let now = nix::sys::ptrace::getregs(tracee.pid)?;
    Ok(now.rip == SYSCALL_STUB + SYSCALL_BYTES
        && RESTARTS.contains(&(now.rax as i64))
        && tracee.disposition(tracee.signal_info()?.number())? != Disposition::Harmless)
}

/// Runs the program's own instruction, or enters the handler of `signal`.
pub fn step_natively(tracee: &mut Tracee, signal: Option<SignalInfo>) -> Outcome<()> {
    tracee.set_watches(&[])?;
    nix::sys::ptrace::setregs(tracee.pid, *tracee.registers)?;
    signal.iter().try_for_each(|&info| tracee.set_signal_info(info))?;
    resume(tracee.pid, Until::Step, signal.map_or(0, |info| info.number()))?;
    loop {
        match tracee.wait()? {
            Signal::SIGTRAP => return tracee.load_registers().map(Ok),
            signal if signal == Signal::SIGSYS || tracee.signal_info()?.is_fault() => return fault(tracee, signal),
            _ => tracee.note_signal()?,
        }
        resume(tracee.pid, Until::Step, 0)?;
    }
}

/// The end that a signal with no handler makes.
pub fn ended_by(signal: SignalInfo) -> End {
    End::Signal { signal: Signal::try_from(signal.number()).unwrap_or(Signal::SIGKILL), address: signal.address() }
}

/// Gives a signal to a tracee that has stopped at one, and notes the frame that the kernel makes for the handler.
pub fn enter_handler(tracee: &mut Tracee, signal: SignalInfo, effect: &mut Effect) -> Outcome<()> {
    /// Where the frame points to the saved vector registers, which end it, and where those state their size.
    const VECTORS_POINTER: u64 = 232;
    const VECTORS_SIZE: u64 = 468;
    if tracee.disposition(signal.number())? != Disposition::Caught {
        tracee.fault = signal;
        return Ok(Err(ended_by(signal)));
    }
    if let Err(end) = step_natively(tracee, Some(signal))? {
        return Ok(Err(end));
    }
    let (frame, memory) = (tracee.registers.rsp, tracee.memory());
    let vectors = memory.word(frame + VECTORS_POINTER).ok_or(Error::Strayed)?;
    let end = vectors + u64::from(memory.value::<u32>(vectors + VECTORS_SIZE).ok_or(Error::Strayed)?.max(512));
    effect.writes.push((frame, memory.read(frame, end.saturating_sub(frame).min(1 << 16) as usize)));
    effect.extended_state = Some(tracee.extended_state()?);
    Ok(Ok(()))
}

/// In a log's call, signals wait for a system call.
fn deliver_signal(tracee: &mut Tracee, effect: &mut Effect) -> Outcome<()> {
    let blocked = tracee.signal_mask()?;
    let Some(index) = tracee.pending.iter().position(|signal| blocked & signal_bit(signal.number()) == 0) else {
        return Ok(Ok(()));
    };
    let signal = tracee.pending.remove(index);
    if tracee.disposition(signal.number())? == Disposition::Harmless {
        return Ok(Ok(()));
    }
    enter_handler(tracee, signal, effect)
}
