//! One session over a timeline, with three faces: a REPL, a server for gdb and lldb, and an adapter for editors.

pub mod dap;
mod diverge;
mod earlier;
mod edits;
pub mod explain;
mod expression;
mod flip;
mod machine_code;
mod motion;
mod points;
mod queries;
mod questions;
pub mod repl;
pub mod server;
mod session;
mod view;

pub use session::{GoOn, Session};
