//! Gives edited contents to the files that a call reads, and answers in the place of the caller's read callbacks.

use core::cell::Cell;

use crate::protocol::*;
use crate::state::{private, setup};
use crate::{blocks, call, faults, files, follow, journal, memory, sys};

#[repr(C)]
pub struct State {
    /// For each stream, the address and the length of what its callback has yet to deliver; no address if it is not
    /// edited.
    unread: [Cell<(u64, u64)>; MAX_STREAMS],
}

pub fn begin() {
    private().streams.unread.iter().for_each(|unread| _ = unread.take());
}

pub fn set(index: usize, address: u64, length: u64) {
    let Some(stream) = setup().streams.as_slice().get(index) else { call::end(ending::MISFIT) };
    if stream.hook != 0 {
        return private().streams.unread[index].set((address, length));
    }
    files::descriptors::note_inherited_use();
    sys::call(sys::PWRITE, [stream.descriptor, address, length, stream.start]);
    sys::call(sys::FTRUNCATE, [stream.descriptor, stream.start + length]);
}

/// One of the caller's functions is called that may be a read callback.
pub fn enter_reader(hook: u64, registers: &mut Registers) {
    let callee = journal::callee(hook);
    let streams = setup().streams.as_slice().iter().zip(&private().streams.unread);
    match streams.into_iter().find(|(stream, unread)| stream.hook == hook && unread.get().0 != 0) {
        Some((stream, unread)) => deliver(stream, unread, &callee, registers),
        None if journal::is_noting() && follow::is_in_library() => {
            follow::wrap(registers, callee.stack_bytes, journal::enter(hook, made_by::CALLER, registers, 0))
        }
        None => {}
    }
}

fn deliver(stream: &StreamSetup, unread: &Cell<(u64, u64)>, callee: &Callee, registers: &mut Registers) {
    let arguments = Registers::ARGUMENTS.map(|register| registers.general[register]);
    let (buffer, wanted) = (arguments[usize::from(callee.buffer)], journal::wanted_bytes(callee, &arguments));
    let item_bytes = if stream.returns == returns::ITEMS {
        (arguments[usize::from(callee.buffer) + 1] as u32).max(1).into()
    } else {
        1
    };
    let (address, left) = unread.get();
    let length = wanted.min(left) / item_bytes * item_bytes;
    // Only the real callback knows how to tell of a failure.
    if stream.returns == returns::FIXED && length < wanted {
        call::end(ending::RETURNED);
    }
    if (length > 0 && buffer < PAGE) || !blocks::is_allowed(buffer, length) {
        // The sanitizer then reports the library's own call.
        for (register, value) in Registers::ARGUMENTS.into_iter().zip([buffer, 0, length]) {
            registers.general[register] = value;
        }
        return memory::write(registers.general[Registers::RSP] - 16, setup().call.memset);
    }
    memory::copy(buffer, address, length);
    unread.set((address + length, left - length));
    faults::return_at_once(
        registers,
        if stream.returns == returns::FIXED { stream.result } else { length / item_bytes },
    );
}
