//! The memory that the controller shares with its snapshots. Only one of them runs at a time.

use core::cell::Cell;
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::{Evidence, Journal, LookedUp, MAX_BREAKPOINTS, MAX_PROBES, Visits};

/// How many edges one map tells apart.
pub const MAP_SIZE: usize = 1 << 16;
/// How many maps there are.
pub const MAX_MAPS: usize = 1024;
/// Runs that go on beyond the edited call share this map: much of a test is the same, wherever it is entered.
pub const FOLLOWING_MAP: usize = MAX_MAPS - 1;
/// How many comparisons of checksums can be watched at once.
pub const MAX_WATCHED_SITES: usize = 4;
/// The room for ASan's name for an error.
pub const DESCRIPTION_BYTES: usize = 48;
/// How many mutants one batch can have.
pub const MAX_CASES: usize = 512;
/// The room for the operations of one batch.
pub const MAX_OP_BYTES: usize = 32 << 20;
/// The room for the results of a harness's own mutator.
pub const MAILBOX_BYTES: usize = 8 << 20;
/// Under a smaller budget of memory than this, one mapping may take only a share of it.
pub const ROOMY_MEMORY: u64 = 256 << 20;
/// That share is one part in so many.
pub const LARGEST_MAPPING_SHARE: u64 = 16;
/// How much of a crash's stack is kept.
pub const MAX_FRAMES: usize = 64;
/// So many frames are kept of where a block was allocated or freed.
pub const HEAP_FRAMES: usize = 8;
/// In the code of a fault: the access was a write.
pub const WRITE_FAULT: u64 = 2;
/// How many comparisons one run can log.
pub const MAX_COMPARISONS: usize = 2048;
/// How much of each operand is logged.
pub const OPERAND_BYTES: usize = 64;

/// What lies at `SHARED_ADDRESS`.
#[repr(C)]
pub struct Shared {
    /// The current call's coverage.
    pub trace: Trace,
    /// The cases, and their results.
    pub batch: Batch,
    /// The operands that have been logged.
    pub comparisons: Comparisons,
    /// What could have been made to fail.
    pub visits: Visits,
    /// The files that have been used.
    pub looked_up: LookedUp,
    /// The public calls that have been made.
    pub journal: Journal,
    /// For the check that is running.
    pub evidence: Evidence,
    /// Where a harness's own mutator finds its orders, and leaves its results.
    pub mailbox: [Cell<u8>; MAILBOX_BYTES],
    /// The coverage of all calls so far.
    pub seen: Seen,
}

/// What the current call has executed.
#[repr(C)]
pub struct Trace {
    /// The call hangs once this is negative.
    pub blocks_left: Cell<i64>,
    /// Makes an edge with the next block.
    pub previous_block: Cell<u32>,
    /// How many of `touched` are in use.
    pub touched_count: Cell<u32>,
    /// `touched_count` of the last call that ended.
    pub last_touched_count: Cell<u32>,
    /// 1 to log some comparisons of each site, 2 to log all.
    pub log_comparisons: Cell<u32>,
    /// The indices at which `hits` is not zero, so that nothing has to scan the map.
    pub touched: [Cell<u16>; MAP_SIZE],
    /// How often each edge has been taken.
    pub hits: [Cell<u8>; MAP_SIZE],
}

/// What all calls so far have executed.
#[repr(C)]
pub struct Seen {
    /// How many edges have been taken.
    pub edges: Cell<u32>,
    /// How many breakpoints have been reached.
    pub breakpoints: Cell<u32>,
    /// For each edge, whether any function's calls have taken it.
    pub by_any: [Cell<u8>; MAP_SIZE],
    /// For each breakpoint, whether it has been reached.
    pub breakpoint_ids: [Cell<u8>; MAX_BREAKPOINTS],
    /// Each fuzzed function has its own map, or an inner one would take the credit for what an outer one reaches later.
    pub edges_in_map: [Cell<u32>; MAX_MAPS],
    /// For each edge, a bit for each class of hit count.
    pub maps: [[Cell<u8>; MAP_SIZE]; MAX_MAPS],
}

/// Mutants that run one after the other, with no word to the controller.
#[repr(C)]
pub struct Batch {
    /// The case that is running or will run next.
    pub next: AtomicU32,
    /// The case before which it stops.
    pub end: AtomicU32,
    /// The process that runs it, if that is a child of the snapshot.
    pub child: AtomicU32,
    /// Counts calls, so that the controller can tell one that is stuck.
    pub serial: AtomicU64,
    /// The serial number of a call that has run out of wall time.
    pub overdue: AtomicU64,
    /// How many blocks each may run.
    pub block_budget: Cell<u64>,
    /// How many bytes each may map.
    pub memory_budget: Cell<u64>,
    /// How many frames of a crash are wanted.
    pub frame_limit: Cell<u64>,
    /// Whether the agent may allocate in ASan's place.
    pub may_use_own_heap: Cell<u64>,
    /// 1 to note which probes are passed.
    pub is_probing: Cell<u64>,
    /// Whether what calls cover counts as seen. An experiment must leave that for the search to find.
    pub remembers_coverage: Cell<u64>,
    /// How many names in the scratch folder the current call has used.
    pub scratch_files: Cell<u32>,
    /// The furthest offset to which a call has read its standard input.
    pub furthest_read: Cell<u64>,
    /// For each probe, whether it was.
    pub probe_hits: [Cell<u8>; MAX_PROBES],
    /// The operations of case `n` lie between `starts[n]` and `starts[n + 1]`.
    pub starts: [Cell<u32>; MAX_CASES + 1],
    /// How each case has ended.
    pub results: [Cell<CaseResult>; MAX_CASES],
    /// Where each was stopped, if it was.
    pub stops: [StopRecord; MAX_CASES],
    /// The edits of all cases, as `op` describes them.
    pub ops: [Cell<u8>; MAX_OP_BYTES],
}

/// How a call ended.
pub mod ending {
    /// The process died without a word.
    pub const LOST: u8 = 0;
    /// It ran to its end.
    pub const RETURNED: u8 = 1;
    /// It called `exit`.
    pub const EXITED: u8 = 2;
    /// A fatal signal came.
    pub const SIGNAL: u8 = 3;
    /// AddressSanitizer objected.
    pub const ASAN: u8 = 4;
    /// UndefinedBehaviorSanitizer did.
    pub const UBSAN: u8 = 5;
    /// Its path or result has depended on memory that nothing had written.
    pub const UNINITIALISED: u8 = 6;
    /// It has left a block unreachable.
    pub const LEAK: u8 = 7;
    /// An index was outside its array.
    pub const OUT_OF_BOUNDS: u8 = 8;
    /// It used up its budget of blocks.
    pub const OUT_OF_BLOCKS: u8 = 9;
    /// The clock stopped it.
    pub const OUT_OF_TIME: u8 = 10;
    /// It did something that rewinding cannot take back.
    pub const NEEDS_FORK: u8 = 11;
    /// The edits do not fit the program's memory.
    pub const MISFIT: u8 = 12;
    /// Only ASan's own allocator can tell what has happened. The agent runs it again, so the controller never sees this.
    pub const NEEDS_MALLOC: u8 = 13;
}

/// What one case has done.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct CaseResult {
    /// One of `ending`.
    pub ending: u8,
    /// Whether it has covered anything new.
    pub new_coverage: u8,
    /// Whether the scratch folder holds something that only the controller can remove.
    pub left_scratch: u8,
    /// The low byte of the function's result, or of the argument of `exit`.
    pub status: u8,
    /// Whether the edited call is over, or has not begun because an inserted one runs.
    pub is_elsewhere: u8,
    /// Whether it has left `errno` at `ENOMEM`, as an allocation does that the sanitizer finds too large.
    pub lacked_memory: u8,
    /// How many of its faults have happened.
    pub faults: u8,
    /// Whether an index was outside its array.
    pub has_bad_index: u8,
    /// Whether it has had to run again with ASan's allocator.
    pub ran_twice: u8,
    /// One more than the number of the first system call that was refused, or 0.
    pub refused: u16,
    /// A hash of the edges and their classes of hit count.
    pub path: u32,
    /// How much memory it has mapped.
    pub mapped_pages: u32,
    /// How much the agent has allocated for it.
    pub heap_bytes: u32,
    /// How many blocks it has run.
    pub blocks: u64,
}

/// Where a call that did not return was stopped.
#[repr(C)]
pub struct StopRecord {
    /// The number of the signal, if one came.
    pub signal: Cell<u64>,
    /// The address that could not be used.
    pub fault_address: Cell<u64>,
    /// The processor's error code for a page fault, and its like for a bad access that ASan has seen;
    /// `u64::MAX` for any other cause.
    pub fault_code: Cell<u64>,
    /// The general registers and the program counter at a signal, by DWARF's numbers.
    pub registers: Cell<[u64; 17]>,
    /// ASan's name for the error, padded with zeros.
    pub description: Cell<[u8; DESCRIPTION_BYTES]>,
    /// Where the block of an ASan error was allocated and freed; 0 past the last frame.
    pub allocated: Cell<[u64; HEAP_FRAMES]>,
    /// See `allocated`.
    pub freed: Cell<[u64; HEAP_FRAMES]>,
    /// For an overrun of a local variable, the function that has it.
    pub frame_owner: Cell<u64>,
    /// The start and the size of the object that ASan takes the address to belong to; 0 if none.
    pub object: Cell<[u64; 2]>,
    /// If an edit has made that object: which of the case's blocks it is, from 1.
    pub made_block: Cell<u64>,
    /// How many of `frames` are in use.
    pub frame_count: Cell<u64>,
    /// Innermost first. Each address lies inside the instruction that was running or calling.
    pub frames: [Cell<u64>; MAX_FRAMES],
}

/// What comparisons have shown of their operands.
#[repr(C)]
pub struct Comparisons {
    /// How many entries are in use.
    pub count: Cell<u32>,
    /// How many entries each comparing instruction has had, by hash, so that one loop cannot fill the log.
    pub per_site: [Cell<u8>; 4096],
    /// Operand pairs that are in the log, by hash.
    pub known: [Cell<u32>; 4096],
    /// In the order of time.
    pub entries: [Cell<Comparison>; MAX_COMPARISONS],
    /// For each comparing instruction, by hash, the sum of the hashes of its operands.
    pub sums: [Cell<u32>; 4096],
    /// The instructions that compare checksums.
    pub watched: [Cell<u64>; MAX_WATCHED_SITES],
    /// For each case, the first comparison there that has failed; its site is 0 if none has.
    pub mismatches: [Cell<Comparison>; MAX_CASES],
}

/// What `Trace::log_comparisons` asks for.
pub mod logging {
    /// Nothing is logged.
    pub const OFF: u32 = 0;
    /// A few entries for each comparing instruction.
    pub const RATIONED: u32 = 1;
    /// Every comparison, as long as there is room.
    pub const EVERY_ONE: u32 = 2;
    /// Only `Comparisons::sums`.
    pub const SUMS: u32 = 3;
    /// Only `Comparisons::mismatches`.
    pub const WATCHED: u32 = 4;
}

/// What a comparison's operands are.
pub mod operand {
    /// Little-endian integers.
    pub const INTEGER: u8 = 0;
    /// Floating-point numbers.
    pub const FLOAT: u8 = 1;
    /// Memory or strings.
    pub const BYTES: u8 = 2;
}

/// One logged comparison.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Comparison {
    /// The instruction that has made it.
    pub site: u64,
    /// One of `operand`.
    pub kind: u8,
    /// How much of each operand is in use.
    pub lengths: [u8; 2],
    /// What was compared.
    pub operands: [[u8; OPERAND_BYTES]; 2],
}

/// Spreads the blocks over a map.
pub const BLOCK_MIXER: u32 = 0x9e37_79b1;

/// The index in a map of the edge between two blocks. Each is named by how far behind the block hook its call of that
/// returns, which no load address changes.
pub const fn edge_between(from: u64, to: u64) -> u16 {
    ((from as u32).wrapping_mul(BLOCK_MIXER) >> 17 ^ (to as u32).wrapping_mul(BLOCK_MIXER) >> 16) as u16
}
