//! What the controller tells a snapshot about itself, once.

use super::{FaultSetup, Registers};

pub const MAX_ARGUMENT_BYTES: usize = 1 << 20;
pub const MAX_REGIONS: usize = 16384;
pub const MAX_DESCRIPTORS: usize = 1024;
pub const MAX_BREAKPOINTS: usize = 1 << 21;
pub const MAX_PROBES: usize = 4096;
/// The descriptor of the file that holds the input, where that is what is edited.
pub const INPUT_DESCRIPTOR: u64 = 1001;
pub const INPUT_PATH: &[u8] = b"/proc/self/fd/1001\0";
pub const MAX_SYSCALLS: usize = 512;

#[repr(C)]
pub struct Setup {
    pub call: CallSetup,
    pub folders: Folders,
    /// The index of the map of what this function's calls have covered.
    pub map: u64,
    /// The real string functions, behind the agent's that log their operands.
    pub string_functions: [u64; 8],
    /// Sorted.
    pub probes: List<u64, MAX_PROBES>,
    pub faults: FaultSetup,
    pub rules: [SyscallRule; MAX_SYSCALLS],
    /// Room for what a remote system call points to.
    pub scratch: [u8; 16384],
    pub descriptors: List<Descriptor, MAX_DESCRIPTORS>,
    pub regions: List<Region, MAX_REGIONS>,
    /// The stack arguments as the callee sees them, then those that travel in registers.
    pub arguments: List<u8, MAX_ARGUMENT_BYTES>,
    /// Sorted by address.
    pub breakpoints: List<Breakpoint, MAX_BREAKPOINTS>,
}

#[repr(C)]
pub struct List<T, const N: usize> {
    pub count: u64,
    pub items: [T; N],
}

impl<T, const N: usize> List<T, N> {
    pub fn as_slice(&self) -> &[T] {
        &self.items[..self.count as usize]
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct CallSetup {
    pub registers: Registers,
    pub function: u64,
    /// The user's hook, which is called in place of the function when there are edits; or 0.
    pub hook: u64,
    pub until_exit: u64,
    pub edits_input: u64,
    /// In a static program, which has no unwinder that the agent could use: where the user's code starts and ends.
    pub static_code: [u64; 2],
    pub malloc: u64,
    /// `__asan_get_report_description`, or 0 without ASan.
    pub asan_description: u64,
    pub stack_bytes: u64,
    pub has_avx2: u64,
    pub move_count: u64,
    /// Six general and sixteen halves of vector registers. One more entry leaves the struct with no padding.
    pub moves: [RegisterMove; 23],
}

/// Eight bytes of the argument block that belong in a word of `Registers`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct RegisterMove {
    pub offset: u32,
    pub word: u32,
}

/// Paths that end in NUL, with no final slash.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Folders {
    /// Where the program expects to make temporary files.
    pub temporary: [[u8; 1024]; 3],
    /// Where they really go.
    pub scratch: [u8; 1024],
    /// What `@tmp@` and `@@` stand for.
    pub own: [u8; 1024],
    pub input: [u8; 1024],
}

/// A descriptor that is put back after a call.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Descriptor {
    pub number: u64,
    pub offset: u64,
    /// For a writable file, a descriptor of its first contents; else 0.
    pub pristine: u64,
    pub size: u64,
}

/// Memory that rewinding looks after. With no protection, it is address space that ASan's allocator reserved.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Region {
    pub start: u64,
    pub end: u64,
    pub protection: u64,
}

#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Breakpoint {
    pub address: u64,
    /// The same for one block in every snapshot.
    pub id: u32,
    pub original: u32,
}

/// What the agent does with a system call that the filter hands it.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub enum Action {
    Refuse,
    /// Has no effect outside the memory in `SyscallRule::output`.
    Pass,
    /// Reports success and does nothing.
    Skip,
    /// Changes the process in a way that only a fork takes back.
    ForkOnly,
    /// Moves the offset of the descriptor in the first argument, or writes to it.
    UseDescriptor,
    ReadVector,
    Open,
    Close,
    ReadPath,
    ChangePath,
    Ioctl,
    Fcntl,
    Map,
    Unmap,
    Remap,
    Break,
    Protect,
    Advise,
    SignalMask,
    SignalHandler,
    SignalStack,
    Limits,
    Clone,
    Kill,
    Exit,
}

#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct SyscallRule {
    pub action: Action,
    /// A bit for each argument that is a path.
    pub paths: u8,
    /// The argument that points to memory which the kernel writes, or `NONE`.
    pub output: u8,
    /// The argument that holds the size of that memory, or `NONE` if it is a struct of at most `STRUCT_BYTES`.
    pub output_size: u8,
}

impl SyscallRule {
    pub const NONE: u8 = 0xff;
    pub const STRUCT_BYTES: u64 = 512;
}

/// The signal with which the controller ends a call that has run out of wall time: SIGSTKFLT, which Linux never
/// sends.
pub const OVERDUE_SIGNAL: i32 = 16;
