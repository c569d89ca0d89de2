//! Makes chosen library calls fail, and sends a library down chosen error exits.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::signals::Context;
use crate::state::{Mode, Stack, private, setup, shared, update_result};
use crate::{leaks, memory, stop};

const COUNTERS: usize = 4096;
const INT3: u8 = 0xcc;
/// Each arrival at an error exit is a signal, so one in a hot loop is watched only at first.
const WATCHED_ARRIVALS: u8 = 8;

#[derive(Clone, Copy)]
pub struct Armed {
    pub subject_hash: u64,
    pub key: u64,
    pub occurrence: u32,
    pub error: u32,
}

#[repr(C)]
pub struct State {
    pub armed: Stack<Armed, 64>,
    /// Each key with its arrivals, by open addressing, and the slots that are in use.
    counters: [Cell<(u64, u32)>; COUNTERS],
    used: Stack<usize, { COUNTERS / 2 }>,
    /// The arrivals by a hash of their call sites, while they are noted.
    at_site: [Cell<u32>; COUNTERS],
    arrivals: [Cell<u8>; MAX_EXITS],
    reached_exits: Stack<usize, MAX_EXITS>,
}

core::arch::global_asm!(
    ".globl retake_return",
    ".hidden retake_return",
    "retake_return:",
    ".cfi_startproc",
    "ret",
    ".cfi_endproc"
);

unsafe extern "C" {
    safe fn retake_return();
}

pub fn prepare() {
    setup().faults.exits.as_slice().iter().for_each(|exit| memory::write(exit.address, INT3));
}

pub fn begin() {
    let state = &private().faults;
    while state.armed.pop().is_some() {}
    while let Some(slot) = state.used.pop() {
        state.counters[slot].set((0, 0));
    }
    while let Some(index) = state.reached_exits.pop() {
        state.arrivals[index].set(0);
        memory::write(setup().faults.exits.items[index].address, INT3);
    }
    if is_noting() {
        state.at_site.iter().for_each(|count| count.set(0));
    }
    leaks::begin();
}

fn is_noting() -> bool {
    shared().visits.is_noting.get() != 0
}

fn is_wanted(subject_hash: u64) -> bool {
    private().faults.armed.items().iter().any(|armed| armed.get().subject_hash == subject_hash)
}

fn is_running() -> bool {
    private().in_call.load(Relaxed) && !private().call.editing.get()
}

fn owner(address: u64) -> Option<&'static Owner> {
    let owners = setup().faults.owners.as_slice();
    owners.get(owners.partition_point(|owner| owner.end <= address)).filter(|owner| owner.start <= address)
}

/// 0 if there are too many keys to count.
fn count(key: u64) -> u32 {
    let state = &private().faults;
    let mut slot = key as usize % COUNTERS;
    while state.counters[slot].get().1 != 0 && state.counters[slot].get().0 != key {
        slot = (slot + 1) % COUNTERS;
    }
    let before = state.counters[slot].get().1;
    if before == 0 && !state.used.push(slot) {
        return 0;
    }
    state.counters[slot].set((key, before.saturating_add(1)));
    before.saturating_add(1)
}

/// The last quarter of the notes is kept from busy sites, or a loop would hide every point that comes after it.
fn has_room(frames: &[u64], notes: usize) -> bool {
    let site = frames.iter().copied().fold(0, extend_key);
    let arrivals = &private().faults.at_site[site as usize % COUNTERS];
    arrivals.update(|count| count.saturating_add(1));
    notes < MAX_VISITS / 4 * 3 || arrivals.get().is_power_of_two()
}

/// Returns the error if this arrival is to fail, and the index of its note.
fn arrive(subject: usize, subject_hash: u64) -> (Option<u32>, Option<usize>) {
    let mut frames = [0; CONTEXT_FRAMES];
    let mut depth = 0;
    let mut key = subject_hash;
    stop::walk_call(&mut |address| {
        if let Some(owner) = owner(address) {
            (frames[depth], key) = (address, extend_key(key, owner.hash));
            depth += 1;
        }
        depth < CONTEXT_FRAMES
    });
    let occurrence = count(key);
    let visits = &shared().visits;
    let armed = private()
        .faults
        .armed
        .items()
        .iter()
        .map(Cell::get)
        .find(|armed| (armed.key, armed.occurrence) == (key, occurrence));
    update_result(|result| result.faults += u8::from(armed.is_some()));
    let index = Some(visits.count.get() as usize).filter(|&index| {
        is_noting() && index < MAX_VISITS && occurrence > 0 && (has_room(&frames, index) || armed.is_some())
    });
    if let Some(index) = index {
        visits.entries[index].set(Visit {
            subject: subject as u32,
            occurrence,
            has_failed: armed.is_some().into(),
            has_leaked: 0,
            frames,
        });
        visits.count.set(index as u32 + 1);
    }
    (armed.map(|armed| armed.error), index)
}

/// At the entry of a function that can fail.
pub fn enter(index: usize, registers: &mut Registers) {
    const ERROR_SEEN: u32 = 0x20;
    let failing = &setup().faults.failing.items[index];
    let stack = registers.general[Registers::RSP];
    let arguments = Registers::ARGUMENTS.map(|register| registers.general[register]);
    let is_users = owner(memory::read(stack)).is_some() && failing.heap != heap::FREE;
    if !is_running() || !is_users || !(is_noting() || is_wanted(failing.hash)) {
        return leaks::release(failing, arguments[0]);
    }
    let result = match arrive(index, failing.hash) {
        (Some(SHORT), _) => {
            let count = &mut registers.general[Registers::ARGUMENTS[(failing.count as usize).saturating_sub(1)]];
            return *count = count.div_ceil(2);
        }
        (Some(error), _) => {
            memory::write(setup().faults.errno_address, error);
            if let Some(&stream) =
                arguments.get((failing.stream as usize).wrapping_sub(1)).filter(|&&stream| stream != 0)
            {
                memory::write(stream, memory::read::<u32>(stream) | ERROR_SEEN);
            }
            failing.result
        }
        (None, Some(visit)) if let Some(block) = leaks::allocate(failing, arguments, visit) => block,
        (None, _) => {
            leaks::miss(failing);
            return leaks::release(failing, arguments[0]);
        }
    };
    return_at_once(registers, result);
}

/// Makes the hook that has these registers return to the caller, in place of going on into the function.
pub fn return_at_once(registers: &mut Registers, result: u64) {
    registers.general[0] = result;
    memory::write(registers.general[Registers::RSP] - 16, retake_return as *const () as u64);
}

/// Returns false if the trap at `address` is not that of an error exit.
pub fn branch(address: u64, context: &mut Context) -> bool {
    let exits = setup().faults.exits.as_slice();
    let state = &private().faults;
    let Ok(index) = exits.binary_search_by_key(&address, |exit| exit.address) else { return false };
    let exit = &exits[index];
    let before = state.arrivals[index].get();
    let natural = if holds(exit.condition, context.flags) { exit.taken } else { exit.not_taken };
    let is_watched = is_wanted(exit.hash) || (is_noting() && before < WATCHED_ARRIVALS);
    state.arrivals[index].set(before.saturating_add(1));
    if before == 0 {
        state.reached_exits.push(index);
    }
    // A debugger's copies of the code must stay true.
    if !is_watched && private().mode.get() != Mode::Once {
        memory::write(address, exit.original as u8);
    }
    context.rip = address;
    let is_forced =
        is_watched && is_running() && natural != exit.to_error && arrive(MAX_FAILING + index, exit.hash).0.is_some();
    context.rip = if is_forced { exit.to_error } else { natural };
    true
}

/// x86's conditions come in pairs, each the opposite of the one before.
fn holds(condition: u32, flags: u64) -> bool {
    let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| flags >> bit & 1 != 0);
    let all = [overflow, carry, zero, carry || zero, sign, parity, sign != overflow, zero || sign != overflow];
    all[condition as usize / 2 % 8] != (condition % 2 == 1)
}
