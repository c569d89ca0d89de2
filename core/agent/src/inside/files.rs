//! Files during a mutated call: reading is free, temporary files go to a scratch folder, other changes are refused.

use core::cell::Cell;

use crate::protocol::{INPUT_DESCRIPTOR, INPUT_PATH};
use crate::state::{Stack, private, rewinding, setup, shared, update_result};
use crate::sys::{self, address_of, address_of_mut};
use crate::syscalls::{Syscall, require_fork};
use crate::{memory, pages};

const PATH_BYTES: usize = 2048;

#[repr(C)]
pub struct State {
    opened: Stack<u64, 64>,
    inherited_used: Cell<bool>,
    /// The standard streams that the call believes closed. Many programs close them last of all.
    closed: [Cell<bool>; 3],
}

fn opened_index(descriptor: u64) -> Option<usize> {
    private().files.opened.items().iter().position(|opened| opened.get() == descriptor as u32 as u64)
}

fn stat<const N: usize>(number: u64, subject: u64) -> Result<[u64; N], i64> {
    let mut status = [0; N];
    let result = sys::call(number, [subject, address_of_mut(&mut status)]);
    if result < 0 { Err(result) } else { Ok(status) }
}

/// If `path` names something new in a temporary folder, or lies below such a name, writes its twin in the scratch
/// folder to `twin`. What really exists there belongs to the user.
fn redirect(path: &[u8], twin: &mut [u8; PATH_BYTES], changes: bool) -> bool {
    let folders = &setup().folders;
    let text = |bytes: &[u8; 1024]| memory::string(address_of(bytes), bytes.len());
    let scratch = text(&folders.scratch);
    if !changes && !path.is_empty() && path == text(&folders.input) {
        twin[..INPUT_PATH.len()].copy_from_slice(INPUT_PATH);
        return true;
    }
    let below = folders.temporary.iter().chain([&folders.own]).map(text).filter(|folder| !folder.is_empty());
    let below = below.filter_map(|folder| path.strip_prefix(folder).filter(|rest| rest.starts_with(b"/")));
    let Some(rest) = below.min_by_key(|rest| rest.len()) else { return false };
    let mut parts = rest.split(|&byte| byte == b'/');
    if parts.clone().any(|part| part == b"..") || scratch.len() + path.len() >= PATH_BYTES {
        return false;
    }
    let slashes = rest.iter().take_while(|&&byte| byte == b'/').count();
    let first_end = path.len() - rest.len() + slashes + parts.find(|part| !part.is_empty()).map_or(0, <[u8]>::len);
    twin[..first_end].copy_from_slice(&path[..first_end]);
    twin[first_end] = 0;
    let is_new = stat::<18>(sys::LSTAT, address_of(twin)) == Err(sys::ENOENT);
    let is_own = path[..path.len() - rest.len()] == *text(&folders.own);
    twin[..scratch.len()].copy_from_slice(scratch);
    twin[scratch.len()..][..rest.len()].copy_from_slice(rest);
    twin[scratch.len() + rest.len()] = 0;
    // Below `@tmp@`, what the real run has left can be read until the call writes its own.
    is_new || (is_own && (changes || stat::<18>(sys::LSTAT, address_of(twin)).is_ok()))
}

fn path_at(address: u64) -> &'static [u8] {
    if address == 0 { &[] } else { memory::string(address, PATH_BYTES) }
}

fn note_scratch_use() {
    update_result(|result| result.used_scratch = 1);
}

pub fn with_paths(syscall: &Syscall, paths: u8, changes: bool) -> i64 {
    let mut twins = [[0; PATH_BYTES]; 2];
    let mut arguments = syscall.arguments;
    for (index, twin) in (0..6).filter(|index| paths >> index & 1 != 0).zip(&mut twins) {
        if redirect(path_at(arguments[index]), twin, changes) {
            arguments[index] = address_of(twin);
        } else if changes {
            return syscall.refuse(sys::EACCES);
        }
    }
    if changes {
        note_scratch_use();
    }
    sys::call(syscall.number, arguments)
}

pub fn open(syscall: &Syscall) -> i64 {
    const CURRENT_FOLDER: u64 = -100i64 as u64;
    const CREATE_FLAGS: u64 = 0o1101;
    // O_WRONLY, O_RDWR, O_CREAT and O_TRUNC, which truncates even when opening to read.
    const WRITING: u64 = 0o1103;
    const UNNAMED: u64 = 0o20000000;
    const NO_WAIT_NO_TERMINAL: u64 = 0o4400;
    let [folder, mut path, flags, mode] = match (syscall.number, syscall.arguments) {
        (sys::OPENAT, [folder, path, flags, mode, ..]) => [folder, path, flags, mode],
        (sys::CREAT, [path, mode, ..]) => [CURRENT_FOLDER, path, CREATE_FLAGS, mode],
        (_, [path, flags, mode, ..]) => [CURRENT_FOLDER, path, flags, mode],
    };
    if private().files.opened.is_full() {
        require_fork();
    }
    let mut twin = [0; PATH_BYTES];
    if flags & UNNAMED != 0 {
        path = address_of(&setup().folders.scratch);
    } else if redirect(path_at(path), &mut twin, flags & WRITING != 0) {
        path = address_of(&twin);
        if flags & WRITING != 0 {
            note_scratch_use();
        }
    } else if flags & WRITING != 0 && path_at(path) != b"/dev/null" {
        return syscall.refuse(sys::EACCES);
    }
    let descriptor = sys::call(sys::OPENAT, [folder, path, flags | NO_WAIT_NO_TERMINAL, mode]);
    if descriptor >= 0 {
        if !is_harmless_to_read(descriptor as u64) {
            sys::call(sys::CLOSE, [descriptor as u64]);
            return syscall.refuse(sys::EACCES);
        }
        private().files.opened.push(descriptor as u64);
    }
    descriptor
}

/// Reading a pipe or a terminal would take data from someone else.
fn is_harmless_to_read(descriptor: u64) -> bool {
    const PIPE: u64 = 0o010000;
    const DEVICE: u64 = 0o020000;
    /// The major number of null, zero and random.
    const MEMORY_DEVICES: u64 = 1;
    stat::<18>(sys::FSTAT, descriptor).is_ok_and(|status| match status[3] & 0o170000 {
        PIPE => false,
        DEVICE => status[5] >> 8 == MEMORY_DEVICES,
        _ => true,
    })
}

pub fn close(syscall: &Syscall) -> i64 {
    match opened_index(syscall.arguments[0]) {
        Some(index) => private().files.opened.swap_remove(index),
        None if (syscall.arguments[0] as i32) < 0 => {}
        None if let Some(closed) =
            private().files.closed.get(syscall.arguments[0] as u32 as usize).filter(|_| rewinding()) =>
        {
            closed.set(true);
            return 0;
        }
        None => require_fork(),
    }
    syscall.pass()
}

/// Whether a call could tell that a stream which it has closed is still open.
pub fn would_notice_closing(syscall: &Syscall, opens: bool) -> bool {
    let mut closed = (0..).zip(&private().files.closed).filter(|(_, closed)| closed.get());
    closed.any(|(descriptor, _)| opens || syscall.arguments[0] as u32 == descriptor)
}

pub fn use_descriptor(syscall: &Syscall) -> i64 {
    let descriptor = syscall.arguments[0] as u32 as u64;
    if descriptor == private().socket.get() {
        return sys::EBADF;
    }
    if opened_index(descriptor).is_none() {
        note_inherited_use();
    }
    syscall.pass()
}

pub fn note_inherited_use() {
    private().files.inherited_used.set(true);
}

pub fn ioctl(syscall: &Syscall) -> i64 {
    // TCGETS, TCGETS2, TIOCGWINSZ and FIONREAD only ask.
    if matches!(syscall.arguments[1] as u32, 0x5401 | 0x802c_542a | 0x5413 | 0x541b) {
        pages::open_for_kernel(syscall.arguments[2], 64);
        return syscall.pass();
    }
    syscall.refuse(sys::EPERM)
}

pub fn fcntl(syscall: &Syscall) -> i64 {
    match syscall.arguments[1] as u32 {
        // F_GETFD, F_GETFL
        1 | 3 => syscall.pass(),
        // F_SETFD, F_SETFL. An inherited descriptor's flags would outlive a fork, and no call depends on them.
        2 | 4 if opened_index(syscall.arguments[0]).is_some() && rewinding() => syscall.pass(),
        2 | 4 => 0,
        // F_DUPFD, F_GETLK, F_DUPFD_CLOEXEC
        0 | 5 | 1030 => syscall.pass_if_forked(),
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

pub fn undo() {
    let state = &private().files;
    while let Some(descriptor) = state.opened.pop() {
        sys::call(sys::CLOSE, [descriptor]);
    }
    state.closed.iter().for_each(|closed| closed.set(false));
    if state.inherited_used.replace(false) {
        restore_inherited();
    }
}

/// Offsets and contents live in the kernel, where neither a fork nor a rewind takes them back.
pub fn restore_inherited() {
    const APPEND: i64 = 0o2000;
    const GET_FLAGS: u64 = 3;
    const SET_FLAGS: u64 = 4;
    for descriptor in setup().descriptors.as_slice() {
        let number = descriptor.number;
        if number == 0 {
            note_reading(descriptor.offset);
        }
        if descriptor.pristine != 0 {
            // `sendfile` refuses a file that is open for appending.
            let flags = sys::call(sys::FCNTL, [number, GET_FLAGS]);
            sys::call(sys::FCNTL, [number, SET_FLAGS, (flags & !APPEND) as u64]);
            sys::call(sys::FTRUNCATE, [number, descriptor.size]);
            sys::call(sys::LSEEK, [number, 0, 0]);
            let mut copied = 0u64;
            while sys::call(sys::SENDFILE, [number, descriptor.pristine, address_of_mut(&mut copied), 1 << 30]) > 0 {}
            sys::call(sys::FCNTL, [number, SET_FLAGS, flags as u64]);
        }
        sys::call(sys::LSEEK, [number, descriptor.offset, 0]);
    }
}
