//! Notes the names that the program asks `getenv` for, so that a log can say which variables it needs.

use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use crate::memory;
use crate::protocol::VARIABLE_NAME_BYTES;
use crate::sys::address_of;

/// Each name ends in a NUL.
#[unsafe(export_name = "retake_variables")]
static NAMES: [AtomicU8; VARIABLE_NAME_BYTES] = [const { AtomicU8::new(0) }; VARIABLE_NAME_BYTES];
static USED: AtomicUsize = AtomicUsize::new(0);

pub fn note(name: u64) {
    const LONGEST: usize = 128;
    if name == 0 {
        return;
    }
    let name = memory::string(name, LONGEST);
    let known = memory::bytes(address_of(&NAMES), USED.load(Relaxed).min(NAMES.len()));
    if known.len() < NAMES.len() && known.split(|&byte| byte == 0).all(|other| other != name) {
        let start = USED.fetch_add(name.len() + 1, Relaxed);
        NAMES.iter().skip(start).zip(name).for_each(|(slot, &byte)| slot.store(byte, Relaxed));
    }
}
