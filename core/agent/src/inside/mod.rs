//! The agent: the library inside the target. It intercepts calls, applies edits, isolates and counts coverage.
//!
//! It decides nothing; the controller does. It makes its own system calls and copies its own memory, because
//! libc's functions set `errno`, take locks and are watched by ASan.

#![no_std]
#![deny(clippy::undocumented_unsafe_blocks)]

#[allow(dead_code)]
#[path = "../protocol/mod.rs"]
mod protocol;

mod batch;
mod blocks;
mod breakpoints;
mod call;
mod call_edits;
mod checks;
mod comparisons;
mod coverage;
mod edits;
mod faults;
mod files;
mod follow;
mod handlers;
mod heap;
mod idle_calls;
mod intercept;
mod journal;
mod leaks;
mod link;
mod mappings;
mod memory;
mod pages;
mod probes;
mod sanitizer;
mod signals;
mod state;
mod stop;
mod streams;
mod sys;
mod syscalls;
mod telling;
mod variables;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::exit(125)
}
