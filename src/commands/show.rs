//! `retake show`

use std::path::{Path, PathBuf};

use console::{Color, Style, style};
use retake_log::Log;
use retake_replay::{DiffLine, Finding, describe_call, diff_edits};

use crate::Status;
use crate::terminal::{self, harmless, quoted};

#[derive(clap::Args)]
pub struct Arguments {
    /// A log file or a finding's folder
    log: PathBuf,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    show(&arguments.log)?;
    Ok(Status::NothingFound)
}

pub fn show(path: &Path) -> anyhow::Result<()> {
    let (log, crash) = (Log::read(path)?, Finding::stored_crash(path));
    let mut facts = describe_call(&log);
    if let Some(crash) = &crash {
        let rating = crash.report.rating();
        facts.extend([("Crash", crash.title()), ("Severity", format!("{}: {}", rating.severity, rating.reason))]);
    }
    for (label, text) in facts {
        terminal::print(&format!("{} {}", style(format!("{label:>12}")).green().bold(), harmless(&text)));
    }
    terminal::print("");
    if log.edits.is_empty() {
        terminal::print("No edits: this is the call as the program makes it.");
    }
    diff_edits(&log.all_edits()).iter().for_each(|line| terminal::print(&coloured(line)));
    if let Some(crash) = crash {
        terminal::print(&format!("\n{}", harmless(crash.without_shadow_map())));
    }
    terminal::status("Next", &format!("retake replay {}", quoted(path)));
    Ok(())
}

pub fn coloured(line: &DiffLine) -> String {
    let plain = match line.sign {
        '-' => Style::new().fg(Color::Red),
        '+' => Style::new().fg(Color::Green),
        _ => Style::new(),
    };
    let piece = |(text, differs): &(String, bool)| {
        if *differs { plain.clone().reverse() } else { plain.clone() }.apply_to(harmless(text)).to_string()
    };
    let note =
        if line.note.is_empty() { String::new() } else { style(format!("  // {}", line.note)).dim().to_string() };
    format!(
        "{}{}{note}",
        plain.apply_to(harmless(&format!("{} {} = ", line.sign, line.path))),
        line.pieces.iter().map(piece).collect::<String>()
    )
}
