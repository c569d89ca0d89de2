//! Rewinding memory: save each page on its first write, and put the saved pages back after every call.

use core::arch::x86_64::{__m256i, _mm256_or_si256, _mm256_testz_si256, _mm256_xor_si256};
use core::cell::Cell;

use crate::protocol::*;
use crate::state::{Stack, private, rewinding, setup};
use crate::sys::{self, address_of};
use crate::{call, memory};

/// Past this many pages a fork is no slower, and the kernel's limit on mappings draws near.
const MAX_PAGES: usize = 16384;
/// Protecting a page and taking its next fault costs about as much as comparing it this many times.
const IDLE_CALLS: u32 = 384;

#[repr(C, align(4096))]
struct Page([Cell<u64>; 512]);

#[derive(Clone, Copy)]
struct Saved {
    address: u64,
    copy: u64,
    protection: u32,
    idle: u32,
}

#[repr(C)]
pub struct State {
    /// The first pages saved are those that the kernel writes whenever it likes. They stay writable.
    pinned: Cell<usize>,
    copies_used: Cell<usize>,
    /// Parts of ASan's reserve that a call has mapped. They stay mapped, and are rewound like other memory.
    heap: Stack<Region, 256>,
    saved: Stack<Saved, MAX_PAGES>,
    free_copies: Stack<u64, MAX_PAGES>,
    /// The copy of every page that was all zero, which stays in the fastest cache.
    zero: Page,
    copies: [Page; MAX_PAGES],
}

fn listed_region(address: u64) -> Option<Region> {
    let regions = setup().regions.as_slice();
    regions.get(regions.partition_point(|region| region.end <= address)).copied().filter(|r| r.start <= address)
}

fn tracked_region(address: u64) -> Option<Region> {
    let region = listed_region(address)?;
    if region.protection != 0 {
        return Some(region);
    }
    private().pages.heap.items().iter().map(Cell::get).find(|part| (part.start..part.end).contains(&address))
}

fn protect(start: u64, length: u64, protection: u64) -> bool {
    sys::call(sys::MPROTECT, [start, length, protection]) == 0
}

pub fn protect_all() -> bool {
    let thread: u64;
    // SAFETY: the first word of the thread's control block is its own address.
    unsafe { core::arch::asm!("mov {}, fs:[0]", out(reg) thread, options(nostack, readonly)) };
    // The kernel updates the rseq area on every signal, so it must never be protected.
    const LARGEST_RSEQ: u64 = 64;
    let rseq = thread.wrapping_add_signed(setup().call.rseq_offset);
    let near_start = rseq / PAGE * PAGE;
    let near_end = (rseq + LARGEST_RSEQ).next_multiple_of(PAGE);
    (near_start..near_end).step_by(PAGE as usize).for_each(|page| _ = save(page));
    private().pages.pinned.set(private().pages.saved.items().len());
    setup().regions.as_slice().iter().filter(|region| region.protection != 0).all(|region| {
        let parts = [(region.start, region.end.min(near_start)), (region.start.max(near_end), region.end)];
        parts
            .iter()
            .all(|&(start, end)| start >= end || protect(start, end - start, region.protection & !sys::PROT_WRITE))
    })
}

/// Handles a write fault. Returns false if the page is not one that rewinding protected.
pub fn save(address: u64) -> bool {
    let Some(region) = tracked_region(address) else { return false };
    let state = &private().pages;
    let address = address / PAGE * PAGE;
    if state.saved.is_full() || !protect(address, PAGE, region.protection) {
        call::end(ending::NEEDS_FORK);
    }
    let mut copy = address_of(&state.zero);
    if (0..PAGE / 8).any(|word| memory::read::<u64>(address + 8 * word) != 0) {
        copy = state
            .free_copies
            .pop()
            .unwrap_or_else(|| address_of(&state.copies[state.copies_used.replace(state.copies_used.get() + 1)]));
        memory::copy(copy, address, PAGE);
    }
    state.saved.push(Saved { address, copy, protection: region.protection as u32, idle: 0 });
    true
}

/// The kernel's own write to a protected page fails instead of faulting, so the agent writes there first.
pub fn open_for_kernel(start: u64, length: u64) {
    const MOST: u64 = 2 * MAX_PAGES as u64 * PAGE;
    if rewinding() && start != 0 {
        for page in (start / PAGE * PAGE..start.saturating_add(length.min(MOST))).step_by(PAGE as usize) {
            if tracked_region(page).is_some() {
                memory::touch(page);
            }
        }
    }
}

/// Serves a fixed mapping with which ASan's allocator grows into its reserve. Returns false for any other.
pub fn grow_heap(start: u64, length: u64) -> bool {
    let end = start.saturating_add(length.next_multiple_of(PAGE));
    if !listed_region(start).is_some_and(|reserve| reserve.protection == 0 && end <= reserve.end) {
        return false;
    }
    let heap = &private().pages.heap;
    let Some(slot) = heap.items().iter().find(|part| (part.get().start..=part.get().end).contains(&start)) else {
        let part = Region { start, end, protection: sys::PROT_READ | sys::PROT_WRITE };
        return !heap.is_full() && protect(start, end - start, sys::PROT_READ) && heap.push(part);
    };
    let part = slot.get();
    if end > part.end {
        if !protect(part.end, end - part.end, sys::PROT_READ) {
            return false;
        }
        slot.set(Region { end, ..part });
    }
    true
}

pub fn restore() {
    let state = &private().pages;
    let mut index = 0;
    while let Some(slot) = state.saved.items().get(index) {
        let mut page = slot.get();
        let changed = if setup().call.has_avx2 != 0 {
            // SAFETY: the controller has checked the processor.
            unsafe { restore_with_avx2(page.address, page.copy) }
        } else {
            restore_by_words(page.address, page.copy)
        };
        page.idle = if changed || index < state.pinned.get() { 0 } else { page.idle + 1 };
        if page.idle > IDLE_CALLS && protect(page.address, PAGE, u64::from(page.protection) & !sys::PROT_WRITE) {
            if page.copy != address_of(&state.zero) {
                state.free_copies.push(page.copy);
            }
            state.saved.swap_remove(index);
        } else {
            slot.set(page);
            index += 1;
        }
    }
}

/// Comparing costs no more than copying, since most lines are unchanged, and it tells which pages have gone cold.
#[target_feature(enable = "avx2")]
fn restore_with_avx2(page: u64, copy: u64) -> bool {
    type Lines = [__m256i; 8];
    let mut changed = false;
    for offset in (0..PAGE).step_by(size_of::<Lines>()) {
        let now: Lines = memory::read(page + offset);
        let then: Lines = memory::read(copy + offset);
        let mut difference = _mm256_xor_si256(now[0], then[0]);
        for index in 1..now.len() {
            difference = _mm256_or_si256(difference, _mm256_xor_si256(now[index], then[index]));
        }
        if _mm256_testz_si256(difference, difference) == 0 {
            memory::write(page + offset, then);
            changed = true;
        }
    }
    changed
}

fn restore_by_words(page: u64, copy: u64) -> bool {
    let changed = (0..PAGE / 8).any(|word| memory::read::<u64>(page + 8 * word) != memory::read(copy + 8 * word));
    if changed {
        memory::copy(page, copy, PAGE);
    }
    changed
}

/// The pages that a call may have written.
pub fn written() -> impl Iterator<Item = u64> {
    private().pages.saved.items().iter().map(|page| page.get().address)
}
