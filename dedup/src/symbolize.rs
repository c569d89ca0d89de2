//! Gives names and lines to frames that are only a module and an offset.

use retake_program::SourceFrame;

use crate::parse::frames;

/// The lines for one address, as the sanitizers print them. `number` counts on, one for each inlined call too.
pub fn format_frames(number: &mut u32, address: u64, sources: &[SourceFrame], module: &str) -> String {
    let line = |source: &SourceFrame| {
        let function = source.function.as_ref().map(|name| format!("in {name}")).unwrap_or_default();
        let numbers: String =
            source.line.into_iter().chain(source.line.and(source.column)).map(|n| format!(":{n}")).collect();
        let place = source.file.as_ref().map_or_else(|| module.to_owned(), |file| format!("{file}{numbers}"));
        *number += 1;
        format!("    #{} {address:#x} {function} {place}", *number - 1).trim_end().to_owned() + "\n"
    };
    sources.iter().map(line).collect()
}

/// Rewrites the stacks of a sanitizer's report. `resolve` is given a frame's address.
pub fn symbolize_text(text: &str, resolve: impl Fn(u64) -> (Vec<SourceFrame>, String)) -> String {
    let (mut result, mut number) = (String::new(), 0);
    let mut last_was_marker = false;
    for line in text.lines() {
        let frame =
            frames::parse(line).filter(|frame| frame.frame.function.is_none() && line.trim_start().starts_with('#'));
        let Some((first, address)) = frame.and_then(|frame| Some((frame.number == 0, frame.address?))) else {
            result.extend([line, "\n"]);
            continue;
        };
        if first {
            (number, last_was_marker) = (0, false);
        }
        let (sources, module) = resolve(address);
        let is_marker = sources.first().is_some_and(|source| source.function.as_deref() == Some(crate::CALL_MARKER));
        if !(std::mem::replace(&mut last_was_marker, is_marker) && is_marker) {
            result += &format_frames(&mut number, address, &sources, &module);
        }
    }
    result
}
