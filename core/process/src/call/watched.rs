//! Lets the solver watch one mutant of a call that is being fuzzed, and tells it what the search has covered.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use retake_agent::protocol::{FOLLOWING_MAP, HookSlot, MAX_MAPS, SHARED_ADDRESS, Shared, edge_between};
use retake_contract::{Model, Mutant};

use super::{Executor, Limits, QUICK_FRAMES, SingleCall, Snapshot, instrument};
use crate::Result;
use crate::remote::{Memory, Registers};

/// Where a value is at the entry of a call.
pub enum Whereabouts {
    /// In the general register of this DWARF number, from this byte on.
    Register(usize, usize),
    /// At this address.
    Memory(u64),
}

impl Executor {
    /// Hands a throwaway copy of the snapshot to `watch`, with the mutant ready to run. This overwrites the stored
    /// batch. The mutant inserts no call. `None` if it does not fit.
    pub fn watch<T>(
        &self,
        model: &Model,
        mutant: &Mutant,
        limits: Limits,
        watch: impl FnOnce(SingleCall) -> Result<T>,
    ) -> Result<Option<T>> {
        let job = &self.snapshot.job;
        let snapshot = Snapshot::adopt(self.snapshot.hand_off()?, job)?;
        // The hook counts in shared memory, so a second pass over the same run would see other values.
        instrument::count_no_blocks(&snapshot.link, &snapshot.space)?;
        snapshot.link.call(snapshot.space.agent_symbol("retake_remove_seen_breakpoints")?, &[])?;
        if !self.store(0, model, mutant) {
            return Ok(None);
        }
        let batch = &job.arena.shared().batch;
        limits.apply(batch, QUICK_FRAMES);
        batch.next.store(0, Relaxed);
        let (first_entry, has_other_calls) = (snapshot.target.entry(), mutant.has_other_calls());
        let outcome = watch(SingleCall { snapshot, limits, output: None, first_entry, has_other_calls });
        job.arena.clear_trace();
        job.empty_scratch().and(outcome.map(Some))
    }
}

impl Snapshot {
    /// Whether any run in this map, or any that follows a test, has gone from one block to another. Each is named by the return address of its call of
    /// the block hook.
    pub fn has_taken_edge(&self, map: usize, blocks: [u64; 2]) -> bool {
        let [from, to] = blocks.map(|block| {
            // A library that has no hooks of its own calls the program's.
            let mut owners = self.space.module_at(block).into_iter().chain(self.space.modules.first());
            let hooks = owners.find_map(|loaded| Some(loaded.placed(loaded.module.hooks?)));
            block.wrapping_sub(hooks.unwrap_or(0) + HookSlot::Block.offset())
        });
        let (maps, edge) = (&self.job.arena.shared().seen.maps, usize::from(edge_between(from, to)));
        [map % MAX_MAPS, FOLLOWING_MAP].iter().any(|&map| maps[map][edge].get() != 0)
    }

    /// Where the operations of the first stored case are in the process. Read callbacks are answered from there.
    pub fn first_case(&self) -> Range<u64> {
        let start = SHARED_ADDRESS + std::mem::offset_of!(Shared, batch.ops) as u64;
        start..start + u64::from(self.job.arena.shared().batch.starts[1].get())
    }

    /// Follows the offsets of a place in a process that stands at the function's first instruction.
    pub fn find(&self, offsets: &[u32], registers: &Registers, memory: Memory) -> Option<Whereabouts> {
        let (&first, rest) = offsets.split_first()?;
        let mut found = if u64::from(first) < self.arguments.stack_bytes {
            Whereabouts::Memory(registers.rsp + 8 + u64::from(first))
        } else {
            let step = self.arguments.moves.iter().find(|step| (step.offset..step.offset + 8).contains(&first))?;
            // The words after the general registers hold floating-point numbers.
            Whereabouts::Register(Some(step.word as usize).filter(|&word| word < 16)?, (first - step.offset) as usize)
        };
        for &offset in rest {
            let pointer = match found {
                Whereabouts::Register(number, _) => registers.general()[number],
                Whereabouts::Memory(address) => memory.word(address)?,
            };
            found = Whereabouts::Memory(pointer.wrapping_add(offset.into()));
        }
        Some(found)
    }
}
