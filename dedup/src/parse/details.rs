//! Reads the lines of a report that are neither its heading nor a frame.

use super::frames;
use super::headers::after;
use crate::{Access, Frame, Report, Variable};

/// Notes what a line says of the access, or of the variable that it was meant for.
pub fn note_details(report: &mut Report, line: &str, lower: &str) {
    if report.access.is_none() && report.stack.is_empty() {
        let says =
            |word: &str| lower.contains(&format!("{word} of size ")) || lower.contains(&format!("caused by a {word} "));
        report.access = [("write", Access::Write), ("read", Access::Read)]
            .into_iter()
            .find(|(word, _)| says(word))
            .map(|(_, access)| access);
    }
    if lower.contains("pc is at a non-executable region") {
        report.access = Some(Access::Execute);
    }
    if lower.contains("dereference of a high value address") {
        // The address that the report shows is then a zero that means nothing, and so is the kind of access.
        (report.address, report.access) = (None, None);
    }
    if report.variable.is_some() || !line.contains('\'') {
        return;
    }
    let quoted = |text: &str| text.split('\'').next().unwrap_or_default().to_owned();
    if let Some(rest) = after(line, lower, "global variable '").or_else(|| after(line, lower, "location is global '")) {
        report.variable = Some(Variable { name: quoted(rest), line: None, is_global: true });
    } else if lower.contains("<== memory access")
        && let Some((_, rest)) = line.split_once('\'')
    {
        let number = after(line, lower, "(line ").and_then(|text| text.split(')').next()?.parse().ok());
        report.variable = Some(Variable { name: quoted(rest), line: number, is_global: false });
    }
}

/// `AddressSanitizer: kind file:line in function`
pub fn summary_frame(summary: &str) -> Option<Frame> {
    let (before, function) = summary.split_once(" in ")?;
    let (file, line) = frames::split_place(before.rsplit(' ').next()?);
    Some(Frame {
        function: Some(function.to_owned()),
        file: Some(file.to_owned()),
        line: Some(line?),
        ..Frame::default()
    })
}
