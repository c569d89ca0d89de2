//! `retake explain`

use std::rc::Rc;

use super::target::{Streams, Target};
use crate::Status;
use crate::interrupt::Interrupt;
use crate::terminal::{self, harmless};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    target: Target,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(Arguments { target, json }: &Arguments) -> anyhow::Result<Status> {
    explain(target, *json)
}

pub fn explain(target: &Target, json: bool) -> anyhow::Result<Status> {
    target.refuse_both()?;
    let interrupt = Interrupt::watch()?;
    let mut session = target.open(Streams::Silenced, Rc::new(move || !interrupt.has_come()))?.session;
    session.notices.iter().for_each(|notice| terminal::warning(notice));
    if session.runs_clean() {
        terminal::status(
            "Finished",
            &format!("the {} {}, so there is no crash to explain", session.subject(), session.ending()),
        );
        json.then(|| terminal::print(&retake_debugger::explain::Explanation::default().json().to_string()));
        return Ok(Status::NothingFound);
    }
    let explanation = session.explain()?;
    terminal::print(&if json { explanation.json().to_string() } else { harmless(&explanation.text()) });
    Ok(Status::Found)
}
