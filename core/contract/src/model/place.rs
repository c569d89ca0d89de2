//! Where a value is.

use retake_log::ValuePath;
use serde::{Deserialize, Serialize};

/// Where a value is, in terms that stay true when the blocks on the way to it are replaced.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// As C would name it.
    pub path: ValuePath,
    /// The first is into the block of arguments. Before each later one, a pointer is followed.
    pub offsets: Vec<u32>,
    /// How it is stored.
    pub form: Form,
}

/// How a value is stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// A value in memory, a pointer included.
    Stored,
    /// The pointer of a C++ container, whose block comes from `operator new`.
    Owning,
    /// An integer argument, which callers extend to the width of its register.
    Extended,
    /// Some bits of a member.
    Bitfield {
        /// Where they start in the first byte.
        shift: u8,
    },
    /// An array of so many bytes inside a struct.
    Inline {
        /// Its size.
        bytes: u32,
    },
    /// No memory, but the stream at this index of `Model::streams`.
    Stream(u8),
    /// A struct's last member, which ends where its block does. The offsets lead to the pointer to that struct.
    Flexible {
        /// Where in the struct it starts.
        offset: u32,
        /// The size of the struct without it.
        struct_size: u32,
    },
}

impl Place {
    /// Something `offset` bytes into what is here, or into what that points to.
    pub fn part(&self, path: ValuePath, is_pointer: bool, offset: u64, form: Form) -> Self {
        let mut offsets = self.offsets.clone();
        match self.form {
            Form::Flexible { offset: start, .. } => offsets.push(start),
            _ if is_pointer => offsets.push(0),
            _ => {}
        }
        if let Some(last) = offsets.last_mut() {
            *last = last.saturating_add(offset as u32);
        }
        // A flexible member is changed through the pointer to its struct.
        if matches!(form, Form::Flexible { .. }) {
            offsets.pop();
        }
        Self { path, offsets, form }
    }
}
