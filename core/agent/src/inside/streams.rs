//! Gives edited contents to the files that a call reads, and answers in the place of the caller's read callbacks.

use core::cell::Cell;
use core::num::NonZeroU64;

use crate::protocol::*;
use crate::state::{private, setup};
use crate::{blocks, call, faults, files, follow, journal, memory, sys};

#[repr(C)]
pub struct State {
    /// For each stream, the address and the length of what its callback has yet to deliver, or of its file's new
    /// contents; no address if it is not edited.
    unread: [Cell<(u64, u64)>; MAX_STREAMS],
    /// For each stream whose file still holds an earlier case's edit, one more than the size of that file.
    edited_size: [Cell<Option<NonZeroU64>>; MAX_STREAMS],
}

pub fn begin() {
    private().streams.unread.iter().take(setup().streams.count as usize).for_each(|unread| _ = unread.take());
}

pub fn set(index: usize, address: u64, length: u64) {
    if index >= setup().streams.count as usize {
        call::end(ending::MISFIT);
    }
    private().streams.unread[index].set((address, length));
}

/// Once all are set. Most cases edit the same files as the one before, which therefore are not put back in between.
pub fn write_files() {
    let State { unread, edited_size } = &private().streams;
    let files =
        || setup().streams.as_slice().iter().zip(unread.iter().zip(edited_size)).filter(|(own, _)| own.hook == 0);
    if files().any(|(_, (unread, size))| unread.get().0 == 0 && size.get().is_some()) {
        files::descriptors::reset_inherited();
    }
    for (stream, (unread, size)) in files().filter(|(_, (unread, _))| unread.get().0 != 0) {
        let (address, length) = unread.get();
        let end = stream.start + length;
        sys::call(sys::PWRITE, [stream.descriptor, address, length, stream.start]);
        if size.replace(NonZeroU64::new(end + 1)).is_none_or(|before| before.get() > end + 1) {
            sys::call(sys::FTRUNCATE, [stream.descriptor, end]);
        }
    }
}

pub fn forget_edits() {
    private().streams.edited_size.iter().for_each(|size| size.set(None));
}

/// After a batch, since the snapshot and its other copies share the files.
pub fn put_files_back() {
    if private().streams.edited_size.iter().any(|size| size.get().is_some()) {
        files::descriptors::reset_inherited();
    }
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
