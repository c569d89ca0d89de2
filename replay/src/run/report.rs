//! Writes the report of a crash: the sanitizer's own with names filled in, or one in the same form.

use retake_dedup::{CALL_MARKER, Frame, Ignored, Report, format_frames, parse_text, symbolize_text};
use retake_log::Log;
use retake_process::call::{Finished, Snapshot};
use retake_process::remote::{AddressSpace, Cause, Stop};
use retake_program::SourceFrame;

const BLAME: &str = "Blame: ";

pub struct Crash {
    pub text: String,
    pub report: Report,
    pub bucket: String,
}

impl Crash {
    pub fn describe(finished: &Finished, snapshot: &Snapshot, log: &Log) -> Option<Self> {
        let stop = finished.stop.as_ref()?;
        let space = &snapshot.space;
        let text = match &stop.cause {
            Cause::Asan(_) if !parse_text(&finished.sanitizer_text).is_empty() => {
                symbolize_text(&finished.sanitizer_text, |address| resolve(space, address))
            }
            _ => own_report(stop, &finished.sanitizer_text, &finished.output[1], space, log.timeout_ms),
        };
        let mut crash = Self::from_text(text)?;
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

    pub fn from_text(text: String) -> Option<Self> {
        let report = parse_text(&text).into_iter().next()?;
        Some(Self { bucket: report.identity(&Ignored::default()).id(), report, text })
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

/// The source of an address, and its module and offset for when there is none.
fn resolve(space: &AddressSpace, address: u64) -> (Vec<SourceFrame>, String) {
    match space.module_at(address) {
        Some(loaded) if loaded.is_agent => {
            (vec![SourceFrame { function: Some(CALL_MARKER.into()), ..SourceFrame::default() }], String::new())
        }
        Some(loaded) => (
            loaded.frames_at(address),
            format!("({}+{:#x})", loaded.module.path.display(), loaded.file_address(address)),
        ),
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
        Cause::Asan(kind) => format!("ERROR: retake: {kind}"),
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
    let mut number = 0;
    let stack = stop.frames.iter().map(|&address| {
        let (mut sources, module) = resolve(space, address);
        name_without_debug_info(&mut sources[0], space, address, stop.is_hang());
        format_frames(&mut number, address, &sources, &module)
    });
    format!("{heading}\n{}", stack.collect::<String>())
}

/// With no line to tell two bugs in one function apart, the offset has to. In a hang it is mere chance.
fn name_without_debug_info(source: &mut SourceFrame, space: &AddressSpace, address: u64, is_hang: bool) {
    let Some(loaded) = space.module_at(address).filter(|loaded| source.line.is_none() && !loaded.is_agent) else {
        return;
    };
    match loaded.function_at(address) {
        Some(function) if is_hang => source.function = Some(function.name.clone()),
        Some(function) => {
            source.function = Some(format!(
                "{}+{:#x}",
                function.name,
                loaded.file_address(address).wrapping_sub(function.entry().unwrap_or(0))
            ))
        }
        None if !loaded.module.is_dynamic => {
            source.function = Some(format!("__libc_{}", source.function.as_deref().unwrap_or("code")))
        }
        None => {}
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
