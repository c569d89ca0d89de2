//! What may be changed in a call, and what a crash then means. Nothing here touches a process: it reads what has been
//! `observed`, and asks an oracle to run experiments.

pub mod config;
mod infer;
mod model;
pub mod observed;
mod oracle;
mod sides;
mod verdict;

pub use infer::{Inference, infer};
pub use model::*;
pub use oracle::*;
pub use sides::*;
pub use verdict::{Assumption, Subject, Verdict, judge};
