//! Crash reports to stacks, stacks to buckets, and buckets to a severity.

mod frame;
mod identity;
mod parse;
mod report;
mod severity;
mod symbolize;

pub use frame::{CALL_MARKER, Frame, Ignored};
pub use identity::Identity;
pub use parse::{Parser, parse_text};
pub use report::{Access, Report, Variable};
pub use severity::{Rating, Severity};
pub use symbolize::{format_frames, symbolize_text};
