//! The strategies. Each only proposes edits.

pub mod aim;
pub mod formats;
pub mod learn;
pub mod values;
