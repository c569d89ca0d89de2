//! Connects a snapshot's code to the agent.

mod breakpoints;
mod counting;
mod diverting;
mod endings;

pub use breakpoints::{breakpoint_addresses, set_breakpoints};
pub use counting::{allow_removing_calls, count_blocks, count_no_blocks, log_comparisons};
pub use diverting::{divert_allocator, divert_wrappers};
pub use endings::{catch_bad_indices, catch_endings, prepare_reports};

use crate::Result;
use crate::remote::{AddressSpace, Link, patch};

/// Replaces every definition of `name`. Each is a function of a runtime that is padded to 16 bytes at least.
fn replace(link: &Link, space: &AddressSpace, name: &str, agent_function: &'static str) -> Result<()> {
    let jump = patch::far_jump(space.agent_symbol(agent_function)?);
    space.symbols(name).try_for_each(|address| patch::write_code(link, address, &jump))
}
