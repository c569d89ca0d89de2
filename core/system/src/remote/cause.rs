//! Why a thread has stopped, and where.

use iced_x86::{Instruction, InstructionInfoFactory, OpAccess, UsedMemory};
use nix::sys::signal::Signal;
use retake_program::code::decode;

use super::{Registers, SignalInfo};
use crate::Result;

/// What was done with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// It was read.
    Read,
    /// It was written.
    Write,
    /// It was jumped to.
    Execute,
}

/// What ASan says of an error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BadAccess {
    /// Its name for it, such as `heap-buffer-overflow`.
    pub kind: String,
    /// The first byte that is forbidden, or 0.
    pub address: u64,
    /// `None` for an error that is no access, such as a bad `free`.
    pub access: Option<Access>,
    /// Where the nearest heap block was allocated, and freed; innermost first.
    pub allocated: Vec<u64>,
    /// See `allocated`.
    pub freed: Vec<u64>,
    /// For an overrun of a local variable, the function that has it.
    pub frame_owner: Option<u64>,
}

/// Why a thread has stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    /// AddressSanitizer objects.
    Asan(Box<BadAccess>),
    /// UndefinedBehaviorSanitizer does.
    Ubsan,
    /// A block has become unreachable.
    Leak,
    /// A branch or a result has depended on memory that nothing had written.
    Uninitialised {
        /// Where that was allocated, innermost first. Empty if it is on the stack.
        allocated: Vec<u64>,
    },
    /// An index is outside its array.
    OutOfBounds {
        /// Its value.
        index: i64,
        /// The array's type, as the compiler spells it.
        array: String,
    },
    /// A fatal signal.
    Signal {
        /// Which.
        signal: Signal,
        /// The address that came with it.
        address: u64,
        /// For a page fault, what was tried.
        access: Option<Access>,
    },
    /// The stack is full.
    StackOverflow {
        /// The address beyond its end.
        address: u64,
    },
    /// It has used up its budget of basic blocks.
    OutOfBlocks,
    /// The clock has stopped it.
    OutOfTime,
}

/// Why a thread has stopped, and where.
#[derive(Clone, Debug)]
pub struct Stop {
    /// Why.
    pub cause: Cause,
    /// Innermost first. Each address lies inside the instruction that was running or calling.
    pub frames: Vec<u64>,
}

impl Cause {
    /// The kernel tells the address of a fault but not the kind of access, which the instruction shows.
    pub fn of_fault(info: SignalInfo, registers: &Registers, instruction: &[u8]) -> Result<Self> {
        let (signal, code, address) = (Signal::try_from(info.number())?, info.code(), info.address());
        let at = registers.rip;
        let mut factory = InstructionInfoFactory::new();
        let mut writes = |instruction: Instruction| {
            let is_there = |used: &&UsedMemory| {
                used.virtual_address(0, |register, _, _| registers.in_address(register))
                    .is_some_and(|start| address.wrapping_sub(start) < 64)
            };
            factory
                .info(&instruction)
                .used_memory()
                .iter()
                .filter(is_there)
                .any(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
        };
        let is_page_fault = matches!(signal, Signal::SIGSEGV | Signal::SIGBUS) && code > 0 && code != libc::SI_KERNEL;
        let access = is_page_fault.then(|| match decode(instruction, at).next() {
            _ if address == at => Access::Execute,
            Some(instruction) if writes(instruction) => Access::Write,
            _ => Access::Read,
        });
        Ok(Self::of_signal(signal, address, access, registers.rsp))
    }

    /// Tells the end of the stack from other faults.
    pub fn of_signal(signal: Signal, address: u64, access: Option<Access>, stack_pointer: u64) -> Self {
        /// A fault this near the stack pointer is the end of the stack; ASan draws the same line.
        const STACK_REACH: std::ops::Range<i64> = -4096..0xffff;
        let near_stack = STACK_REACH.contains(&(address.wrapping_sub(stack_pointer) as i64));
        if near_stack && matches!(access, Some(Access::Read | Access::Write)) {
            return Self::StackOverflow { address };
        }
        Self::Signal { signal, address, access }
    }
}

impl Stop {
    /// Whether the call only failed to finish.
    pub fn is_hang(&self) -> bool {
        matches!(self.cause, Cause::OutOfBlocks | Cause::OutOfTime)
    }
}
