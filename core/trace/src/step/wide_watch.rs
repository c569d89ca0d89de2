//! Watchpoints that the debug registers cannot hold. Their pages are protected, and each fault there is looked at.

use std::ops::Range;

use nix::sys::signal::Signal;
use retake_agent::protocol::PAGE;
use retake_process::Result;
use retake_process::remote::read_mappings;

use super::{End, Halt, Stepper, Tracee, Traps, WatchKind};

/// Pages, with their protection as the program has it and as a watch needs it.
struct Fence {
    pages: Range<u64>,
    protections: [i32; 2],
}

fn fences(tracee: &Tracee, traps: &Traps) -> Result<Vec<Fence>> {
    let mut fences = Vec::new();
    for mapping in read_mappings(tracee.pid)? {
        for watch in traps.watches.iter().filter(|watch| watch.overlaps(&mapping.addresses)) {
            let end = watch.address.saturating_add(watch.length).min(mapping.addresses.end).next_multiple_of(PAGE);
            let closed = if watch.kind == WatchKind::Write { mapping.protection & !libc::PROT_WRITE } else { 0 };
            let pages = (watch.address / PAGE * PAGE).max(mapping.addresses.start)..end;
            fences.push(Fence { pages, protections: [mapping.protection, closed] });
        }
    }
    // Where two share a page, the stricter comes last.
    fences.sort_by_key(|fence| std::cmp::Reverse(fence.protections[1]));
    Ok(fences)
}

fn set(tracee: &mut Tracee, fences: &[Fence], is_closed: bool) -> Result<()> {
    fences.iter().try_for_each(|Fence { pages, protections }| {
        let arguments = [pages.start, pages.end - pages.start, protections[usize::from(is_closed)] as u64];
        tracee.require("set a watchpoint", libc::SYS_mprotect, &arguments).map(drop)
    })
}

impl Stepper {
    pub(super) fn run_with_wide_watches(&mut self, tracee: &mut Tracee, limit: u64, traps: &Traps) -> Result<Halt> {
        /// Each fault takes a while, and the user may want to stop.
        const MOST_FAULTS: usize = 4096;
        let (fences, unwatched) = (fences(tracee, traps)?, Traps { watches: Vec::new(), ..traps.clone() });
        for _ in 0..MOST_FAULTS {
            set(tracee, &fences, true)?;
            let halt = self.run_in_copies(tracee, limit, &unwatched);
            set(tracee, &fences, false)?;
            match halt? {
                Halt::End(End::Signal { signal: Signal::SIGSEGV, address })
                    if fences.iter().any(|fence| fence.pages.contains(&address)) => {}
                halt => return Ok(halt),
            }
            let accesses = self.accesses_at(tracee, tracee.registers.rip).unwrap_or_default();
            let hit = traps.watches.iter().find(|watch| accesses.iter().any(|access| access.hits(watch)));
            match (self.run_in_copies(tracee, tracee.position + 1, &unwatched)?, hit) {
                (Halt::Limit | Halt::Breakpoint, Some(watch)) => return Ok(Halt::Watch(*watch)),
                (Halt::Limit, None) => {}
                (halt, _) => return Ok(halt),
            }
        }
        Ok(Halt::Limit)
    }
}
