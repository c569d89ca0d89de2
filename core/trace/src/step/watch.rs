//! Watchpoints, in the processor's four debug registers.

use std::mem::offset_of;
use std::ops::Range;

use nix::sys::ptrace;

use super::Tracee;
use retake_process::{Error, Result};

const REGISTERS: usize = 4;
const STATUS: usize = 6;
const CONTROL: usize = 7;

/// Which accesses a watch stops at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchKind {
    /// Writes.
    Write,
    /// Reads.
    Read,
    /// Both.
    Access,
}

/// Memory at whose use a run stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watch {
    /// Where it starts.
    pub address: u64,
    /// In bytes.
    pub length: u64,
    /// Which accesses count.
    pub kind: WatchKind,
}

impl Watch {
    /// Whether it has any of these bytes.
    pub fn overlaps(&self, addresses: &Range<u64>) -> bool {
        addresses.start < self.address.saturating_add(self.length) && self.address < addresses.end
    }

    /// A debug register covers 1, 2, 4 or 8 bytes, aligned to their number.
    fn pieces(&self) -> impl Iterator<Item = (u64, u64)> {
        let mut at = self.address;
        let end = self.address.saturating_add(self.length);
        std::iter::from_fn(move || {
            let size = [8, 4, 2, 1].into_iter().find(|&size| at.is_multiple_of(size) && size <= end - at)?;
            at += size;
            Some((at - size, size))
        })
    }

    /// Whether the processor can watch all of these at once.
    pub fn fit(watches: &[Self]) -> bool {
        const USER_MEMORY_END: u64 = (1 << 47) - 4096;
        watches.iter().all(|watch| watch.length > 0 && watch.address.saturating_add(watch.length) <= USER_MEMORY_END)
            && watches.iter().flat_map(Self::pieces).nth(REGISTERS).is_none()
    }
}

fn debug_register(index: usize) -> ptrace::AddressType {
    (offset_of!(libc::user, u_debugreg) + 8 * index) as _
}

impl Tracee {
    pub(crate) fn set_watches(&mut self, watches: &[Watch]) -> Result<()> {
        if self.watches == watches {
            return Ok(());
        }
        let set = |index, value: u64| {
            let outcome = ptrace::write_user(self.pid, debug_register(index), value as _);
            outcome.map_err(|cause| Error::Remote { action: "set a watchpoint", cause })
        };
        set(CONTROL, 0)?;
        let pieces = watches.iter().flat_map(|watch| watch.pieces().map(|piece| (piece, watch.kind)));
        let mut control = 0;
        for (index, ((address, size), kind)) in pieces.take(REGISTERS).enumerate() {
            set(index, address)?;
            // The processor cannot watch for reads alone.
            let access = if kind == WatchKind::Write { 0b01 } else { 0b11 };
            let size = [0b00, 0b01, 0b11, 0b10][size.ilog2() as usize];
            control |= 1 << (2 * index) | (access | size << 2) << (16 + 4 * index);
        }
        set(CONTROL, control)?;
        self.watches = watches.to_vec();
        Ok(())
    }

    /// The watches that have just been hit.
    pub(super) fn hit_watches(&self) -> Result<Vec<Watch>> {
        let status = ptrace::read_user(self.pid, debug_register(STATUS))?;
        let owners = self.watches.iter().flat_map(|watch| watch.pieces().map(move |_| *watch)).take(REGISTERS);
        Ok(owners.enumerate().filter(|(index, _)| status >> index & 1 != 0).map(|(_, watch)| watch).collect())
    }
}
