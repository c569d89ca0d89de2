//! `retake export`

use retake_log::Log;
use retake_replay::Proof;

use super::target::OneLog;
use crate::{Status, terminal};

pub fn run(arguments: &OneLog) -> anyhow::Result<Status> {
    let export = retake_replay::export(&Log::read(&arguments.only_log()?)?, &arguments.options())?;
    terminal::print(&terminal::harmless(&export.source));
    export.gaps.iter().for_each(|gap| terminal::warning(gap));
    match &export.proof {
        Some(Proof::Same) => terminal::status("Proved", "built and run on its own, the program ends as the log does"),
        Some(Proof::Other(ending)) => {
            terminal::warning(&format!("built and run on its own, the program does not end as the log does: {ending}"))
        }
        Some(Proof::Unbuilt(reason)) => {
            terminal::warning(&format!("the program was not tried, since it could not be built: {reason}"))
        }
        None => {}
    }
    Ok(Status::NothingFound)
}
