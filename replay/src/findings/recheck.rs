//! Replays the findings of earlier runs, and files anew those whose lines have moved.

use std::io;
use std::path::PathBuf;

use retake_log::Log;

use super::{Finding, OutputFolder, write_beside_log};
use crate::Error;
use crate::run::{Crash, Outcome, ReplayOptions, Replayed, check};

/// What an earlier finding does on today's build.
pub enum Rechecked {
    /// It still crashes. Its folder may have a new name.
    Stands(Box<Finding>),
    /// It runs clean.
    Fixed(PathBuf),
    /// It cannot be told, for this reason.
    Unknown(PathBuf, Error),
}

impl OutputFolder {
    /// Replays each finding that `is_wanted`. Once `go_on` says no, the rest are unknown.
    pub fn recheck(
        &self,
        is_wanted: impl Fn(&Log) -> bool,
        options: &ReplayOptions,
        go_on: &mut dyn FnMut() -> bool,
    ) -> io::Result<Vec<Rechecked>> {
        let mut results = Vec::new();
        let mut moved = Vec::new();
        for path in self.finding_paths().into_iter().filter(|path| path.is_dir()) {
            let outcome = match Log::read(&path) {
                Ok(log) if !is_wanted(&log) => continue,
                Ok(log) if go_on() => check(&log, options, go_on).map(|replayed| (log, replayed)),
                Ok(_) => Err(Error::Interrupted),
                Err(error) => Err(error.into()),
            };
            results.push(match outcome {
                Err(error) => Rechecked::Unknown(path, error),
                Ok((_, Replayed { outcome: Outcome::Clean, .. })) => Rechecked::Fixed(path),
                Ok((log, replayed)) => {
                    if Crash::stored_beside(&path).map(|then| then.bucket).as_ref()
                        != replayed.outcome.crash().map(|now| &now.bucket)
                    {
                        write_beside_log(&path, &log, &replayed)?;
                        moved.push(results.len());
                    }
                    let (Outcome::Crashed(crash) | Outcome::Hung(crash)) = replayed.outcome else { continue };
                    Rechecked::Stands(Box::new(Finding { path, crash: *crash, log }))
                }
            });
        }
        // One finding's new name may be another's old one, which is free by the second round.
        for &index in moved.iter().chain(&moved) {
            if let Rechecked::Stands(finding) = &mut results[index] {
                let _lock = self.lock();
                let path = self.free_path(&finding.crash, |path| path == finding.path)?;
                std::fs::rename(std::mem::replace(&mut finding.path, path), &finding.path)?;
            }
        }
        for result in &results {
            if let Rechecked::Stands(finding) = result {
                self.note_confirmed(&finding.path);
            }
        }
        Ok(results)
    }
}
