//! What the agent needs to give a call files of its own.

use core::cell::Cell;

use super::List;

/// The agent's end of the link in a parked process: out of the way of `open`, and below the usual limit of 1024.
pub const SOCKET_DESCRIPTOR: u64 = 1000;
/// The descriptor of the file that holds the input, where that is what is edited.
pub const INPUT_DESCRIPTOR: u64 = 1001;
/// How many inherited descriptors can get private twins.
pub const MAX_DESCRIPTORS: usize = 256;
/// How many system calls a list of steps can have.
pub const MAX_STEPS: usize = 4096;
/// How much those can point to.
pub const MAX_STEP_DATA_BYTES: usize = 4 << 20;
/// How many paths can mean other files.
pub const MAX_VIEWS: usize = 256;
/// The largest file that a call can write, or of which it gets a copy.
pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// Paths end in a NUL, and have no final slash.
#[repr(C)]
pub struct FileSetup {
    /// The folder for the files that calls make or change.
    pub scratch: [u8; 1024],
    /// Where standard input stands at the call; `u64::MAX` if it is no file.
    pub input_offset: u64,
    /// Whether standard output or error is a file or a pipe that the program reads back.
    pub keeps_output: u64,
    /// The descriptors that are retake's.
    pub reserved: List<u64, { 2 * MAX_DESCRIPTORS + 2 }>,
    /// Puts back the contents, offsets and flags of inherited files, which live in the kernel.
    pub reset: List<Step, MAX_STEPS>,
    /// Makes anew the pipes, socket pairs and counters that the program has all ends of.
    pub open_channels: List<Step, MAX_STEPS>,
    /// What the steps point to.
    pub step_data: [u8; MAX_STEP_DATA_BYTES],
    /// The paths that mean other files.
    pub views: List<View, MAX_VIEWS>,
}

/// A system call that the agent makes for the controller.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Step {
    /// The number of the system call.
    pub number: u64,
    /// Its arguments.
    pub arguments: [u64; 6],
}

/// A path that means another file to every call of a snapshot.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct View {
    /// What the call asks for.
    pub path: [u8; 1024],
    /// Empty if the path is to be missing.
    pub real: [u8; 1024],
    /// Whether the call may change that file, because `reset` puts it back.
    pub is_private: u64,
}

/// The paths that calls have looked up.
#[repr(C)]
pub struct LookedUp {
    /// 0 while nothing is to be noted.
    pub is_noting: Cell<u32>,
    /// How much of `text` is in use.
    pub length: Cell<u32>,
    /// For each inherited descriptor, bits of `READ` and `MAPPED`.
    pub descriptors: [Cell<u8>; 1024],
    /// Each ends in a NUL.
    pub text: [Cell<u8>; 64 << 10],
}

impl LookedUp {
    /// The call has read from it.
    pub const READ: u8 = 1;
    /// The call has mapped it.
    pub const MAPPED: u8 = 2;
}
