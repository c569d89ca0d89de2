//! Everything that the controller and the agent must agree on. Both are compiled from these files.

mod calls;
mod checks;
mod faults;
mod files;
mod message;
mod setup;
mod shared;

pub use calls::*;
pub use checks::*;
pub use faults::*;
pub use files::*;
pub use message::*;
pub use setup::*;
pub use shared::*;

/// The size of a page.
pub const PAGE: u64 = 4096;

/// Where a snapshot keeps retake's memory. Fixed addresses let the hottest code use constants. This stretch is
/// application memory to ASan, and far from anything that the kernel or an allocator hands out.
pub const SHARED_ADDRESS: u64 = 0x2a57_3000_0000;
/// Where the `Setup` is.
pub const SETUP_ADDRESS: u64 = SHARED_ADDRESS + (128 << 20);
/// Where the agent keeps what it shares with nobody.
pub const PRIVATE_ADDRESS: u64 = SETUP_ADDRESS + (64 << 20);
/// Where the blocks are that the agent allocates for a call.
pub const HEAP_ADDRESS: u64 = PRIVATE_ADDRESS + (128 << 20);
/// The end of all four.
pub const AREA_END: u64 = HEAP_ADDRESS + (16 << 20);

/// The address of the byte in which ASan describes the eight bytes around `address`.
pub const fn shadow_of(address: u64) -> u64 {
    (address >> 3) + 0x7fff_8000
}

/// The callbacks in the `.retake_hooks` section, in order.
#[derive(Clone, Copy)]
pub enum HookSlot {
    /// A basic block begins.
    Block,
    /// A comparison of bytes.
    Compare1,
    /// One of 16-bit integers.
    Compare2,
    /// One of 32-bit integers.
    Compare4,
    /// One of 64-bit integers.
    Compare8,
    /// One of `float`s.
    CompareFloat,
    /// One of `double`s.
    CompareDouble,
    /// A `switch` statement.
    Switch,
}

impl HookSlot {
    /// Its distance from the start of the section.
    pub const fn offset(self) -> u64 {
        self as u64 * 128
    }
}

/// The flat operations that edits are lowered to. Numbers are little-endian `u32`.
///
/// A place is a count, then that many offsets. The first is into the argument block; before each later one, the
/// pointer found so far is followed.
pub mod op {
    /// place, length, bytes
    pub const WRITE: u8 = 1;
    /// place, shift, width, 8 bytes of value
    pub const BITS: u8 = 2;
    /// place, kept, period, zeros, length, bytes. Points the place at a new heap block: `kept` bytes that repeat
    /// the first `period` of the old block, then the bytes, then the zeros.
    pub const BLOCK: u8 = 3;
    /// place, place, offset. Sets the first pointer to the second plus the offset.
    pub const POINT: u8 = 4;
    /// length, bytes. They become the program's input.
    pub const INPUT: u8 = 5;
    /// 8 bytes of the hash of what fails, 8 of the point's key, the occurrence, the error.
    pub const FAULT: u8 = 6;
    /// How many more public calls the caller may make after the edited one.
    pub const FOLLOW: u8 = 7;
    /// index, length, bytes. They become the contents of that stream.
    pub const STREAM: u8 = 8;
    /// The length of the rest; `how`, the hook, an ordinal, 8 bytes of the function's address or of a skipped call's
    /// result, a count; then for each argument a word of `Registers` or of the stack behind those, and a `source`.
    pub const CALL: u8 = 9;
    /// One byte of `check`. It can only be the first operation.
    pub const CHECK: u8 = 10;
    /// As `BLOCK`, but the block comes from `operator new`.
    pub const OWNED_BLOCK: u8 = 0;
}
