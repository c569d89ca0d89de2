//! How a call ended, and where.

use nix::sys::signal::Signal;
use retake_agent::protocol::{HEAP_FRAMES, StopRecord, WRITE_FAULT, ending};
use retake_contract::Side;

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
    /// Its process died without a word, as when the kernel runs out of memory.
    Lost,
}

impl Ending {
    pub(crate) fn from_code(code: u8) -> Self {
        match code {
            ending::RETURNED | ending::EXITED => Self::Survived,
            ending::SIGNAL | ending::ASAN | ending::UBSAN => Self::Crashed,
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
        let stop = read(result.ending, &self.job.arena.shared().batch.stops[case])?;
        // A test that asserts the real call's result has found no bug when an edited call gives another.
        let is_callers = || stop.frames.iter().find_map(|&frame| self.sides.side_at(frame)) == Some(Side::Caller);
        let is_assertion = result.is_elsewhere != 0
            && matches!(stop.cause, Cause::Signal { signal: Signal::SIGABRT, .. })
            && is_callers();
        (!is_assertion).then_some(stop)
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
    let cause = match code {
        ending::ASAN => Cause::Asan(Box::new(BadAccess {
            kind: String::from_utf8_lossy(&record.description.get()).trim_end_matches('\0').into(),
            address,
            access,
            allocated: stack(record.allocated.get()),
            freed: stack(record.freed.get()),
            frame_owner: Some(record.frame_owner.get()).filter(|&function| function != 0),
        })),
        ending::UBSAN => Cause::Ubsan,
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
