//! Memory that a call maps: it counts against a budget, and a rewind takes it away.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::state::{Stack, private, rewinding, setup, shared, update_result};
use crate::syscalls::{Syscall, require_fork};
use crate::{files, pages, sys};

const SHARED: u64 = 0x1;
const FIXED: u64 = 0x10;
const ANONYMOUS: u64 = 0x20;
const DONTNEED: u64 = 4;

#[derive(Clone, Copy)]
struct Span {
    start: u64,
    end: u64,
}

#[repr(C)]
pub struct State {
    in_use: Cell<u64>,
    first_break: Cell<u64>,
    current_break: Cell<u64>,
    own: Stack<Span, 512>,
}

pub fn prepare() {
    let state = &private().mappings;
    state.first_break.set(sys::call(sys::BRK, [0]) as u64);
    state.current_break.set(state.first_break.get());
}

fn within_budget(bytes: u64) -> bool {
    let in_use = &private().mappings.in_use;
    let total = in_use.get().saturating_add(bytes);
    // After the call has ended, a sanitizer may need memory for its report.
    if total > shared().batch.memory_budget.get() && private().in_call.load(Relaxed) {
        return false;
    }
    in_use.set(total);
    update_result(|result| result.mapped_pages = result.mapped_pages.saturating_add((bytes / PAGE) as u32));
    true
}

/// A length field that a mutant has made huge leads to one large block, and filling that takes as long as a thousand
/// calls. So under a small budget, most of which is for ASan's size classes, no one mapping may take much of it.
fn is_too_large(bytes: u64) -> bool {
    let budget = shared().batch.memory_budget.get();
    budget < ROOMY_MEMORY && bytes > budget / LARGEST_MAPPING_SHARE && private().in_call.load(Relaxed)
}

fn release(bytes: u64) {
    let in_use = &private().mappings.in_use;
    in_use.set(in_use.get().saturating_sub(bytes));
}

fn is_own(start: u64, length: u64) -> bool {
    let mut spans = private().mappings.own.items().iter().map(Cell::get);
    spans.any(|span| span.start <= start && start.saturating_add(length) <= span.end)
}

/// The whole pages of ASan's shadow for a large new mapping. They start out zero, so there is nothing to save.
fn bulk_shadow(span: Span) -> Option<Span> {
    const WORTH_IT: u64 = 8 * PAGE;
    let start = shadow_of(span.start).next_multiple_of(PAGE);
    let end = shadow_of(span.end) / PAGE * PAGE;
    (setup().call.asan.description != 0 && end >= start + WORTH_IT).then_some(Span { start, end })
}

fn adopt(result: i64, length: u64) -> i64 {
    if result >= 0 && rewinding() {
        let span = Span { start: result as u64, end: (result as u64 + length).next_multiple_of(PAGE) };
        private().mappings.own.push(span);
        if let Some(shadow) = bulk_shadow(span) {
            sys::call(sys::MPROTECT, [shadow.start, shadow.end - shadow.start, sys::PROT_READ | sys::PROT_WRITE]);
        }
    }
    result
}

pub fn map(syscall: &Syscall) -> i64 {
    let [address, length, protection, flags, ..] = syscall.arguments;
    let is_shadow = flags & FIXED != 0 && (shadow_of(0)..shadow_of(1 << 47)).contains(&address);
    if protection & sys::PROT_WRITE != 0 && !is_shadow && (is_too_large(length) || !within_budget(length)) {
        return syscall.refuse(sys::ENOMEM);
    }
    if flags & ANONYMOUS == 0 {
        files::descriptors::note_reading_of((syscall.arguments[4] as u32).into(), LookedUp::MAPPED);
    }
    if flags & (SHARED | ANONYMOUS) == SHARED {
        files::descriptors::note_inherited_use();
    }
    if flags & FIXED != 0 {
        let plain = flags & ANONYMOUS != 0 && protection == sys::PROT_READ | sys::PROT_WRITE;
        if rewinding() && plain && pages::grow_heap(address, length) {
            return address as i64;
        }
        return change_own(syscall);
    }
    if private().mappings.own.is_full() {
        require_fork();
    }
    adopt(syscall.pass(), length)
}

/// Passes a call whose first two arguments are a range, which a rewind only undoes if this call mapped it.
pub fn change_own(syscall: &Syscall) -> i64 {
    if is_own(syscall.arguments[0], syscall.arguments[1]) { syscall.pass() } else { syscall.pass_if_forked() }
}

pub fn unmap(syscall: &Syscall) -> i64 {
    release(syscall.arguments[1]);
    change_own(syscall)
}

pub fn remap(syscall: &Syscall) -> i64 {
    const TO_FIXED_ADDRESS: u64 = 2;
    let [_, old_length, new_length, flags, ..] = syscall.arguments;
    if !within_budget(new_length.saturating_sub(old_length)) {
        return syscall.refuse(sys::ENOMEM);
    }
    if flags & TO_FIXED_ADDRESS != 0 || private().mappings.own.is_full() {
        require_fork();
    }
    adopt(change_own(syscall), new_length)
}

pub fn advise(syscall: &Syscall) -> i64 {
    const FREE: u64 = 8;
    // Other advice changes nothing that the call can see.
    if matches!(syscall.arguments[2], DONTNEED | FREE) { change_own(syscall) } else { 0 }
}

pub fn move_break(syscall: &Syscall) -> i64 {
    let state = &private().mappings;
    let wanted = syscall.arguments[0];
    let current = state.current_break.get();
    if wanted != 0 && wanted < state.first_break.get() {
        require_fork();
    }
    if !within_budget(wanted.saturating_sub(current)) {
        return syscall.refuse(current as i64);
    }
    state.current_break.set(syscall.pass() as u64);
    release(current.saturating_sub(state.current_break.get()));
    state.current_break.get() as i64
}

pub fn undo() {
    let state = &private().mappings;
    state.in_use.set(0);
    while let Some(span) = state.own.pop() {
        sys::call(sys::MUNMAP, [span.start, span.end - span.start]);
        if let Some(shadow) = bulk_shadow(span) {
            sys::call(sys::MADVISE, [shadow.start, shadow.end - shadow.start, DONTNEED]);
            sys::call(sys::MPROTECT, [shadow.start, shadow.end - shadow.start, sys::PROT_READ]);
        }
    }
    if state.current_break.replace(state.first_break.get()) != state.first_break.get() {
        sys::call(sys::BRK, [state.first_break.get()]);
    }
}

/// The pages that the call has mapped, as far as they are still there and can be read.
pub fn readable() -> impl Iterator<Item = (u64, u64)> {
    const POPULATE_READ: u64 = 22;
    let spans = private().mappings.own.items().iter().map(Cell::get);
    let pages = spans.flat_map(|span| (span.start..span.end).step_by(PAGE as usize));
    pages.filter(|&page| sys::call(sys::MADVISE, [page, PAGE, POPULATE_READ]) == 0).map(|page| (page, page + PAGE))
}
