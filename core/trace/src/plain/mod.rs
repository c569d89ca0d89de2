//! Whole programs, run with no agent in them.

mod trial;

pub use trial::{Trial, TrialEnd, run_trial};
