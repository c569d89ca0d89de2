//! The files that retake puts into a target, and the protocol that it speaks with them.

#![no_std]

pub mod protocol;

// The agent's own source. build.rs compiles it; it is named here so that rustfmt finds it.
#[cfg(any())]
mod inside;

/// The shared library that is preloaded into the target.
pub static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.so"));

/// The object file that `retake cc` adds to every link.
pub static HOOKS_OBJECT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hooks.o"));
