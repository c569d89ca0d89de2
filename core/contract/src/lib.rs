//! What may be changed in a call, and what a crash then means. Nothing here touches a process.

pub mod config;
mod model;
mod sides;

pub use model::*;
pub use sides::*;
