//! Reads the errors of Valgrind's Memcheck, in the sanitizers' terms.

use super::frames::{at, hex, name};
use super::headers::after;
use crate::{Access, Frame, Report};

/// Until a later line tells what lies at the address.
const BAD_ACCESS: &str = "unknown-crash";
const ERRORS: &[(&str, &str, Option<Access>)] = &[
    ("invalid read of size", BAD_ACCESS, Some(Access::Read)),
    ("invalid write of size", BAD_ACCESS, Some(Access::Write)),
    ("points to unaddressable byte", BAD_ACCESS, None),
    ("jump to the invalid address", "SEGV", Some(Access::Execute)),
    ("invalid free()", "bad-free", None),
    ("mismatched free()", "alloc-dealloc-mismatch", None),
    ("depends on uninitialised value", Report::UNINITIALISED, None),
    ("use of uninitialised value", Report::UNINITIALISED, None),
    ("uninitialised byte(s)", Report::UNINITIALISED, None),
    ("source and destination overlap", "param-overlap", None),
    ("has a fishy", "allocation-size-too-big", None),
    ("are definitely lost in", Report::LEAK, None),
];

/// What follows the `==pid==` of a line.
pub fn message(line: &str) -> Option<&str> {
    let (number, rest) = line.split_once("==")?.1.split_once("==")?;
    (number.ends_with(|last: char| last.is_ascii_digit()) && (rest.is_empty() || rest.starts_with(' ')))
        .then(|| rest.trim())
}

pub fn header(message: &str, lower: &str) -> Option<Report> {
    let &(_, kind, access) = ERRORS.iter().find(|(marker, ..)| lower.contains(marker))?;
    Some(Report { kind: kind.into(), headline: message.into(), access, ..Report::default() })
}

/// `at 0x109161: function (file:line)`, with `by` for the callers, or with `(in module)`.
pub fn frame(message: &str) -> Option<Frame> {
    let (word, rest) = message.split_once(' ')?;
    hex(rest).filter(|_| ["at", "by"].iter().any(|known| word.eq_ignore_ascii_case(known)))?;
    let rest = rest.split_once(": ")?.1.replace("(below main)", "__libc_start_main");
    let (function, place) = rest.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).unwrap_or((&rest, ""));
    Some(match place.strip_prefix("in ") {
        Some(module) => Frame { module: name(module), ..at(function, "") },
        None => at(function, place),
    })
}

/// Takes in the line that says what lies at the address.
pub fn note_address(report: &mut Report, line: &str, lower: &str) {
    let Some(address) = after(line, lower, "address ").and_then(hex) else { return };
    let is_freed = lower.ends_with("free'd") && lower.contains("block of size");
    let kind = match report.kind.as_str() {
        "bad-free" if is_freed && lower.contains(" 0 bytes inside") => "double-free",
        BAD_ACCESS if is_freed => "heap-use-after-free",
        BAD_ACCESS if lower.contains("block of size") => "heap-buffer-overflow",
        BAD_ACCESS if lower.contains("is not stack'd") => "SEGV",
        _ => return,
    };
    (report.kind, report.address) = (kind.into(), Some(address));
}
