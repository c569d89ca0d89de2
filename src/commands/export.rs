//! `retake export`

use retake_log::Log;

use super::debug;
use crate::{Status, terminal};

pub fn run(arguments: &debug::Arguments) -> anyhow::Result<Status> {
    let export = retake_replay::export(&Log::read(&arguments.only_log()?)?, &arguments.options())?;
    terminal::print(&terminal::harmless(&export.source));
    export.gaps.iter().for_each(|gap| terminal::warning(gap));
    Ok(Status::NothingFound)
}
