//! Files during an edited call. It sees the real ones, but whatever it changes is a private copy.

pub mod descriptors;
mod folders;
pub mod overlay;
mod path;
pub mod paths;
pub mod sockets;
mod walk;

use crate::sys::{self, address_of_mut};

const KIND_BITS: u64 = 0o170000;
const PIPE: u64 = 0o010000;
const DEVICE: u64 = 0o020000;
const FOLDER: u64 = 0o040000;
const REGULAR: u64 = 0o100000;
const LINK: u64 = 0o120000;

/// In place of a folder's descriptor: the working directory.
const CURRENT_FOLDER: u64 = -100i64 as u64;
const NO_FOLLOW: u64 = 0x100;

/// The kernel's `struct stat`.
#[derive(Clone, Copy)]
struct Status([u64; 18]);

impl Status {
    /// `number` is that of `stat`, `lstat` or `fstat`.
    fn of(number: u64, subject: u64) -> Result<Self, i64> {
        let mut words = [0; 18];
        sys::checked(sys::call(number, [subject, address_of_mut(&mut words)])).map(|_| Self(words))
    }

    fn kind(&self) -> u64 {
        self.0[3] & KIND_BITS
    }

    fn permissions(&self) -> u64 {
        self.0[3] & 0o7777
    }

    fn size(&self) -> u64 {
        self.0[6]
    }

    /// The times of the last access and change, as `utimensat` takes them.
    fn times(&self) -> &[u64] {
        &self.0[9..13]
    }

    /// null, zero, full, random and urandom have no state to disturb.
    fn is_stateless_device(&self) -> bool {
        self.kind() == DEVICE && matches!(self.0[5], 0x103 | 0x105 | 0x107..=0x109)
    }
}

/// Takes back all that a call has done to files and descriptors.
pub fn undo() {
    descriptors::undo();
    overlay::undo();
}
