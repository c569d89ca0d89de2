//! The controller's side of a target. Each folder uses only those before it:
//! `remote`, `launch`, `confine`, `intercept`, `apply`, `call`.

pub mod apply;
pub mod call;
pub mod confine;
mod error;
pub mod intercept;
pub mod launch;
pub mod remote;

pub use error::{ApplyError, Error, Fate, Result};
