//! `retake fuzz`

mod arguments;
mod dashboard;
mod inputs;
mod summary;
mod targets;
mod watcher;

pub use arguments::{Arguments, Common, duration, every_core, read_config};
use retake_fuzz::Campaign;
use retake_replay::{OutputFolder, ReplayOptions};
pub use summary::Summary;
use watcher::Watcher;

use crate::{Status, terminal};

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let summary = fuzz(arguments)?;
    summary.print_next_step();
    if arguments.common.json {
        terminal::print(&summary.to_json().to_string());
    }
    Ok(if summary.first_finding().is_some() { Status::Found } else { Status::NothingFound })
}

pub fn fuzz(arguments: &Arguments) -> anyhow::Result<Summary> {
    let (launch, options) = arguments.plan()?;
    let folder = OutputFolder::open(&arguments.common.out)?;
    let replaying = ReplayOptions::default();
    let readable = folder
        .corpus()
        .filter_map(|(path, log)| Some((path, log.inspect_err(|error| terminal::warning(&error.to_string())).ok()?)));
    let earlier = readable.filter(|(_, log)| options.selection.matches(&log.call.function)).collect();
    let modules = replaying.modules.clone();
    let mut watcher = Watcher::new(arguments, &options, folder, replaying)?;
    watcher.check_earlier_findings(&launch)?;
    let progress = Campaign::run(&launch, &modules, &options, earlier, &mut watcher)?;
    let summary = watcher.finish(progress)?;
    summary.print();
    Ok(summary)
}
