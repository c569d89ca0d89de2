//! `retake replay`

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use retake_log::Log;
use retake_replay::{Error, ReplayOptions, Replayed, check, logs_in};
use serde_json::json;

use crate::Status;
use crate::interrupt::Interrupt;
use crate::terminal::{
    harmless, quoted, {self},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Log files, findings' folders, or output folders
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// Run this program in place of the log's, such as a build with the fix
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
    /// Run it beneath a tool, such as "strace -f" or "gdb --args"
    #[arg(long, value_name = "CMD")]
    under: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn tool(command: &str) -> anyhow::Result<Vec<OsString>> {
    let words = shell_words::split(command).ok().filter(|words| !words.is_empty());
    let words = words.ok_or_else(|| anyhow::anyhow!("--under needs a command, such as \"strace -f\""))?;
    Ok(words.into_iter().map(OsString::from).collect())
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let under = arguments.under.as_deref().map(tool).transpose()?;
    let interrupt = if under.is_some() { Interrupt::ignore()? } else { Interrupt::watch()? };
    let options = ReplayOptions { program: arguments.program.clone(), under, ..ReplayOptions::default() };
    let paths: Vec<_> = arguments.logs.iter().flat_map(|path| logs_in(path)).collect();
    if paths.is_empty() {
        terminal::status("Finished", "there are no findings to replay");
    }
    let mut status = Status::NothingFound;
    let mut results = Vec::new();

    for path in &paths {
        let outcome =
            Log::read(path).map_err(Error::from).and_then(|log| check(&log, &options, &mut || !interrupt.has_come()));
        results.push(match &outcome {
            Ok(replayed) => {
                let crash = replayed.outcome.crash();
                status = status.max(if crash.is_some() { Status::Found } else { Status::NothingFound });
                if !arguments.json {
                    print_outcome(path, replayed, paths.len() == 1 && options.under.is_none());
                }
                let kind = crash.map(|crash| &crash.report.kind);
                json!({
                    "log": path.to_string_lossy(),
                    "outcome": replayed.outcome.name(),
                    "bucket": crash.map(|crash| &crash.bucket),
                    "kind": kind,
                })
            }
            Err(error) => {
                status = Status::Failed;
                let place =
                    if matches!(error, Error::Log(_)) { String::new() } else { format!("{}: ", path.display()) };
                terminal::error(&format!("{place}{error}"));
                json!({"log": path.to_string_lossy(), "outcome": "error", "bucket": null, "error": error.to_string()})
            }
        });
        if matches!(outcome, Err(Error::Interrupted)) {
            break;
        }
    }
    if arguments.json {
        terminal::print(&json!({"results": results}).to_string());
    }
    Ok(status)
}

fn print_outcome(path: &Path, replayed: &Replayed, with_report: bool) {
    let crash = replayed.outcome.crash();
    if let Some(crash) = crash.filter(|_| with_report) {
        terminal::print(&format!("{}\n", harmless(crash.without_shadow_map())));
    }
    let label = console::style(format!("{:>12}", replayed.outcome.name())).bold();
    let title = crash.map(|crash| format!(": {}", crash.title())).unwrap_or_default();
    let refusal = replayed.refused.as_ref().map(|deed| format!(" (retake did not let it {deed})")).unwrap_or_default();
    terminal::print(&format!(
        "{} {}",
        if crash.is_some() { label.red() } else { label.green() },
        harmless(&format!("{}{title}{refusal}", quoted(path)))
    ));
}
