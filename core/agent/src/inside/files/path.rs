//! A path on the stack, since the agent has no heap.

use crate::sys::{self, address_of, address_of_mut};

pub const PATH_BYTES: usize = 4096;

/// It always ends in a NUL. What does not fit is cut off, and `is_too_long` says so.
#[derive(Clone)]
pub struct Path {
    bytes: [u8; PATH_BYTES + 1],
    length: usize,
}

impl Path {
    pub fn new(text: &[u8]) -> Self {
        let mut path = Self { bytes: [0; PATH_BYTES + 1], length: 0 };
        path.push(text);
        path
    }

    /// `folder/number`
    pub fn numbered(folder: &[u8], number: u64) -> Self {
        let mut path = Self::new(folder);
        path.push(b"/");
        for place in (0..=number.max(1).ilog10()).rev() {
            path.push(&[b'0' + (number / 10u64.pow(place) % 10) as u8]);
        }
        path
    }

    pub fn of_descriptor(descriptor: u64) -> Self {
        Self::numbered(b"/proc/self/fd", descriptor as u32 as u64)
    }

    pub fn text(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    pub fn address(&self) -> u64 {
        address_of(&self.bytes)
    }

    pub fn is_too_long(&self) -> bool {
        self.length == PATH_BYTES
    }

    pub fn push(&mut self, text: &[u8]) {
        let count = text.len().min(PATH_BYTES - self.length);
        self.bytes[self.length..][..count].copy_from_slice(&text[..count]);
        self.truncate(self.length + count);
    }

    pub fn push_name(&mut self, name: &[u8]) {
        self.push(b"/");
        self.push(name);
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = length;
        self.bytes[length] = 0;
    }

    /// The root is the empty path here, so that every name has a slash before it.
    pub fn pop_name(&mut self) {
        self.truncate(self.text().iter().rposition(|&byte| byte == b'/').unwrap_or(0));
    }

    /// What the symbolic link at this path says.
    pub fn read_link(&self) -> Result<Self, i64> {
        let mut target = Self::new(b"");
        let room = address_of_mut(&mut target.bytes);
        let length = sys::checked(sys::call(sys::READLINK, [self.address(), room, PATH_BYTES as u64]))?;
        target.truncate(length as usize);
        Ok(target)
    }
}

/// What follows `folder/` in `path`.
pub fn below<'a>(path: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    path.strip_prefix(folder)?.strip_prefix(b"/")
}
