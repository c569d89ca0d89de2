//! Reads a target's memory.

use std::io::IoSliceMut;

use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use retake_agent::protocol::*;

/// A type that crosses between the processes as its bytes.
///
/// # Safety
/// It has no padding. Unless it is only ever sent, any bytes are a valid value.
pub unsafe trait Plain: Copy {
    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        // SAFETY: the length is checked, and the trait promises the rest.
        (bytes.len() == size_of::<Self>()).then(|| unsafe { bytes.as_ptr().cast::<Self>().read_unaligned() })
    }
}

macro_rules! plain {
    ($($ty:ty),*) => {$(
        // SAFETY: each is an integer, or a `repr(C)` struct of them that is laid out without gaps.
        unsafe impl Plain for $ty {}
    )*};
}
plain!(u8, u64, Message, Registers, CallSite, Lineage, CallSetup, Folders, Descriptor, Region, Breakpoint, SyscallRule);
plain!(libc::sock_filter, Owner, Failing, ErrorExit);

// SAFETY: arrays have no gaps.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

pub fn bytes_of<T: Plain>(value: &T) -> &[u8] {
    // SAFETY: a `Plain` value has no padding, so all of its bytes are initialised.
    unsafe { std::slice::from_raw_parts((value as *const T).cast(), size_of::<T>()) }
}

#[derive(Clone, Copy)]
pub struct Memory(pub(crate) Pid);

impl Memory {
    /// As many of the bytes as can be read.
    pub fn read(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let remote = [RemoteIoVec { base: address as usize, len: length }];
        let count = process_vm_readv(self.0, &mut [IoSliceMut::new(&mut bytes)], &remote).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    pub(crate) fn value<T: Plain>(&self, address: u64) -> Option<T> {
        T::from_bytes(&self.read(address, size_of::<T>()))
    }

    pub fn word(&self, address: u64) -> Option<u64> {
        self.value(address)
    }

    /// The text up to a NUL, but no more than `limit` bytes.
    pub fn string(&self, address: u64, limit: usize) -> String {
        let bytes = self.read(address, limit);
        String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
    }
}
