//! Notes the public calls of a run, with what their arguments point to before and after, if the controller asks.

use crate::protocol::*;
use crate::state::{setup, shared};
use crate::sys::{self, address_of};
use crate::{blocks, memory, telling};

/// Stands for the entry of a call that is not noted.
pub const NO_ENTRY: u32 = u32::MAX;

pub fn is_noting() -> bool {
    shared().journal.is_noting.get() != 0
}

/// A case may have to start again in a fork.
pub fn begin() {
    let journal = &shared().journal;
    if is_noting() {
        journal.count.set(0);
        journal.image_bytes.set(0);
    }
}

/// The kernel copies it, so that a wild pointer does no harm.
fn take_image(address: u64, length: u64) -> Image {
    const PROCESS_VM_READV: u64 = 310;
    let journal = &shared().journal;
    let start = journal.image_bytes.get();
    if address == 0 || length == 0 || length > (journal.images.len() - start as usize) as u64 {
        return Image::default();
    }
    let (to, from) = ([address_of(&journal.images) + u64::from(start), length], [address, length]);
    let pid = sys::call(sys::GETPID, []) as u64;
    let length = sys::call(PROCESS_VM_READV, [pid, address_of(&to), 1, address_of(&from), 1, 0]).max(0) as u32;
    core::hint::black_box((&to, &from));
    journal.image_bytes.set(start + length);
    Image { start, length }
}

fn take_images(hook: u32, arguments: &[u64; 6]) -> [Image; 6] {
    let callee = callee(hook.into());
    core::array::from_fn(|index| {
        let is_buffer = callee.factors != 0 && index == usize::from(callee.buffer);
        take_image(
            arguments[index],
            if is_buffer { wanted_bytes(&callee, arguments) } else { callee.image_bytes[index].into() },
        )
    })
}

/// All zero for a hook that the controller has not described.
pub fn callee(hook: u64) -> Callee {
    let callees = setup().callees.as_slice();
    callees.binary_search_by_key(&hook, |callee| callee.hook.into()).map_or(Callee::default(), |index| callees[index])
}

/// How much a read callback is asked for. The upper half of an `int`'s register may hold anything.
pub fn wanted_bytes(callee: &Callee, arguments: &[u64; 6]) -> u64 {
    let factors = arguments.iter().skip(usize::from(callee.buffer) + 1).take(callee.factors.into());
    factors.fold(1, |product: u64, &factor| product.saturating_mul((factor as u32).into()))
}

/// Returns the index of the call's entry. `stack` is where its arguments on the stack are.
pub fn enter(hook: u64, made_by: u8, registers: &Registers, stack: u64) -> u32 {
    telling::tell(event::ENTERED, [hook, address_of(registers), stack, made_by.into()]);
    let journal = &shared().journal;
    let index = journal.count.get();
    let Some(slot) = journal.entries.get(index as usize).filter(|_| is_noting()) else { return NO_ENTRY };
    let arguments = Registers::ARGUMENTS.map(|register| registers.general[register]);
    slot.set(JournalEntry {
        hook: hook as u32,
        made_by,
        watched_was_freed: blocks::is_freed(journal.watched.get()).into(),
        return_address: memory::read(registers.general[Registers::RSP]),
        arguments,
        before: take_images(hook as u32, &arguments),
        ..JournalEntry::default()
    });
    journal.count.set(index + 1);
    index
}

/// Whether one of the structs that a call was passed has been freed.
pub fn has_freed_object(hook: u64, arguments: &[u64; 6]) -> bool {
    let objects = callee(hook).objects;
    (0..arguments.len()).any(|index| objects >> index & 1 != 0 && blocks::is_freed(arguments[index]))
}

pub fn leave(index: u32, result: u64) {
    telling::tell(event::LEFT, [result]);
    if let Some(slot) = shared().journal.entries.get(index as usize) {
        slot.update(|entry| JournalEntry {
            has_returned: 1,
            has_freed_object: has_freed_object(entry.hook.into(), &entry.arguments).into(),
            result,
            after: take_images(entry.hook, &entry.arguments),
            ..entry
        });
    }
}
