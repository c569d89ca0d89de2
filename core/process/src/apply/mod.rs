//! Finds the values that edits name, and turns edits into the flat operations that the agent carries out.

mod arguments;
mod encode;
mod locate;
mod lower;
mod passed;

pub use crate::scalars::{VARIADIC_TAIL_BYTES, element_type, is_flexible, parameter_type, scalar_type};
pub use arguments::Arguments;
pub use encode::Encoder;
pub(crate) use encode::subject_hash;
pub use locate::Located;
pub use passed::Passed;
