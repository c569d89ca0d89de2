//! Finds a block that an edited call has allocated, and to which nothing points once it has returned.

use core::cell::Cell;

use super::{Allocation, Run, State, Trial, trial};
use crate::protocol::*;
use crate::state::{private, rewinding, setup, shared};
use crate::{blocks, call, follow, heap, mappings, memory, pages, stop, sys};

pub fn find(plain: Trial, run: Run) {
    shared().evidence.usual_leaks.iter().for_each(|site| site.set(0));
    if run(plain).ending == ending::LEAK {
        run(Trial { is_unedited: true, notes_stacks: true, ..plain });
        run(Trial { notes_stacks: true, ..plain });
    }
}

fn site(block: &Allocation) -> u64 {
    const FRAMES: usize = 3;
    block.frames[..FRAMES].iter().copied().fold(1, extend_key)
}

fn reach(index: usize) {
    let State { allocations, unscanned, .. } = &private().checks;
    let block = allocations.items()[index].get();
    if !block.is_reached {
        allocations.items()[index].set(Allocation { is_reached: true, ..block });
        unscanned.push(index);
    }
}

fn note_pointer(word: u64) {
    let all = private().checks.allocations.items();
    if heap::holds(word)
        && let Some(index) = all.partition_point(|block| block.get().start <= word).checked_sub(1)
        && word <= all[index].get().start + all[index].get().size
    {
        reach(index);
    }
}

fn scan(start: u64, end: u64) {
    (start.next_multiple_of(8)..end.saturating_sub(7)).step_by(8).map(memory::read).for_each(note_pointer);
}

/// The part of the stack that the call has used is dead, and full of stale pointers.
fn scan_root(start: u64, end: u64) {
    let stack = setup().call.registers.general[Registers::RSP];
    let is_stack = start < stack && stack - start < follow::LARGEST_STACK && setup().call.free_stack_bytes != 0;
    scan(if is_stack || (start..end).contains(&stack) { stack } else { start }, end);
}

/// Every mapping that can be written, but for ASan's shadow and the agent's own. Returns false if they are not known.
fn scan_all_mappings() -> bool {
    let Ok(file) = sys::checked(sys::call(sys::OPEN, [c"/proc/self/maps".as_ptr() as u64, 0])) else { return false };
    let (mut text, mut bounds, mut field) = ([0u8; 1024], [0u64; 2], 0);
    while let Ok(length @ 1..) = sys::checked(sys::call(sys::READ, [file, sys::address_of_mut(&mut text), 1024])) {
        // A line starts with `START-END rw`.
        for &byte in &text[..length as usize] {
            match (field, (byte as char).to_digit(16)) {
                _ if byte == b'\n' => (bounds, field) = ([0; 2], 0),
                (0 | 1, Some(digit)) => bounds[field] = bounds[field] << 4 | u64::from(digit),
                _ => field += 1,
            }
            let is_programs = !(shadow_of(0) - PAGE..shadow_of(1 << 47)).contains(&bounds[0])
                && !(SHARED_ADDRESS..AREA_END).contains(&bounds[0]);
            if field == 4 && byte == b'w' && is_programs {
                scan_root(bounds[0], bounds[1]);
            }
        }
    }
    sys::call(sys::CLOSE, [file]);
    true
}

pub fn look(result: [u64; 2]) {
    let State { allocations, unscanned, .. } = &private().checks;
    let all = || allocations.items().iter().map(Cell::get).enumerate();
    let lost = || all().filter(|(_, block)| !block.is_reached && !blocks::is_freed(block.start));
    let follow_pointers = || {
        while let Some(block) = unscanned.pop().map(|index| allocations.items()[index].get()) {
            if !blocks::is_freed(block.start) {
                scan(block.start, block.start + block.size);
            }
        }
    };
    // A block that is not listed may be what points to the others.
    if allocations.is_full() || lost().next().is_none() {
        return;
    }
    all().filter(|(_, block)| block.is_reached).for_each(|(index, _)| _ = unscanned.push(index));
    result.into_iter().for_each(note_pointer);
    let usual = &shared().evidence.usual_leaks;
    lost()
        .filter(|(_, block)| usual.iter().any(|known| known.get() == site(block)))
        .for_each(|(index, _)| reach(index));
    if rewinding() {
        pages::written().for_each(|page| scan_root(page, page + PAGE));
        mappings::readable().for_each(|(start, end)| scan_root(start, end));
    } else if !scan_all_mappings() {
        return unscanned.clear();
    }
    follow_pointers();
    if trial().is_unedited {
        return lost().for_each(|(_, block)| {
            let slot = usual.iter().find(|known| known.get() == 0 || known.get() == site(&block));
            slot.into_iter().for_each(|slot| slot.set(site(&block)));
        });
    }
    if let Some((_, block)) = lost().next() {
        stop::clear();
        block.frames.into_iter().take_while(|&frame| frame != 0).for_each(stop::push_frame);
        call::end(ending::LEAK);
    }
}
