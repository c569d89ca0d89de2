//! Turns `--target` and `--target-diff` into lines.

use std::process::Command;

use anyhow::{Context, ensure};
use retake_contract::config::SourceLine;
use retake_dedup::{Ignored, input};
use retake_fuzz::changed_lines;

const MOST_TARGETS: usize = 1024;
/// Further out, a report's frames are only the way in.
const REPORT_FRAMES: usize = 3;

fn lines_of(text: &str) -> anyhow::Result<Vec<SourceLine>> {
    let parts: Vec<_> = text.rsplitn(3, ':').collect();
    // A column may follow, as compilers print it.
    if let [_, line, file] | [line, file] = parts[..]
        && let Ok(line) = line.parse()
    {
        return Ok(vec![SourceLine { file: file.into(), line }]);
    }
    let path = std::path::Path::new(text);
    let path = if path.is_dir() { path.join("report.txt") } else { path.into() };
    ensure!(path.is_file(), "--target takes FILE:LINE, or a file with a report or a diff, and `{text}` is neither");
    let mut lines = Vec::new();
    _ = input::read_file(&path, &mut |report| {
        let stacks = [(&report.stack, REPORT_FRAMES), (&report.freed, 1)]
            .into_iter()
            .flat_map(|(stack, count)| Ignored::default().own(stack).take(count).cloned().collect::<Vec<_>>());
        lines.extend(stacks.filter_map(|frame| Some(SourceLine { file: frame.file?, line: frame.line? })));
    });
    if lines.is_empty() {
        lines = changed_lines(&console::strip_ansi_codes(&String::from_utf8_lossy(&std::fs::read(&path)?)));
    }
    ensure!(!lines.is_empty(), "{text} has no report with line numbers, and no diff of a C file");
    Ok(lines)
}

pub fn gather(given: &[String], revision: Option<&str>, configured: &[SourceLine]) -> anyhow::Result<Vec<SourceLine>> {
    let mut lines = configured.to_vec();
    for text in given {
        lines.extend(lines_of(text)?);
    }
    if let Some(revision) = revision {
        let diff = Command::new("git")
            .args(["diff", "--no-color", "--no-ext-diff", "--no-prefix", "--end-of-options", revision, "--"])
            .output()
            .context("--target-diff needs git")?;
        ensure!(
            diff.status.success(),
            "git diff failed: {}",
            String::from_utf8_lossy(&diff.stderr).lines().next().unwrap_or_default()
        );
        let changed = changed_lines(&String::from_utf8_lossy(&diff.stdout));
        ensure!(!changed.is_empty(), "no C file differs from {revision}");
        lines.extend(changed);
    }
    let mut seen = std::collections::BTreeSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    ensure!(
        lines.len() <= MOST_TARGETS,
        "there are {} targets, more than {MOST_TARGETS}; aim at a smaller change",
        lines.len()
    );
    Ok(lines)
}
