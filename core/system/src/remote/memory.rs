//! Reads a target's memory.

use std::fs::File;
use std::io::IoSliceMut;
use std::os::unix::fs::FileExt;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use zerocopy::FromBytes;

/// The memory of another process.
#[derive(Clone, Copy)]
pub struct Memory(pub Pid);

impl Memory {
    /// That of a process which retake may trace.
    pub fn of(pid: Pid) -> Self {
        Self(pid)
    }

    /// As many of the bytes as can be read.
    pub fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        let count = process_vm_readv(self.0, &mut [IoSliceMut::new(&mut bytes)], &remote).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    /// `None` if not all of it can be read.
    pub fn value<T: FromBytes>(&self, address: u64) -> Option<T> {
        T::read_from_bytes(&self.read(address, size_of::<T>())).ok()
    }

    /// The eight bytes there.
    pub fn word(&self, address: u64) -> Option<u64> {
        self.value(address)
    }

    /// The text up to a NUL, but no more than `limit` bytes.
    pub fn string(&self, address: u64, limit: usize) -> String {
        let bytes = self.read(address, limit);
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }
}

/// A file that lives in memory only.
pub fn memory_file(name: &str, contents: &[u8]) -> std::io::Result<File> {
    let file = File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC)?);
    file.write_all_at(contents, 0)?;
    Ok(file)
}
