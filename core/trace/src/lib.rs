//! Follows a process instruction by instruction: the translator and the recorder (`step`), and the `timeline` on top.

pub mod plain;
pub mod step;
pub mod timeline;
