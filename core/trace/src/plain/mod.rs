//! Whole programs, run with no agent in them.

mod lines;
mod trial;

pub use lines::{ReachedLines, reached_lines};
pub use trial::{Trial, TrialEnd, run_trial};
