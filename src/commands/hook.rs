//! `retake hook`

use std::path::PathBuf;

use anyhow::{Context, ensure};
use retake_process::launch::libraries_of;
use retake_program::{Module, near_names};

use crate::{Status, terminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// The function whose arguments the hook repairs
    #[arg(short, long, value_name = "NAME")]
    function: String,
    /// The program or shared library that has it
    program: PathBuf,
}

pub fn run(Arguments { function, program }: &Arguments) -> anyhow::Result<Status> {
    let module = Module::open(program)?;
    let libraries = libraries_of(&module);
    let all = || {
        std::iter::once(&module)
            .chain(&libraries)
            .filter_map(Module::debug_info)
            .flat_map(|debug| debug.functions.iter().map(move |function| (debug, function)))
    };
    let (debug, found) = all().find(|(_, own)| own.name == *function).with_context(|| {
        let near = near_names(function, all().map(|(_, own)| own.name.as_str()))
            .first()
            .map(|near| format!("did you mean `{near}`?"));
        format!(
            "no function `{function}` in the debug info of {}; {}",
            program.display(),
            near.as_deref().unwrap_or("`retake list` shows them")
        )
    })?;
    ensure!(!found.variadic, "`{function}` is variadic, and a hook could not pass its arguments on");
    terminal::print(&terminal::harmless(&retake_replay::hook_skeleton(debug, found)));
    Ok(Status::NothingFound)
}
