//! How a call ended, and where.

use std::hash::{DefaultHasher, Hash, Hasher};

use nix::sys::signal::Signal;
use retake_agent::protocol::{
    ending, {self},
};

use crate::call::Snapshot;
use crate::remote::{Access, AddressSpace, Cause, Memory, Stop};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It returned, left by `longjmp`, or called `exit`.
    Survived,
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
        let result = self.shared.arena.execution(case).0;
        let stop = Stop::read(result.ending, &self.shared.arena.shared().batch.stops[case], self.memory())?;
        // A test that asserts the real call's result has found no bug when an edited call gives another.
        let unit = |address: u64| {
            self.space.module_at(address).and_then(|loaded| Some((loaded.bias, loaded.function_at(address)?.unit)))
        };
        let is_callers = || {
            stop.frames
                .iter()
                .find_map(|&frame| unit(frame))
                .is_some_and(|own| Some(own) == unit(self.return_address - 1))
        };
        let is_assertion = result.has_returned != 0
            && matches!(stop.cause, Cause::Signal { signal: Signal::SIGABRT, .. })
            && is_callers();
        (!is_assertion).then_some(stop)
    }
}

impl Stop {
    fn read(code: u8, stop: &protocol::StopRecord, memory: Memory) -> Option<Self> {
        let cause = match code {
            ending::ASAN => Cause::Asan(memory.string(stop.description.get(), 64)),
            ending::UBSAN => Cause::Ubsan,
            ending::SIGNAL => signal_cause(stop),
            ending::OUT_OF_BLOCKS => Cause::OutOfBlocks,
            ending::OUT_OF_TIME => Cause::OutOfTime,
            _ => return None,
        };
        Some(Self {
            cause,
            frames: stop.frames.iter().take(stop.frame_count.get() as usize).map(|frame| frame.get()).collect(),
        })
    }

    pub fn is_hang(&self) -> bool {
        matches!(self.cause, Cause::OutOfBlocks | Cause::OutOfTime)
    }

    /// Equal for stops that would end in one bucket, and cheap: it tells a known crash without a report.
    pub fn signature(&self, space: &AddressSpace) -> u64 {
        const FRAMES: usize = 3;
        let in_call = self.frames.iter().map(|&frame| (frame, space.module_at(frame)));
        let in_call = in_call.take_while(|(_, loaded)| !loaded.is_some_and(|loaded| loaded.is_agent));
        let own =
            in_call.filter_map(|(frame, loaded)| Some((loaded?.file_address(frame), loaded?.function_at(frame)?)));
        let mut hasher = DefaultHasher::new();
        match &self.cause {
            // Where a loop or a recursion happens to be stopped says nothing.
            Cause::OutOfBlocks | Cause::OutOfTime => own.map(|(_, function)| &function.name).next().hash(&mut hasher),
            Cause::StackOverflow { .. } => own.skip(FRAMES).map(|(_, function)| &function.name).min().hash(&mut hasher),
            Cause::Asan(kind) => (kind, own.map(|(frame, _)| frame).take(FRAMES).collect::<Vec<_>>()).hash(&mut hasher),
            Cause::Signal { signal, .. } => {
                (signal, own.map(|(frame, _)| frame).take(FRAMES).collect::<Vec<_>>()).hash(&mut hasher)
            }
            Cause::Ubsan | Cause::Leak => own.map(|(frame, _)| frame).next().hash(&mut hasher),
        }
        self.is_hang().hash(&mut hasher);
        hasher.finish()
    }
}

fn signal_cause(stop: &protocol::StopRecord) -> Cause {
    let access = match stop.fault_code.get() {
        u64::MAX => None,
        code if code & 0x10 != 0 => Some(Access::Execute),
        code if code & 0x2 != 0 => Some(Access::Write),
        _ => Some(Access::Read),
    };
    let signal = Signal::try_from(stop.signal.get() as i32).unwrap_or(Signal::SIGSEGV);
    Cause::of_signal(signal, stop.fault_address.get(), access, stop.registers.get()[retake_program::STACK_POINTER])
}
