//! Sockets during an edited call. Every one that it has is private, so only an address can lead outside.

use super::{CURRENT_FOLDER, descriptors, path::Path, walk};
use crate::syscalls::{Syscall, require_fork};
use crate::{memory, sys};

const UNIX: u16 = 1;

/// A socket of another family could change the machine's network with no address at all.
pub fn make(syscall: &Syscall) -> i64 {
    if syscall.arguments[0] == UNIX.into() { descriptors::make(syscall) } else { syscall.refuse(sys::EPERM) }
}

/// The C library asks for a cache of names that most machines lack. To be told so changes nothing.
pub fn connect(syscall: &Syscall) -> i64 {
    let [_, address, length, ..] = syscall.arguments;
    if address != 0 && length > 2 && memory::read::<u16>(address) == UNIX {
        let path = Path::new(memory::string(address + 2, length as usize - 2));
        let is_missing = matches!(
            walk::find(CURRENT_FOLDER, path.address(), true),
            Err(sys::ENOENT) | Ok(walk::Found { node: None, .. })
        );
        if is_missing && !path.text().is_empty() {
            return sys::ENOENT;
        }
    }
    syscall.refuse(sys::EPERM)
}

pub fn send(syscall: &Syscall) -> i64 {
    let destination = match (syscall.number, syscall.arguments) {
        (sys::SENDTO, [.., address, _]) => address,
        (_, [_, 0, ..]) => return sys::EFAULT,
        (_, [_, header, ..]) => memory::read(header),
    };
    if destination == 0 { descriptors::pass(syscall) } else { syscall.refuse(sys::EPERM) }
}

/// `recvfrom`. The sender's address is one more output than a rewind knows of.
pub fn receive(syscall: &Syscall) -> i64 {
    if syscall.arguments[4] != 0 {
        require_fork();
    }
    descriptors::pass(syscall)
}
