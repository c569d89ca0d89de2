//! Keeps one finding for each bug, and never gives up one that may still be needed.

use std::io;
use std::path::{Path, PathBuf};

use retake_dedup::{Ignored, is_same_bug};
use retake_log::storage::write_atomically;
use retake_log::{Log, Stream};

use super::folder::FINDINGS;
use super::{Confirmation, OutputFolder};
use crate::run::{Crash, REPORT_FILE, ReplayOptions, Replayed, check};

/// A crash that has been confirmed.
pub struct Finding {
    /// Its folder.
    pub path: PathBuf,
    /// What its log did when it last ran.
    pub crash: Crash,
    /// How to make it happen.
    pub log: Log,
}

impl Finding {
    /// `None` if the folder lacks a log or a report that can be read.
    pub fn read(path: &Path) -> Option<Self> {
        Some(Self { path: path.into(), crash: Crash::stored_beside(path)?, log: Log::read(path).ok()? })
    }

    /// Of two findings of one bug, the lower is the more convincing.
    fn weakness(&self) -> impl Ord + use<> {
        (self.log.broken_contracts().len(), self.log.internal, self.log.faults().count())
    }
}

/// What an earlier finding of the same bug is worth today.
enum Rival {
    Stands,
    /// The new one can take its place.
    IsObsolete,
    /// It is of another bug now, or another build may need it.
    IsApart,
}

impl OutputFolder {
    /// Moves a staged finding into the folder, unless that has as good a one of the same bug.
    pub(super) fn store(
        &self,
        staged: &Path,
        mut new: Finding,
        options: &ReplayOptions,
        go_on: &mut dyn FnMut() -> bool,
    ) -> io::Result<Confirmation> {
        self.part(FINDINGS)?;
        let _lock = self.lock();
        let mut replaced = Vec::new();
        let earlier = self.finding_paths().into_iter().filter_map(|path| Finding::read(&path));
        for old in earlier.filter(|old| is_same_bug(&old.crash.report, &new.crash.report)) {
            match self.weigh(&old, &new, options, go_on) {
                Rival::Stands if old.weakness() <= new.weakness() => {
                    self.note_confirmed(&old.path);
                    return Ok(Confirmation::Confirmed(Box::new(old), Vec::new()));
                }
                Rival::Stands | Rival::IsObsolete => replaced.push(old.path),
                Rival::IsApart => {}
            }
        }
        new.path = self.free_path(&new.crash, |path| replaced.iter().any(|old| old == path))?;
        replace_folder(staged, &new.path)?;
        self.note_confirmed(&new.path);
        replaced.retain(|path| *path != new.path);
        replaced.iter().try_for_each(std::fs::remove_dir_all)?;
        Ok(Confirmation::Confirmed(Box::new(new), replaced))
    }

    /// Its report may be of another build, in which other code had those lines.
    fn weigh(&self, old: &Finding, new: &Finding, options: &ReplayOptions, go_on: &mut dyn FnMut() -> bool) -> Rival {
        if old.log == new.log || self.has_confirmed(&old.path) {
            return Rival::Stands;
        }
        let is_same_program = old.log.witness.program.is_none() || old.log.witness.program == new.log.witness.program;
        let is_same_call = is_same_program && old.log.call.function() == new.log.call.function();
        match check(&old.log, options, go_on).as_ref().map(|again| again.outcome.crash()) {
            Ok(Some(crash)) if is_same_bug(&crash.report, &new.crash.report) => Rival::Stands,
            Ok(Some(_)) | Err(crate::Error::Interrupted) => Rival::IsApart,
            Ok(None) | Err(_) if is_same_call => Rival::IsObsolete,
            Ok(None) | Err(_) => Rival::IsApart,
        }
    }

    /// A folder named by the bucket, or by more than that where another bug has the name.
    pub(super) fn free_path(&self, crash: &Crash, may_take: impl Fn(&Path) -> bool) -> io::Result<PathBuf> {
        let folder = self.part(FINDINGS)?;
        let exact = crash.report.identity(&Ignored::default()).exact_id();
        let names =
            [crash.bucket.clone(), exact.clone()].into_iter().chain((2..).map(|number| format!("{exact}-{number}")));
        Ok(names.map(|name| folder.join(name)).find(|path| !path.exists() || may_take(path)).unwrap_or_default())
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
        (REPORT_FILE, outcome.crash().map(|crash| crash.text.as_bytes())),
    ];
    for (number, edit) in (1..).zip(log.stream_edits().filter(|edit| edit.stream != Stream::Input)) {
        let ending = if let Stream::File { path, .. } = &edit.stream { path.path().extension() } else { None };
        let name = PathBuf::from(if number == 1 { "stream".into() } else { format!("stream-{number}") });
        write_atomically(&folder.join(name.with_extension(ending.unwrap_or_default())), &edit.data.0)?;
    }
    files.into_iter().try_for_each(|(name, contents)| {
        contents.map_or(Ok(()), |contents| write_atomically(&folder.join(name), contents))
    })
}

/// A new folder appears whole. Into one that exists the files move one by one, so that it always has a log.
pub(super) fn replace_folder(staged: &Path, path: &Path) -> io::Result<()> {
    if std::fs::rename(staged, path).is_ok() {
        return Ok(());
    }
    // It is of the log that is being replaced.
    _ = std::fs::remove_file(path.join(retake_dedup::input::EXPLANATION_FILE));
    std::fs::read_dir(staged)?.try_for_each(|entry| {
        let entry = entry?;
        std::fs::rename(entry.path(), path.join(entry.file_name()))
    })
}
