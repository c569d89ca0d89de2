//! Decides whether a crash is a finding, and stores it so that each bug has one.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use retake_dedup::Ignored;
use retake_log::Log;
use retake_log::storage::UNFINISHED;

use super::folder::{FINDINGS, REPORT, UNCONFIRMED};
use crate::{Crash, Error, Finding, Outcome, OutputFolder, ReplayOptions, Replayed, replay};

pub enum Verdict {
    /// The bug's finding, which may be an earlier one, and those of the same bug that it has replaced.
    Confirmed(Box<Finding>, Vec<PathBuf>),
    /// It is kept at this path, but is no finding.
    Unconfirmed { path: PathBuf, reason: String },
}

/// Of two logs of one bug, the lower is the more convincing.
fn doubt(log: &Log) -> (usize, bool, usize) {
    (log.broken_contracts().len(), log.internal, log.faults().count())
}

/// A stack ends at the fuzzed function, so one bug has different buckets when it is reached through different ones.
fn is_same_bug(left: &Finding, right: &Finding) -> bool {
    let identities = [left, right].map(|finding| finding.crash.report.identity(&Ignored::default()));
    let [one, other] =
        identities.each_ref().map(|identity| identity.frames.iter().map(ToString::to_string).collect::<Vec<_>>());
    let is_alike = one.starts_with(&other) || other.starts_with(&one) || left.log.internal || right.log.internal;
    left.log.call.function != right.log.call.function
        && identities[0].class == identities[1].class
        && !one.is_empty()
        && one.first() == other.first()
        && is_alike
}

impl OutputFolder {
    /// Writes the log, reads it back, and replays it in a fresh process. `refused` is what confinement kept the call
    /// from doing when the search saw it crash. `direct` is tried first, and dropped if it does not crash.
    pub fn verify(
        &self,
        log: &Log,
        direct: Option<&Log>,
        refused: Option<&str>,
        options: &ReplayOptions,
    ) -> io::Result<Verdict> {
        if let Some(direct) = direct
            && let (staging, Ok(crash)) = self.stage(direct, refused, options)?
        {
            return self.store(
                staging.path(),
                Finding { path: PathBuf::new(), crash: *crash, log: direct.clone() },
                options,
            );
        }
        match self.stage(log, refused, options)? {
            (staging, Ok(crash)) => {
                self.store(staging.path(), Finding { path: PathBuf::new(), crash: *crash, log: log.clone() }, options)
            }
            (staging, Err(reason)) => {
                let path = self.part(UNCONFIRMED)?.join(log.content_name());
                std::fs::write(staging.path().join("reason.txt"), format!("{reason}\n"))?;
                replace_folder(staging.path(), &path)?;
                Ok(Verdict::Unconfirmed { path, reason })
            }
        }
    }

    fn stage(
        &self,
        log: &Log,
        refused: Option<&str>,
        options: &ReplayOptions,
    ) -> io::Result<(tempfile::TempDir, Result<Box<Crash>, String>)> {
        let staging = tempfile::Builder::new()
            .prefix(UNFINISHED)
            .permissions(std::fs::Permissions::from_mode(0o777))
            .tempdir_in(self.part("")?)?;
        std::fs::write(staging.path().join(Log::FILE_NAME), log.to_json())?;
        let patient = ReplayOptions { is_patient: true, ..options.clone() };
        let replayed =
            Log::read(staging.path()).map_err(Error::from).and_then(|log| replay(&log, &patient, &mut || true));
        replayed.iter().try_for_each(|replayed| write_beside_log(staging.path(), log, replayed))?;
        Ok((staging, judge(replayed, refused)))
    }

    fn store(&self, staged: &Path, mut new: Finding, options: &ReplayOptions) -> io::Result<Verdict> {
        new.path = self.part(FINDINGS)?.join(&new.crash.bucket);
        let _lock = self.lock();
        let mut rivals: Vec<_> = self
            .finding_paths()
            .iter()
            .filter_map(|path| Finding::read(path))
            .filter(|old| old.path == new.path || is_same_bug(old, &new))
            .collect();
        // A finding of another program, or of another build of it, stands only while it still crashes.
        let still_stands = |old: &Finding| {
            let crashes_again = || {
                replay(&old.log, options, &mut || true)
                    .is_ok_and(|again| again.outcome.crash().is_some_and(|crash| crash.bucket == old.crash.bucket))
            };
            old.log == new.log || (self.has_verified(&old.path) || crashes_again())
        };
        if let Some(index) = rivals.iter().position(|old| doubt(&old.log) <= doubt(&new.log) && still_stands(old)) {
            self.note_verified(&rivals[index].path);
            return Ok(Verdict::Confirmed(Box::new(rivals.swap_remove(index)), Vec::new()));
        }
        replace_folder(staged, &new.path)?;
        self.note_verified(&new.path);
        let replaced: Vec<_> = rivals
            .into_iter()
            .filter(|old| old.path != new.path && doubt(&old.log) > doubt(&new.log))
            .map(|old| old.path)
            .collect();
        replaced.iter().try_for_each(std::fs::remove_dir_all)?;
        Ok(Verdict::Confirmed(Box::new(new), replaced))
    }
}

/// Everything that a finding's folder holds but for the log.
pub fn write_beside_log(
    folder: &Path,
    log: &Log,
    Replayed { outcome, output: [stdout, stderr], .. }: &Replayed,
) -> io::Result<()> {
    let files = [
        ("stdout", Some(&stdout[..])),
        ("stderr", Some(stderr)),
        ("input", log.input()),
        (REPORT, outcome.crash().map(|crash| crash.text.as_bytes())),
    ];
    files.into_iter().try_for_each(|(name, contents)| {
        contents.map_or(Ok(()), |contents| retake_log::storage::write_atomically(&folder.join(name), contents))
    })
}

/// The crash, or why it is no finding.
fn judge(replayed: Result<Replayed, Error>, refused: Option<&str>) -> Result<Box<Crash>, String> {
    let after_refusal = |deed: &str| format!("it crashed only after retake did not let it {deed}");
    let replayed = replayed.map_err(|error| format!("it could not be replayed: {error}"))?;
    match (replayed.outcome, replayed.refused, replayed.excuse) {
        (Outcome::Clean, ..) => {
            Err(refused.map_or("it ran clean in a fresh process, with twice the time".into(), after_refusal))
        }
        (_, Some(deed), _) => Err(after_refusal(&deed)),
        (.., Some(excuse)) => Err(excuse),
        (Outcome::Hung(_), ..) if replayed.had_threads => {
            Err("it may only be waiting for another thread, which does not run".into())
        }
        (Outcome::Crashed(crash) | Outcome::Hung(crash), None, None) => Ok(crash),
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
