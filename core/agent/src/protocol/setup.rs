//! What the controller tells a snapshot about itself, once.

use super::{Callee, FaultSetup, FileSetup, MAX_CALLEES, MAX_STREAMS, Registers, StreamSetup};

pub const MAX_ARGUMENT_BYTES: usize = 1 << 20;
pub const MAX_REGIONS: usize = 16384;
pub const MAX_BREAKPOINTS: usize = 1 << 21;
pub const MAX_PROBES: usize = 4096;
pub const MAX_SYSCALLS: usize = 512;
/// The signals that the agent handles itself have lower numbers than this.
pub const FAULT_SIGNALS: usize = 32;

/// The handler, the flags, the restorer and the mask.
pub type SignalAction = [u64; 4];

#[repr(C)]
pub struct Setup {
    pub call: CallSetup,
    pub files: FileSetup,
    /// The program's own handlers of those signals.
    pub handlers: [SignalAction; FAULT_SIGNALS],
    /// The index of the map of what this function's calls have covered.
    pub map: u64,
    /// Sorted by hook.
    pub callees: List<Callee, MAX_CALLEES>,
    pub streams: List<StreamSetup, MAX_STREAMS>,
    /// The real string functions, behind the agent's that log their operands.
    pub string_functions: [u64; 8],
    /// Sorted.
    pub probes: List<u64, MAX_PROBES>,
    pub faults: FaultSetup,
    pub rules: [SyscallRule; MAX_SYSCALLS],
    /// Room for what a remote system call points to.
    pub scratch: [u8; 16384],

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
    /// The `memset` that a sanitizer checks.
    pub memset: u64,
    /// The id of the function's hook.
    pub own_hook: u64,
    pub asan: AsanFunctions,
    /// The distance from the thread pointer to the area that the kernel writes on every signal.
    pub rseq_offset: i64,
    pub stack_bytes: u64,
    pub has_avx2: u64,
    pub move_count: u64,
    /// Six general and sixteen halves of vector registers. One more entry leaves the struct with no padding.
    pub moves: [RegisterMove; 23],
}

/// The addresses of ASan's functions that describe an error; all 0 without ASan.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct AsanFunctions {
    pub description: u64,
    pub address: u64,
    pub is_write: u64,
    pub access_size: u64,
    pub allocation_stack: u64,
    pub free_stack: u64,
    pub locate: u64,
    /// Keeps `CallSetup` free of padding.
    pub unused: u64,
}

/// Eight bytes of the argument block that belong in a word of `Registers`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct RegisterMove {
    pub offset: u32,
    pub word: u32,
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
    /// retake does not know it, so neither does the kernel as the call sees it.
    Unknown,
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
    /// Returns a new descriptor, or writes two to its output.
    MakeDescriptor,
    MakePair,
    Duplicate,
    Open,
    Close,
    CloseRange,
    ReadPath,
    MakePath,
    RemovePath,
    Rename,
    Link,
    /// Changes the size, the permissions, the owner or the times of a path, or of an open file.
    ChangePath,
    ChangeOpenFile,
    EnterFolder,
    CurrentFolder,
    Socket,
    Connect,
    Send,
    Receive,
    Prctl,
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
    /// The arguments that are paths, or `NONE`.
    pub paths: [u8; 2],
    /// Whether a folder's descriptor comes before each.
    pub takes_folders: u8,
    /// Whether it follows a link at the end of its path, unless its flags say otherwise.
    pub follows_link: u8,
    /// The argument that holds those flags, or `NONE`.
    pub flags: u8,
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
