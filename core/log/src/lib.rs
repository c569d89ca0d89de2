//! The log file and its edits. Plain data: nothing here touches a process.

mod bytes;
mod call_edit;
mod check;
mod edit;
mod entry;
mod fault;
mod file;
mod path;
mod privacy;
mod scalar;
pub mod storage;
mod text;
mod version1;
mod witness;

pub use bytes::*;
pub use call_edit::*;
pub use check::Check;
pub use edit::*;
pub use entry::*;
pub use fault::*;
pub use file::*;
pub use path::*;
pub use privacy::*;
pub use scalar::*;
pub use text::harmless;
pub use witness::*;
