//! Gets the verdict on a crash that has been minimised.

use std::collections::HashSet;

use retake_contract::config::Config;
use retake_contract::observed::Knowledge;
use retake_contract::{Crash, CrashKind, Mutant, Oracle, Owner, Subject, Verdict, judge};
use retake_process::call::Experiments;

use super::minimize::Trials;
use crate::call::{Call, GoOn, Stopped};

/// `None` if the crash does not repeat itself.
pub fn verdict_on(
    call: &mut Call,
    mutant: &Mutant,
    stopped: &Stopped,
    knowledge: &Knowledge,
    config: &Config,
    untested: &[&str],
    go_on: GoOn,
) -> Option<Verdict> {
    /// In blocks.
    const BUDGET: u64 = 100_000_000;
    let limits = Trials::new(call, mutant, stopped, go_on).limits;
    let (plan, function) = (call.plan.clone(), call.function().to_owned());
    let subject = Subject {
        function: &function,
        model: &plan.model,
        mutant,
        config,
        untested,
        usual_calls: &plan.usual_calls,
        knowledge,
    };
    judge(&subject, &mut Experiments::new(&mut call.executor, limits, BUDGET, go_on))
}

/// Whether a function that does real work overruns the edited data, or follows a NULL. A small helper only does what
/// its callers say, so each of those has a bug of its own; a lexer that misses the end of its input has one bug.
pub fn is_local(call: &mut Call, mutant: &Mutant, stopped: &Stopped, go_on: GoOn) -> bool {
    const MOST_LINES_OF_HELPER: usize = 16;
    let (limits, plan) = (Trials::new(call, mutant, stopped, go_on).limits, call.plan.clone());
    let crash =
        Experiments::new(&mut call.executor, limits, 0, go_on).run(&plan.model, mutant, &[]).and_then(|run| run.crash);
    let is_about_input = |crash: &Crash| {
        crash.kind == CrashKind::Null || (crash.kind.is_overrun() && matches!(crash.owner, Owner::Edit(_)))
    };
    let lines = |crash: Crash| {
        let loaded = call.executor.snapshot.space.module_at(crash.place)?;
        let (table, function) = (loaded.module.user_debug_info()?.line_table(), loaded.function_at(crash.place)?);
        Some(
            function
                .ranges
                .iter()
                .flat_map(|range| table.rows_in(range))
                .map(|row| row.line)
                .collect::<HashSet<_>>()
                .len(),
        )
    };
    mutant.faults.is_empty()
        && crash.filter(is_about_input).and_then(lines).is_some_and(|lines| lines > MOST_LINES_OF_HELPER)
}

/// The public calls of a crashing run, as C, if there is more than one.
pub fn calls_of(call: &mut Call, mutant: &Mutant, stopped: &Stopped, go_on: GoOn) -> Vec<String> {
    const MOST_AT_EACH_END: usize = 6;
    if !mutant.has_other_calls() {
        return Vec::new();
    }
    let (limits, plan) = (Trials::new(call, mutant, stopped, go_on).limits, call.plan.clone());
    let journal = Experiments::new(&mut call.executor, limits, 0, go_on).journal(&plan.model, mutant, 0);
    let mut calls: Vec<_> = journal.iter().map(ToString::to_string).collect();
    if let Some(hidden @ 2..) = calls.len().checked_sub(2 * MOST_AT_EACH_END) {
        calls.splice(MOST_AT_EACH_END..MOST_AT_EACH_END + hidden, [format!("[{hidden} more]")]);
    }
    calls
}
