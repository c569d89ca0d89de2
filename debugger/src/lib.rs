//! One session over a log's timeline, with two faces: a server for gdb and lldb, and a REPL.

mod diverge;
mod edits;
mod expression;
mod machine_code;
mod motion;
mod points;
pub mod repl;
pub mod server;
mod session;
mod view;
mod why;

pub use session::Session;
