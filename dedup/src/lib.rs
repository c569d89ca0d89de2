//! Crash reports to stacks, stacks to buckets, and buckets to a severity.

mod baseline;
mod bucket;
mod cause;
mod frame;
mod helpers;
mod identity;
pub mod input;
mod landmarks;
mod merge;
mod output;
mod parse;
mod report;
mod resolve;
mod severity;
mod symbolize;

pub use baseline::{Baseline, Changes};
pub use bucket::{Bucket, Collector, Grouping, is_same_bug};
pub use cause::{Cause, Maker};
pub use frame::{CALL_MARKER, Frame, Ignored, NEVER_RETURN};
pub use identity::Identity;
pub use output::{Listing, Page, document};
pub use parse::{Parser, parse_text};
pub use report::{Access, Report, Variable};
pub use resolve::Resolver;
pub use severity::{Rating, Severity};
pub use symbolize::{format_frames, symbolize_text};
