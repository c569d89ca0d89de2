//! Whose fault a crash is: the program's, a library's, or nobody's because retake has forced the impossible.

use retake_log::{Failure, Log};
use retake_process::remote::{AddressSpace, Loaded, Stop};

/// The frames that are not a runtime's.
fn own_frames<'a>(stop: &Stop, space: &'a AddressSpace) -> impl Iterator<Item = (&'a Loaded, &'a str)> {
    stop.frames.iter().filter_map(|&address| {
        let loaded = space.module_at(address)?;
        Some((loaded, if loaded.is_agent { "" } else { &loaded.function_at(address)?.name }))
    })
}

/// A library is to blame only for crashing over a call of its own that failed. Anything else is a result which the
/// program has not checked, or has handed on.
pub fn culprit(log: &Log, stop: &Stop, space: &AddressSpace) -> Option<String> {
    let fault = log.faults().last()?;
    let has_made_call = |loaded: &Loaded| {
        loaded
            .module
            .user_debug_info()
            .is_some_and(|debug| debug.functions.iter().any(|function| Some(&function.name) == fault.stack.first()))
    };
    let library = own_frames(stop, space)
        .next()
        .map(|(loaded, _)| loaded)
        .filter(|loaded| loaded.addresses != space.modules[0].addresses);
    Some(
        library
            .filter(|loaded| has_made_call(loaded) && !matches!(fault.how, Failure::Exit { .. }))
            .map_or("the program".into(), |loaded| loaded.module.library_name()),
    )
}

/// Why the crash is no bug.
pub fn excuse(log: &Log, stop: &Stop, space: &AddressSpace) -> Option<String> {
    let (top, _) = own_frames(stop, space).next()?;
    // A hook counts as retake's own code, but unlike the agent it has a file.
    if top.is_agent && log.hook.is_some() && top.module.path.extension().is_some() {
        return Some("it crashed in the hook".into());
    }
    let inside: Vec<_> = own_frames(stop, space)
        .take_while(|(loaded, _)| loaded.addresses == top.addresses)
        .map(|(_, name)| name)
        .collect();
    // The library has not got back to its caller since the exit, if both were reached through the same entry.
    let is_same_visit = |stack: &[String]| {
        inside.last().is_some_and(|entry| stack.iter().any(|name| name == entry))
            || stack.iter().all(|name| {
                top.module
                    .user_debug_info()
                    .is_some_and(|debug| debug.functions.iter().any(|function| function.name == *name))
            })
    };
    let forced = log.faults().find(|fault| {
        matches!(&fault.how, Failure::Exit { library, .. } if top.module.is_library(library))
            && is_same_visit(&fault.stack)
    })?;
    Some(format!("the library crashed in a state that only the forced exit explains: {forced}"))
}
