//! C expressions over a stopped tracee, by the types of its debug info.

mod containers;
mod evaluate;
mod format;
mod guard;
mod naming;
mod parse;
mod value;

pub use format::Style;
pub use parse::{Expression, unescape};
use retake_process::remote::AddressSpace;
use retake_trace::step::Tracee;
pub use value::{Shape, Ty, Value};

use crate::view::Level;

/// Where names are looked up.
pub struct Scope<'a> {
    pub tracee: &'a Tracee,
    pub space: &'a AddressSpace,
    pub level: Option<Level<'a>>,
    /// The values that have been printed, which are `$1` and so on.
    pub history: &'a [Value],
}

impl<'a> Scope<'a> {
    pub fn new(tracee: &'a Tracee, space: &'a AddressSpace, level: Option<Level<'a>>) -> Self {
        Self { tracee, space, level, history: &[] }
    }
}
