//! How a call ended, and where.

use nix::sys::signal::Signal;
use retake_agent::protocol::{HEAP_FRAMES, HookSlot, StopRecord, WRITE_FAULT, ending};
use retake_contract::Side;
use retake_program::{FileAddr, Type, code};

use super::Snapshot;
use crate::remote::{Access, BadAccess, Cause, Stop};

/// How a call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It returned, left by `longjmp`, or called `exit`.
    Survived,
    /// A sanitizer or a signal stopped it.
    Crashed,
    /// It used up its blocks or its time.
    Unfinished,
    /// The edits do not fit the program's memory.
    Misfit,
    /// Its process died without a word, as when the kernel runs out of memory or a sanitizer gives up.
    Lost,
}

impl Ending {
    pub(crate) fn from_code(code: u8) -> Self {
        match code {
            ending::RETURNED | ending::EXITED => Self::Survived,
            ending::SIGNAL..=ending::OUT_OF_BOUNDS => Self::Crashed,
            ending::OUT_OF_BLOCKS | ending::OUT_OF_TIME => Self::Unfinished,
            ending::MISFIT => Self::Misfit,
            _ => Self::Lost,
        }
    }
}

impl Snapshot {
    /// Where a case that crashed or did not finish was stopped.
    pub(crate) fn stop(&self, case: usize) -> Option<Stop> {
        let result = self.job.arena.execution(case).0;
        let record = &self.job.arena.shared().batch.stops[case];
        let mut stop = read(result.ending, record)?;
        if let (Cause::Uninitialised { .. }, Some(top)) = (&stop.cause, stop.frames.first_mut()) {
            *top = self.last_comparison(record.fault_address.get(), *top).unwrap_or(*top);
        }
        // A test that asserts the real call's result has found no bug when an edited call gives another.
        let is_callers = || stop.frames.iter().find_map(|&frame| self.sides.side_at(frame)) == Some(Side::Caller);
        let is_assertion = result.is_elsewhere != 0
            && matches!(stop.cause, Cause::Signal { signal: Signal::SIGABRT, .. })
            && is_callers();
        let is_excused = match &stop.cause {
            Cause::OutOfBounds { index, array } => is_callers() || (*index > 0 && self.is_trailing(array, &stop)),
            // A test may pass a block that it has not filled, or lose one of its own.
            Cause::Uninitialised { allocated } => is_callers() || self.is_callers_block(allocated),
            Cause::Leak => self.is_callers_block(&stop.frames) && self.entry.call().is_some(),
            _ => is_assertion,
        };
        (!is_excused).then_some(stop)
    }

    /// A block from an allocator that the caller has given the library is still the library's.
    fn is_callers_block(&self, allocated: &[u64]) -> bool {
        let mut sides = allocated.iter().filter_map(|&frame| self.sides.side_at(frame)).peekable();
        self.entry.call().is_some() && sides.peek().is_some() && sides.all(|side| side == Side::Caller)
    }

    /// A run is stopped after the branch that it has taken differently. This is where the block before that compares.
    fn last_comparison(&self, block: u64, stopped: u64) -> Option<u64> {
        let loaded = self.space.module_at(block)?;
        if loaded.function_at(block)?.entry() != loaded.function_at(stopped)?.entry() {
            return None;
        }
        let hooks = loaded.module.hooks?;
        let slot = |slot: HookSlot| hooks.0 + slot.offset();
        let start = loaded.file_address(block);
        let calls =
            code::decode(loaded.module.bytes_at(start)?, start.0).take(256).filter(|found| found.is_call_near());
        let own = calls.take_while(|call| call.near_branch_target() != slot(HookSlot::Block));
        let is_comparison = |target| (slot(HookSlot::Compare1)..=slot(HookSlot::Switch)).contains(&target);
        let last = own.filter(|call| is_comparison(call.near_branch_target())).last();
        Some(last.map_or(block, |call| loaded.placed(FileAddr(call.ip()))))
    }

    /// Whether a struct ends with such an array, which may then be longer than it says. Only clang before 16 checks
    /// those. gcc spells an array with a blank, and so never matches.
    fn is_trailing(&self, array: &str, stop: &Stop) -> bool {
        let debug = stop.frames.first().and_then(|&frame| self.space.module_at(frame)?.module.user_debug_info());
        debug.is_some_and(|debug| {
            let last_members = debug.types.all().filter_map(|ty| match ty {
                Type::Record(record) => record.members.last(),
                _ => None,
            });
            let mut arrays = last_members.filter(|member| matches!(debug.types.plain(member.ty), Type::Array { .. }));
            arrays.any(|member| debug.types.name(member.ty).replace(" [", "[") == array.trim_start_matches("const "))
        })
    }
}

fn read(code: u8, record: &StopRecord) -> Option<Stop> {
    const EXECUTE_FAULT: u64 = 0x10;
    let address = record.fault_address.get();
    let access = match record.fault_code.get() {
        u64::MAX => None,
        code if code & EXECUTE_FAULT != 0 => Some(Access::Execute),
        code if code & WRITE_FAULT != 0 => Some(Access::Write),
        _ => Some(Access::Read),
    };
    let stack = |frames: [u64; HEAP_FRAMES]| frames.into_iter().take_while(|&frame| frame != 0).collect();
    let description = String::from_utf8_lossy(&record.description.get()).trim_end_matches('\0').to_owned();
    let cause = match code {
        ending::ASAN => Cause::Asan(Box::new(BadAccess {
            kind: description,
            address,
            access,
            allocated: stack(record.allocated.get()),
            freed: stack(record.freed.get()),
            frame_owner: Some(record.frame_owner.get()).filter(|&function| function != 0),
        })),
        ending::UBSAN => Cause::Ubsan,
        ending::UNINITIALISED => Cause::Uninitialised { allocated: stack(record.allocated.get()) },
        ending::LEAK => Cause::Leak,
        ending::OUT_OF_BOUNDS => Cause::OutOfBounds { index: address as i64, array: description.replace('\'', "") },
        ending::SIGNAL => {
            let signal = Signal::try_from(record.signal.get() as i32).unwrap_or(Signal::SIGSEGV);
            Cause::of_signal(signal, address, access, record.registers.get()[retake_program::STACK_POINTER])
        }
        ending::OUT_OF_BLOCKS => Cause::OutOfBlocks,
        ending::OUT_OF_TIME => Cause::OutOfTime,
        _ => return None,
    };
    Some(Stop {
        cause,
        frames: record.frames.iter().take(record.frame_count.get() as usize).map(|frame| frame.get()).collect(),
    })
}
