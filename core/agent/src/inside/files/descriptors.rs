//! The descriptors that a call opens, closes and uses, and how they are put back afterwards.

use core::cell::Cell;

use crate::protocol::*;
use crate::state::{Stack, private, rewinding, setup, shared};
use crate::syscalls::{Syscall, require_fork};
use crate::{memory, pages, streams, sys};

const DUPLICATE: u64 = 0;
const GET_DESCRIPTOR_FLAGS: u64 = 1;

/// An inherited descriptor that the call has closed, and that is kept under another number until the rewind.
#[derive(Clone, Copy)]
struct SetAside {
    number: u64,
    kept_as: u64,
    closes_on_exec: bool,
}

#[repr(C)]
pub struct State {
    /// Both lists are kept only while rewinding.
    opened: Stack<u64, 64>,
    set_aside: Stack<SetAside, 64>,
    inherited_used: Cell<bool>,
    /// Whether one has only been read or moved in.
    inherited_moved: Cell<bool>,
    channels_are_fresh: Cell<bool>,
}

fn opened_index(descriptor: u64) -> Option<usize> {
    private().descriptors.opened.items().iter().position(|opened| opened.get() == descriptor)
}

/// The call must take these for closed.
fn is_retakes(descriptor: u64) -> bool {
    setup().files.reserved.as_slice().contains(&descriptor)
        || private().descriptors.set_aside.items().iter().any(|entry| entry.get().kept_as == descriptor)
}

fn descriptor_in(syscall: &Syscall, argument: usize) -> u64 {
    syscall.arguments[argument] as u32 as u64
}

/// Makes sure that a rewind can take back two more descriptors.
pub fn require_room() {
    let state = &private().descriptors;
    if state.opened.room() < 2 || state.set_aside.room() == 0 {
        require_fork();
    }
}

/// Takes note of a system call's result, if that is a new descriptor.
pub fn adopt(result: i64) -> i64 {
    if result >= 0 && rewinding() {
        private().descriptors.opened.push(result as u64);
    }
    result
}

/// A system call whose result is a new descriptor.
pub fn make(syscall: &Syscall) -> i64 {
    require_room();
    adopt(syscall.pass())
}

/// A system call that writes two new descriptors to its output.
pub fn make_pair(syscall: &Syscall) -> i64 {
    require_room();
    let result = syscall.pass();
    if result == 0 {
        let ends: [i32; 2] = memory::read(syscall.arguments[usize::from(syscall.rule().output)]);
        ends.into_iter().for_each(|end| _ = adopt(end.into()));
    }
    result
}

pub fn duplicate(syscall: &Syscall) -> i64 {
    if is_retakes(descriptor_in(syscall, 0)) {
        return sys::EBADF;
    }
    // What is done through the copy is done to the original.
    note_inherited_use();
    if matches!(syscall.number, sys::DUP | sys::FCNTL) {
        return make(syscall);
    }
    let (old, new) = (descriptor_in(syscall, 0), descriptor_in(syscall, 1));
    if is_retakes(new) {
        return syscall.refuse(sys::EBADF);
    }
    if old == new || sys::call(sys::FCNTL, [old, GET_DESCRIPTOR_FLAGS]) < 0 {
        return syscall.pass();
    }
    close(new);
    make(syscall)
}

fn close(descriptor: u64) -> i64 {
    /// Out of the way of the numbers that the call's own `open` returns.
    const FIRST_SPARE: u64 = 512;
    let state = &private().descriptors;
    let flags = sys::call(sys::FCNTL, [descriptor, GET_DESCRIPTOR_FLAGS]);
    if flags < 0 || is_retakes(descriptor) {
        return sys::EBADF;
    }
    if let Some(index) = opened_index(descriptor) {
        state.opened.swap_remove(index);
    } else if rewinding() {
        require_room();
        match sys::checked(sys::call(sys::FCNTL, [descriptor, DUPLICATE, FIRST_SPARE])) {
            Ok(kept_as) => {
                _ = state.set_aside.push(SetAside { number: descriptor, kept_as, closes_on_exec: flags != 0 })
            }
            Err(_) => require_fork(),
        }
        // The other end of a pipe would not see it closed while the spare is open.
        if setup().files.open_channels.count != 0 {
            require_fork();
        }
    }
    sys::call(sys::CLOSE, [descriptor])
}

pub fn close_one(syscall: &Syscall) -> i64 {
    close(descriptor_in(syscall, 0))
}

pub fn close_range(syscall: &Syscall) -> i64 {
    const ONLY_ON_EXEC: u64 = 4;
    let (first, last) = (descriptor_in(syscall, 0), descriptor_in(syscall, 1));
    if first > last {
        return sys::EINVAL;
    }
    if syscall.arguments[2] & ONLY_ON_EXEC != 0 {
        return syscall.pass_if_forked();
    }
    (first..=last.min(SOCKET_DESCRIPTOR + 64)).for_each(|descriptor| _ = close(descriptor));
    0
}

/// Passes a call that reads, writes or moves the descriptor in its first argument.
pub fn pass(syscall: &Syscall) -> i64 {
    let descriptor = descriptor_in(syscall, 0);
    if is_retakes(descriptor) {
        return sys::EBADF;
    }
    if opened_index(descriptor).is_none() {
        // A pipe has no offset to put back.
        match matches!(syscall.number, sys::READ | sys::LSEEK) && seeks().any(|step| step.arguments[0] == descriptor) {
            true => private().descriptors.inherited_moved.set(true),
            false => note_inherited_use(),
        }
    }
    syscall.pass()
}

/// Tells the controller how a descriptor is read, if it wants to know.
pub fn note_reading_of(descriptor: u64, how: u8) {
    let LookedUp { is_noting, descriptors, .. } = &shared().looked_up;
    if let Some(bits) = descriptors.get(descriptor as usize).filter(|_| is_noting.get() != 0) {
        bits.set(bits.get() | how);
    }
}

pub fn note_inherited_use() {
    private().descriptors.inherited_used.set(true);
}

pub fn ioctl(syscall: &Syscall) -> i64 {
    const OF_TERMINALS: u32 = 0x54;
    match syscall.arguments[1] as u32 {
        // TCGETS, TCGETS2, TIOCGWINSZ, TIOCOUTQ and FIONREAD only ask.
        0x5401 | 0x802c_542a | 0x5413 | 0x5411 | 0x541b => {
            pages::open_for_kernel(syscall.arguments[2], 64);
            syscall.pass()
        }
        // FIONBIO, FIONCLEX and FIOCLEX are `fcntl` by other names.
        0x5421 | 0x5450 | 0x5451 => pass(syscall),
        request if request >> 8 & 0xff == OF_TERMINALS => sys::ENOTTY,
        _ => syscall.refuse(sys::EPERM),
    }
}

pub fn fcntl(syscall: &Syscall) -> i64 {
    const UNLOCKED: u16 = 2;
    match syscall.arguments[1] as u32 {
        // F_DUPFD, F_DUPFD_CLOEXEC
        0 | 1030 => duplicate(syscall),
        // F_GETFD, F_GETFL, F_GETPIPE_SZ, F_GET_SEALS
        1 | 3 | 1032 | 1034 if !is_retakes(descriptor_in(syscall, 0)) => syscall.pass(),
        // F_SETFD, F_SETFL, F_SETPIPE_SZ
        1..=4 | 1031 => pass(syscall),
        // F_ADD_SEALS cannot be taken back, so it is only for the call's own files.
        1033 if opened_index(syscall.arguments[0]).is_some() || !rewinding() => syscall.pass(),
        // F_GETLK, F_OFD_GETLK. The real run may hold the very lock that this copy of it thinks it has.
        5 | 36 if syscall.arguments[2] != 0 => {
            memory::write(syscall.arguments[2], UNLOCKED);
            0
        }
        // A real lock would hold up other processes.
        6 | 7 | 37 | 38 => 0,
        _ => syscall.refuse(sys::EPERM),
    }
}

fn note_reading(start: u64) {
    const FROM_CURRENT: u64 = 1;
    let offset = sys::call(sys::LSEEK, [0, 0, FROM_CURRENT]);
    if offset > start as i64 {
        shared().batch.furthest_read.update(|furthest| furthest.max(offset as u64));
    }
}

pub fn set_input(address: u64, length: u64) {
    // Of an edited input it only matters whether the program reads it at all.
    if shared().batch.furthest_read.get() == 0 {
        note_reading(0);
    }
    sys::call(sys::PWRITE, [INPUT_DESCRIPTOR, address, length, 0]);
    sys::call(sys::FTRUNCATE, [INPUT_DESCRIPTOR, length]);
    sys::call(sys::LSEEK, [INPUT_DESCRIPTOR, 0, 0]);
}

/// The steps that put back the offsets of the program's own descriptors.
fn seeks() -> impl Iterator<Item = &'static Step> {
    setup().files.reset.as_slice().iter().filter(|step| step.number == sys::LSEEK && !is_retakes(step.arguments[0]))
}

fn perform(steps: &[Step]) {
    steps.iter().for_each(|step| _ = sys::call(step.number, step.arguments));
}

/// Gives the process pipes and socket pairs of its own, with what was in them at the call.
pub fn begin() {
    if !private().descriptors.channels_are_fresh.replace(true) {
        perform(setup().files.open_channels.as_slice());
    }
}

pub(super) fn undo() {
    const CLOSE_ON_EXEC: u64 = 0o2000000;
    let state = &private().descriptors;
    while let Some(descriptor) = state.opened.pop() {
        sys::call(sys::CLOSE, [descriptor]);
    }
    while let Some(SetAside { number, kept_as, closes_on_exec }) = state.set_aside.pop() {
        sys::call(sys::DUP3, [kept_as, number, if closes_on_exec { CLOSE_ON_EXEC } else { 0 }]);
        sys::call(sys::CLOSE, [kept_as]);
    }
    // A fork's use of them is not seen from here, and writes to standard output are never trapped.
    let is_changed = state.inherited_used.replace(false) || !rewinding() || setup().files.keeps_output != 0;
    let has_moved = state.inherited_moved.replace(false);
    if (has_moved || is_changed) && setup().files.input_offset != u64::MAX {
        note_reading(setup().files.input_offset);
    }
    if is_changed {
        reset_inherited();
        state.channels_are_fresh.set(false);
    } else if has_moved {
        seeks().for_each(|step| _ = sys::call(step.number, step.arguments));
    }
}

/// Puts back the contents, offsets and flags of all inherited files.
pub fn reset_inherited() {
    perform(setup().files.reset.as_slice());
    streams::forget_edits();
}
