//! Logs the operands of comparisons that failed, from the compiler's callbacks and ASan's string interceptors.

use core::arch::naked_asm;

use crate::protocol::*;
use crate::state::{current_case, setup, shared};
use crate::{idle_calls, memory};

/// A comparison in a loop is worth a few entries, not the whole log.
const ENTRIES_PER_SITE: u8 = 24;

/// Whether it is worth reading the strings that this site compares.
fn is_wanted(site: u64) -> bool {
    match shared().trace.log_comparisons.get() {
        logging::OFF => false,
        logging::WATCHED => shared().comparisons.watched.iter().any(|watched| watched.get() == site),
        _ => true,
    }
}

fn is_rationed() -> bool {
    shared().trace.log_comparisons.get() == logging::RATIONED
}

/// What follows the first difference plays no part in a comparison.
fn examined<'a>(own: &'a [u8], other: &[u8]) -> &'a [u8] {
    let equal = own.iter().zip(other).take_while(|(own, other)| own == other).count();
    &own[..own.len().min(equal + 1)]
}

fn entry(site: u64, kind: u8, left: &[u8], right: &[u8]) -> Comparison {
    let mut entry =
        Comparison { site, kind, lengths: [left.len() as u8, right.len() as u8], operands: [[0; OPERAND_BYTES]; 2] };
    entry.operands[0][..left.len()].copy_from_slice(left);
    entry.operands[1][..right.len()].copy_from_slice(right);
    entry
}

fn log(site: Option<u64>, kind: u8, left: &[u8], right: &[u8]) {
    let log = &shared().comparisons;
    let hash = |left: &[u8], right: &[u8]| {
        left.iter().chain(right).fold(0x811c_9dc5u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619))
    };
    if shared().trace.log_comparisons.get() == logging::SUMS {
        // Without mixing, two comparisons that swap an operand could give the same sum.
        let sum = &log.sums[site.unwrap_or(0) as usize % log.sums.len()];
        let hash =
            if kind == operand::BYTES { hash(examined(left, right), examined(right, left)) } else { hash(left, right) };
        return sum.set(sum.get().wrapping_add((hash ^ hash >> 15).wrapping_mul(0x9e37_79b1)));
    }
    if shared().trace.log_comparisons.get() == logging::WATCHED {
        let first = &log.mismatches[current_case()];
        if let Some(site) = site
            && log.watched.iter().any(|watched| watched.get() == site)
            && left != right
            && first.get().site == 0
        {
            first.set(entry(site, kind, left, right));
        }
        idle_calls::note(site.unwrap_or(0));
        return;
    }
    let Some(slot) = log.entries.get(log.count.get() as usize).filter(|_| left != right) else { return };
    let hash = hash(left, right);
    if log.known[(hash >> 8) as usize % log.known.len()].replace(hash) == hash {
        return;
    }
    if let Some(site) = site.filter(|_| is_rationed()) {
        // Only the offset in the page, which no load address changes.
        let entries = &log.per_site[site as usize % log.per_site.len()];
        if entries.get() >= ENTRIES_PER_SITE {
            return;
        }
        entries.set(entries.get() + 1);
    }
    slot.set(entry(site.unwrap_or(0), kind, left, right));
    log.count.set(log.count.get() + 1);
}

extern "C" fn log_numbers(left: u64, right: u64, size: usize, site: u64, kind: u8) {
    log(Some(site), kind, &left.to_le_bytes()[..size], &right.to_le_bytes()[..size]);
}

/// Defines a callback that adds the operands' size and kind and its own return address.
macro_rules! number_callback {
    ($name:ident, $size:literal, $kind:expr $(, $load:literal)*) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            naked_asm!(
                $($load,)* "mov edx, {size}", "mov rcx, [rsp]", "mov r8d, {kind}", "jmp {log}",
                size = const $size, kind = const $kind, log = sym log_numbers,
            )
        }
    };
}

number_callback!(retake_compare1, 1, operand::INTEGER);
number_callback!(retake_compare2, 2, operand::INTEGER);
number_callback!(retake_compare4, 4, operand::INTEGER);
number_callback!(retake_compare8, 8, operand::INTEGER);
number_callback!(retake_compare_float, 4, operand::FLOAT, "movq rdi, xmm0", "movq rsi, xmm1");
number_callback!(retake_compare_double, 8, operand::FLOAT, "movq rdi, xmm0", "movq rsi, xmm1");

/// `cases` holds their number, their width in bits, and then their values.
#[unsafe(no_mangle)]
extern "C" fn retake_switch(value: u64, cases: u64) {
    /// Each visit logs every case, so a switch gets fewer visits than a comparison gets entries.
    const ENTRIES_PER_VISIT: u8 = 6;
    if shared().trace.log_comparisons.get() == logging::SUMS {
        return log(Some(cases), operand::INTEGER, &value.to_le_bytes(), &[]);
    }
    if shared().trace.log_comparisons.get() == logging::WATCHED {
        return;
    }
    let visits = &shared().comparisons.per_site[cases as usize % 4096];
    if visits.get() >= ENTRIES_PER_SITE {
        return;
    }
    visits.set(visits.get() + ENTRIES_PER_VISIT * u8::from(is_rationed()));
    let word = |index: u64| memory::read::<u64>(cases + 8 * index);
    let size = word(1).div_ceil(8).clamp(1, 8) as usize;
    for index in 0..word(0).min(256) {
        log(None, operand::INTEGER, &value.to_le_bytes()[..size], &word(2 + index).to_le_bytes()[..size]);
    }
}

#[unsafe(no_mangle)]
extern "C" fn retake_memcmp(site: u64, left: u64, right: u64, length: usize) {
    retake_memmem(site, left, length, right, length);
}

#[unsafe(no_mangle)]
extern "C" fn retake_memmem(site: u64, left: u64, left_length: usize, right: u64, right_length: usize) {
    if is_wanted(site) {
        let operand = |address, length: usize| memory::bytes(address, length.min(OPERAND_BYTES));
        log(Some(site), operand::BYTES, operand(left, left_length), operand(right, right_length));
    }
}

#[unsafe(no_mangle)]
extern "C" fn retake_strncmp(site: u64, left: u64, right: u64, length: usize) {
    if is_wanted(site) {
        let operand = |address: u64| {
            let is_text =
                |&index: &usize| is_readable(address, index) && memory::read::<u8>(address + index as u64) != 0;
            memory::bytes(address, (0..length.min(OPERAND_BYTES)).take_while(is_text).count())
        };
        log(Some(site), operand::BYTES, operand(left), operand(right));
    }
}

#[unsafe(no_mangle)]
extern "C" fn retake_strcmp(site: u64, left: u64, right: u64) {
    retake_strncmp(site, left, right, OPERAND_BYTES);
}

fn real_string_function(index: usize) -> extern "C" fn(u64, u64, usize) -> u64 {
    // SAFETY: the controller took this address from the GOT entry of the function of the same name.
    unsafe { core::mem::transmute(setup().string_functions[index]) }
}

/// Without ASan's interceptors, the program's GOT leads here. `index` is that in `Setup::string_functions`.
macro_rules! string_function {
    ($name:ident, $index:literal, |$left:ident, $right:ident, $length:ident| $log:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name($left: u64, $right: u64, $length: usize) -> u64 {
            let result = real_string_function($index)($left, $right, $length);
            $log;
            result
        }
    };
}

// The second operand is mostly the constant, and so stands for the site.
string_function!(retake_plain_memcmp, 0, |left, right, length| if is_wanted(right) {
    retake_memcmp(right, left, right, length.min(readable_bytes(left)).min(readable_bytes(right)))
});
string_function!(retake_plain_strcmp, 1, |left, right, unused| retake_strcmp(right, left, right));
string_function!(retake_plain_strcasecmp, 2, |left, right, unused| retake_strcmp(right, left, right));
string_function!(retake_plain_strstr, 3, |left, right, unused| retake_strcmp(right, left, right));
string_function!(retake_plain_strncmp, 4, |left, right, length| retake_strncmp(right, left, right, length));
string_function!(retake_plain_strncasecmp, 5, |left, right, length| retake_strncmp(right, left, right, length));

/// `strncmp` may stop before the end of a buffer that has no terminator; what follows differs from run to run.
fn is_readable(address: u64, index: usize) -> bool {
    let byte = address + index as u64;
    if setup().call.asan.description == 0 {
        return index == 0 || !byte.is_multiple_of(PAGE);
    }
    let shadow: i8 = memory::read(shadow_of(byte));
    shadow == 0 || ((byte & 7) as i8) < shadow
}

fn readable_bytes(address: u64) -> usize {
    (0..OPERAND_BYTES).take_while(|&index| is_readable(address, index)).count()
}
