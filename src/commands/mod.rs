//! One file for each command.

pub mod cc;
pub mod cov;
pub mod debug;
pub mod dedup;
pub mod demo;
pub mod doctor;
pub mod explain;
pub mod export;
pub mod fuzz;
pub mod gdb;
pub mod hook;
pub mod learn;
pub mod list;
pub mod manual;
pub mod minimize;
pub mod replay;
pub mod report;
pub mod rr;
pub mod serve;
pub mod show;
pub mod target;
