//! Follows a process instruction by instruction: the translator (`step`), the recorder of `whole` runs, and the
//! `timeline` on top.

pub mod flow;
pub mod plain;
pub mod step;
pub mod timeline;
pub mod whole;
