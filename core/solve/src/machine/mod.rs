//! The formulas that registers and memory hold, and what one instruction makes of them.

mod interpret;
mod lift;
mod state;

pub use interpret::interpret;
pub use lift::{Lifted, Lifter};
pub use state::{Byte, FLAG_COUNT, State, join, split};
