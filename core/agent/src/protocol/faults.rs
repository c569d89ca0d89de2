//! What the agent needs to make calls fail, and what it notes of the calls that could have.

use core::cell::Cell;

use super::List;

/// The hook of the failing function at index `n` has the id `FAULT_HOOK + n`.
pub const FAULT_HOOK: u64 = 0x7fff_0000;
/// How many functions can be made to fail.
pub const MAX_FAILING: usize = 96;
/// How many ranges of the user's code there can be.
pub const MAX_OWNERS: usize = 1 << 18;
/// How many error exits can be forced.
pub const MAX_EXITS: usize = 1 << 15;
/// How many arrivals one run can note.
pub const MAX_VISITS: usize = 8192;
/// How many callers tell one fault point from another.
pub const CONTEXT_FRAMES: usize = 6;
/// In place of an error number: do half of the work.
pub const SHORT: u32 = 0;

/// Stands for a function's name in a point's key.
pub fn name_hash(name: &[u8]) -> u64 {
    name.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| extend_key(hash, byte.into()))
}

/// A point's key is the hash of what fails, extended by that of each function on its stack.
pub fn extend_key(key: u64, hash: u64) -> u64 {
    (key ^ hash).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
}

/// What can be made to fail in one snapshot.
#[repr(C)]
pub struct FaultSetup {
    /// Where the calling thread's `errno` is.
    pub errno_address: u64,
    /// 1 to look for unreachable blocks at the end.
    pub finds_leaks: u64,
    /// The functions that can fail.
    pub failing: List<Failing, MAX_FAILING>,
    /// The user's code, sorted. Only its calls fail, and only its functions are context.
    pub owners: List<Owner, MAX_OWNERS>,
    /// Sorted.
    pub exits: List<ErrorExit, MAX_EXITS>,
    /// Global data, which keeps a block from counting as leaked.
    pub roots: List<Owner, 256>,
}

/// A range of addresses.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Owner {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// The `name_hash` of its function, or 0.
    pub hash: u64,
}

/// What a function does to the heap.
pub mod heap {
    /// It neither allocates nor frees.
    pub const NOTHING: u64 = 0;
    /// The size is the first argument, the product of two, or the second; or the block holds no pointers.
    pub const MALLOC: u64 = 1;
    /// See `MALLOC`.
    pub const CALLOC: u64 = 2;
    /// See `MALLOC`.
    pub const REALLOC: u64 = 3;
    /// See `MALLOC`.
    pub const STRDUP: u64 = 4;
    /// It frees its first argument.
    pub const FREE: u64 = 5;
}

/// A function of the C library that can be made to fail.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Failing {
    /// Its entry.
    pub address: u64,
    /// The `name_hash` of its name.
    pub hash: u64,
    /// What it returns when it fails.
    pub result: u64,
    /// Which argument, from 1, is a `FILE` whose error flag is set, and which is the count to halve; or 0.
    pub stream: u64,
    /// See `stream`.
    pub count: u64,
    /// One of `heap`.
    pub heap: u64,
}

/// A conditional branch, of which one way leads only to an error.
#[repr(C)]
#[derive(Clone, Copy)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct ErrorExit {
    /// Where the branch is.
    pub address: u64,
    /// Stands for it in a point's key.
    pub hash: u64,
    /// Where it leads if its condition holds.
    pub taken: u64,
    /// Where it leads otherwise.
    pub not_taken: u64,
    /// Which of those two is the error.
    pub to_error: u64,
    /// As in the low four bits of its opcode.
    pub condition: u32,
    /// The byte that the trap has replaced.
    pub original: u32,
}

/// One arrival at something that could fail.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Visit {
    /// An index into `failing`, or `MAX_FAILING` plus one into `exits`.
    pub subject: u32,
    /// How many times the run has come to this point.
    pub occurrence: u32,
    /// Whether it was made to fail.
    pub has_failed: u32,
    /// Whether it allocated a block that nothing points to at the end.
    pub has_leaked: u32,
    /// Each inside a call; 0 past the last.
    pub frames: [u64; CONTEXT_FRAMES],
}

/// The arrivals of one run.
#[repr(C)]
pub struct Visits {
    /// 0 while nothing is to be noted.
    pub is_noting: Cell<u32>,
    /// How many entries are in use.
    pub count: Cell<u32>,
    /// In the order of time.
    pub entries: [Cell<Visit>; MAX_VISITS],
}
