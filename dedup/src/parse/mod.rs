//! Finds the reports in a log, line by line, so that a log of any size costs little memory.
//!
//! Every marker is looked for anywhere in its line and in any letter case, which is what makes timestamps and other
//! prefixes harmless.

mod backtraces;
mod details;
pub(crate) mod frames;
mod headers;
mod kernel;
mod valgrind;

use std::borrow::Cow;

use details::{note_details, summary_frame};
use headers::after;

use crate::{Access, Frame, Report};

/// Recursion aside, no stack says anything new after this many frames.
const MAX_FRAMES: usize = 96;
/// C++ names get long, but the rest of a longer line is never needed.
pub const MAX_LINE_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    Stack,
    Freed,
    Allocated,
    Other,
    #[default]
    Skipped,
}

/// Valgrind and the kernel do not number their frames.
#[derive(Clone, Copy, Default, PartialEq)]
enum Dialect {
    #[default]
    Numbered,
    Valgrind,
    Kernel,
}

/// The lines that announce a further stack.
const SECTIONS: &[(&str, Section)] = &[
    ("freed by thread", Section::Freed),
    ("allocated by thread", Section::Allocated),
    ("allocated by main thread", Section::Allocated),
    ("freed by task", Section::Freed),
    ("allocated by task", Section::Allocated),
    ("uninitialised value was created", Section::Allocated),
    (" alloc'd", Section::Allocated),
    ("uninitialized value was created", Section::Allocated),
    ("is located in stack of thread", Section::Other),
    ("previous write of size", Section::Other),
    ("previous read of size", Section::Other),
    ("previous atomic", Section::Other),
];

/// Finds the reports in a log, line by line.
#[derive(Default)]
pub struct Parser {
    current: Option<Report>,
    /// Where the next frames go.
    section: Section,
    next_number: u32,
    dialect: Dialect,
    /// Whether any report has begun. Before that, a stack may belong to one whose first line is cut off.
    has_opened: bool,
    /// Whether a leak has been seen since the last heading.
    has_leak: bool,
    /// Whether glibc has just said that a stack guard was overwritten.
    smashed_stack: bool,
    lower: String,
    finished: Vec<Report>,
}

/// All reports in a text.
pub fn parse_text(text: &str) -> Vec<Report> {
    let mut parser = Parser::default();
    text.lines().for_each(|line| parser.line(line.as_bytes()));
    parser.finish()
}

/// Drops colour codes.
fn without_colour(line: Cow<str>) -> Cow<str> {
    if !line.contains('\x1b') {
        return line;
    }
    let mut pieces = line.split('\x1b');
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, text)| text));
    Cow::Owned(std::iter::once(first).chain(rest).collect())
}

impl Parser {
    /// Takes the next line.
    pub fn line(&mut self, bytes: &[u8]) {
        let line = without_colour(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_LINE_BYTES)]));
        let line = line.trim();
        if line.contains('#') && frames::parse(line).is_some_and(|frame| self.frame(frame)) {
            return;
        }
        if let Some(((_, names), report)) = line.split_once(crate::NEVER_RETURN).zip(self.current.as_mut()) {
            let is_named =
                |frame: &&mut Frame| names.split(", ").any(|name| frame.plain_function().as_deref() == Some(name));
            return report.stack.iter_mut().filter(is_named).for_each(|frame| frame.never_returns = true);
        }
        let unnumbered = match self.dialect {
            Dialect::Numbered => None,
            Dialect::Valgrind => valgrind::message(line).and_then(valgrind::frame),
            Dialect::Kernel => kernel::frame(line).filter(|_| !line.contains("KASAN:")),
        };
        if let Some(frame) = unnumbered {
            self.frame(frames::FrameLine { number: self.next_number, address: None, frame, from_debugger: false });
            return;
        }
        let mut lower = std::mem::take(&mut self.lower);
        line.clone_into(&mut lower);
        lower.make_ascii_lowercase();
        self.text(line, &lower);
        self.lower = lower;
    }

    /// The reports that have ended so far.
    pub fn take(&mut self) -> Vec<Report> {
        std::mem::take(&mut self.finished)
    }

    /// The reports that have not been taken yet.
    pub fn finish(mut self) -> Vec<Report> {
        self.close();
        self.finished
    }

    fn close(&mut self) {
        if let Some(mut report) = self.current.take() {
            if report.kind.is_empty() && report.access.is_some() {
                report.kind = "unknown-crash".into();
            }
            // A core file does not hold the C library's message.
            let is_guard =
                |frame: &Frame| frame.function.as_ref().is_some_and(|name| name.starts_with("__stack_chk_fail"));
            if report.kind == "ABRT" && report.stack.iter().any(is_guard) {
                report.kind = "stack-smashing".into();
            }
            // The heading of a leak report is no leak itself.
            let is_heading = report.kind == Report::LEAK && report.stack.is_empty();
            self.finished.extend(Some(report).filter(|report| !is_heading && !report.kind.is_empty()));
        }
        self.section = Section::Skipped;
    }

    fn open(&mut self, mut report: Report) {
        self.close();
        if std::mem::take(&mut self.smashed_stack) && matches!(report.kind.as_str(), "ABRT" | "deadly-signal") {
            report.kind = "stack-smashing".into();
        }
        (self.has_opened, self.dialect) = (true, Dialect::Numbered);
        self.current = Some(report);
        self.section = Section::Stack;
        self.next_number = 0;
    }

    /// It counts only if a summary gives it a kind, or it tells of an access.
    fn open_headless(&mut self) {
        self.open(Report { headline: "a report whose first line is missing".into(), ..Report::default() });
    }

    /// Returns false if the line only looked like a frame.
    fn frame(&mut self, line: frames::FrameLine) -> bool {
        if !self.has_opened && !line.from_debugger && line.number == 0 && line.address.is_some() {
            self.open_headless();
        }
        let is_awaited = self.current.is_some() && self.section != Section::Skipped;
        if line.from_debugger && line.number == 0 && (!is_awaited || self.next_number > 1) {
            // Of several threads' stacks, only the first counts. A bare backtrace is a report of its own.
            if self.current.is_some() {
                self.section = Section::Skipped;
                return true;
            }
            self.open(Report { kind: "crash".into(), headline: "a backtrace".into(), ..Report::default() });
        }
        let Some(report) = &mut self.current else { return false };
        let stack = match self.section {
            Section::Stack => &mut report.stack,
            Section::Freed => &mut report.freed,
            Section::Allocated => &mut report.allocated,
            Section::Other => &mut report.other,
            Section::Skipped => return true,
        };
        // gdb prints the first frame twice for a core file, and UBSan's stack replaces the place in its message.
        if line.number == 0 && (self.next_number == 0 || (line.from_debugger && self.next_number == 1)) {
            stack.clear();
        } else if line.number < self.next_number {
            self.section = Section::Skipped;
            return true;
        }
        self.next_number = line.number.saturating_add(1);
        let is_nowhere = line.frame == Frame::default();
        if stack.len() < MAX_FRAMES {
            stack.push(line.frame);
        }
        if line.from_debugger && line.number == 0 && is_nowhere && report.kind == "SEGV" {
            report.access = Some(Access::Execute);
            report.address = line.address;
        }
        true
    }

    fn header(&mut self, report: Report) {
        let last = self.finished.last().or(self.current.as_ref()).filter(|last| !last.kind.is_empty());
        // A fuzzer or a debugger that sees the sanitizer abort has nothing to add.
        let is_echo = matches!(report.kind.as_str(), "ABRT" | "deadly-signal")
            && last.is_some_and(|last| !last.headline.starts_with("SIG") && report.address.is_none());
        // Nor has Valgrind, when the access that it has reported then ends the program.
        let is_fatal_end = self.dialect == Dialect::Valgrind
            && report.is_fault()
            && self.current.as_ref().is_some_and(Report::is_fault);
        if is_echo || is_fatal_end {
            self.section = Section::Skipped;
            return;
        }
        // lldb and Android announce a signal once before they do so with its stack.
        self.current.take_if(|own| {
            let is_repeated = own.stack.is_empty() || own.stack.len() == 1 && own.headline == report.headline;
            own.kind == report.kind && own.headline.starts_with("SIG") && is_repeated
        });
        self.has_leak = false;
        self.open(report);
    }

    /// Returns whether the line has begun a report, or is to be passed over.
    fn begins_report(&mut self, line: &str, lower: &str) -> bool {
        let of_valgrind = valgrind::message(line);
        let has_no_stack = self.current.as_ref().is_some_and(|report| report.stack.is_empty());
        if let Some(report) = headers::parse(line, lower) {
            let says_default_action = of_valgrind.is_some() && lower.contains("default action");
            self.header(report);
            self.dialect = if says_default_action { Dialect::Valgrind } else { self.dialect };
        } else if let Some(report) = of_valgrind.and_then(|message| valgrind::header(message, lower)) {
            self.open(report);
            self.dialect = Dialect::Valgrind;
        } else if let Some(report) = kernel::header(line, lower) {
            // Each inlined function gets such a line.
            if self.dialect != Dialect::Kernel || !has_no_stack {
                self.open(report);
            }
            self.dialect = Dialect::Kernel;
        } else if lower.contains(" of user ") && lower.contains("dumped core") {
            if !has_no_stack {
                self.open(Report { kind: "crash".into(), headline: "a core dump".into(), ..Report::default() });
            }
        } else if let Some(at) = lower.find("direct leak of ") {
            // What only a leaked block points to goes with that block.
            if std::mem::replace(&mut self.has_leak, true) && lower[..at].ends_with("in") {
                self.section = Section::Skipped;
            } else {
                self.open(Report { kind: Report::LEAK.into(), headline: line[at..].to_owned(), ..Report::default() });
            }
        } else {
            return false;
        }
        true
    }

    fn text(&mut self, line: &str, lower: &str) {
        if self.begins_report(line, lower) {
            return;
        }
        self.smashed_stack |= lower.contains("stack smashing detected");
        let starts = [" of size ", "the signal is caused by a ", "summary: "];
        if !self.has_opened
            && starts.iter().any(|start| lower.contains(start))
            && [" at 0x", "memory access", "sanitizer: "].iter().any(|part| lower.contains(part))
        {
            self.open_headless();
        }
        let Some(report) = &mut self.current else { return };
        if let Some(summary) = after(line, lower, "summary: ").filter(|_| lower.contains("sanitizer: ")) {
            // A report that was cut before its stack may still have this line.
            if report.stack.is_empty() && report.kind != Report::LEAK {
                report.stack.extend(summary_frame(summary));
            }
            if report.kind.is_empty() {
                report.kind = headers::kind_in_summary(summary).unwrap_or_default();
            }
            return self.close();
        }
        let mut announced = SECTIONS.iter().find(|(marker, _)| lower.contains(marker)).map(|&(_, section)| section);
        match self.dialect {
            Dialect::Valgrind if valgrind::message(line) == Some("") => self.section = Section::Skipped,
            Dialect::Valgrind => {
                valgrind::note_address(report, line, lower);
                announced = announced.or(lower.ends_with("free'd").then_some(Section::Freed));
            }
            Dialect::Kernel if lower.ends_with(':') && !report.stack.is_empty() => self.section = Section::Skipped,
            _ => {}
        }
        if let Some(section) = announced {
            let is_free_in_tsan = section == Section::Other && report.kind == "heap-use-after-free";
            let section = if is_free_in_tsan { Section::Freed } else { section };
            let is_first = report.stacks_mut()[section as usize].is_empty();
            self.section = if is_first { section } else { Section::Skipped };
            self.next_number = 0;
        }
        note_details(report, line, lower);
    }
}
