//! The output folder: the corpus, one verified finding for each bucket, and what could not be confirmed.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use retake_log::storage::{UNFINISHED, write_atomically};
use retake_log::{Log, LogError};

use crate::{Crash, Error, Outcome, ReplayOptions, Replayed, replay};

const CORPUS: &str = "corpus";
const FINDINGS: &str = "findings";
const UNCONFIRMED: &str = "unconfirmed";
const REPORT: &str = "report.txt";

#[derive(Debug, thiserror::Error)]
#[error("cannot use {path} as the output folder: {cause}; choose another with --out")]
pub struct FolderError {
    path: PathBuf,
    cause: io::Error,
}

pub struct OutputFolder {
    root: PathBuf,
}

pub struct Finding {
    pub path: PathBuf,
    pub crash: Crash,
    pub log: Log,
}

pub enum Verdict {
    Confirmed(Box<Finding>),
    /// It is kept at this path, but is no finding.
    Unconfirmed {
        path: PathBuf,
        reason: String,
    },
}

/// A folder's finished entries, in the order of their names.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> =
        all.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The logs that a path stands for: itself, the findings of an output folder, or the contents of one of its parts.
pub fn logs_in(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() || path.join(Log::FILE_NAME).exists() {
        return vec![path.to_owned()];
    }
    if path.join(FINDINGS).is_dir() {
        return entries(&path.join(FINDINGS)).into_iter().filter(|entry| entry.is_dir()).collect();
    }
    let is_log = |entry: &PathBuf| {
        entry.join(Log::FILE_NAME).exists() || entry.extension().is_some_and(|extension| extension == "json")
    };
    let logs: Vec<_> = entries(path).into_iter().filter(is_log).collect();
    // Reading a folder with no logs then gives the error that says so.
    if logs.is_empty() && !path.ends_with(FINDINGS) { vec![path.to_owned()] } else { logs }
}

impl Finding {
    /// The report that is stored beside a log, if there is one.
    pub fn stored_crash(log: &Path) -> Option<Crash> {
        let folder = if log.is_dir() { log } else { log.parent().filter(|_| log.ends_with(Log::FILE_NAME))? };
        Crash::from_text(String::from_utf8_lossy(&std::fs::read(folder.join(REPORT)).ok()?).into_owned())
    }
}

impl OutputFolder {
    /// Nothing is created until there is something to store, so a mistyped command leaves no folder behind.
    pub fn open(root: &Path) -> Result<Self, FolderError> {
        let nearest = root
            .ancestors()
            .map(|path| if path.as_os_str().is_empty() { Path::new(".") } else { path })
            .find(|path| path.exists());
        let probe = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(nearest.unwrap_or(root));
        probe.map_err(|cause| FolderError { path: root.into(), cause: cause.kind().into() })?;
        Ok(Self { root: root.into() })
    }

    fn part(&self, name: &str) -> io::Result<PathBuf> {
        [FINDINGS, name].iter().try_for_each(|name| std::fs::create_dir_all(self.root.join(name)))?;
        Ok(self.root.join(name))
    }

    pub fn corpus(&self) -> impl Iterator<Item = Result<Log, LogError>> {
        entries(&self.root.join(CORPUS)).into_iter().map(|path| Log::read(&path))
    }

    pub fn finding_paths(&self) -> Vec<PathBuf> {
        entries(&self.root.join(FINDINGS))
    }

    pub fn add_to_corpus(&self, log: &Log) -> io::Result<()> {
        let path = self.part(CORPUS)?.join(format!("{}.json", log.content_name()));
        if path.exists() { Ok(()) } else { write_atomically(&path, &log.to_json()) }
    }

    /// Writes the log, reads it back, and replays it in a fresh process. `refused` is what confinement kept the call
    /// from doing when the search saw it crash.
    pub fn verify(
        &self,
        log: &Log,
        refused: Option<&str>,
        options: &ReplayOptions,
        go_on: &mut dyn FnMut() -> bool,
    ) -> io::Result<Verdict> {
        let mut staging = tempfile::Builder::new();
        let staging = staging
            .prefix(UNFINISHED)
            .permissions(std::fs::Permissions::from_mode(0o777))
            .tempdir_in(self.part("")?)?;
        std::fs::write(staging.path().join(Log::FILE_NAME), log.to_json())?;
        let replayed = Log::read(staging.path()).map_err(Error::from).and_then(|log| replay(&log, options, go_on));
        if let Ok(Replayed { outcome, output: [stdout, stderr], .. }) = &replayed {
            std::fs::write(staging.path().join("stdout"), stdout)?;
            std::fs::write(staging.path().join("stderr"), stderr)?;
            outcome.crash().map_or(Ok(()), |crash| std::fs::write(staging.path().join(REPORT), &crash.text))?;
        }
        match judge(replayed, refused) {
            Ok(crash) => {
                let path = self.part(FINDINGS)?.join(&crash.bucket);
                // The bucket keeps the log that it has, unless this one shows the bug within the contracts, or the
                // old one has stopped showing it.
                let is_better = |old: Log| {
                    log.broken_contracts().len() < old.broken_contracts().len()
                        || (old.start.command != log.start.command || old.start.folder != log.start.folder)
                            && old != *log
                            && !still_crashes(&old, &crash, options, go_on)
                };
                if Log::read(&path).map_or(true, is_better) {
                    replace_folder(staging.path(), &path)?;
                }
                let log = Log::read(&path).unwrap_or_else(|_| log.clone());
                Ok(Verdict::Confirmed(Box::new(Finding {
                    crash: Finding::stored_crash(&path).unwrap_or(*crash),
                    path,
                    log,
                })))
            }
            Err(reason) => {
                let path = self.part(UNCONFIRMED)?.join(log.content_name());
                std::fs::write(staging.path().join("reason.txt"), format!("{reason}\n"))?;
                replace_folder(staging.path(), &path)?;
                Ok(Verdict::Unconfirmed { path, reason })
            }
        }
    }
}

fn still_crashes(old: &Log, crash: &Crash, options: &ReplayOptions, go_on: &mut dyn FnMut() -> bool) -> bool {
    replay(old, options, go_on)
        .is_ok_and(|replayed| replayed.outcome.crash().is_some_and(|again| again.bucket == crash.bucket))
}

/// The crash, or why it is no finding.
fn judge(replayed: Result<Replayed, Error>, refused: Option<&str>) -> Result<Box<Crash>, String> {
    let after_refusal = |deed: &str| format!("it crashed only after retake did not let it {deed}");
    let replayed = replayed.map_err(|error| format!("it could not be replayed: {error}"))?;
    match (replayed.outcome, replayed.refused) {
        (Outcome::Clean, _) => Err(refused.map_or("it ran clean in a fresh process".into(), after_refusal)),
        (_, Some(deed)) => Err(after_refusal(&deed)),
        (Outcome::Hung(_), _) if replayed.had_threads => {
            Err("it may only be waiting for another thread, which does not run".into())
        }
        (Outcome::Crashed(crash) | Outcome::Hung(crash), None) => Ok(crash),
    }
}

/// A new folder appears whole. Into one that exists the files move one by one, so that it always has a log.
fn replace_folder(staged: &Path, path: &Path) -> io::Result<()> {
    if std::fs::rename(staged, path).is_ok() {
        return Ok(());
    }
    std::fs::read_dir(staged)?.try_for_each(|entry| {
        let entry = entry?;
        std::fs::rename(entry.path(), path.join(entry.file_name()))
    })
}
