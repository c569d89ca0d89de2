//! What the world outside did to the process at one position, and how to do the same to another copy of it.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::fd::AsRawFd;
use std::rc::Rc;

use retake_process::remote::{Registers, SignalInfo};
use retake_process::{Error, Result};

use super::cache::PATH;
use super::tracee::Context;
use super::{Tracee, Watch, WatchKind};

/// Why a position has an effect.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// The instruction there reads a clock, or the like.
    Instruction,
    /// It makes the system call of this number.
    Syscall(i64),
    /// It uses memory that something else can change.
    SharedAccess,
    /// A handler begins, before that instruction has run.
    Signal(Box<SignalInfo>),
    /// Another thread runs from there on.
    Switch {
        /// Its number.
        to: u32,
        /// Whether the one that ran has ended.
        has_ended: bool,
    },
}

/// A system call that changes the mappings as the program's did, with nothing outside involved.
pub(crate) struct Remapping {
    pub number: i64,
    pub arguments: [u64; 6],
    /// For `mmap`, the file to map.
    pub file: Option<Rc<File>>,
}

/// What the world outside did to the process at one position.
pub struct Effect {
    /// Why.
    pub event: Event,
    /// A digest of the registers before it, by which a copy that has gone another way is noticed.
    before: u64,
    pub(crate) registers: Registers,
    pub(crate) extended_state: Option<Vec<u8>>,
    pub(crate) mapping: Option<Remapping>,
    /// The bytes that it has written, each with their address.
    pub writes: Vec<(u64, Vec<u8>)>,
    /// Bytes that may have changed, though nothing says that it has written them.
    pub(crate) refreshed: Vec<(u64, Vec<u8>)>,
    /// The thread that it has started.
    pub(crate) born: Option<(u32, Context)>,
    /// Whether it maps code.
    pub adds_code: bool,
    /// Whether it unmaps code, or lets that be changed.
    pub removes_code: bool,
    /// What it added to standard output or error.
    pub output: Vec<u8>,
}

fn digest(registers: Registers) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(registers.general())
}

impl Event {
    /// Whether the instruction itself shows that there is an effect.
    pub fn is_announced(&self) -> bool {
        matches!(self, Self::Instruction | Self::Syscall(_))
    }

    /// Whether it comes before the instruction, which runs later if at all.
    pub fn interrupts(&self) -> bool {
        matches!(self, Self::Signal(_) | Self::Switch { has_ended: false, .. })
    }
}

impl Effect {
    /// One that changes nothing yet, for a thread that has these registers.
    pub(crate) fn new(event: Event, registers: Registers) -> Self {
        let (extended_state, mapping, writes, refreshed, born, adds_code, removes_code, output) = Default::default();
        let before = digest(registers);
        Self {
            event,
            before,
            registers,
            extended_state,
            mapping,
            writes,
            refreshed,
            born,
            adds_code,
            removes_code,
            output,
        }
    }

    /// How much memory it takes to keep.
    pub fn size(&self) -> usize {
        let writes: usize = self.writes.iter().chain(&self.refreshed).map(|(_, bytes)| bytes.len() + 32).sum();
        size_of::<Self>() + writes + self.output.len() + self.extended_state.as_ref().map_or(0, Vec::len)
    }

    /// What its system call has returned.
    pub fn result(&self) -> u64 {
        self.registers.rax
    }

    /// For a read, the writes that hold its data. They come after any that only say what has changed.
    pub fn delivered(&self) -> &[(u64, Vec<u8>)] {
        let mut bytes = 0;
        let count = self.writes.iter().rev().take_while(|(_, written)| {
            bytes += written.len() as i64;
            bytes <= self.result() as i64
        });
        &self.writes[self.writes.len() - count.count()..]
    }

    /// If it opens a file: the descriptor, and the address of the path.
    pub fn opened_path(&self) -> Option<(i32, u64)> {
        match self.event {
            Event::Syscall(libc::SYS_open) => Some((self.registers.rax as i32, self.registers.rdi)),
            Event::Syscall(libc::SYS_openat) => Some((self.registers.rax as i32, self.registers.rsi)),
            _ => None,
        }
    }

    /// The first of the watches that it writes to.
    pub fn hits(&self, watches: &[Watch]) -> Option<Watch> {
        let is_written =
            |watch: &Watch| self.writes.iter().any(|(at, bytes)| watch.overlaps(&(*at..at + bytes.len() as u64)));
        watches.iter().copied().find(|watch| watch.kind != WatchKind::Read && is_written(watch))
    }

    /// Does the same to a tracee that stands at its position.
    pub fn repeat(&self, tracee: &mut Tracee) -> Result<()> {
        if digest(tracee.registers) != self.before {
            return Err(Error::Diverged);
        }
        self.repeat_on_memory(tracee)?;
        if let Event::Switch { to, has_ended } = self.event {
            tracee.switch_to(to, has_ended)?;
        }
        self.born.iter().for_each(|(number, context)| tracee.add_thread(*number, context.clone()));
        self.extended_state.iter().try_for_each(|state| tracee.set_extended_state(state))?;
        self.conclude(tracee);
        Ok(())
    }

    pub(crate) fn repeat_on_memory(&self, tracee: &mut Tracee) -> Result<()> {
        self.mapping.iter().try_for_each(|mapping| mapping.repeat(tracee))?;
        self.refreshed.iter().chain(&self.writes).try_for_each(|(address, bytes)| tracee.write(*address, bytes))
    }

    pub(crate) fn conclude(&self, tracee: &mut Tracee) {
        tracee.registers = self.registers;
        tracee.position += 1;
        if self.removes_code {
            tracee.code_epoch = tracee.position;
        }
    }
}

impl Remapping {
    fn repeat(&self, tracee: &mut Tracee) -> Result<()> {
        let mut arguments = self.arguments;
        if let Some(file) = &self.file {
            tracee.write(PATH, format!("/proc/{}/fd/{}\0", std::process::id(), file.as_raw_fd()).as_bytes())?;
            arguments[4] = tracee.require("open a mapped file", libc::SYS_open, &[PATH])?;
        }
        tracee.require("repeat a mapping", self.number, &arguments)?;
        if self.file.is_some() {
            tracee.inject(libc::SYS_close, &[arguments[4]])?;
        }
        Ok(())
    }
}
