//! Performs, once, an instruction that depends on the world outside: a system call, a call of the vDSO, `rdtsc`.

use std::os::unix::fs::FileExt;
use std::time::Instant;

use iced_x86::Mnemonic;
use nix::sys::signal::Signal;
use retake_agent::protocol::{Action, OVERDUE_SIGNAL, PAGE};
use retake_process::confine::rules;
use retake_process::remote::{SYSCALL_BYTES, gone};
use retake_process::{Error, Result};

use super::cache::{SYSCALL_STUB, TRAP_STUB};
use super::{Effect, End, Stepper, Tracee};

/// More than any struct that the kernel fills in for a system call with no size argument.
const STRUCT_BYTES: usize = 4096;
const MAX_MAPPED_FILE_BYTES: u64 = 256 << 20;

type Outcome<T> = Result<std::result::Result<T, End>>;

/// Memory as it was before the kernel could write to it.
struct Before(Vec<(u64, Vec<u8>)>);

impl Before {
    fn at(tracee: &Tracee, addresses: impl IntoIterator<Item = u64>) -> Self {
        let plausible = addresses.into_iter().filter(|&address| address >= PAGE);
        Self(plausible.map(|address| (address, tracee.memory().read(address, STRUCT_BYTES))).collect())
    }

    fn changes(self, tracee: &Tracee) -> impl Iterator<Item = (u64, Vec<u8>)> {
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
        let mut effect = Effect {
            registers: before,
            extended_state: None,
            mapping: None,
            writes: Vec::new(),
            changes_code: false,
            output: Vec::new(),
        };
        let outcome = match self.cache.decode(tracee, before.rip).map(|(instruction, _)| instruction.mnemonic()) {
            _ if self.cache.vdso.contains(&before.rip) => self.call_vdso(tracee, &mut effect)?,
            Some(Mnemonic::Syscall) => self.syscall(tracee, &mut effect)?,
            Some(Mnemonic::Int3) if self.call.snapshot.error_exits().any(|address| address == before.rip) => {
                Ok(tracee.run_trap_handler()?)
            }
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
    fn run_natively(&self, tracee: &mut Tracee, address: u64) -> Outcome<()> {
        let deadline = Instant::now() + self.call.limits.wall;
        tracee.set_watches(&[])?;
        tracee.start_at(address)?;
        loop {
            match tracee.wait_while(&mut || Instant::now() < deadline)? {
                None => return Ok(Err(End::Blocked)),
                Some(Signal::SIGTRAP) => return tracee.load_registers().map(Ok),
                Some(Signal::SIGSYS) => tracee.go_on(Some(Signal::SIGSYS))?,
                Some(signal @ (Signal::SIGSEGV | Signal::SIGBUS)) => {
                    return Ok(Err(End::Signal { signal, address: tracee.signal_details()?.1 }));
                }
                Some(signal) => {
                    tracee.pending.push(signal);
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
            let outcome = step_natively(tracee, None)?;
            effect.extended_state = Some(tracee.extended_state()?);
            return Ok(outcome);
        }
        let rule = rules::table().get(number as usize).copied();
        let only_reads = matches!(
            number,
            libc::SYS_write
                | libc::SYS_mmap
                | libc::SYS_munmap
                | libc::SYS_mremap
                | libc::SYS_brk
                | libc::SYS_madvise
                | libc::SYS_mprotect
        );
        let before = Before::at(tracee, arguments.into_iter().filter(|_| !only_reads));
        if number == libc::SYS_clone && arguments[0] & libc::CLONE_THREAD as u64 != 0 {
            tracee.registers.rax = -i64::from(libc::EAGAIN) as u64;
            self.refused_thread = true;
        } else {
            // Checkpoints would share such a mapping, and so each other's writes.
            if number == libc::SYS_mmap {
                tracee.registers.r10 = given.r10 & !(libc::MAP_SHARED_VALIDATE as u64) | libc::MAP_PRIVATE as u64;
            }
            if let Err(end) = self.run_natively(tracee, SYSCALL_STUB)? {
                return Ok(Err(end));
            }
        }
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
            if let Err(end) = self.note_mapping(tracee, number, arguments, result, effect)? {
                return Ok(Err(end));
            }
        }
        if rule.is_some_and(|rule| matches!(rule.action, Action::UseDescriptor | Action::Send)) {
            effect.output = self.new_output()?;
        }
        deliver_signal(tracee, effect)
    }

    fn note_mapping(
        &self,
        tracee: &Tracee,
        number: i64,
        arguments: [u64; 6],
        result: u64,
        effect: &mut Effect,
    ) -> Outcome<()> {
        let [address, length, third, flags, ..] = arguments;
        let repeated = match number {
            libc::SYS_mmap => {
                if flags & libc::MAP_ANONYMOUS as u64 == 0 {
                    if length > MAX_MAPPED_FILE_BYTES {
                        return Ok(Err(End::Cut("it maps a file of over 256 MiB")));
                    }
                    let mut contents = vec![0; length.next_multiple_of(PAGE) as usize];
                    let count = tracee.memory_file()?.read_at(&mut contents, result).unwrap_or(0);
                    contents.truncate(count);
                    effect.writes.push((result, contents));
                }
                let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
                [result, length, third, flags as u64, u64::MAX, 0]
            }
            libc::SYS_mremap if result == address => [address, length, third, 0, 0, 0],
            libc::SYS_mremap => {
                [address, length, third, flags | (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as u64, result, 0]
            }
            libc::SYS_brk => [result, 0, 0, 0, 0, 0],
            libc::SYS_munmap | libc::SYS_mprotect => arguments,
            libc::SYS_madvise if [libc::MADV_DONTNEED, libc::MADV_FREE].contains(&(third as i32)) => {
                [address, length, libc::MADV_DONTNEED as u64, 0, 0, 0]
            }
            _ => return Ok(Ok(())),
        };
        let adds_code = matches!(number, libc::SYS_mmap | libc::SYS_mprotect) && third & libc::PROT_EXEC as u64 != 0;
        let touched = repeated[0]..repeated[0].saturating_add(repeated[1]);
        effect.changes_code =
            adds_code || self.cache.executable.iter().any(|code| code.start < touched.end && touched.start < code.end);
        effect.mapping = Some((number, repeated));
        Ok(Ok(()))
    }

    fn new_output(&mut self) -> Result<Vec<u8>> {
        let mut output = Vec::new();
        for (file, read) in self.call.output.iter().flatten().zip(&mut self.output_read) {
            let size = file.metadata()?.len();
            let start = output.len();
            output.resize(start + size.saturating_sub(*read) as usize, 0);
            file.read_exact_at(&mut output[start..], std::mem::replace(read, size))?;
        }
        Ok(output)
    }
}

/// The system calls with which the agent would end the call.
fn ending(tracee: &Tracee, number: i64, arguments: [u64; 6]) -> Option<End> {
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

fn step_natively(tracee: &mut Tracee, mut signal: Option<Signal>) -> Outcome<()> {
    tracee.set_watches(&[])?;
    loop {
        match tracee.single_step(signal.take())? {
            Signal::SIGTRAP => return tracee.load_registers().map(Ok),
            signal @ (Signal::SIGSEGV | Signal::SIGBUS | Signal::SIGILL | Signal::SIGFPE | Signal::SIGSYS) => {
                return Ok(Err(End::Signal { signal, address: tracee.signal_details()?.1 }));
            }
            other => tracee.pending.push(other),
        }
    }
}

/// Signals wait for a system call, because only there can every copy of the process get them at the same instruction.
fn deliver_signal(tracee: &mut Tracee, effect: &mut Effect) -> Outcome<()> {
    use Signal::*;
    /// The kernel's frame holds all registers.
    const FRAME_BYTES: u64 = 16 << 10;
    let Some(signal) = tracee.pending.pop() else { return Ok(Ok(())) };
    let status = procfs::process::Process::new(tracee.pid.as_raw()).and_then(|process| process.status());
    let status = status.map_err(|_| gone(tracee.pid))?;
    let is_in = |mask: u64| mask >> (signal as u32 - 1) & 1 != 0;
    if !is_in(status.sigcgt) {
        let is_harmless =
            is_in(status.sigign) || matches!(signal, SIGCHLD | SIGCONT | SIGURG | SIGWINCH | SIGSTOP | SIGTSTP);
        return Ok(if is_harmless { Ok(()) } else { Err(End::Signal { signal, address: 0 }) });
    }
    let outcome = step_natively(tracee, Some(signal))?;
    let frame = tracee.registers.rsp;
    effect.writes.push((frame, tracee.memory().read(frame, FRAME_BYTES as usize)));
    effect.extended_state = Some(tracee.extended_state()?);
    Ok(outcome)
}
