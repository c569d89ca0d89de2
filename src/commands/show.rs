//! `retake show`

use std::path::{Path, PathBuf};

use console::style;
use retake_log::Log;
use retake_replay::{Crash, describe_call, describe_crash, diff_edits};

use super::target::only_log;
use crate::Status;
use crate::terminal::{
    harmless, quoted, {self},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A log file, a finding's folder, or an output folder
    log: PathBuf,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    show(&only_log(&arguments.log)?)?;
    Ok(Status::NothingFound)
}

pub fn show(path: &Path) -> anyhow::Result<()> {
    let log = Log::read(path)?;
    let crash = Crash::stored_beside(path);
    let mut facts = describe_call(&log);
    facts.extend(crash.iter().flat_map(describe_crash));
    for (label, text) in facts {
        terminal::print(&format!("{} {}", style(format!("{label:>12}")).green().bold(), harmless(&text)));
    }
    terminal::print("");
    if log.edits.is_empty() {
        terminal::print("No edits: this is the call as the program makes it.");
    }
    diff_edits(&log.edits).iter().for_each(|line| terminal::print(line));
    if let Some(crash) = crash {
        terminal::print(&format!("\n{}", harmless(crash.without_shadow_map())));
    }
    terminal::status("Next", &format!("retake debug {}", quoted(path)));
    Ok(())
}
