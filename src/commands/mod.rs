//! One file for each command.

pub mod cc;
pub mod debug;
pub mod dedup;
pub mod demo;
pub mod fuzz;
pub mod gdb;
pub mod list;
pub mod replay;
pub mod rr;
pub mod serve;
pub mod show;
