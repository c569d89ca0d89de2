//! One file for each command.

pub mod cc;
pub mod demo;
pub mod fuzz;
pub mod list;
pub mod replay;
pub mod show;
