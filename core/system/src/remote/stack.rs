//! Walks the stack of a stopped tracee.

use retake_program::{Bias, FrameRegisters, FrameState, PROGRAM_COUNTER, STACK_POINTER};

use crate::remote::{AddressSpace, CoreFile, FloatRegisters, Loaded, Memory, Traced};

/// The System V ABI lets a function use so many bytes below the stack pointer.
pub const RED_ZONE: u64 = 128;

/// Where the words of a stack are read.
#[derive(Clone, Copy)]
pub enum Stack<'a> {
    /// In a process.
    Live(Memory),
    /// In what a process has left.
    Dumped(&'a CoreFile),
}

impl Stack<'_> {
    fn read(self, address: u64, length: usize) -> Vec<u8> {
        match self {
            Self::Live(memory) => memory.read(address, length),
            Self::Dumped(core) => core.read(address, length),
        }
    }
}

/// One activation of a function.
#[derive(Clone)]
pub struct Frame<'a> {
    /// As far as they can be restored.
    pub registers: FrameRegisters,
    /// Inside the instruction that is next, or that made the call.
    pub address: u64,
    /// Grows towards the callers, and so tells two activations of one function apart.
    pub frame_address: u64,
    /// The module that has its code.
    pub loaded: Option<&'a Loaded>,
    memory: Stack<'a>,
    /// Only the innermost frame has these.
    vectors: Option<&'a Traced>,
}

impl Frame<'_> {
    /// For a caller, the address that is returned to.
    pub fn program_counter(&self) -> u64 {
        self.registers[PROGRAM_COUNTER].unwrap_or(0)
    }

    /// Whether it is in code that the user's debug info describes.
    pub fn is_users(&self) -> bool {
        self.loaded.is_some_and(|loaded| loaded.function_at(self.address).is_some())
    }
}

/// The value of an xmm register.
pub fn vector_register(registers: &FloatRegisters, index: usize) -> Option<u128> {
    registers[160..416].as_chunks().0.get(index).map(|&bytes| u128::from_le_bytes(bytes))
}

impl FrameState for Frame<'_> {
    fn register(&self, number: u16) -> Option<u128> {
        match self.registers.get(usize::from(number)) {
            Some(general) => general.map(u128::from),
            None => vector_register(&self.vectors?.float_registers().ok()?, usize::from(number) - self.registers.len()),
        }
    }

    fn read(&self, address: u64, length: usize) -> Vec<u8> {
        self.memory.read(address, length)
    }

    fn frame_address(&self) -> Option<u64> {
        Some(self.frame_address)
    }

    fn bias(&self) -> Bias {
        self.loaded.map(|loaded| loaded.bias).unwrap_or_default()
    }
}

/// Innermost first. Each is unwound only when it is asked for.
pub fn frames<'a>(tracee: &'a Traced, space: &'a AddressSpace) -> impl Iterator<Item = Frame<'a>> {
    frames_from(tracee.registers.for_unwinding(), Stack::Live(tracee.memory()), Some(tracee), space)
}

/// The same from any registers. Only with `tracee` are the vector registers known.
pub fn frames_from<'a>(
    first: FrameRegisters,
    memory: Stack<'a>,
    mut tracee: Option<&'a Traced>,
    space: &'a AddressSpace,
) -> impl Iterator<Item = Frame<'a>> {
    let mut next = Some((first, true));
    std::iter::from_fn(move || {
        let (registers, is_exact) = next.take()?;
        let address = registers[PROGRAM_COUNTER]?.wrapping_sub(u64::from(!is_exact));
        let stack = registers[STACK_POINTER]?;
        let loaded = space.module_at(address);
        let vectors = tracee.take();
        let mut frame = Frame { registers, address, frame_address: stack.wrapping_add(8), loaded, memory, vectors };
        match loaded.and_then(|loaded| loaded.module.caller(loaded.file_address(address), &frame)) {
            Some(caller) => {
                frame.frame_address = caller.frame_address;
                // A smashed stack can lead in a circle.
                next = (caller.frame_address > stack || caller.was_interrupted)
                    .then_some((caller.registers, caller.was_interrupted));
            }
            // A stub, or the target of a bad pointer, has only just been called.
            None if registers == first => {
                let mut caller = registers;
                caller[PROGRAM_COUNTER] = memory.read(stack, 8).first_chunk().copied().map(u64::from_le_bytes);
                caller[STACK_POINTER] = Some(frame.frame_address);
                next = Some((caller, false));
            }
            None => {}
        }
        Some(frame)
    })
}
