//! What the controller tells a snapshot about itself, once.

use super::{Callee, FaultSetup, FileSetup, MAX_CALLEES, MAX_STREAMS, Registers, StreamSetup};

/// The room for a call's arguments.
pub const MAX_ARGUMENT_BYTES: usize = 1 << 20;
/// How many mappings rewinding can look after.
pub const MAX_REGIONS: usize = 16384;
/// How many blocks can have a breakpoint.
pub const MAX_BREAKPOINTS: usize = 1 << 21;
/// How many places can be probed on the way to targets.
pub const MAX_PROBES: usize = 4096;
/// How many segments of code can have idle calls taken out.
pub const MAX_COUNTING_CODE: usize = 32;
/// No system call has a number this high.
pub const MAX_SYSCALLS: usize = 512;
/// The signals that the agent handles itself have lower numbers than this.
pub const FAULT_SIGNALS: usize = 32;

/// The handler, the flags, the restorer and the mask.
pub type SignalAction = [u64; 4];

/// All that a snapshot's agent is told.
#[repr(C)]
pub struct Setup {
    /// The call to make.
    pub call: CallSetup,
    /// All 0 unless the agent may allocate in ASan's place.
    pub allocator: Allocator,
    /// Its files.
    pub files: FileSetup,
    /// The program's own handlers of those signals.
    pub handlers: [SignalAction; FAULT_SIGNALS],
    /// The index of the map of what this function's calls have covered.
    pub map: u64,
    /// Sorted by hook.
    pub callees: List<Callee, MAX_CALLEES>,
    /// The streams that edits may replace.
    pub streams: List<StreamSetup, MAX_STREAMS>,
    /// The real string functions, behind the agent's that log their operands.
    pub string_functions: [u64; 8],
    /// The code that calls the compiler's callbacks, if the agent may change it.
    pub counting_code: List<Region, MAX_COUNTING_CODE>,
    /// Sorted.
    pub probes: List<u64, MAX_PROBES>,
    /// What can be made to fail.
    pub faults: FaultSetup,
    /// By the number of the system call.
    pub rules: [SyscallRule; MAX_SYSCALLS],
    /// Room for what a remote system call points to.
    pub scratch: [u8; 16384],

    /// The memory to rewind.
    pub regions: List<Region, MAX_REGIONS>,
    /// The stack arguments as the callee sees them, then those that travel in registers.
    pub arguments: List<u8, MAX_ARGUMENT_BYTES>,
    /// Sorted by address.
    pub breakpoints: List<Breakpoint, MAX_BREAKPOINTS>,
}

/// A vector with room for `N` items and no pointer, which both sides lay out alike.
#[repr(C)]
pub struct List<T, const N: usize> {
    /// How many are in use.
    pub count: u64,
    /// The room.
    pub items: [T; N],
}

impl<T, const N: usize> List<T, N> {
    /// Those that are in use.
    pub fn as_slice(&self) -> &[T] {
        &self.items[..self.count as usize]
    }
}

/// How to make the edited call.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct CallSetup {
    /// As they were at its entry.
    pub registers: Registers,
    /// Where it starts.
    pub function: u64,
    /// The user's hook, which is called in place of the function when there are edits; or 0.
    pub hook: u64,
    /// 1 if the caller goes on afterwards.
    pub until_exit: u64,
    /// 1 if what is edited is the program's input.
    pub edits_input: u64,
    /// In a static program, which has no unwinder that the agent could use: where the user's code starts and ends.
    pub static_code: [u64; 2],
    /// The allocator that the program uses.
    pub malloc: u64,
    /// The same for C++.
    pub operator_new: u64,
    /// 1 if the function is `main`.
    pub is_whole_program: u64,
    /// The `memset` that a sanitizer checks.
    pub memset: u64,
    /// The id of the function's hook.
    pub own_hook: u64,
    /// How to ask ASan about an error.
    pub asan: AsanFunctions,
    /// The distance from the thread pointer to the area that the kernel writes on every signal.
    pub rseq_offset: i64,
    /// How much of the argument block goes on the stack.
    pub stack_bytes: u64,
    /// How much of the stack below the call may be filled.
    pub free_stack_bytes: u64,
    /// 1 if its result is an integer or a pointer.
    pub returns_number: u32,
    /// 1 if a result of -1 keeps a run out of the corpus.
    pub may_reject: u32,
    /// 1 if the agent may use those instructions.
    pub has_avx2: u64,
    /// How many of `moves` are in use.
    pub move_count: u64,
    /// Six general and sixteen halves of vector registers. One more entry leaves the struct with no padding.
    pub moves: [RegisterMove; 23],
}

/// The ways into ASan's own allocator, past the stubs that lead to the agent's.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "each is named after its function")]
pub struct Allocator {
    pub malloc: u64,
    pub calloc: u64,
    pub realloc: u64,
    pub strdup: u64,
    pub usable_size: u64,
    pub free: u64,
    pub new: u64,
    pub new_array: u64,
    pub delete: u64,
    pub delete_array: u64,
    pub delete_sized: u64,
    pub delete_array_sized: u64,
}

/// The addresses of ASan's functions that describe an error; all 0 without ASan.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct AsanFunctions {
    /// Gives the kind of error.
    pub description: u64,
    /// Gives the address that was accessed.
    pub address: u64,
    /// Tells a write from a read.
    pub is_write: u64,
    /// Gives the size of the access.
    pub access_size: u64,
    /// Gives where a block was allocated.
    pub allocation_stack: u64,
    /// Gives where it was freed.
    pub free_stack: u64,
    /// Gives the object that an address belongs to.
    pub locate: u64,
    /// No function, but the variable that says whether local variables are kept off the stack.
    pub uses_fake_stack: u64,
}

/// Eight bytes of the argument block that belong in a word of `Registers`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct RegisterMove {
    /// Where they are in the block.
    pub offset: u32,
    /// The index of the word.
    pub word: u32,
}

/// Memory that rewinding looks after. With no protection, it is address space that ASan's allocator reserved.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Region {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// As `mprotect` takes it.
    pub protection: u64,
}

/// A trap that notes the first arrival at a block or a line.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Breakpoint {
    /// Where it is.
    pub address: u64,
    /// The same for one block in every snapshot.
    pub id: u32,
    /// The byte that it has replaced.
    pub original: u32,
}

/// What the agent does with a system call that the filter hands it.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub enum Action {
    /// retake does not know it, so neither does the kernel as the call sees it.
    Unknown,
    /// Fails with `EPERM`, and is noted in the result.
    Refuse,
    /// Has no effect outside the memory in `SyscallRule::output`.
    Pass,
    /// Reports success and does nothing.
    Skip,
    /// Changes the process in a way that only a fork takes back.
    ForkOnly,
    /// Moves the offset of the descriptor in the first argument, or writes to it.
    UseDescriptor,
    /// Reads into the buffers of an array of `iovec`.
    ReadVector,
    /// Returns a new descriptor, or writes two to its output.
    MakeDescriptor,
    /// See `MakeDescriptor`.
    MakePair,
    /// `dup` and its kin.
    Duplicate,
    /// Opens a path, which for writing gives a private copy.
    Open,
    /// Closes a descriptor, unless it is retake's.
    Close,
    /// The same for many.
    CloseRange,
    /// Only looks at a path.
    ReadPath,
    /// Makes a folder, a node or a symbolic link.
    MakePath,
    /// Removes a file or a folder.
    RemovePath,
    /// Moves one.
    Rename,
    /// Makes a hard link.
    Link,
    /// Changes the size, the permissions, the owner or the times of a path, or of an open file.
    ChangePath,
    /// See `ChangePath`.
    ChangeOpenFile,
    /// Changes the working directory.
    EnterFolder,
    /// Asks for it.
    CurrentFolder,
    /// Makes a socket.
    Socket,
    /// Gives a socket an address or a peer.
    Connect,
    /// Sends on a socket.
    Send,
    /// Receives from one.
    Receive,
    /// `prctl`, judged by its operation.
    Prctl,
    /// `ioctl`, judged by its request.
    Ioctl,
    /// `fcntl`, judged by its command.
    Fcntl,
    /// `mmap`, which counts against the memory budget.
    Map,
    /// `munmap`
    Unmap,
    /// `mremap`
    Remap,
    /// `brk`
    Break,
    /// `mprotect`
    Protect,
    /// `madvise`
    Advise,
    /// Blocks signals, but never the agent's.
    SignalMask,
    /// Sets a handler. The agent keeps its own in front.
    SignalHandler,
    /// Sets the stack for handlers.
    SignalStack,
    /// Reads or sets resource limits.
    Limits,
    /// Starts a thread or a process.
    Clone,
    /// Sends a signal.
    Kill,
    /// Ends the thread or the process, and so the call.
    Exit,
}

/// How one system call is confined.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct SyscallRule {
    /// What is done with it.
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
    /// There is no such argument.
    pub const NONE: u8 = 0xff;
    /// The most that the kernel writes to an output with no size.
    pub const STRUCT_BYTES: u64 = 512;
}

/// The signal with which the controller ends a call that has run out of wall time: SIGSTKFLT, which Linux never
/// sends.
pub const OVERDUE_SIGNAL: i32 = 16;
