//! The output folder, and what makes a crash a finding in it.

mod confirm;
mod folder;
mod recheck;
mod store;

pub use confirm::{Confirmation, Suspect};
pub use folder::{Aside, FolderError, OutputFolder, logs_in};
pub use recheck::Rechecked;
pub use store::{Finding, write_beside_log};
