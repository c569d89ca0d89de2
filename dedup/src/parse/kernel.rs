//! Reads the reports of Linux's KASAN, in AddressSanitizer's terms.

use super::frames::{at, hex, split_place};
use super::headers::after;
use crate::{Frame, Report};

const KINDS: &[(&str, &str)] = &[
    ("slab-out-of-bounds", "heap-buffer-overflow"),
    ("vmalloc-out-of-bounds", "heap-buffer-overflow"),
    ("stack-out-of-bounds", "stack-buffer-overflow"),
    ("global-out-of-bounds", "global-buffer-overflow"),
    ("out-of-bounds", "unknown-crash"),
    ("invalid-access", "tag-mismatch"),
    ("slab-use-after-free", "heap-use-after-free"),
    ("use-after-free", "heap-use-after-free"),
    ("invalid-free", "bad-free"),
    ("null-ptr-deref", "SEGV"),
    ("wild-memory-access", "SEGV"),
    ("user-memory-access", "SEGV"),
];
/// What reports an error, and what allocates.
const RUNTIME_PARTS: [&str; 9] =
    ["kasan", "dump_stack", "print_report", "print_address", "check_region", "kmalloc", "kzalloc", "kfree", "slab_"];

pub fn header(line: &str, lower: &str) -> Option<Report> {
    let message = after(line, lower, "bug: kasan: ")?;
    let word = message.split(' ').next()?.to_ascii_lowercase();
    let kind = KINDS.iter().find(|(own, _)| *own == word).map_or(word.as_str(), |(_, kind)| kind);
    let address = (word == "null-ptr-deref").then_some(0);
    Some(Report { kind: kind.chars().take(64).collect(), headline: message.into(), address, ..Report::default() })
}

/// `function+0x40/0x90`, perhaps with `file:line` behind it, or `function file:line [inline]`. A frame that the kernel
/// doubts, or one of its runtime, is no use.
pub fn frame(line: &str) -> Option<Frame> {
    let words: Vec<_> = line.split_whitespace().collect();
    let has_offset =
        |word: &&str| word.split_once('+').is_some_and(|(_, rest)| hex(rest).is_some() && rest.contains('/'));
    let inlined = words.len().checked_sub(3).filter(|_| line.ends_with("[inline]"));
    let index = words.iter().position(has_offset).or(inlined)?;
    let function = words[index].split('+').next()?;
    let is_useless = function.contains(':')
        || words[..index].last() == Some(&"?")
        || RUNTIME_PARTS.iter().any(|part| function.contains(part));
    let place = words.get(index + 1).filter(|place| split_place(place).1.is_some());
    (!is_useless).then(|| at(function, place.unwrap_or(&"")))
}
