//! The public calls around an edited one: what the agent knows of their functions, and what it notes of them.

use core::cell::Cell;

/// How many functions can be hooked.
pub const MAX_CALLEES: usize = 16384;
/// A longer run notes only its first calls.
pub const MAX_JOURNAL_ENTRIES: usize = 8192;
/// How many calls one mutant can insert, change or leave out.
pub const MAX_CALL_EDITS: usize = 16;
/// How many streams of one call can be edited.
pub const MAX_STREAMS: usize = 4;
/// Set in the id of a hook in one of the caller's functions that may be a read callback.
pub const READER_HOOK: u64 = 0x4000_0000;
/// The size of the table in which the real run marks each address that a public call has been passed.
pub const PASSED_BITS: usize = 1 << 18;

/// The bit for an address in that table.
pub const fn passed_bit(address: u64) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % PASSED_BITS
}

/// A hooked function. Its arguments are counted by the six registers for integers and pointers.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct Callee {
    /// The id of its hook.
    pub hook: u32,
    /// The size of its arguments on the stack.
    pub stack_bytes: u32,
    /// How much the journal keeps of what each argument points to.
    pub image_bytes: [u16; 6],
    /// A bit for each argument that is a pointer, and for each that points to a struct.
    pub pointers: u8,
    /// See `pointers`.
    pub objects: u8,
    /// For a read callback: the argument that is its buffer, and how many after that give the size when multiplied.
    pub buffer: u8,
    /// See `buffer`.
    pub factors: u8,
}

/// What a read callback returns.
pub mod returns {
    /// How many bytes it has delivered.
    pub const BYTES: u64 = 1;
    /// As `fread` does.
    pub const ITEMS: u64 = 2;
    /// Always the same.
    pub const FIXED: u64 = 3;
}

/// Where the contents of an edited stream go.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(inside), derive(zerocopy::IntoBytes, zerocopy::Immutable))]
pub struct StreamSetup {
    /// The hook of its callback; 0 for a file.
    pub hook: u64,
    /// One of `returns`, and the result if that is fixed.
    pub returns: u64,
    /// See `returns`.
    pub result: u64,
    /// The agent's descriptor of the file, and the offset at which the edited part starts.
    pub descriptor: u64,
    /// See `descriptor`.
    pub start: u64,
}

/// What a call edit does.
pub mod how {
    /// Inserts a call before the edited one.
    pub const BEFORE: u64 = 1;
    /// Inserts one after it.
    pub const AFTER: u64 = 2;
    /// Gives a later call other arguments.
    pub const CHANGE: u64 = 3;
    /// Leaves a call out.
    pub const SKIP: u64 = 4;
}

/// Where an argument of a call edit comes from.
pub mod source {
    /// 8 bytes
    pub const NUMBER: u64 = 1;
    /// zeros, length, bytes
    pub const BLOCK: u64 = 2;
    /// An offset in the edited call's block of arguments.
    pub const SAME: u64 = 3;
    /// 0 for the edited call, or the number of a call edit from 1.
    pub const RESULT: u64 = 4;
}

/// Who has made a call of the journal. Higher numbers are those of call edits, from 1, after `EDITED`.
pub mod made_by {
    /// The test, with no edit.
    pub const CALLER: u8 = 0;
    /// It is the edited call.
    pub const EDITED: u8 = 1;
}

/// Part of `Journal::images`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Image {
    /// Its offset there.
    pub start: u32,
    /// In bytes.
    pub length: u32,
}

/// One public call, or one call of a read callback.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct JournalEntry {
    /// The id of the function's hook.
    pub hook: u32,
    /// One of `made_by`.
    pub made_by: u8,
    /// 0 if the run has ended inside it.
    pub has_returned: u8,
    /// Whether `Journal::watched` had been freed when it began.
    pub watched_was_freed: u8,
    /// Whether it has freed a struct that it was passed.
    pub has_freed_object: u8,
    /// Where it was called from.
    pub return_address: u64,
    /// The six registers for integers and pointers.
    pub arguments: [u64; 6],
    /// What it has left in rax.
    pub result: u64,
    /// What each argument pointed to when it began.
    pub before: [Image; 6],
    /// The same when it returned.
    pub after: [Image; 6],
}

/// The calls of one run.
#[repr(C)]
pub struct Journal {
    /// 0 while nothing is to be noted.
    pub is_noting: Cell<u32>,
    /// How many entries are in use.
    pub count: Cell<u32>,
    /// How much of `images` is.
    pub image_bytes: Cell<u32>,
    /// An address of which each entry tells whether it had been freed.
    pub watched: Cell<u64>,
    /// In the order in which the calls began.
    pub entries: [Cell<JournalEntry>; MAX_JOURNAL_ENTRIES],
    /// The bytes that the entries refer to.
    pub images: [Cell<u8>; 4 << 20],
}
