//! Captured values, their contracts, edits, and the log file. Plain data: nothing here touches a process.

mod edit;
mod fault;
mod file;
mod path;
mod scalar;
pub mod storage;
mod text;

pub use edit::*;
pub use fault::*;
pub use file::*;
pub use path::*;
pub use scalar::*;
pub use text::harmless;
