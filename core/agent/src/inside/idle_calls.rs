//! Takes the calls of callbacks that have nothing to do out of a worker's code, and puts them back for a run that logs.
//!
//! Such a call costs as much as the block around it. Only sites that have been passed are changed, so that a worker
//! gets its own copy of few pages.

use core::arch::naked_asm;
use core::cell::Cell;
use core::mem::offset_of;

use crate::protocol::*;
use crate::state::{Private, Stack, private, setup, shared};
use crate::{memory, sys};

type Code = [u8; 5];

const CALL: u8 = 0xe8;
const NOTHING: Code = [0x0f, 0x1f, 0x44, 0x00, 0x00];
const PASSED: usize = 1024;
/// A smaller batch is an experiment, which does not last long enough to pay for changing the code.
const FEWEST_CASES: u32 = 4;

#[repr(C)]
pub struct State {
    /// Return addresses, by their low bits. One that is pushed out comes again.
    passed: [Cell<u64>; PASSED],
    sites: Stack<(u64, Code), 32768>,
    /// How many of the sites are taken out at present.
    removed: Cell<usize>,
    /// Takes the place of a site in the list that has turned out to be needed.
    nowhere: Cell<Code>,
}

/// Where a callback goes when nothing is logged.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn retake_idle_call() {
    naked_asm!(
        "mov rax, [rsp]", "mov ecx, eax", "and ecx, {mask}", "movabs rdx, {passed}", "mov [rdx + 8 * rcx], rax", "ret",
        mask = const PASSED - 1,
        passed = const PRIVATE_ADDRESS + offset_of!(Private, idle_calls.passed) as u64,
    )
}

/// The same for a callback that has been asked to watch other sites.
pub fn note(return_address: u64) {
    private().idle_calls.passed[return_address as usize % PASSED].set(return_address);
}

fn with_code_open(change: impl FnOnce()) {
    let protect = |protection| {
        for code in setup().counting_code.as_slice() {
            sys::call(sys::MPROTECT, [code.start, code.end - code.start, code.protection | protection]);
        }
    };
    protect(sys::PROT_WRITE);
    change();
    protect(0);
}

/// A direct call of a callback, which starts by reading the switch for logging. Others come by way of a jump.
fn direct_call(return_address: u64) -> Option<(u64, Code)> {
    let is_code = |address: u64| {
        setup().counting_code.as_slice().iter().any(|code| (code.start..code.end - 9).contains(&address))
    };
    let site =
        Some(return_address.wrapping_sub(5)).filter(|&site| is_code(site) && memory::read::<u8>(site) == CALL)?;
    let callee = return_address.wrapping_add_signed(memory::read::<i32>(site + 1).into());
    let switch = shared().trace.log_comparisons.as_ptr() as u64;
    (is_code(callee) && memory::read::<u64>(callee + 1) == switch).then(|| (site, memory::read(site)))
}

/// Before a batch of so many cases.
pub fn prepare_for(cases: u32) {
    let State { passed, sites, removed, .. } = &private().idle_calls;
    let wanted = shared().trace.log_comparisons.get();
    let is_watched = |site: u64| {
        wanted == logging::WATCHED && shared().comparisons.watched.iter().any(|watched| watched.get() == site + 5)
    };
    if wanted == logging::WATCHED {
        for entry in sites.items().iter().filter(|entry| is_watched(entry.get().0)) {
            let (site, code) = entry.get();
            with_code_open(|| memory::write(site, code));
            entry.set((sys::address_of(&private().idle_calls.nowhere), code));
        }
    } else if wanted != logging::OFF {
        let gone = &sites.items()[..removed.take()];
        if !gone.is_empty() {
            with_code_open(|| gone.iter().map(Cell::get).for_each(|(site, code)| memory::write(site, code)));
        }
        return;
    }
    if cases < FEWEST_CASES {
        return;
    }
    let mut new = passed
        .iter()
        .map(Cell::take)
        .filter(|&address| address != 0)
        .filter_map(direct_call)
        .filter(|&(site, _)| !is_watched(site))
        .peekable();
    if new.peek().is_none() && removed.get() == sites.items().len() {
        return;
    }
    with_code_open(|| {
        sites.items()[removed.get()..].iter().for_each(|site| memory::write(site.get().0, NOTHING));
        // What has been taken out just now is no call any more, and so is not listed twice.
        for (site, code) in new {
            if memory::read::<u8>(site) == CALL && sites.push((site, code)) {
                memory::write(site, NOTHING);
            }
        }
    });
    removed.set(sites.items().len());
}
