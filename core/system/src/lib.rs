//! Other processes as the operating system shows them. Nothing here knows of calls or contracts.
//! Each folder uses only those before it: `remote`, `launch`, `confine`.

pub mod confine;
mod error;
pub mod launch;
pub mod remote;

pub use error::{ApplyError, Error, Fate, Result};
