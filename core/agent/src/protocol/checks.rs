//! What the runs of one check leave for each other. They may be in different processes.

use core::cell::Cell;

/// So many blocks of two runs are compared.
pub const MAX_RECORDED_BLOCKS: usize = 1 << 20;

/// What a case can be examined for.
pub mod check {
    /// Values that nothing has written.
    pub const UNINITIALISED: u8 = 1;
    /// Blocks that it leaves unreachable.
    pub const LEAKS: u8 = 2;
    /// An index outside its array.
    pub const BOUNDS: u8 = 3;
}

/// What the runs of one check leave for each other.
#[repr(C)]
pub struct Evidence {
    /// How many blocks the last run has allocated.
    pub allocations: Cell<u64>,
    /// Where the unedited call allocates blocks that it leaks, by hashes of their stacks.
    pub usual_leaks: [Cell<u64>; 64],
    /// What unused stack is filled with.
    pub filling: Cell<[u8; 16]>,
    /// How many of `blocks` are in use.
    pub block_count: Cell<u64>,
    /// The low half of the address of each block that the recorded run has passed.
    pub blocks: [Cell<u32>; MAX_RECORDED_BLOCKS],
}
