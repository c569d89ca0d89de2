//! Addresses in a file. A plain `u64` is an address in a running process.

use std::fmt;
use std::ops::{Add, Range, Sub};

/// An address as the ELF file gives it, before the load bias is added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileAddr(pub u64);

/// How far the loader has moved a module. It is the only way between the two kinds of address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bias(u64);

impl FileAddr {
    /// The `size` bytes from here on.
    pub fn span(self, size: u64) -> Range<Self> {
        self..Self(self.0.saturating_add(size))
    }
}

impl Bias {
    /// That of a module which has `file_address` at `address`.
    pub fn between(file_address: FileAddr, address: u64) -> Self {
        Self(address.wrapping_sub(file_address.0))
    }

    /// Where an address of the file is in the process.
    pub fn placed(self, address: FileAddr) -> u64 {
        address.0.wrapping_add(self.0)
    }

    /// Where an address of the process is in the file.
    pub fn file_address(self, address: u64) -> FileAddr {
        FileAddr(address.wrapping_sub(self.0))
    }
}

/// A damaged file can hold any number, so this wraps.
impl Add<u64> for FileAddr {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

/// The distance in bytes. It wraps too.
impl Sub for FileAddr {
    type Output = u64;

    fn sub(self, earlier: Self) -> u64 {
        self.0.wrapping_sub(earlier.0)
    }
}

impl fmt::LowerHex for FileAddr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
