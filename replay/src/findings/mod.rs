//! The output folder, and what makes a crash a finding in it.

mod folder;
mod verify;

pub use folder::{Finding, FolderError, OutputFolder, logs_in};
pub use verify::{Verdict, write_beside_log};
