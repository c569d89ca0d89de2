//! What travels over the socket, and the records of the running program that the controller reads.

/// Holds the name of the controller's abstract socket.
pub const SOCKET_VARIABLE: &str = "RETAKE_SOCKET";
/// Appended to that name for the socket on which new copies of a process report.
pub const COPY_SUFFIX: u8 = b'+';

/// One event or command.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::FromBytes, zerocopy::Immutable))]
pub struct Message {
    /// One of `event` or `command`.
    pub kind: u64,
    /// What goes with that.
    pub words: [u64; 7],
}

/// From the agent. After each one it obeys commands until `RESUME`.
pub mod event {
    /// A process has started.
    pub const STARTED: u64 = 1;
    /// A hook was reached: its id, the address of the `Registers`, the return address, the count at that site.
    pub const HOOK: u64 = 2;
    /// This process is the copy that `COPY` asked for.
    pub const COPIED: u64 = 3;
    /// A command is done: its result.
    pub const DONE: u64 = 4;
    /// A single call has ended, and its result is in shared memory.
    pub const STOPPED: u64 = 5;
    /// For a transcript, a public call begins: its hook, the addresses of its `Registers` and of its arguments on the
    /// stack, and who has made it. In the real run, the answer is the size of those arguments, if its return is wanted.
    pub const ENTERED: u64 = 6;
    /// That call has returned: its result.
    pub const LEFT: u64 = 7;
}

/// From the controller.
pub mod command {
    /// Go on. After a hook: the count at which this call site reports again.
    pub const RESUME: u64 = 1;
    /// Number and six arguments.
    pub const SYSCALL: u64 = 2;
    /// Address and six arguments.
    pub const CALL: u64 = 3;
    /// Address and length; the bytes follow.
    pub const WRITE: u64 = 4;
    /// Fork a copy that the program cannot see.
    pub const COPY: u64 = 5;
    /// Leave the program's stack for good, and move the socket to the given descriptor.
    pub const PARK: u64 = 6;
}

/// The hook in the dynamic loader, which reports every time.
pub const LOADER_HOOK: u64 = 0x7fff_fff0;
/// The hook in `longjmp`, which never reports.
pub const LONGJMP_HOOK: u64 = 0x7fff_fff1;

/// The hook in `getenv`, which never reports.
pub const GETENV_HOOK: u64 = 0x7fff_fff2;
/// The room for the names that the program has asked `getenv` for.
pub const VARIABLE_NAME_BYTES: usize = 8192;

/// The processor at a function's entry.
#[repr(C, align(16))]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::FromBytes, zerocopy::Immutable))]
pub struct Registers {
    /// In DWARF's order: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8 to r15.
    pub general: [u64; 16],
    /// As `fxsave` writes it.
    pub floating: [u64; 64],
}

impl Registers {
    /// The index of the first argument.
    pub const RDI: usize = 5;
    /// The index of the stack pointer.
    pub const RSP: usize = 7;
    /// rdi, rsi, rdx, rcx, r8, r9
    pub const ARGUMENTS: [usize; 6] = [5, 4, 1, 2, 8, 9];
    /// The size of the struct, in words.
    pub const WORDS: usize = 80;

    /// The index, among all words of the struct, of the low half of an xmm register.
    pub const fn xmm_word(register: usize) -> usize {
        16 + 20 + 2 * register
    }
}

/// How many call sites can be counted.
pub const MAX_CALL_SITES: usize = 1 << 14;

/// How often one hook was reached from one return address.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::FromBytes, zerocopy::Immutable))]
pub struct CallSite {
    /// Where the call returns to.
    pub return_address: u64,
    /// The id of the hook.
    pub hook: u64,
    /// The calls so far.
    pub count: u64,
    /// The count at which the agent tells the controller again.
    pub next_report: u64,
}

/// Names a process by descent: the controller's number for its root, then which child it was at each fork.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::FromBytes, zerocopy::Immutable))]
pub struct Lineage {
    /// Which of the programs that the command has started.
    pub root: u32,
    /// How many children this process has had.
    pub forks: u32,
    /// How many of `steps` are in use.
    pub depth: u32,
    /// The oldest ancestor's first.
    pub steps: [u32; 13],
}
