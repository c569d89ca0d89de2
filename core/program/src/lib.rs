//! What a binary says of itself: ELF, DWARF types, calling convention, lines and control flow.
//!
//! Its addresses are [`FileAddr`]s. So are those in the instructions that it decodes from a file, though iced has them
//! as plain numbers.

pub mod abi;
mod address;
mod assumed;
pub mod code;
mod cxx;
mod debug_info;
mod declare;
mod digest;
mod error_exits;
mod error_manager;
mod function;
mod lines;
mod link_line;
mod location;
mod module;
mod near_names;
mod read_types;
mod separate_debug;
mod spelling;
mod types;
mod unwind;
mod variables;

pub use address::{Bias, FileAddr};
pub use cxx::{Contents, Spelling, bare_name, is_called};
pub use debug_info::{DebugInfo, Global, SourceFrame, Unit};
pub use digest::Digests;
pub use function::{Function, Obstacle, Parameter};
pub use lines::{LineRow, LineTable};
pub use link_line::{LINK_COMMAND_SECTION, LINK_LINE_SECTION, LinkCommand};
pub use location::{FrameState, Storage};
pub use module::{LoaderNeeds, Module, ModuleError, Segment, Symbol};
pub use near_names::near_names;
pub use types::*;
pub use unwind::{Caller, FrameRegisters, PRESERVED, PROGRAM_COUNTER, STACK_POINTER};
pub use variables::Variable;

/// How DWARF sections are held in memory.
pub type Reader = gimli::EndianRcSlice<gimli::LittleEndian>;
pub use declare::{Declarations, STANDARD_HEADERS};
pub use error_exits::{ErrorExit, error_exits};
pub use module::Relocation;

/// The function through which `retake cc -fsanitize=fuzzer` has a harness called.
pub const HARNESS_ENTRY: &str = "retake_harness";
