//! Notes which of a few addresses one call passes. It runs in a fork, so its breakpoints need no taking out.

use core::cell::Cell;

use crate::protocol::*;
use crate::state::{private, setup, shared};
use crate::{memory, sys};

const INT3: u8 = 0xcc;

#[repr(C)]
pub struct State {
    originals: [Cell<u8>; MAX_PROBES],
}

fn is_probing() -> bool {
    shared().batch.is_probing.get() != 0
}

pub fn arm() {
    const ANY_ACCESS: u64 = 7;
    for (&address, original) in
        setup().probes.as_slice().iter().zip(&private().probes.originals).filter(|_| is_probing())
    {
        sys::call(sys::MPROTECT, [address / PAGE * PAGE, PAGE, ANY_ACCESS]);
        original.set(memory::read(address));
        memory::write(address, INT3);
    }
}

/// Returns false if the trap is someone else's too.
pub fn hit(address: u64) -> bool {
    let Some(index) = setup().probes.as_slice().binary_search(&address).ok().filter(|_| is_probing()) else {
        return false;
    };
    let original = private().probes.originals[index].get();
    shared().batch.probe_hits[index].set(1);
    if original != INT3 {
        memory::write(address, original);
    }
    original != INT3
}
