//! `retake minimize`

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use retake_log::Log;
use retake_log::storage::write_atomically;
use retake_process::launch::Purpose;
use retake_replay::{diff_edits, pause_at, replay, write_beside_log};

use super::{debug, fuzz};
use crate::Status;
use crate::terminal::{self, counted, quoted};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: debug::Arguments,
    /// Write the smaller log here [default: over the log, which is kept with .orig added]
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Keep to the contracts of this file too [default: retake.toml, if there is one]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let path = arguments.target.only_log()?;
    let options = arguments.target.options();
    let log = Log::read(&path)?;
    let steering = fuzz::read_config(arguments.config.as_deref())?;
    let first = replay(&log, &options, &mut || true)?;
    let bucket = first
        .outcome
        .crash()
        .with_context(|| format!("{} runs clean, so there is no crash to keep", quoted(&path)))?
        .bucket
        .clone();
    let same_crash = |log: &Log| {
        replay(log, &options, &mut || true)
            .ok()
            .filter(|again| again.outcome.crash().is_some_and(|crash| crash.bucket == bucket))
    };

    let (paused, _run) = pause_at(&log, &options, Purpose::Fuzz, &mut || true)?;
    let shrunk = retake_fuzz::shrink(paused, &log, steering.steering(&log.call.function))?;
    let (mut best, mut replayed) = same_crash(&shrunk).map_or((log.clone(), first), |replayed| (shrunk, replayed));
    // Edits that were written by hand may fit no contract, but can still be dropped.
    for index in (0..best.edits.len()).rev() {
        let mut fewer = best.clone();
        fewer.edits.remove(index);
        if let Some(again) = same_crash(&fewer) {
            (best, replayed) = (fewer, again);
        }
    }

    let own = if path.is_dir() { path.join(Log::FILE_NAME) } else { path.clone() };
    let out = arguments.out.as_ref().unwrap_or(&own);
    let save = || {
        let original = own.with_added_extension("orig");
        if *out == own && best != log && !original.exists() {
            std::fs::copy(&own, original)?;
        }
        write_atomically(out, &best.to_json())?;
        let folder = own
            .parent()
            .filter(|folder| *out == own && own.ends_with(Log::FILE_NAME) && folder.join("report.txt").exists());
        folder.map_or(Ok(()), |folder| write_beside_log(folder, &best, &replayed))
    };
    save().map_err(|cause: std::io::Error| {
        anyhow!("cannot write {}: {cause}; name another file with --out", quoted(out))
    })?;
    diff_edits(&best.all_edits()).iter().for_each(|line| terminal::print(line));
    terminal::status(
        "Minimised",
        &format!("{} to {}, in {}", counted(log.edits.len() as u64, "edit"), best.edits.len(), quoted(out)),
    );
    Ok(Status::NothingFound)
}
