//! Captured values, their contracts, edits, and the log file. Plain data: nothing here touches a process.

mod edit;
mod expand;
mod fault;
mod file;
mod model;
mod mutant;
mod path;
mod scalar;
mod steering;
pub mod storage;
mod text;

pub use edit::*;
pub use expand::*;
pub use fault::*;
pub use file::*;
pub use model::*;
pub use mutant::*;
pub use path::*;
pub use scalar::*;
pub use steering::*;
pub use text::harmless;
