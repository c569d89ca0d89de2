//! Writes the report of a crash: the sanitizer's own with names filled in, or one in the same form.

use std::path::Path;

use retake_dedup::{CALL_MARKER, Frame, Ignored, NEVER_RETURN, Report, format_frames, parse_text, symbolize_text};
use retake_log::{Log, Needs, Sanitizer};
use retake_process::call::{Finished, Snapshot};
use retake_process::remote::{AddressSpace, Cause, Loaded, Stop};
use retake_program::SourceFrame;

const BLAME: &str = "Blame: ";
/// The report's name beside a log.
pub(crate) const REPORT_FILE: &str = "report.txt";

/// A crash, as a replay has seen it.
pub struct Crash {
    /// The report, in the form of a sanitizer's.
    pub text: String,
    /// The same, parsed.
    pub report: Report,
    /// The id of its bucket.
    pub bucket: String,
}

impl Crash {
    /// `None` if the call has run clean.
    pub fn describe(finished: &Finished, snapshot: &Snapshot, log: &Log) -> Option<Self> {
        let stop = finished.stop.as_ref()?;
        let space = &snapshot.space;
        let text = match &stop.cause {
            Cause::Asan(_) if !parse_text(&finished.sanitizer_text).is_empty() => {
                symbolize_text(&finished.sanitizer_text, |address| resolve(space, address, false))
            }
            _ => own_report(stop, &finished.sanitizer_text, &finished.output[1], space, log.timeout_ms),
        };
        let privacy = &snapshot.program.privacy;
        // A frame comes from the program's file, so a variable's value is in it only by chance.
        let redacted = |line: &str| {
            if line.trim_start().starts_with('#') {
                privacy.redact_paths(line.into())
            } else {
                privacy.redact(line.as_bytes())
            }
        };
        let text: Vec<u8> = text.split_inclusive('\n').flat_map(redacted).collect();
        let mut crash = Self::from_text(String::from_utf8_lossy(&text).into_owned())?;
        // ASan's own summary has only an address.
        let summary = format!("{} {}", crash.report.kind, crash.place().map(Frame::to_string).unwrap_or_default());
        let lines = crash.text.lines().map(|line| {
            match line.strip_prefix("SUMMARY: ").and_then(|rest| rest.split_once(": ")) {
                Some((tool, _)) => format!("SUMMARY: {tool}: {}\n", summary.trim_end()),
                None => format!("{line}\n"),
            }
        });
        let faults = log.faults().map(|fault| format!("Fault: {fault}\n"));
        let culprit = super::blame::culprit(log, stop, space).map(|culprit| format!("{BLAME}{culprit}\n"));
        crash.text = faults.chain(culprit).chain(lines).collect();
        Some(crash)
    }

    /// From the text of its report.
    pub fn from_text(text: String) -> Option<Self> {
        let report = parse_text(&text).into_iter().next()?;
        Some(Self { bucket: report.identity(&Ignored::default()).id(), report, text })
    }

    /// The report that is stored beside a log, if there is one.
    pub fn stored_beside(log: &Path) -> Option<Self> {
        let folder = if log.is_dir() { log } else { log.parent().filter(|_| log.ends_with(Log::FILE_NAME))? };
        Self::from_text(String::from_utf8_lossy(&std::fs::read(folder.join(REPORT_FILE)).ok()?).into_owned())
    }

    /// What a build must have to show this crash.
    pub(crate) fn needs(&self) -> Needs {
        let sanitizer = match () {
            _ if self.text.contains("ERROR: AddressSanitizer") => Some(Sanitizer::Address),
            _ => (self.report.kind == Report::UNDEFINED).then_some(Sanitizer::Undefined),
        };
        Needs { sanitizer, function: sanitizer.and_then(|_| self.place()?.plain_function()), ..Needs::default() }
    }

    /// The text up to ASan's map of shadow bytes, which few readers need.
    pub fn without_shadow_map(&self) -> &str {
        self.text.split("Shadow bytes around").next().unwrap_or_default().trim_end()
    }

    /// After faults: the program, or a library.
    pub fn culprit(&self) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(BLAME))
    }

    /// The innermost frame in the user's code.
    pub fn place(&self) -> Option<&Frame> {
        Ignored::default().own(&self.report.stack).next()
    }

    /// `heap-buffer-overflow (read) in parse_string cJSON.c:787`
    pub fn title(&self) -> String {
        format!("{}{}", self.report.title(), self.place().map(|frame| format!(" in {frame}")).unwrap_or_default())
    }
}

/// The source of an address, and its module and offset for when there is none. With `is_exact`, a function that has
/// no lines gets its offset added, since nothing else would tell two bugs in it apart.
pub(super) fn resolve(space: &AddressSpace, address: u64, is_exact: bool) -> (Vec<SourceFrame>, String) {
    match space.module_at(address) {
        Some(loaded) if loaded.is_agent => {
            (vec![SourceFrame { function: Some(CALL_MARKER.into()), ..SourceFrame::default() }], String::new())
        }
        Some(loaded) => {
            let mut sources = loaded.frames_at(address);
            if let Some(source @ SourceFrame { line: None, .. }) = sources.first_mut() {
                source.function = name_without_lines(loaded, address, is_exact, source.function.take());
            }
            (sources, format!("({}+{:#x})", loaded.module.path.display(), loaded.file_address(address)))
        }
        None => (vec![SourceFrame::default()], "(<unknown module>)".into()),
    }
}

pub(crate) fn own_report(
    stop: &Stop,
    sanitizer_text: &str,
    stderr: &[u8],
    space: &AddressSpace,
    timeout_ms: u64,
) -> String {
    let counter = stop.frames.first().copied().unwrap_or(0);
    let heading = match &stop.cause {
        Cause::Ubsan if !sanitizer_text.is_empty() => sanitizer_text.to_owned(),
        Cause::Ubsan => format!("ERROR: retake: {}", Report::UNDEFINED),
        Cause::Leak => "ERROR: retake: detected memory leaks\nDirect leak of a block allocated from:".into(),
        Cause::Uninitialised { allocated } => format!(
            "ERROR: retake: {}\nThe call goes another way if new {} holds other bytes.",
            Report::UNINITIALISED,
            if allocated.is_empty() { "stack" } else { "heap" }
        ),
        Cause::OutOfBounds { index, array } => {
            format!("ERROR: retake: {}\nThe index is {index}, and the array is a {array}.", Report::OUT_OF_BOUNDS)
        }
        Cause::Asan(bad) => format!("ERROR: retake: {}", bad.kind),
        Cause::StackOverflow { address } => format!("ERROR: retake: stack-overflow on address {address:#014x}"),
        Cause::OutOfBlocks | Cause::OutOfTime => {
            format!("ERROR: retake: hang: the call outran its timeout of {timeout_ms} ms")
        }
        Cause::Signal { signal, access: None, .. } => {
            format!("{}ERROR: retake: {} (pc {counter:#014x})", last_words(stderr), &signal.as_str()[3..])
        }
        Cause::Signal { signal, address, access: Some(access) } => {
            let access = if *access == retake_process::remote::Access::Write { "WRITE" } else { "READ" };
            let name = &signal.as_str()[3..];
            format!(
                "ERROR: retake: {name} on unknown address {address:#014x} (pc {counter:#014x})\nThe signal is caused by a {access} memory access."
            )
        }
    };
    let listing = |frames: &[u64]| {
        let mut number = 0;
        let lines = frames.iter().map(|&address| {
            // Where in a function a hang is stopped is mere chance.
            let (sources, module) = resolve(space, address, !stop.is_hang());
            format_frames(&mut number, address, &sources, &module)
        });
        lines.collect::<String>()
    };
    let mut stack = listing(&stop.frames);
    if let Cause::Uninitialised { allocated } = &stop.cause
        && !allocated.is_empty()
    {
        stack += &format!("\nUninitialized value was created by a heap allocation\n{}", listing(allocated));
    }
    let own = stop.frames.iter().filter_map(|&address| Some((space.module_at(address)?, address)));
    let own = own.filter_map(|(loaded, address)| Some((loaded.function_at(address)?, loaded.never_returns(address))));
    let helpers: Vec<_> =
        own.take_while(|(_, never_returns)| *never_returns).map(|(function, _)| &*function.name).collect();
    let is_abort = matches!(stop.cause, Cause::Signal { access: None, .. }) && !helpers.is_empty();
    format!(
        "{heading}\n{stack}{}",
        if is_abort { format!("{NEVER_RETURN}{}\n", helpers.join(", ")) } else { String::new() }
    )
}

fn name_without_lines(loaded: &Loaded, address: u64, is_exact: bool, symbol: Option<String>) -> Option<String> {
    match loaded.function_at(address) {
        Some(function) if is_exact => {
            let entry = function.entry().map_or(address, |entry| loaded.placed(entry));
            Some(format!("{}+{:#x}", function.name, address.wrapping_sub(entry)))
        }
        Some(function) => Some(function.name.clone()),
        None if !loaded.module.is_dynamic => Some(format!("__libc_{}", symbol.as_deref().unwrap_or("code"))),
        None => symbol,
    }
}

/// What glibc prints before it aborts, which says more than the signal does.
fn last_words(stderr: &[u8]) -> String {
    let stderr = String::from_utf8_lossy(stderr);
    let is_libcs =
        |line: &&str| (line.contains(": Assertion `") && line.ends_with("' failed.")) || line.starts_with("*** ");
    stderr
        .lines()
        .last()
        .filter(is_libcs)
        .filter(|line| parse_text(line).is_empty())
        .map(|line| format!("{line}\n"))
        .unwrap_or_default()
}
