//! A traced thread's signals: what came with one, what it does with them, and keeping them waiting.

use nix::errno::Errno;
use procfs::process::Process;

use super::{Traced, gone};
use crate::Result;

/// The kernel's `siginfo_t`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignalInfo(pub [u64; 16]);

/// What a process does with a signal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disposition {
    /// It has a handler.
    Caught,
    /// Nothing that a tracer needs to show.
    Harmless,
    /// It ends.
    Fatal,
}

/// A signal's bit in a mask.
pub const fn signal_bit(number: i32) -> u64 {
    1 << (number - 1)
}

/// The signals that an instruction raises. If one of these is blocked then, the kernel drops its handler.
pub const SYNCHRONOUS_SIGNALS: u64 = signal_bit(libc::SIGSEGV)
    | signal_bit(libc::SIGBUS)
    | signal_bit(libc::SIGILL)
    | signal_bit(libc::SIGFPE)
    | signal_bit(libc::SIGTRAP)
    | signal_bit(libc::SIGSYS);

impl SignalInfo {
    /// One with no details.
    pub fn new(number: i32, code: i32) -> Self {
        let mut info = Self::default();
        (info.0[0], info.0[1]) = (number as u64, u64::from(code as u32));
        info
    }

    /// Which signal it is.
    pub fn number(&self) -> i32 {
        self.0[0] as i32
    }

    /// Why it was sent. A positive code is the kernel's.
    pub fn code(&self) -> i32 {
        self.0[1] as i32
    }

    /// The address of a fault.
    pub fn address(&self) -> u64 {
        if self.is_fault() { self.0[2] } else { 0 }
    }

    /// Whether the instruction at which the thread stands has raised it.
    pub fn is_fault(&self) -> bool {
        self.code() > 0 && [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&self.number())
    }

    /// Whether a timer has sent it.
    pub fn is_from_timer(&self) -> bool {
        self.code() == libc::SI_TIMER
            || (self.code() > 0 && [libc::SIGALRM, libc::SIGVTALRM, libc::SIGPROF].contains(&self.number()))
    }
}

impl Traced {
    fn exchange<const N: usize>(&self, request: libc::c_uint, mut words: [u64; N]) -> Result<[u64; N]> {
        // SAFETY: each caller passes as many words as its request uses.
        let outcome = unsafe { libc::ptrace(request, self.pid.as_raw(), size_of_val(&words), &raw mut words) };
        Errno::result(outcome).map(|_| words).map_err(|_| gone(self.pid))
    }

    /// That of the signal at which it has stopped.
    pub fn signal_info(&self) -> Result<SignalInfo> {
        self.exchange(libc::PTRACE_GETSIGINFO, [0; 16]).map(SignalInfo)
    }

    /// For the signal that it gets when it goes on.
    pub fn set_signal_info(&self, info: SignalInfo) -> Result<()> {
        self.exchange(libc::PTRACE_SETSIGINFO, info.0).map(drop)
    }

    /// The signals that are blocked.
    pub fn signal_mask(&self) -> Result<u64> {
        self.exchange(libc::PTRACE_GETSIGMASK, [0]).map(|[mask]| mask)
    }

    /// See `signal_mask`.
    pub fn set_signal_mask(&self, mask: u64) -> Result<()> {
        self.exchange(libc::PTRACE_SETSIGMASK, [mask]).map(drop)
    }

    /// Keeps the signal at which it has stopped for later. As in the kernel, only real-time signals queue up.
    pub fn note_signal(&mut self) -> Result<()> {
        let info = self.signal_info()?;
        if info.number() >= 32 || self.pending.iter().all(|known| known.number() != info.number()) {
            self.pending.push(info);
        }
        Ok(())
    }

    /// Blocks all signals from outside, so that a fast timer does not stop it again and again.
    pub fn keep_signals_out(&mut self) -> Result<()> {
        if self.own_mask.is_none() {
            self.own_mask = Some(self.signal_mask()?);
            self.set_signal_mask(!SYNCHRONOUS_SIGNALS)?;
        }
        Ok(())
    }

    /// Undoes `keep_signals_out`.
    pub fn let_signals_in(&mut self) -> Result<()> {
        self.own_mask.take().map_or(Ok(()), |mask| self.set_signal_mask(mask))
    }

    /// What its process does with a signal. One that would stop it counts as harmless, since it is stopped anyway.
    pub fn disposition(&self, number: i32) -> Result<Disposition> {
        use libc::*;
        let status = Process::new(self.pid.as_raw()).and_then(|process| process.status());
        let status = status.map_err(|_| gone(self.pid))?;
        Ok(match number {
            _ if status.sigcgt & signal_bit(number) != 0 => Disposition::Caught,
            _ if status.sigign & signal_bit(number) != 0 => Disposition::Harmless,
            SIGCHLD | SIGCONT | SIGURG | SIGWINCH | SIGSTOP | SIGTSTP | SIGTTIN | SIGTTOU => Disposition::Harmless,
            _ => Disposition::Fatal,
        })
    }
}
