//! Decides whether a crash is a finding: its log, read back from disk, must crash a fresh process in the same way.

use std::io;
use std::path::{Path, PathBuf};

use retake_log::{Log, Needs};
use tempfile::TempDir;

use super::folder::UNCONFIRMED;
use super::store::{replace_folder, write_beside_log};
use super::{Finding, OutputFolder};
use crate::Error;
use crate::run::{Crash, Outcome, ReplayOptions, Replayed, Signature, replay, replay_together};

/// In a folder that is set aside, it says that only time was lacking.
const PENDING: &str = "pending";

/// A crash or hang that the search has not seen before.
pub struct Suspect {
    /// Its witness says which arguments the crash depends on.
    pub log: Log,
    /// The same without the runner that started the program, which is better if it works.
    pub direct: Option<Log>,
    /// How it stopped in the search, if that was in this run.
    pub signature: Option<Signature>,
    /// What confinement kept the call from doing before it crashed.
    pub refused: Option<String>,
}

/// What has become of a suspect.
pub enum Confirmation {
    /// The bug's finding, which may be an earlier one, and those of the same bug that it has replaced.
    Confirmed(Box<Finding>, Vec<PathBuf>),
    /// Like `Confirmed`, but fresh processes agree on another crash than the suspect's.
    Instead(Box<Finding>, Vec<PathBuf>),
    /// It is kept, but is no finding.
    SetAside {
        /// Its folder.
        path: PathBuf,
        /// Why it is none.
        reason: String,
        /// Whether only time was lacking. The next run tries again.
        is_pending: bool,
    },
}

enum Trial {
    Crashed(Box<Finding>),
    Failed(String),
    /// It crashed, but not as it had.
    Other(Box<Crash>, Option<Signature>),
    Interrupted,
}

impl OutputFolder {
    /// Replays the suspect, and stores it as what it turns out to be.
    pub fn confirm(
        &self,
        suspect: &Suspect,
        options: &ReplayOptions,
        go_on: &mut dyn FnMut() -> bool,
    ) -> io::Result<Confirmation> {
        if let Some(direct) = &suspect.direct
            && let (staging, Trial::Crashed(finding)) = self.stage(direct, suspect, options, go_on)?
        {
            return self.store(staging.path(), *finding, options, go_on);
        }
        let (staging, trial) = self.stage(&suspect.log, suspect, options, go_on)?;
        let is_pending = matches!(trial, Trial::Interrupted);
        let reason = match trial {
            Trial::Crashed(finding) => return self.store(staging.path(), *finding, options, go_on),
            Trial::Failed(reason) => reason,
            Trial::Other(crash, signature) => {
                // That may be a bug of its own, if it happens again.
                let other = Suspect { log: suspect.log.clone(), direct: None, signature, refused: None };
                if let (again, Trial::Crashed(finding)) = self.stage(&other.log, &other, options, go_on)?
                    && let Confirmation::Confirmed(finding, replaced) =
                        self.store(again.path(), *finding, options, go_on)?
                {
                    return Ok(Confirmation::Instead(finding, replaced));
                }
                format!("a fresh process ended in another way: {}", crash.title())
            }
            Trial::Interrupted => {
                std::fs::write(staging.path().join(PENDING), "")?;
                "the run ended before it could be confirmed; the next one does that".into()
            }
        };
        let path = self.part(UNCONFIRMED)?.join(suspect.log.content_name());
        std::fs::write(staging.path().join("reason.txt"), format!("{reason}\n"))?;
        _ = std::fs::remove_file(path.join(PENDING));
        replace_folder(staging.path(), &path)?;
        Ok(Confirmation::SetAside { path, reason, is_pending })
    }

    /// Confirms in one run of the program what it can. A suspect that gets `None` still needs `confirm`.
    pub fn confirm_together(
        &self,
        suspects: &[&Suspect],
        options: &ReplayOptions,
        go_on: &mut dyn FnMut() -> bool,
    ) -> io::Result<Vec<Option<Confirmation>>> {
        let mut staged = Vec::new();
        for suspect in suspects {
            let staging = self.staging_folder()?;
            let log = self.write_log_into(staging.path(), suspect.direct.as_ref().unwrap_or(&suspect.log))?;
            staged.push((staging, log));
        }
        let logs: Vec<_> =
            staged.iter().map(|(staging, _)| Log::read(staging.path())).collect::<Result<_, _>>().unwrap_or_default();
        let confirming = ReplayOptions { is_confirming: true, ..options.clone() };
        let mut results = replay_together(&logs, &confirming, go_on).unwrap_or_default().into_iter();
        let mut confirmations = Vec::new();
        for ((staging, log), suspect) in staged.into_iter().zip(suspects) {
            let trial = results.next().flatten().map(|replayed| conclude(staging.path(), log, replayed, suspect));
            confirmations.push(match trial.transpose()? {
                Some(Trial::Crashed(finding)) => Some(self.store(staging.path(), *finding, options, go_on)?),
                _ => None,
            });
        }
        Ok(confirmations)
    }

    /// The crashes that earlier runs had no time to confirm, each with its folder.
    pub fn pending(&self) -> Vec<(PathBuf, Suspect)> {
        let suspect = |path: PathBuf| {
            let log = Log::read(&path).ok()?.self_contained().ok()?;
            Some((path, Suspect { log, direct: None, signature: None, refused: None }))
        };
        self.entries_of(UNCONFIRMED)
            .into_iter()
            .filter(|path| path.join(PENDING).exists())
            .filter_map(suspect)
            .collect()
    }

    fn stage(
        &self,
        log: &Log,
        suspect: &Suspect,
        options: &ReplayOptions,
        go_on: &mut dyn FnMut() -> bool,
    ) -> io::Result<(TempDir, Trial)> {
        let staging = self.staging_folder()?;
        let log = self.write_log_into(staging.path(), log)?;
        let confirming = ReplayOptions { is_confirming: true, ..options.clone() };
        let replayed =
            match Log::read(staging.path()).map_err(Error::from).and_then(|log| replay(&log, &confirming, go_on)) {
                Ok(replayed) => replayed,
                Err(Error::Interrupted) => return Ok((staging, Trial::Interrupted)),
                Err(error) => return Ok((staging, Trial::Failed(format!("it could not be replayed: {error}")))),
            };
        conclude(staging.path(), log, replayed, suspect).map(|trial| (staging, trial))
    }
}

fn conclude(staging: &Path, mut log: Log, replayed: Replayed, suspect: &Suspect) -> io::Result<Trial> {
    write_beside_log(staging, &log, &replayed)?;
    complete_witness(&mut log, &replayed);
    let signature = replayed.signature.clone();
    let is_same =
        suspect.signature.as_ref().zip(signature.as_ref()).is_none_or(|(then, now)| then.is_confirmed_by(now));
    Ok(match judge(replayed, suspect) {
        Ok(crash) if !is_same => Trial::Other(crash, signature),
        Ok(crash) => {
            std::fs::write(staging.join(Log::FILE_NAME), log.to_json())?;
            Trial::Crashed(Box::new(Finding { path: Path::new("").into(), crash: *crash, log }))
        }
        Err(reason) => Trial::Failed(reason),
    })
}

/// Adds what only a whole replay shows. An argument that differs between two runs of one build, such as a time or a
/// temporary name, says nothing about the test.
fn complete_witness(log: &mut Log, replayed: &Replayed) {
    let witness = &mut log.witness;
    witness.arguments.retain(|path, _| !replayed.changed_arguments.contains(path));
    let mut arguments = witness.crash.take().unwrap_or_default().arguments;
    arguments.retain(|path| witness.arguments.contains_key(path));
    let variables =
        replayed.variables.iter().filter(|name| !log.start.environment.contains_key(*name)).cloned().collect();
    witness.crash = replayed.outcome.crash().map(|crash| Needs { arguments, variables, ..crash.needs() });
}

/// The crash, or why it is no finding.
fn judge(replayed: Replayed, suspect: &Suspect) -> Result<Box<Crash>, String> {
    let after_refusal = |deed: &str| format!("it crashed only after retake did not let it {deed}");
    match (replayed.outcome, replayed.refused, replayed.excuse) {
        (Outcome::Clean, ..) => Err(suspect
            .refused
            .as_deref()
            .map_or("it ran clean in a fresh process, with twice the time".into(), after_refusal)),
        (_, Some(deed), _) => Err(after_refusal(&deed)),
        (.., Some(excuse)) => Err(excuse),
        (Outcome::Hung(_), ..) if replayed.had_threads => {
            Err("it may only be waiting for another thread, which does not run".into())
        }
        (Outcome::Crashed(crash) | Outcome::Hung(crash), ..) => Ok(crash),
    }
}
