//! Records what a log's program does before its call.

use std::fs::File;
use std::io::Seek;
use std::process::Stdio;

use retake_log::{CallId, Entry, Log};
use retake_process::launch::{Group, Purpose};
use retake_process::remote::{AddressSpace, memory_file};
use retake_trace::timeline::Timeline;
use retake_trace::whole::{AT_CALL, Descent, Plan, record};

use super::locate::located;
use super::{ReplayOptions, launch_of};
use crate::Error;

/// A run of its own, which ends at the call's entry. It is started just as that of `call` was, with an agent that finds
/// nobody to talk to, so that the two have the same addresses.
pub fn record_up_to_call(
    log: &Log,
    call: &Timeline,
    options: &ReplayOptions,
    mut go_on: Box<dyn FnMut() -> bool>,
) -> Result<Timeline, Error> {
    let Some(Entry::Call(entry)) = call.snapshot().map(|snapshot| &snapshot.entry) else {
        return Err(Error::NothingEarlier("the log is of a whole program"));
    };
    let (log, root) = located(log, options.program.as_deref())?;
    let (group, space) = (Group::new()?, call.space());
    let launch = launch_of(&log, root, Purpose::Debug)?;
    let (mut command, _agent) =
        launch.command_with_agent(&group, &group.socket_name(), Some(&space.modules[0].module))?;
    let mut input: File = memory_file("retake-input", &log.stdin()?)?;
    input.rewind()?;
    command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
    let program = Descent { forks: entry.process.iter().skip(1).copied().collect(), execs: 0 };
    let plan = Plan {
        program,
        schedule: 0,
        modules: options.modules.clone(),
        until: Some(CallId::clone(entry)),
        timeout: None,
    };
    let recording = record(command, &plan, &mut go_on)?.filter(|recording| recording.end == AT_CALL);
    let earlier = Timeline::of(recording.ok_or(Error::NothingEarlier("another run did not come to the call"))?, go_on)?;
    let places = |space: &AddressSpace| {
        space.described().map(|(loaded, _)| (loaded.module.path.clone(), loaded.bias)).collect::<Vec<_>>()
    };
    let later = places(&space);
    if places(&earlier.space()).iter().all(|place| later.contains(place)) {
        Ok(earlier)
    } else {
        Err(Error::NothingEarlier("this machine gives each run other addresses"))
    }
}
