//! Turns `--target` and `--target-diff` into lines.

use std::path::Path;
use std::process::Command;

use retake_contract::config::SourceLine;
use retake_dedup::{Ignored, input};

use super::diff::changed_lines;
use crate::error::Error;

const MOST_TARGETS: usize = 1024;
/// Further out, a report's frames are only the way in.
const REPORT_FRAMES: usize = 3;

fn lines_of(text: &str) -> Result<Vec<SourceLine>, Error> {
    let parts: Vec<_> = text.rsplitn(3, ':').collect();
    // A column may follow, as compilers print it.
    if let [_, line, file] | [line, file] = parts[..]
        && let Ok(line) = line.parse()
    {
        return Ok(vec![SourceLine { file: file.into(), line }]);
    }
    let path = Path::new(text);
    let path = if path.is_dir() { path.join("report.txt") } else { path.into() };
    let Some(contents) = path.is_file().then(|| std::fs::read(&path).ok()).flatten() else {
        return Err(Error::Aim(format!("`{text}`: --target takes FILE:LINE, or a file with a report or a diff")));
    };
    let mut lines = Vec::new();
    _ = input::read_file(&path, &mut |report| {
        for (stack, count) in [(&report.stack, REPORT_FRAMES), (&report.freed, 1)] {
            let ignored = Ignored::default();
            let own = ignored.own(stack).take(count);
            lines.extend(own.filter_map(|frame| Some(SourceLine { file: frame.file.clone()?, line: frame.line? })));
        }
    });
    if lines.is_empty() {
        lines = changed_lines(&console::strip_ansi_codes(&String::from_utf8_lossy(&contents)));
    }
    if lines.is_empty() {
        return Err(Error::Aim(format!("{text}: it has no report with line numbers, and no diff of a C file")));
    }
    Ok(lines)
}

fn lines_changed_since(revision: &str) -> Result<Vec<SourceLine>, Error> {
    let failed = |problem: &str| Error::Aim(format!("what has changed since {revision}: {problem}"));
    let arguments = ["diff", "--no-color", "--no-ext-diff", "--no-prefix", "--end-of-options", revision, "--"];
    let diff = Command::new("git").args(arguments).output().map_err(|_| failed("--target-diff needs git"))?;
    if !diff.status.success() {
        let stderr = String::from_utf8_lossy(&diff.stderr);
        return Err(failed(&format!("git diff failed: {}", stderr.lines().next().unwrap_or_default())));
    }
    let changed = changed_lines(&String::from_utf8_lossy(&diff.stdout));
    if changed.is_empty() { Err(failed("no C file differs")) } else { Ok(changed) }
}

/// The lines of retake.toml, those that the `given` places, reports and diffs name, and those changed since a revision.
pub fn gather_targets(
    given: &[String],
    revision: Option<&str>,
    configured: &[SourceLine],
) -> Result<Vec<SourceLine>, Error> {
    let mut lines = configured.to_vec();
    for text in given {
        lines.extend(lines_of(text)?);
    }
    if let Some(revision) = revision {
        lines.extend(lines_changed_since(revision)?);
    }
    let mut seen = std::collections::BTreeSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    if lines.len() > MOST_TARGETS {
        return Err(Error::Aim(format!("{} targets, more than {MOST_TARGETS}; aim at a smaller change", lines.len())));
    }
    Ok(lines)
}
