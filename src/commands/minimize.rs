//! `retake minimize`

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use retake_log::Log;
use retake_log::storage::write_output;
use retake_replay::{diff_edits, replay, write_beside_log};

use super::fuzz;
use super::target::OneLog;
use crate::Status;
use crate::terminal::{
    counted, quoted, {self},
};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: OneLog,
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
    let crash =
        first.outcome.crash().with_context(|| format!("{} runs clean, so there is no crash to keep", quoted(&path)))?;
    let shrunk = retake_fuzz::shrink(&log, crash, &options, steering.steering(log.call.function()).clone())?;
    let (best, replayed) = shrunk.unwrap_or((log.clone(), first));
    let own = if path.is_dir() { path.join(Log::FILE_NAME) } else { path.clone() };
    let out = arguments.out.as_ref().unwrap_or(&own);
    let best = if *out == own { best } else { best.self_contained()? };
    let save = || {
        let original = own.with_added_extension("orig");
        if *out == own && best != log && !original.exists() {
            std::fs::copy(&own, original)?;
        }
        write_output(out, &best.to_json())?;
        let folder = own
            .parent()
            .filter(|folder| *out == own && own.ends_with(Log::FILE_NAME) && folder.join("report.txt").exists());
        folder.map_or(Ok(()), |folder| write_beside_log(folder, &best, &replayed))
    };
    save().map_err(|cause: std::io::Error| {
        anyhow!("cannot write {}: {cause}; name another file with --out", quoted(out))
    })?;
    diff_edits(&best.edits).iter().for_each(|line| terminal::print(line));
    terminal::status(
        "Minimised",
        &format!("{} to {}, in {}", counted(log.edits.len() as u64, "edit"), best.edits.len(), quoted(out)),
    );
    Ok(Status::NothingFound)
}
