//! What the world outside did to the process at one instruction, and how to do the same to another copy of it.

use retake_process::remote::Registers;
use retake_process::{Error, Result};

use super::{Tracee, Watch, WatchKind};

/// What the world outside did to the process at one instruction.
pub struct Effect {
    pub(super) registers: Registers,
    pub(super) extended_state: Option<Vec<u8>>,
    /// A system call that changes the mappings in the same way, with nothing outside involved.
    pub(super) mapping: Option<(i64, [u64; 6])>,
    pub(super) writes: Vec<(u64, Vec<u8>)>,
    /// Whether it maps or unmaps code.
    pub changes_code: bool,
    /// What it added to standard output or error.
    pub output: Vec<u8>,
}

impl Effect {
    /// How much memory it takes to keep.
    pub fn size(&self) -> usize {
        let writes: usize = self.writes.iter().map(|(_, bytes)| bytes.len() + 32).sum();
        size_of::<Self>() + writes + self.output.len() + self.extended_state.as_ref().map_or(0, Vec::len)
    }

    /// The first of the watches that it writes to.
    pub fn hits(&self, watches: &[Watch]) -> Option<Watch> {
        let is_written =
            |watch: &Watch| self.writes.iter().any(|(at, bytes)| watch.overlaps(&(*at..at + bytes.len() as u64)));
        watches.iter().copied().find(|watch| watch.kind != WatchKind::Read && is_written(watch))
    }

    /// Does the same to a tracee that stands before that instruction.
    pub fn repeat(&self, tracee: &mut Tracee) -> Result<()> {
        if let Some((number, arguments)) = &self.mapping
            && let error @ -4095..0 = tracee.inject(*number, arguments)?
        {
            return Err(Error::Remote { action: "repeat a mapping", cause: nix::Error::from_raw(-error as i32) });
        }
        self.writes.iter().try_for_each(|(address, bytes)| tracee.write(*address, bytes))?;
        self.extended_state.iter().try_for_each(|state| tracee.set_extended_state(state))?;
        self.conclude(tracee);
        Ok(())
    }

    pub(super) fn conclude(&self, tracee: &mut Tracee) {
        tracee.registers = self.registers;
        tracee.position += 1;
        if self.changes_code {
            tracee.code_epoch = tracee.position;
        }
    }
}
