//! Block coverage from one-shot breakpoints, for code that `retake cc` did not build.

use core::cell::Cell;

use crate::memory;
use crate::protocol::Breakpoint;
use crate::state::{Stack, private, setup, shared};

const INT3: u8 = 0xcc;

#[repr(C)]
pub struct State {
    /// `Seen::breakpoints` when this process last compared its code with it.
    synced: Cell<u32>,
    hit: Stack<Breakpoint, 65536>,
}

fn is_seen(breakpoint: &Breakpoint) -> bool {
    shared().seen.breakpoint_ids[breakpoint.id as usize].get() != 0
}

pub fn arm() {
    for breakpoint in setup().breakpoints.as_slice().iter().filter(|breakpoint| !is_seen(breakpoint)) {
        memory::write(breakpoint.address, INT3);
    }
    private().breakpoints.synced.set(shared().seen.breakpoints.get());
}

/// Takes out the breakpoints that other processes have hit meanwhile.
#[unsafe(export_name = "retake_remove_seen_breakpoints")]
pub extern "C" fn remove_seen() {
    let seen = shared().seen.breakpoints.get();
    if private().breakpoints.synced.replace(seen) == seen {
        return;
    }
    for breakpoint in setup().breakpoints.as_slice() {
        if is_seen(breakpoint) && memory::read::<u8>(breakpoint.address) == INT3 {
            memory::write(breakpoint.address, breakpoint.original as u8);
        }
    }
}

/// Returns false if the trap at `address` is the program's own.
pub fn hit(address: u64) -> bool {
    let all = setup().breakpoints.as_slice();
    let Ok(index) = all.binary_search_by_key(&address, |breakpoint| breakpoint.address) else { return false };
    memory::write(address, all[index].original as u8);
    private().breakpoints.hit.push(all[index]);
    true
}

/// Returns whether the call reached a new block. Unless they are to be remembered, its breakpoints go back in.
pub fn collect(remember: bool) -> bool {
    let state = &private().breakpoints;
    let seen = &shared().seen;
    let before = seen.breakpoints.get();
    while let Some(breakpoint) = state.hit.pop() {
        if !remember {
            memory::write(breakpoint.address, INT3);
        } else if seen.breakpoint_ids[breakpoint.id as usize].replace(1) == 0 {
            seen.breakpoints.set(seen.breakpoints.get() + 1);
            let own = &seen.edges_in_map[setup().map as usize % seen.edges_in_map.len()];
            own.set(own.get() + 1);
        }
    }
    state.synced.set(seen.breakpoints.get());
    seen.breakpoints.get() != before
}
