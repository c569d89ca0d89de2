//! Tells a variable's earlier value from what was left in its memory before its first assignment.

use retake_process::Result;
use retake_trace::step::{Traps, Watch, WatchKind};
use retake_trace::timeline::{Arrival, Direction};

use crate::Session;
use crate::machine_code::{Holder, value_inputs};
use crate::view::frame_holding;

/// One activation of a function of the user's.
struct Call {
    /// The function's first instruction.
    entry: u64,
    /// The stack pointer there.
    stack: u64,
}

impl Session {
    /// Whether `before`, which the next instruction replaces with `after`, is a value of the variable's own.
    pub(super) fn has_had_value(&mut self, holder: Holder, before: &str, after: &str) -> Result<bool> {
        let Holder::Memory { address, length } = holder else { return Ok(false) };
        let registers = self.timeline.tracee().registers;
        if self.next_instruction().is_some_and(|next| value_inputs(&next, registers).contains(&holder)) {
            return Ok(true);
        }
        if let Some(call) = self.call_that_owns(address) {
            return self.is_used_since(&call, Watch { address, length, kind: WatchKind::Access });
        }
        // Off the stack, a leftover is an allocator's fill or link: a large number, which a counter seldom drops from.
        let is_small = |text: &str| text.parse::<i128>().map(|number| number.abs() < 1 << 24);
        Ok((is_small(before), is_small(after)) != (Ok(false), Ok(true)))
    }

    /// A read counts too, since a log's history starts only after its call's parameters have been stored.
    fn is_used_since(&mut self, call: &Call, local: Watch) -> Result<bool> {
        let (position, traps) = (self.timeline.position(), Traps { watches: vec![local], ..Traps::at([call.entry]) });
        let arrival =
            self.timeline.resume(Direction::Backwards, &traps, &|tracee, _| tracee.registers.rsp == call.stack)?;
        self.timeline.seek(position)?;
        Ok(matches!(arrival, Arrival::Watch(_)))
    }

    /// `None` unless the address is in the stack frame of a function of the user's.
    fn call_that_owns(&self, address: u64) -> Option<Call> {
        let (tracee, space) = (self.timeline.tracee(), self.timeline.space());
        let (_, frame) = frame_holding(tracee, &space, address)?;
        let loaded = frame.loaded?;
        let entry = loaded.function_at(frame.address)?.entry()?;
        // Only the return address lies between the frame's address and the stack pointer at the entry.
        Some(Call { entry: loaded.placed(entry), stack: frame.frame_address - 8 })
    }
}
