//! A process that is stopped under `ptrace`.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::ptrace::{
    Options, {self},
};
use nix::sys::signal::Signal;

use nix::unistd::Pid;

use super::{FloatRegisters, Registers, SignalInfo, Status, wait_for};
use crate::remote::{Adopted, Cause, Memory, gone};
use crate::{Error, Fate, Result};

/// A process that is stopped under `ptrace`.
pub struct Traced {
    /// As the program sees them. They reach the process when it next runs.
    pub registers: Registers,

    /// The kernel's id for it.
    pub pid: Pid,

    /// Signals that it has been sent, and is yet to get.
    pub pending: Vec<SignalInfo>,
    /// The program's mask of signals, while retake's is in its place.
    pub(super) own_mask: Option<u64>,
    /// The address after the one `syscall` instruction that confinement lets through.
    pub gate: u64,
    memory_file: OnceCell<File>,
    _process: Option<Adopted>,
}

/// The length of the `syscall` instruction.
pub const SYSCALL_BYTES: u64 = 2;
/// The kernel's names for the register sets of `fxsave` and `xsave`.
const LEGACY_SET: usize = 2;
const EXTENDED_SET: usize = 0x202;

impl Traced {
    /// The process keeps running, and stays its snapshot's to end.
    pub fn seize(pid: Pid, gate: u64) -> Result<Self> {
        let options = Options::PTRACE_O_EXITKILL | Options::PTRACE_O_TRACECLONE | Options::PTRACE_O_TRACEFORK;
        ptrace::seize(pid, options).map_err(Error::CannotTrace)?;
        Ok(Self::unloaded(pid, gate))
    }

    fn unloaded(pid: Pid, gate: u64) -> Self {
        // SAFETY: the struct is all integers.
        let registers = Registers(unsafe { std::mem::zeroed() });
        Self { registers, pid, pending: Vec::new(), own_mask: None, gate, memory_file: OnceCell::new(), _process: None }
    }

    /// A process that someone else traces and has stopped, to be looked at.
    pub fn stopped(pid: Pid) -> Result<Self> {
        let mut tracee = Self::unloaded(pid, 0);
        tracee.load_registers().map(|()| tracee)
    }

    /// A process that has asked to be traced, at its first instruction. System calls are injected from there.
    pub fn after_exec(pid: Pid) -> Result<Self> {
        Self::unloaded(pid, 0).wait()?;
        let tracee = Self::stopped(pid)?;
        Ok(Self { gate: tracee.registers.rip + SYSCALL_BYTES, ..tracee })
    }

    /// What a signal that has stopped it means.
    pub fn cause_of(&self, info: SignalInfo) -> Result<Cause> {
        Cause::of_fault(info, &self.registers, &self.memory().read(self.registers.rip, 15))
    }

    /// Its memory, as far as it can read that itself.
    pub fn memory(&self) -> Memory {
        Memory(self.pid)
    }

    /// `pid`, as a number.
    pub fn process_id(&self) -> u32 {
        self.pid.as_raw() as u32
    }

    /// Unlike `memory`, it ignores the pages' protection.
    pub fn memory_file(&self) -> Result<&File> {
        if let Some(file) = self.memory_file.get() {
            return Ok(file);
        }
        // Inside Landlock, nothing in /proc can be opened for writing.
        let path = format!("/proc/{}/mem", self.pid);
        let file = File::options().read(true).write(true).open(&path).or_else(|_| File::open(&path))?;
        Ok(self.memory_file.get_or_init(|| file))
    }

    /// Also where the process itself could not.
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        match self.memory_file()?.write_all_at(bytes, address) {
            Err(error) if error.raw_os_error() == Some(libc::EBADF) => self.write_by_words(address, bytes),
            outcome => Ok(outcome?),
        }
    }

    fn write_by_words(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let end = address + bytes.len() as u64;
        for word in (address / 8 * 8..end).step_by(8) {
            let mut contents = ptrace::read(self.pid, word as ptrace::AddressType)?.to_le_bytes();
            let (from, to) = (word.max(address), (word + 8).min(end));
            contents[(from - word) as usize..(to - word) as usize]
                .copy_from_slice(&bytes[(from - address) as usize..(to - address) as usize]);
            ptrace::write(self.pid, word as ptrace::AddressType, i64::from_le_bytes(contents))?;
        }
        Ok(())
    }

    /// How much memory it holds.
    pub fn resident_bytes(&self) -> u64 {
        let pages = procfs::process::Process::new(self.pid.as_raw()).and_then(|process| process.statm());
        pages.map_or(0, |pages| pages.resident * retake_agent::protocol::PAGE)
    }

    /// Brings `registers` up to date after a stop.
    pub fn load_registers(&mut self) -> Result<()> {
        /// The trap and resume flags tell how the process was stopped, not what it has computed.
        const DEBUGGER_FLAGS: u64 = 0x1_0100;
        self.registers.0 = ptrace::getregs(self.pid).map_err(|_| gone(self.pid))?;
        self.registers.eflags &= !DEBUGGER_FLAGS;
        self.registers.orig_rax = u64::MAX;
        Ok(())
    }

    fn register_set(&self, request: libc::c_uint, set: usize, bytes: &mut [u8]) -> Result<usize> {
        let mut vector = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
        // SAFETY: the kernel keeps within the vector.
        Errno::result(unsafe { libc::ptrace(request, self.pid.as_raw(), set, &raw mut vector) })?;
        Ok(vector.iov_len)
    }

    /// Those of the x87 and SSE.
    pub fn float_registers(&self) -> Result<FloatRegisters> {
        let mut bytes = [0; 512];
        self.register_set(libc::PTRACE_GETREGSET, LEGACY_SET, &mut bytes).map(|_| bytes)
    }

    /// See `float_registers`.
    pub fn set_float_registers(&mut self, mut bytes: FloatRegisters) -> Result<()> {
        self.register_set(libc::PTRACE_SETREGSET, LEGACY_SET, &mut bytes).map(drop)
    }

    /// Every register that `Registers` lacks.
    pub fn extended_state(&self) -> Result<Vec<u8>> {
        let mut bytes = vec![0; 16 << 10];
        let length = self.register_set(libc::PTRACE_GETREGSET, EXTENDED_SET, &mut bytes)?;
        Ok(bytes[..length].to_vec())
    }

    /// See `extended_state`.
    pub fn set_extended_state(&mut self, bytes: &[u8]) -> Result<()> {
        self.register_set(libc::PTRACE_SETREGSET, EXTENDED_SET, &mut bytes.to_vec()).map(drop)
    }

    /// Lets it run, with this signal if any.
    pub fn go_on(&self, signal: Option<Signal>) -> Result<()> {
        ptrace::cont(self.pid, signal).map_err(|_| gone(self.pid))
    }

    /// Lets it run from an address, with `registers`.
    pub fn start_at(&mut self, address: u64) -> Result<()> {
        self.registers.rip = address;
        ptrace::setregs(self.pid, self.registers.0).map_err(|_| gone(self.pid))?;
        self.go_on(None)
    }

    /// A real-time signal shows as SIGIO, which comes from outside too. `signal_info` tells which it is.
    fn stop_signal(&self, blocks: bool) -> Result<Option<Signal>> {
        let named = |number| Signal::try_from(number).unwrap_or(Signal::SIGIO);
        match wait_for(Some(self.pid), blocks).map_err(|_| Error::Gone(Fate::Unknown))?.map(|(_, status)| status) {
            None => Ok(None),
            Some(Status::Signal(number)) => Ok(Some(named(number))),
            Some(Status::Event(libc::PTRACE_EVENT_EXIT)) => self.go_on(None).and(Err(Error::Gone(Fate::Unknown))),
            Some(Status::Syscall | Status::Event(_)) => Ok(Some(Signal::SIGTRAP)),
            Some(Status::Exited(status)) => Err(Error::Gone(Fate::Exited(status))),
            Some(Status::Killed(number)) => Err(Error::Gone(Fate::Killed(named(number)))),
        }
    }

    /// For when the process is sure to stop.
    pub fn wait(&self) -> Result<Signal> {
        loop {
            if let Some(signal) = self.stop_signal(true)? {
                return Ok(signal);
            }
        }
    }

    /// `None` if it was still running when `go_on` said no.
    pub fn wait_while(&self, go_on: &mut dyn FnMut() -> bool) -> Result<Option<Signal>> {
        /// Most system calls are done before a sleep would be.
        const EAGER_TRIES: u32 = 200;
        for tries in 0.. {
            match self.stop_signal(false)? {
                None if tries < EAGER_TRIES => std::thread::yield_now(),
                None if go_on() => std::thread::sleep(Duration::from_micros(200)),
                outcome => return Ok(outcome),
            }
        }
        Ok(None)
    }

    /// Executes the program's own instruction at `rip`, or enters the handler of `signal`.
    pub fn single_step(&mut self, signal: Option<Signal>) -> Result<Signal> {
        ptrace::setregs(self.pid, self.registers.0)
            .and_then(|()| ptrace::step(self.pid, signal))
            .map_err(|_| gone(self.pid))?;
        self.wait()
    }

    /// Makes a system call of retake's own. Returns the kernel's result.
    pub fn inject(&mut self, number: i64, arguments: &[u64]) -> Result<i64> {
        let were_out = self.own_mask.is_some();
        self.keep_signals_out()?;
        let result = self.inject_undisturbed(number, arguments)?;
        if were_out { Ok(result) } else { self.let_signals_in().map(|()| result) }
    }

    fn inject_undisturbed(&mut self, number: i64, arguments: &[u64]) -> Result<i64> {
        let saved = self.registers;
        self.registers.set_syscall(number, arguments);
        self.registers.rip = self.gate - SYSCALL_BYTES;
        let mut signal = self.single_step(None)?;
        // A fork stops halfway, and a signal may come first.
        loop {
            if signal != Signal::SIGTRAP {
                self.note_signal()?;
            }
            let now = ptrace::getregs(self.pid)?;
            if now.rip == self.gate && now.rax as i64 != -i64::from(libc::ENOSYS) {
                self.registers = saved;
                return Ok(now.rax as i64);
            }
            ptrace::step(self.pid, None)?;
            signal = self.wait()?;
        }
    }

    /// A stopped copy, which ends when it is dropped.
    pub fn fork(&mut self) -> Result<Self> {
        self.clone_with(libc::CLONE_PARENT as u64)
    }

    /// The same, with these flags for `clone`.
    pub fn clone_with(&mut self, flags: u64) -> Result<Self> {
        let own_mask = Some(self.own_mask.map_or_else(|| self.signal_mask(), Ok)?);
        let result = self.inject(libc::SYS_clone, &[flags])?;
        if result < 0 {
            return Err(Error::Remote { action: "fork", cause: Errno::from_raw(-result as i32) });
        }
        let pid = Pid::from_raw(result as i32);
        let mut copy = Self {
            pid,
            pending: Vec::new(),
            own_mask,
            memory_file: OnceCell::new(),
            _process: Some(Adopted(pid)),
            ..*self
        };
        copy.wait()?;
        copy.let_signals_in().map(|()| copy)
    }

    /// The kernel writes the current processor's number to the rseq area whenever it likes.
    pub fn leave_rseq(&mut self) -> Result<()> {
        const GET_CONFIGURATION: libc::c_uint = 0x420f;
        const UNREGISTER: u64 = 1;
        // The area's address, then its size and signature.
        let mut words = [0u64; 3];
        // SAFETY: the kernel writes no more than the size given.
        unsafe { libc::ptrace(GET_CONFIGURATION, self.pid.as_raw(), size_of_val(&words), &raw mut words) };
        if words[0] != 0 {
            self.inject(libc::SYS_rseq, &[words[0], words[1] & 0xffff_ffff, UNREGISTER, words[1] >> 32])?;
        }
        Ok(())
    }
}
