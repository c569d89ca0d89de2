//! Recognises the line with which a report begins.

use super::frames::{hex, split_place};
use crate::{Access, Frame, Report};

/// The text after `marker`. `lower` is `line` in lower case, and so is `marker`.
pub fn after<'a>(line: &'a str, lower: &str, marker: &str) -> Option<&'a str> {
    lower.find(marker).map(|at| &line[at + marker.len()..])
}

/// Errors that are announced in words, each with the name that the sanitizer's own summary gives it.
const DESCRIBED: &[(&str, &str)] = &[
    ("attempting double-free", "double-free"),
    ("attempting free on address", "bad-free"),
    ("attempting to call malloc_usable_size", "bad-malloc_usable_size"),
    ("requested allocation size", "allocation-size-too-big"),
    ("calloc parameters overflow", "calloc-overflow"),
    ("reallocarray parameters overflow", "reallocarray-overflow"),
    ("pvalloc parameters overflow", "pvalloc-overflow"),
    ("invalid alignment", "invalid-allocation-alignment"),
    ("allocator is out of memory", "out-of-memory"),
    ("out of memory", "out-of-memory"),
    ("detected memory leaks", Report::LEAK),
    ("data race", "data-race"),
    ("thread leak", "thread-leak"),
    ("signal-unsafe call", "signal-unsafe-call"),
    ("double lock", "double-lock"),
    ("unlock of an unlocked mutex", "bad-unlock"),
    ("destroy of a locked mutex", "destroy-locked-mutex"),
    ("deadly signal", "deadly-signal"),
    ("timeout", Report::HANG),
    ("fuzz target overwrites", "overwrites-const-input"),
    ("fuzz target exited", "fuzz-target-exited"),
];
/// The sanitizer's own troubles, which say nothing of the program.
const NOT_ERRORS: &[&str] = &[
    "check failed",
    "nested bug",
    "failed to",
    "can't ",
    "cannot ",
    "unexpected memory",
    "memory layout",
    "unsupported",
];
const SIGNALS: [&str; 7] = ["SEGV", "BUS", "FPE", "ILL", "ABRT", "TRAP", "SYS"];

fn signal(word: &str) -> Option<&'static str> {
    let word = word.trim_end_matches([',', '.']);
    SIGNALS.into_iter().find(|name| word.eq_ignore_ascii_case(name) || word.eq_ignore_ascii_case(&format!("SIG{name}")))
}

pub fn parse(line: &str, lower: &str) -> Option<Report> {
    if let Some(at) = lower.find(": runtime error: ") {
        return undefined_behavior(line, at);
    }
    if let Some(report) = fatal_signal(line, lower).or_else(|| panic(line, lower)) {
        return Some(report);
    }
    let start = lower.find("error: ").or_else(|| lower.find("warning: "))?;
    let (tool, message) = line[start..].split_once(": ")?.1.split_once(": ")?;
    let tool = tool.to_ascii_lowercase();
    let lower_message = message.to_ascii_lowercase();
    let is_tool = (tool.ends_with("sanitizer") && !tool.contains(' ')) || tool == "libfuzzer" || tool == "retake";
    if !is_tool || NOT_ERRORS.iter().any(|start| lower_message.starts_with(start)) {
        return None;
    }
    let first_word = lower_message.split([' ', ':']).next().filter(|word| !word.is_empty())?;
    let described = DESCRIBED.iter().find(|(start, _)| lower_message.starts_with(start)).map(|&(_, kind)| kind);
    let kind = described.or_else(|| signal(first_word)).unwrap_or(first_word);
    let address = after(message, &lower_message, "address ").and_then(hex);
    let counter = after(message, &lower_message, "(pc ").and_then(hex);
    Some(Report {
        kind: kind.chars().take(64).collect(),
        headline: message.to_owned(),
        access: (kind == "SEGV" && address.is_some() && address == counter).then_some(Access::Execute),
        address,
        ..Report::default()
    })
}

/// As gdb, lldb, Valgrind, Android and systemd-coredump announce one.
fn fatal_signal(line: &str, lower: &str) -> Option<Report> {
    let named = ["received signal sig", "terminated with signal sig", "stop reason = signal sig"];
    let numbered = || {
        let (number, rest) = after(line, lower, "signal")?.trim_start_matches([':', ' ']).split_once(" (")?;
        let is_fatal = ["signal: ", "default action of", "), code "].iter().any(|marker| lower.contains(marker));
        number.parse::<u8>().ok().filter(|_| is_fatal).map(|_| rest)
    };
    let mach = || after(line, lower, "stop reason = exc_bad_access").map(|_| "SEGV");
    let rest = named.iter().find_map(|marker| after(line, lower, marker)).or_else(numbered).or_else(mach)?;
    let word = rest.split([' ', ':', ')']).next()?;
    let kind = signal(word)?;
    let address = ["fault address: ", "fault addr ", "address="].iter().find_map(|marker| after(line, lower, marker));
    let headline = format!("SIG{kind}{}", rest[word.len()..].trim_start_matches(')'));
    Some(Report { kind: kind.into(), headline, address: address.and_then(hex), ..Report::default() })
}

/// The place that ends `text`, which may be quoted or stand in a sentence.
fn last_place(text: &str) -> Option<Frame> {
    let (file, line) = split_place(text.rsplit([' ', '\t', '`', '"', '\'', '(']).next()?);
    Some(Frame { file: Some(file.to_owned()), line: Some(line?), ..Frame::default() })
}

/// Rust's, whose place stands for its stack.
fn panic(line: &str, lower: &str) -> Option<Report> {
    let rest = after(line, lower, " panicked at ").filter(|_| lower.contains("thread '"))?;
    let stack = vec![last_place(rest.trim_end_matches(':'))?];
    Some(Report { kind: "panic".into(), headline: format!("panicked at {rest}"), stack, ..Report::default() })
}

/// Until a stack follows, the place in the message stands for one.
fn undefined_behavior(line: &str, at: usize) -> Option<Report> {
    // Other languages say "runtime error" too, but not after a place.
    let place = last_place(&line[..at])?;
    Some(Report {
        kind: Report::UNDEFINED.into(),
        headline: line[at + 2..].to_owned(),
        stack: vec![place],
        ..Report::default()
    })
}

/// From `AddressSanitizer: kind place`.
pub fn kind_in_summary(summary: &str) -> Option<String> {
    let word = summary.split_once(": ")?.1.split(' ').next()?;
    let kind = signal(word).map_or_else(|| word.to_ascii_lowercase(), str::to_owned);
    kind.starts_with(|first: char| first.is_ascii_alphabetic()).then(|| kind.chars().take(64).collect())
}
