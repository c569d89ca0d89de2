//! Judges the arguments of inserted and changed calls.

use retake_log::{Argument, Bytes, Number, ValuePath};

use super::numbers::Knob;
use super::{Assumption, Trial, Verdict, range_rule};
use crate::model::{Mutant, Restraint};
use crate::observed::{MadeBy, Role, SeenCall};

/// What a crash that no stage objects to comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// An argument for which retake.toml allows any value.
    FreeArgument,
    Elsewhere,
}

type Outcome = Result<Cause, Box<Verdict>>;

/// The search keeps to the rule by leaving the function alone.
fn assume(function: &str, parameter: &str, rule: &str, to_keep: &str) -> Outcome {
    let assumption = Assumption::of_value(function, parameter, rule, to_keep, Restraint::NoCallOf(function.into()));
    Err(Box::new(Verdict::Assumption(assumption)))
}

impl Trial<'_> {
    pub(super) fn check_arguments_of_calls(&mut self, journal: &[SeenCall]) -> Outcome {
        match self.check_numbers_of_calls()? {
            Cause::FreeArgument => Ok(Cause::FreeArgument),
            Cause::Elsewhere => self.check_guessed_blocks(journal),
        }
    }

    /// Whether callers may pass anything there. That is then noted as a reason.
    fn allows_any(&mut self, function: &str, parameter: &str) -> bool {
        let rule = self.subject.config.steering(function).rule(&ValuePath::parameter(parameter));
        let is_allowed = rule.is_some_and(|rule| rule.any);
        let reason = format!("retake.toml allows any {parameter} for {function}");
        if is_allowed && !self.reasons.contains(&reason) {
            self.reasons.push(reason);
        }
        is_allowed
    }

    /// No test shows what form the data of an untested function must have, so a crash that it decides is no finding.
    fn check_guessed_blocks(&mut self, journal: &[SeenCall]) -> Outcome {
        for (step, call) in journal.iter().enumerate().rev() {
            let MadeBy::Inserted(index) = call.made_by else { continue };
            let edit = &self.mutant.calls[index];
            if !self.subject.untested.contains(&edit.call.as_str()) {
                continue;
            }
            for passed in &call.arguments {
                let block = &edit.arguments[passed.parameter];
                if !matches!(block, Argument::Block { .. }) {
                    continue;
                }
                let is_overrun =
                    step + 1 == journal.len() && self.crash.kind.is_overrun() && self.crash.object.start == passed.word;
                if is_overrun || self.survives_other_text(index, passed.parameter) {
                    let name = &call.callee.parameters[passed.parameter].0;
                    if self.allows_any(&edit.call, name) {
                        return Ok(Cause::FreeArgument);
                    }
                    return assume(&edit.call, name, &format!("is not {block}"), "freeze = true");
                }
            }
        }
        Ok(Cause::Elsewhere)
    }

    /// Whether the same order of calls runs clean with other text in one block. Empty text proves nothing, since many
    /// functions return at once for it.
    fn survives_other_text(&mut self, index: usize, parameter: usize) -> bool {
        let arguments = &self.mutant.calls[index].arguments;
        let Argument::Block { data: Bytes(data), zeros } = &arguments[parameter] else { return false };
        let may_have_length = arguments.iter().any(|argument| matches!(argument, Argument::Number(_)));
        let mut texts = vec![vec![b'a'; data.len()]];
        if !may_have_length && *zeros == 1 {
            // The second has whatever separator the function may look for.
            texts.extend([b"a".to_vec(), (b' '..=b'~').collect()]);
        }
        texts.into_iter().filter(|text| text != data && !text.is_empty()).any(|text| {
            let other = Argument::Block { data: Bytes(text), zeros: *zeros };
            self.run_with(|mutant| mutant.calls[index].arguments[parameter] = other)
                .is_some_and(|run| run.crash.is_none())
        })
    }

    /// Like the numbers of the edited call, they must be ones that the library checks.
    pub(super) fn check_numbers_of_calls(&mut self) -> Outcome {
        let mut cause = Cause::Elsewhere;
        if self.mutant.calls.is_empty() {
            return Ok(cause);
        }
        let journal = self.oracle.journal(self.model, self.mutant, 0);
        for (index, edit) in self.mutant.calls.iter().enumerate() {
            let Some(call) = journal.iter().find(|call| call.callee.name == edit.call) else { continue };
            for (position, (argument, (name, role))) in edit.arguments.iter().zip(&call.callee.parameters).enumerate() {
                let (Argument::Number(json), Role::Number(ty)) = (argument, role) else { continue };
                let Some(value) = ty.from_json(json) else { continue };
                let passed: Vec<_> = self.subject.knowledge.numbers(&edit.call, name).collect();
                let is_length = edit.arguments.iter().any(|other| is_length_of(value, other));
                if is_length || passed.contains(&value) || !ty.is_integer() {
                    continue;
                }
                let set = |mutant: &mut Mutant, number| {
                    mutant.calls[index].arguments[position] = Argument::Number(ty.to_json(number))
                };
                // Where no test passes anything, any ordinary value that does not crash stands for the usual one.
                let nearest = passed.into_iter().min_by_key(|passed| passed.abs_diff(value));
                let mut usual = nearest
                    .map_or(vec![1, 0, 4, 64], |nearest| vec![nearest])
                    .into_iter()
                    .filter(|&other| other != value);
                let Some(original) = usual.find(|&other| {
                    !self.run_with(|mutant| set(mutant, other)).is_some_and(|run| run.crashes_like(&self.crash))
                }) else {
                    continue;
                };
                if self.allows_any(&edit.call, name) {
                    cause = Cause::FreeArgument;
                    continue;
                }
                let knob = Knob { ty, original, value, set: &set };
                match self.excuse(&knob, &format!("{name} of {}", edit.call), false, false) {
                    Some(reason) => self.reasons.push(reason),
                    None => {
                        let (rule, range) = self.clean_range(&knob);
                        return assume(&edit.call, name, &rule, &range_rule(&range));
                    }
                }
            }
        }
        Ok(cause)
    }
}

/// With or without the zeros at its end.
fn is_length_of(number: Number, argument: &Argument) -> bool {
    let Argument::Block { data: Bytes(data), zeros } = argument else { return false };
    [data.len(), data.len() + *zeros as usize].iter().any(|&length| length as Number == number)
}
