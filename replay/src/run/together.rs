//! Replays several new logs in one run of their program, for tests that take long to get to their calls.

use std::time::Duration;

use retake_log::{Log, Until};
use retake_process::call::SingleCall;
use retake_process::intercept::{Event, RealRun, Selection};
use retake_process::launch::{Purpose, Setting};

use super::{Circumstances, Likeness, ReplayOptions, Replayed, launch_of, located, make_call};
use crate::Error;

/// A log's setting, in a form that also serves those which follow the test further or not at all.
fn shared_setting(log: &Log) -> Setting {
    let until = if log.until == Until::Exit { Until::Exit } else { Until::Return };
    Setting { until, keeps_hooks: true, hooked: Vec::new(), ..Setting::of(log) }
}

/// Each call is made in a copy of its own. Only the logs that start as the first does get a result.
pub(crate) fn replay_together(
    logs: &[Log],
    options: &ReplayOptions,
    go_on: &mut dyn FnMut() -> bool,
) -> Result<Vec<Option<Replayed>>, Error> {
    let located = logs.iter().map(|log| located(log, None)).collect::<Result<Vec<_>, _>>()?;
    let mut results: Vec<_> = logs.iter().map(|_| None).collect();
    let Some((first, root)) = located.first() else { return Ok(results) };
    let mut launch = launch_of(first, root.clone(), Purpose::Replay)?;
    launch.setting = shared_setting(first);
    let mut waiting: Vec<_> = located.iter().map(|(log, _)| log).enumerate().collect();
    waiting.retain(|(_, log)| log.start == first.start && shared_setting(log) == launch.setting);
    let mut run = RealRun::start(&launch, &Selection::of_logs(waiting.iter().map(|&(_, log)| log)), &options.modules)?;
    while !waiting.is_empty() && go_on() {
        let call = match run.next_event(Duration::from_millis(20))? {
            Event::Call(call) => call,
            Event::Ended(_) => break,
            Event::Quiet | Event::Told(_) => continue,
        };
        for (index, log) in waiting.extract_if(.., |(_, log)| log.call == call.entry) {
            let circumstances = Circumstances::of(&call, Likeness::of(&call, log)?, log);
            let single = SingleCall::prepare_beside(&call, log)?;
            results[index] = make_call(single, circumstances, log, &mut run, options, go_on).ok();
        }
        let is_awaited = waiting.iter().any(|(_, log)| {
            log.call.call().zip(call.entry.call()).is_some_and(|(wanted, own)| {
                (&wanted.function, &wanted.caller) == (&own.function, &own.caller) && call.site_count < wanted.ordinal
            })
        });
        call.resume(if is_awaited { 0 } else { u64::MAX });
    }
    Ok(results)
}
