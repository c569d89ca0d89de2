//! Tells new crashes and hangs from known ones, and makes them as plain as they can be.

mod known;
mod minimize;
mod needs;
mod shrink;
mod verdict;

pub use known::{Key, Triage};
pub use minimize::minimize;
pub use needs::witness_of_crash;
pub use shrink::shrink;
pub use verdict::{calls_of, is_local, verdict_on};
