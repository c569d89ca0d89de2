//! One real thread of the recorded process.

use nix::unistd::Pid;
use procfs::process::Process;
use retake_process::Result;
use retake_process::remote::{Memory, SYNCHRONOUS_SIGNALS, Traced};

use crate::step::Tracee;
use crate::step::outside::Before;
use crate::step::tracee::Heeding;

/// A system call that a thread has begun. Until it is recorded, the tracee's registers stay as they were before it.
pub struct Syscall {
    pub number: i64,
    pub arguments: [u64; 6],
    /// What may change, if no table says that.
    pub before: Option<Before>,
    /// The thread that it has made.
    pub born: Option<Pid>,
    /// Whether the thread has stopped at its end.
    pub has_returned: bool,
}

/// One real thread of the recorded process.
pub struct Thread {
    pub tracee: Tracee,
    pub syscall: Option<Syscall>,
    /// The signals that the program has blocked. Each of retake's own traps unblocks its signal.
    pub mask: u64,
    /// The word that the kernel clears when it ends, and the list of the locks that it then marks.
    pub cleared_word: u64,
    pub robust_list: u64,
    /// Whether it shares only its memory with the others, so that it ends alone in any case.
    pub is_process: bool,
}

impl Thread {
    /// For one that is stopped.
    pub fn new(pid: Pid) -> Result<Self> {
        let mut tracee = Tracee::at_start(Traced::stopped(pid)?);
        tracee.heeds = Heeding::All;
        Ok(Self {
            mask: tracee.signal_mask()?,
            tracee,
            syscall: None,
            cleared_word: 0,
            robust_list: 0,
            is_process: false,
        })
    }

    pub fn is_ready(&self) -> bool {
        self.syscall.as_ref().is_none_or(|syscall| syscall.has_returned)
    }

    /// The kernel's letter for what it is doing, such as `S` while it waits.
    pub fn state(&self) -> char {
        let pid = self.tracee.pid.as_raw();
        let task = Process::new(pid).and_then(|process| process.task_from_tid(pid));
        task.and_then(|task| task.stat()).map_or('X', |stat| stat.state)
    }

    /// Gives it the program's own mask, before the kernel acts on that.
    pub fn restore_mask(&mut self) -> Result<()> {
        self.tracee.let_signals_in()?;
        if self.mask & SYNCHRONOUS_SIGNALS == 0 { Ok(()) } else { self.tracee.set_signal_mask(self.mask) }
    }

    /// The addresses of the 32-bit words that the kernel may change when it ends.
    pub fn words_at_exit(&self, memory: Memory) -> Vec<u64> {
        const MOST_LOCKS: usize = 2048;
        let [first, offset, pending] = memory.value(self.robust_list).unwrap_or([0; 3]);
        let entries = std::iter::successors(Some(first), |&entry| memory.word(entry & !1));
        let locks = entries.take_while(|&entry| entry & !1 != self.robust_list).take(MOST_LOCKS).chain([pending]);
        locks
            .filter(|&entry| entry != 0)
            .map(|entry| (entry & !1).wrapping_add(offset))
            .chain([self.cleared_word])
            .collect()
    }
}
