//! The controller's side of a target's calls. Each folder uses only those before it: `intercept`, `apply`, `call`.

pub mod apply;
pub mod call;
pub mod intercept;
mod scalars;

pub use retake_system::{ApplyError, Error, Fate, Result, confine, launch, remote};
