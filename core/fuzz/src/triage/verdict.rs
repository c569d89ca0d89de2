//! Gets the verdict on a crash that has been minimised.

use retake_contract::observed::Knowledge;
use retake_contract::{Mutant, Subject, Verdict, judge};
use retake_process::call::Experiments;

use super::minimize::Trials;
use crate::call::{Call, GoOn, Stopped};

/// `None` if the crash does not repeat itself.
pub fn verdict_on(
    call: &mut Call,
    mutant: &Mutant,
    stopped: &Stopped,
    knowledge: &Knowledge,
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
        steering: &plan.steering,
        usual_calls: &plan.usual_calls,
        knowledge,
    };
    judge(&subject, &mut Experiments::new(&mut call.executor, limits, BUDGET, go_on))
}
