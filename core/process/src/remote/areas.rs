//! The memory and the descriptors that retake keeps in a parked process.

use crate::Result;
use std::os::fd::BorrowedFd;

use crate::remote::Link;

/// The address of a field of the agent's `Setup`.
macro_rules! setup_field {
    ($($field:ident).+) => {
        retake_agent::protocol::SETUP_ADDRESS + std::mem::offset_of!(retake_agent::protocol::Setup, $($field).+) as u64
    };
}
pub(crate) use setup_field;

/// Out of the way of the numbers that `open` hands out, and below the usual limit of 1024.
pub(crate) const SOCKET_DESCRIPTOR: u64 = 1000;

impl Link {
    /// Gives a parked agent a descriptor, and returns its number there.
    pub fn give_parked(&self, descriptor: BorrowedFd) -> Result<u64> {
        self.give(descriptor, SOCKET_DESCRIPTOR, setup_field!(scratch))
    }
}
