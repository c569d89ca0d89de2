//! The fault points of a binary, without running it.

use retake_program::{FileAddr, Module, code, error_exits};

use super::functions::RULES;

/// A place in a module at which something could be made to fail.
#[derive(PartialEq)]
pub struct Point {
    /// The function that it is in.
    pub function: String,
    /// A file and a line, or an address.
    pub place: String,
    /// What can fail there, in words.
    pub what: String,
}

/// With `exits`, its own error exits; else its calls that can be made to fail.
pub fn points_in(module: &Module, exits: bool) -> Vec<Point> {
    module.assume_functions();
    let Some(debug) = module.user_debug_info() else { return Vec::new() };
    let mut points = Vec::new();
    for function in &debug.functions {
        let failing = |call: iced_x86::Instruction| {
            let name = module.callee(&call)?.trim_start_matches("__interceptor_");
            let rule = RULES.iter().find(|rule| rule.names.contains(&name) && !rule.errors.is_empty())?;
            Some((call.ip(), format!("{} can fail", rule.names[0])))
        };
        let found: Vec<_> = if exits {
            (1..)
                .zip(error_exits(module, debug, function))
                .map(|(number, exit)| (exit.branch.ip(), format!("error exit {number}")))
                .collect()
        } else {
            code::instructions(module, function).filter_map(failing).collect()
        };
        points.extend(found.into_iter().map(|(address, what)| {
            let place = module.frames_at(FileAddr(address))[0]
                .place()
                .unwrap_or_else(|| format!("{}+{address:#x}", module.file_name()));
            Point { function: function.name.clone(), place, what }
        }));
    }
    // An optimiser may copy a call.
    points.dedup();
    points
}
