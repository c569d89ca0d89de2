//! Turns edits into the flat operations that the agent carries out.

mod arguments;
pub(crate) mod encode;
mod resolve;

pub use arguments::{Arguments, element_type, is_flexible, parameter_type, scalar_type};
pub use resolve::{ApplyError, check_path, lower_log};
