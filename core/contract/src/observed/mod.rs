//! What the tests have shown, as plain data.

mod graph;
mod journal;
mod knowledge;

pub use graph::*;
pub use journal::*;
pub use knowledge::Knowledge;
