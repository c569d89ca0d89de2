//! Lists the files to read below a path, and knows the folders in which a fuzzer keeps one crash.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// What the files of a folder are taken for.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// Text with crash reports in it.
    Reports,
    /// Inputs to run, as AFL++ or libFuzzer leave them.
    Inputs,
}

/// A file that a walk has come to.
pub struct Entry {
    /// What it is listed as: for one of retake's findings, the folder.
    pub name: PathBuf,
    /// Or why there is nothing to read.
    pub file: Result<PathBuf, String>,
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// FFFC keeps `crash.<pid>` in `crash.*`, beside files that would only be listed as skipped.
fn fffc_reports(folder: &Path) -> Vec<PathBuf> {
    let is_report = |path: &PathBuf| {
        name_of(path).strip_prefix("crash.").is_some_and(|pid| pid.parse::<u32>().is_ok()) && path.is_file()
    };
    let entries = name_of(folder).starts_with("crash.").then(|| std::fs::read_dir(folder).ok()).flatten();
    entries.into_iter().flatten().flatten().map(|entry| entry.path()).filter(is_report).collect()
}

/// On each resume, AFL++ renames `crashes` to `crashes.DATE`, and `hangs` alike.
fn afl_crash_folders(output: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(output).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| matches!(name_of(path).split('.').next(), Some("crashes" | "hangs"))).collect()
}

/// Sorted, and with each path once.
pub fn walk(roots: &[PathBuf], kind: Kind) -> Vec<Entry> {
    let mut entries = Vec::new();
    let file = |path: PathBuf| Entry { name: path.clone(), file: Ok(path) };
    for root in roots {
        let mut walker = WalkDir::new(root).follow_links(true).into_iter();
        while let Some(next) = walker.next() {
            let entry = match next {
                Ok(entry) => entry,
                Err(error) => {
                    let cause = error
                        .io_error()
                        .map_or("it links to a folder above it".into(), |cause| format!("it cannot be read: {cause}"));
                    entries.push(Entry { name: error.path().unwrap_or(root).into(), file: Err(cause) });
                    continue;
                }
            };
            let path = entry.path();
            let is_named = entry.depth() == 0;
            let skipped = |reason: &str| Entry { name: path.into(), file: Err(reason.into()) };
            if !entry.file_type().is_dir() {
                entries.push(match name_of(path) {
                    "README.txt" if kind == Kind::Inputs && !is_named => continue,
                    "coverage.info" | "coverage.html" | "report.html" | "summary.json" | ".project"
                        if !is_named && path.with_file_name("findings").is_dir() =>
                    {
                        continue;
                    }
                    // A pipe that nobody writes to would hold everything up, unless the user has named it.
                    _ if entry.file_type().is_file() || is_named => file(path.into()),
                    _ => skipped("it is not a regular file"),
                });
                continue;
            }
            let beside = |name: &str| !is_named && path.with_file_name(name).exists();
            let whole: Vec<Entry> = match (kind, name_of(path)) {
                (_, name) if !is_named && (name == ".git" || name.starts_with(".unfinished-")) => Vec::new(),
                (Kind::Reports, "corpus" | "stdin" | "assumptions" | "leads" | "targets") if beside("findings") => {
                    Vec::new()
                }
                (Kind::Reports, "unconfirmed") if beside("findings") => {
                    vec![skipped("retake could not confirm these crashes")]
                }
                (Kind::Reports, _) if ["log.json", "report.txt"].iter().all(|name| path.join(name).exists()) => {
                    vec![Entry { name: path.into(), file: Ok(path.join("report.txt")) }]
                }
                (Kind::Reports, _) if let reports @ [_, ..] = &fffc_reports(path)[..] => {
                    reports.iter().cloned().map(file).collect()
                }
                (Kind::Inputs, _) if path.join("fuzzer_stats").exists() => walk(&afl_crash_folders(path), kind),
                _ => continue,
            };
            entries.extend(whole);
            walker.skip_current_dir();
        }
    }
    entries.sort_by(|left, right| left.name.as_os_str().cmp(right.name.as_os_str()));
    entries.dedup_by(|left, right| left.name == right.name);
    entries
}
