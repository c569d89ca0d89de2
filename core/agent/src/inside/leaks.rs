//! Finds the blocks that the user's code has allocated and to which nothing points any more.

use core::cell::Cell;

use crate::memory;
use crate::protocol::*;
use crate::state::{Stack, private, setup, shared};

#[derive(Clone, Copy)]
struct Block {
    address: u64,
    size: u64,
    visit: usize,
}

#[repr(C)]
pub struct State {
    /// At the end, those that have not been reached yet.
    live: Stack<Block, MAX_VISITS>,
    reached: Stack<Block, MAX_VISITS>,
    /// A block that is not known may be what points to the others.
    is_incomplete: Cell<bool>,
}

pub fn begin() {
    while private().leaks.live.pop().is_some() {}
    private().leaks.is_incomplete.set(false);
}

/// For a call that there is no room to follow.
pub fn miss(function: &Failing) {
    private().leaks.is_incomplete.update(|was| was || function.heap != heap::NOTHING);
}

pub fn release(function: &Failing, address: u64) {
    let live = &private().leaks.live;
    if matches!(function.heap, heap::FREE | heap::REALLOC)
        && let Some(index) = live.items().iter().rposition(|block| block.get().address == address)
    {
        live.swap_remove(index);
    }
}

/// Makes the call itself, to learn its result. `None` if there is no need.
pub fn allocate(function: &Failing, [first, second, ..]: [u64; 6], visit: usize) -> Option<u64> {
    let size = match function.heap {
        _ if setup().faults.finds_leaks == 0 => return None,
        heap::MALLOC => first,
        heap::CALLOC => first.wrapping_mul(second),
        heap::REALLOC => second,
        heap::STRDUP => 0,
        _ => return None,
    };
    // SAFETY: each of these functions takes one or two integers. Its hook lets a call from here through.
    let call: extern "C" fn(u64, u64) -> u64 = unsafe { core::mem::transmute(function.address) };
    let address = call(first, second);
    if address != 0 {
        private().leaks.live.push(Block { address, size, visit });
    }
    Some(address)
}

fn scan(start: u64, end: u64) {
    let State { live, reached, .. } = &private().leaks;
    let span = live
        .items()
        .iter()
        .map(Cell::get)
        .fold((u64::MAX, 0), |(low, high), block| (low.min(block.address), high.max(block.address + block.size)));
    for word in (start.next_multiple_of(8)..end.saturating_sub(7))
        .step_by(8)
        .map(memory::read::<u64>)
        .filter(|word| (span.0..=span.1).contains(word))
    {
        if let Some(index) =
            live.items().iter().position(|block| word.wrapping_sub(block.get().address) < block.get().size.max(1))
        {
            reached.push(live.items()[index].get());
            live.swap_remove(index);
        }
    }
}

/// Once `main` has returned, only global data keeps a block alive.
pub fn find() {
    let State { live, reached, is_incomplete } = &private().leaks;
    if live.items().is_empty() || is_incomplete.get() {
        return;
    }
    setup().faults.roots.as_slice().iter().for_each(|root| scan(root.start, root.end));
    while let Some(block) = reached.pop() {
        scan(block.address, block.address + block.size);
    }
    for note in live.items().iter().map(|block| &shared().visits.entries[block.get().visit]) {
        note.set(Visit { has_leaked: 1, ..note.get() });
    }
}
