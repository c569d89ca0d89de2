//! The memory and the descriptors that retake keeps in a parked process.

use std::os::fd::BorrowedFd;

use retake_agent::protocol::SOCKET_DESCRIPTOR;

use crate::Result;
use crate::remote::Link;

/// The address of a field of the agent's `Setup`.
#[macro_export]
macro_rules! setup_field {
    ($($field:ident).+) => {
        retake_agent::protocol::SETUP_ADDRESS + std::mem::offset_of!(retake_agent::protocol::Setup, $($field).+) as u64
    };
}
pub use crate::setup_field;

impl Link {
    /// Gives a parked agent a descriptor, and returns its number there.
    pub fn give_parked(&self, descriptor: BorrowedFd) -> Result<u64> {
        self.give(descriptor, SOCKET_DESCRIPTOR, setup_field!(scratch))
    }
}
