//! `retake fuzz`

mod arguments;
mod causes;
mod dashboard;
mod harness;
mod summary;
mod view;

use std::io::Write;

pub use arguments::{Arguments, Common, duration, every_core, read_config};
use retake_fuzz::Outcome;
use view::View;

use super::report::Summary;
use crate::Status;
use crate::terminal::{self, quoted};

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let (outcome, json) = fuzz(arguments)?;
    let status = match () {
        _ if !outcome.findings.is_empty() => Status::Found,
        _ if !outcome.gaps.is_empty() => Status::Failed,
        _ => Status::NothingFound,
    };
    summary::print_gaps(&outcome, if status == Status::Failed { terminal::error } else { terminal::warning });
    if status != Status::Failed {
        summary::print_next_step(&outcome);
    }
    if arguments.common.json {
        terminal::print(&json.to_string());
    }
    Ok(status)
}

/// Returns the outcome, and the same as JSON.
pub fn fuzz(arguments: &Arguments) -> anyhow::Result<(Outcome, serde_json::Value)> {
    let (launch, options) = arguments.plan()?;
    let mut view = View::new(&options)?;
    let outcome = retake_fuzz::fuzz(&launch, &options, &mut view)?;
    let was_interrupted = view.interrupt.has_come();
    drop(view);
    if let Some(path) = &arguments.write_config {
        let written =
            std::fs::File::create_new(path).and_then(|mut file| file.write_all(outcome.template.text().as_bytes()));
        written.map_err(|cause| anyhow::anyhow!("cannot write {}: {cause}", quoted(path)))?;
        terminal::status("Wrote", &quoted(path));
    }
    arguments.write_inputs.iter().try_for_each(|folder| harness::write_inputs(&options.out, folder))?;
    if let Err(error) = Summary::of(&outcome).write(&options.out) {
        terminal::warning(&format!("cannot keep a summary of the run in {}: {error}", quoted(&options.out)));
    }
    let causes = if was_interrupted { causes::Causes::new() } else { causes::explain_all(&outcome) };
    summary::print(&outcome, &causes);
    let json = summary::to_json(&outcome, &causes, &options);
    Ok((outcome, json))
}
