//! Makes stdio forget what it has read ahead, so that an edit of the rest of a file is seen from its first byte.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Inheritance;
use super::descriptors::Object;
use crate::Result;
use crate::remote::{AddressSpace, Link, Memory};

/// The start of glibc's `struct _IO_FILE`, which is part of its ABI.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct StdioFile {
    flags: u64,
    read_pointer: u64,
    read_end: u64,
    read_base: u64,
    writing: [u64; 3],
    buffer_base: u64,
    ends_and_backup: [u64; 5],
    next: u64,
    descriptor: u32,
    more_flags: u32,
    columns_and_lock: [u64; 3],
    offset: i64,
    wide_and_spare: [u64; 5],
    orientation: i32,
    padding: u32,
}

impl Inheritance {
    /// Moves the offset of each descriptor back to where its `FILE` stands. Only the twins will have that offset.
    pub fn give_back_read_ahead(&mut self, link: &Link, space: &AddressSpace) -> Result<()> {
        const IN_BACKUP_OR_WRITING: u64 = 0x100 | 0x800;
        const IS_MAPPED: u32 = 1;
        const MOST_FILES: usize = 256;
        let mut address = space.libc_symbol("_IO_list_all").ok().and_then(|list| link.memory().word(list)).unwrap_or(0);
        for _ in 0..MOST_FILES {
            let Some(file) = link.memory().value::<StdioFile>(address) else { break };
            let unread = file.read_end.saturating_sub(file.read_pointer);
            let is_plain =
                file.flags & IN_BACKUP_OR_WRITING == 0 && file.more_flags & IS_MAPPED == 0 && file.orientation <= 0;
            let has_twin = self.descriptors.iter().any(|other| other.twin == Some(file.descriptor.into()));
            let descriptor = self.descriptors.iter_mut().find(|own| own.number == u64::from(file.descriptor));
            let next = file.next;
            if let Some(own) = descriptor
                .filter(|own| is_plain && !has_twin && own.twin.is_none() && (1..=own.offset).contains(&unread))
                && matches!(self.objects[own.object], Object::Copied { .. })
            {
                own.offset -= unread;
                let base = file.buffer_base;
                link.write(
                    address,
                    StdioFile { read_pointer: base, read_end: base, read_base: base, offset: -1, ..file }.as_bytes(),
                )?;
            }
            address = next;
        }
        Ok(())
    }
}

/// If there is a `FILE` at an address: its descriptor, and how much it has read ahead.
pub fn stdio_position(memory: Memory, address: u64) -> Option<(u32, u64)> {
    const MAGIC: u32 = 0xfbad;
    let file = memory.value::<StdioFile>(address).filter(|file| file.flags as u32 >> 16 == MAGIC)?;
    Some((file.descriptor, file.read_end.saturating_sub(file.read_pointer)))
}
