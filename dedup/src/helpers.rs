//! Tells the functions that only do a caller's errand, so that a crash in them says little about the bug. A report
//! has no more to go by than names and lines.

use crate::Frame;
use crate::identity::loose_site;

/// For reports that come without their program, whose code would show which functions never return.
const ABORTING: &[&str] =
    &["abort", "assert", "bail", "bug", "crash", "croak", "die", "fail", "fatal", "oom", "panic", "unreachable"];
/// What the names of small accessors are made of.
const ERRANDS: &[&str] = &[
    "add", "append", "array", "as", "at", "be", "bit", "bits", "buf", "buffer", "byte", "bytes", "char", "clone",
    "copy", "cpy", "dup", "emit", "fetch", "fill", "get", "i", "int", "le", "list", "load", "long", "mem", "next",
    "peek", "pop", "push", "put", "rd", "read", "s", "set", "short", "stack", "store", "str", "take", "u", "uint",
    "unit", "varint", "vec", "word", "wr", "write",
];

fn words(frame: &Frame) -> Vec<String> {
    let name = frame.plain_function().unwrap_or_default();
    let (name, mut spaced) = (name.rsplit("::").next().unwrap_or_default(), String::new());
    for (letter, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(if letter.is_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether it is there to end the program.
pub fn is_aborting(frame: &Frame) -> bool {
    frame.never_returns
        || words(frame)
            .iter()
            .any(|word| ABORTING.iter().any(|known| word.starts_with(known) && (known.len() > 3 || word.len() == 3)))
}

/// Whether it only reads, writes or copies for its caller, as `png_get_uint_32` does. The first word may be a prefix.
pub fn is_accessor(frame: &Frame) -> bool {
    let words = words(frame);
    let is_errand = |word: &String| ERRANDS.contains(&word.as_str());
    let own = words
        .split_first()
        .map_or(&words[..], |(first, rest)| if rest.len() > 1 && !is_errand(first) { rest } else { &words });
    !own.is_empty() && own.iter().all(is_errand)
}

/// Whether two functions are so near each other in a file that the outer can do little but call the inner.
pub fn is_wrapper_of(outer: &Frame, inner: &Frame) -> bool {
    const MOST_LINES: u32 = 2;
    let is_near = outer.line.zip(inner.line).is_some_and(|(outer, inner)| outer.abs_diff(inner) <= MOST_LINES);
    is_near && outer.file == inner.file && loose_site(outer) != loose_site(inner)
}
