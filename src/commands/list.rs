//! `retake list`

use std::path::PathBuf;

use retake_process::Error;
use retake_process::call::faults::{Point, points_in};
use retake_process::launch::libraries_of;
use retake_program::Module;
use serde_json::json;

use crate::Status;
use crate::terminal::{
    harmless, {self},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A program or shared library
    program: PathBuf,
    /// List the calls that --faults can make fail, or for a shared library its own error exits too
    #[arg(long)]
    faults: bool,
    /// List the error exits of this library of the program
    #[arg(long, value_name = "LIB")]
    faults_in: Vec<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

struct Row {
    name: String,
    signature: String,
    place: String,
    module: PathBuf,
    obstacle: Option<String>,
}

fn rows(module: &Module) -> Vec<Row> {
    let Some(debug) = module.debug_info() else { return Vec::new() };
    let mut functions: Vec<_> =
        debug.functions.iter().map(|function| (function, function.obstacle(module, debug))).collect();
    // Of a function and its clones, the one that can be fuzzed stays.
    functions.sort_by_key(|(function, obstacle)| (&function.source, function.line, &function.name, obstacle.is_some()));
    functions.dedup_by_key(|(function, _)| (&function.source, function.line, &function.name));
    let row = |(function, obstacle): (&retake_program::Function, Option<retake_program::Obstacle>)| Row {
        name: function.name.clone(),
        signature: format!("{}{}", if function.external { "" } else { "static " }, debug.types.signature(function)),
        place: format!("{}:{}", function.file().unwrap_or("?"), function.line.unwrap_or(0)),
        module: module.path.clone(),
        obstacle: obstacle.map(|obstacle| obstacle.to_string()),
    };
    functions.into_iter().map(row).collect()
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    let program = Module::open(&arguments.program)?;
    let libraries = libraries_of(&program);
    if arguments.faults || !arguments.faults_in.is_empty() {
        return list_faults(arguments, &program, libraries);
    }
    let rows: Vec<_> = std::iter::once(&program).chain(&libraries).flat_map(rows).collect();
    if rows.is_empty() {
        return Err(Error::NoDebugInfo { subject: format!("in {}", arguments.program.display()) }.into());
    }
    if arguments.json {
        let entry = |row: &Row| {
            json!({
                "name": row.name,
                "signature": row.signature,
                "place": row.place,
                "module": row.module.to_string_lossy(),
                "obstacle": row.obstacle,
            })
        };
        terminal::print(&json!({"functions": rows.iter().map(entry).collect::<Vec<_>>()}).to_string());
        return Ok(Status::NothingFound);
    }
    let width = rows.iter().map(|row| row.place.len()).max().unwrap_or(0);
    for row in &rows {
        let obstacle =
            row.obstacle.as_ref().map(|obstacle| format!("  (cannot be fuzzed: {obstacle})")).unwrap_or_default();
        terminal::print(&format!(
            "{}{}",
            harmless(&format!("{:width$}  {}", row.place, row.signature)),
            console::style(harmless(&obstacle)).dim()
        ));
    }
    terminal::status("Next", "retake fuzz -f FUNCTION -- PROGRAM");
    Ok(Status::NothingFound)
}

fn list_faults(arguments: &Arguments, program: &Module, mut libraries: Vec<Module>) -> anyhow::Result<Status> {
    for wanted in &arguments.faults_in {
        if !libraries.iter().any(|library| library.is_library(wanted)) {
            let installed = retake_process::launch::installed_library(program, wanted);
            libraries.push(installed.ok_or_else(|| {
                anyhow::anyhow!(
                    "{} needs no library `{wanted}` that is installed, or in its run path or LD_LIBRARY_PATH",
                    arguments.program.display()
                )
            })?);
        }
    }
    let mut points = Vec::new();
    for module in std::iter::once(program).chain(&libraries) {
        let has_exits = if arguments.faults_in.is_empty() {
            module.file_name().contains(".so")
        } else {
            arguments.faults_in.iter().any(|wanted| module.is_library(wanted))
        };
        points.extend(
            [(arguments.faults, false), (has_exits, true)]
                .into_iter()
                .filter(|&(is_wanted, _)| is_wanted)
                .flat_map(|(_, exits)| points_in(module, exits)),
        );
    }
    if arguments.json {
        let entry = |point: &Point| json!({"function": point.function, "place": point.place, "what": point.what});
        terminal::print(&json!({"points": points.iter().map(entry).collect::<Vec<_>>()}).to_string());
    } else {
        let width = points.iter().map(|point| point.place.len()).max().unwrap_or(0);
        points.iter().for_each(|Point { function, place, what }| {
            terminal::print(&harmless(&format!("{place:width$}  {function}: {what}")))
        });
    }
    Ok(Status::NothingFound)
}
