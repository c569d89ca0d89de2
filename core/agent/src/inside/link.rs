//! The conversation with the controller.
//!
//! The running program connects anew for each event, so it never holds a descriptor that it did not open, and
//! threads and forks need no care.

use core::arch::asm;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::protocol::*;
use crate::state::{STACK_BYTES, private};
use crate::sys::{self, address_of, address_of_mut};

const MAX_NAME: usize = 96;
static SOCKET_NAME: [AtomicU8; MAX_NAME] = [const { AtomicU8::new(0) }; MAX_NAME];

/// A copy of the name is kept because programs overwrite their environment.
pub fn set_socket_name(name: &[u8]) {
    SOCKET_NAME.iter().zip(name).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
}

fn connect(suffix: Option<u8>) -> Option<u64> {
    const UNIX: u8 = 1;
    const STREAM_CLOEXEC: u64 = 0o2000001;
    // The family, then the NUL that makes the name abstract.
    let mut address = [0; 110];
    address[0] = UNIX;
    let mut length = 3;
    for byte in SOCKET_NAME.iter().map(|slot| slot.load(Relaxed)).take_while(|&byte| byte != 0).chain(suffix) {
        address[length] = byte;
        length += 1;
    }
    let socket = u64::try_from(sys::call(sys::SOCKET, [UNIX.into(), STREAM_CLOEXEC])).ok()?;
    if sys::call_whole(sys::CONNECT, [socket, address_of(&address), length as u64]) < 0 {
        sys::call(sys::CLOSE, [socket]);
        return None;
    }
    Some(socket)
}

pub fn send<const N: usize>(socket: u64, kind: u64, given: [u64; N]) {
    const NO_SIGPIPE: u64 = 0x4000;
    let mut message = Message { kind, words: [0; 7] };
    message.words[..N].copy_from_slice(&given);
    sys::call_whole(sys::SENDTO, [socket, address_of(&message), size_of::<Message>() as u64, NO_SIGPIPE]);
}

fn receive(socket: u64, address: u64, length: u64) -> Option<()> {
    let mut done = 0;
    while done < length {
        let count = sys::call_whole(sys::READ, [socket, address + done, length - done]);
        done += u64::try_from(count).ok().filter(|&count| count > 0)?;
    }
    Some(())
}

/// Tells the controller of an event in the running program. Returns the word that came with `RESUME`.
pub fn report<const N: usize>(kind: u64, words: [u64; N]) -> Option<u64> {
    let socket = connect(None)?;
    send(socket, kind, words);
    let answer = obey(socket);
    sys::call(sys::CLOSE, [socket]);
    answer
}

/// Carries out commands until `RESUME`. Returns `None` if the controller has hung up.
pub fn obey(socket: u64) -> Option<u64> {
    loop {
        let mut message = Message::default();
        receive(socket, address_of_mut(&mut message), size_of::<Message>() as u64)?;
        let [first, rest @ ..] = message.words;
        let result = match message.kind {
            command::SYSCALL => sys::call(first, rest) as u64,
            command::CALL => {
                // SAFETY: the controller names a function that takes at most six integers.
                let function: extern "C" fn(u64, u64, u64, u64, u64, u64) -> u64 =
                    unsafe { core::mem::transmute(first) };
                function(rest[0], rest[1], rest[2], rest[3], rest[4], rest[5])
            }
            command::WRITE => {
                receive(socket, first, rest[0])?;
                continue;
            }
            command::COPY => copy_process(socket) as u64,
            command::PARK => park(socket, first),
            _ => return Some(first),
        };
        send(socket, event::DONE, [result]);
    }
}

/// Forks twice, so that the copy is adopted by the controller and the program has no child to wonder about.
fn copy_process(socket: u64) -> i64 {
    let middle = sys::fork();
    if middle != 0 {
        if middle > 0 {
            sys::wait(middle);
        }
        return middle;
    }
    if sys::fork() == 0
        && let Some(own) = connect(Some(COPY_SUFFIX))
    {
        // Taking over the number leaves the copy with exactly the descriptors of the original.
        sys::call(sys::DUP3, [own, socket, 0]);
        sys::call(sys::CLOSE, [own]);
        send(socket, event::COPIED, []);
        obey(socket);
    }
    sys::exit(0)
}

/// Mutated calls run on the program's stack from the hook's frame downwards, so the agent needs another.
fn park(socket: u64, descriptor: u64) -> ! {
    extern "C" fn parked() -> ! {
        let socket = private().socket.get();
        send(socket, event::DONE, [0]);
        obey(socket);
        sys::exit(0)
    }
    sys::call(sys::DUP3, [socket, descriptor, 0]);
    sys::call(sys::CLOSE, [socket]);
    private().socket.set(descriptor);
    let top = (address_of(&private().stack) + STACK_BYTES as u64) & !15;
    // SAFETY: nothing on the old stack is used again. The zero ends every walk of the new one.
    unsafe { asm!("mov rsp, {}", "xor ebp, ebp", "push 0", "jmp {}", in(reg) top - 16, sym parked, options(noreturn)) }
}
