//! Records a system call that has changed the mappings, so that a copy gets the same memory with no file behind it.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::rc::Rc;

use retake_agent::protocol::PAGE;
use retake_process::Result;

use super::effect::Remapping;
use super::{Effect, Stepper, Tracee};

/// A larger file is mapped again, and not copied into the record.
const MOST_COPIED_BYTES: u64 = 64 << 20;

/// Whether it is one of those that `note_mapping` knows.
pub fn changes_mappings(number: i64) -> bool {
    use libc::*;
    [SYS_mmap, SYS_munmap, SYS_mremap, SYS_brk, SYS_madvise, SYS_mprotect].contains(&number)
}

/// As much as can be read, whatever its protection.
pub fn contents(tracee: &Tracee, address: u64, length: u64) -> Result<(u64, Vec<u8>)> {
    let mut bytes = vec![0; length.next_multiple_of(PAGE) as usize];
    let count = tracee.memory_file()?.read_at(&mut bytes, address).unwrap_or(0);
    bytes.truncate(count);
    Ok((address, bytes))
}

/// The arguments of `mmap` for fresh memory at a fixed place.
pub fn fresh_memory(address: u64, length: u64, protection: u64) -> [u64; 6] {
    let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    [address, length, protection, flags as u64, u64::MAX, 0]
}

/// A library is not expected to change while it is debugged, and a very large file is too much to copy.
fn file_to_map_again(tracee: &Tracee, descriptor: u64, length: u64) -> Option<Rc<File>> {
    let path = format!("/proc/{}/fd/{}", tracee.pid, descriptor as i32);
    let file = std::fs::metadata(&path).ok().filter(|facts| facts.is_file()).and_then(|_| File::open(path).ok())?;
    let mut magic = [0; 4];
    let is_elf = file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"\x7fELF";
    (is_elf || length > MOST_COPIED_BYTES).then(|| Rc::new(file))
}

impl Stepper {
    /// For a system call that has succeeded.
    pub(crate) fn note_mapping(
        &mut self,
        tracee: &Tracee,
        (number, arguments): (i64, [u64; 6]),
        result: u64,
        effect: &mut Effect,
    ) -> Result<()> {
        let [address, length, third, flags, descriptor, offset] = arguments;
        let mut file = None;
        let repeated = match number {
            libc::SYS_mmap if flags & libc::MAP_ANONYMOUS as u64 != 0 => fresh_memory(result, length, third),
            libc::SYS_mmap => {
                let is_written_through = flags & libc::MAP_SHARED as u64 != 0 && third & libc::PROT_WRITE as u64 != 0;
                file = file_to_map_again(tracee, descriptor, length)
                    .filter(|_| !is_written_through && self.call.is_none());
                if file.is_some() {
                    [result, length, third, (libc::MAP_FIXED | libc::MAP_PRIVATE) as u64, 0, offset]
                } else {
                    effect.writes.push(contents(tracee, result, length)?);
                    fresh_memory(result, length, third)
                }
            }
            libc::SYS_mremap if result == address => [address, length, third, 0, 0, 0],
            libc::SYS_mremap => {
                [address, length, third, flags | (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as u64, result, 0]
            }
            libc::SYS_brk if address != 0 => [result, 0, 0, 0, 0, 0],
            libc::SYS_munmap | libc::SYS_mprotect => arguments,
            libc::SYS_madvise if [libc::MADV_DONTNEED, libc::MADV_FREE].contains(&(third as i32)) => {
                [address, length, libc::MADV_DONTNEED as u64, 0, 0, 0]
            }
            _ => return Ok(()),
        };
        effect.adds_code = matches!(number, libc::SYS_mmap | libc::SYS_mprotect) && third & libc::PROT_EXEC as u64 != 0;
        effect.removes_code = self.cache.has_code_in(&(repeated[0]..repeated[0].saturating_add(repeated[1])));
        effect.mapping = Some(Remapping { number, arguments: repeated, file });
        if effect.adds_code && !effect.removes_code { self.cache.read_executable(tracee) } else { Ok(()) }
    }
}
