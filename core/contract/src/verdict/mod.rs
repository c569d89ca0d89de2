//! Decides what a crash means: a bug, or only that an edit has broken a rule for callers.
//!
//! Each stage looks at one aspect of the smallest mutant that crashes, and may run experiments. A crash is a finding
//! if no stage objects.

mod arguments;
mod blocks;
mod later;
mod numbers;

use std::ops::RangeInclusive;

use retake_log::{Number, ScalarKind};

use retake_program::HARNESS_ENTRY;

use crate::config::{Config, rule_line};
use crate::model::{Form, Model, Mutant, Restraint, Slot, SlotKind, Steering};
use crate::observed::{Knowledge, SeenCall};
use crate::oracle::{Crash, CrashKind, Oracle, Owner, Run};

/// A crash, with all that is known of its call.
pub struct Subject<'a> {
    /// The function that is edited.
    pub function: &'a str,
    /// What may be changed in its call.
    pub model: &'a Model,
    /// The smallest mutant that crashes.
    pub mutant: &'a Mutant,
    /// What the user says of it, and of the functions that the mutant calls.
    pub config: &'a Config,
    /// The functions that the mutant calls and no test does, so that their arguments are guesses.
    pub untested: &'a [&'a str],
    /// The public calls that the test makes from there on when nothing is edited.
    pub usual_calls: &'a [SeenCall],
    /// What all observed calls say.
    pub knowledge: &'a Knowledge,
}

impl Subject<'_> {
    fn steering(&self) -> &Steering {
        self.config.steering(self.function)
    }
}

/// What a crash means.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// It is a bug. The sentence says why a correct caller can cause it.
    Finding(String),
    /// It only shows a rule for callers, which the library's documentation may or may not state.
    Assumption(Assumption),
    /// It shows that retake had a contract wrong.
    WrongContract(Assumption),
    /// It is the caller's own fault.
    Neither,
}

/// A rule that a library takes for granted.
#[derive(Clone, Debug)]
pub struct Assumption {
    /// The function that does.
    pub function: String,
    /// The path of the value that it is about.
    pub value: String,
    /// The rule, in a sentence.
    pub says: String,
    /// The line of retake.toml that states the rule.
    pub to_keep: String,
    /// The line that says that there is no such rule.
    pub to_report: String,
    /// How the search can stop breaking it.
    pub restraint: Restraint,
}

impl Assumption {
    /// `rule` goes on from "that VALUE", and `to_keep` is the same as a rule of retake.toml.
    fn of_value(function: &str, value: &str, rule: &str, to_keep: &str, restraint: Restraint) -> Self {
        Self {
            function: function.into(),
            value: value.into(),
            says: format!("{function} assumes that {value} {rule}"),
            to_keep: rule_line(function, value, to_keep),
            to_report: rule_line(function, value, "any = true"),
            restraint,
        }
    }
}

/// A stage's objection to calling the crash a finding.
type Objection = Result<(), Box<Verdict>>;

struct Trial<'a> {
    subject: &'a Subject<'a>,
    model: &'a Model,
    mutant: &'a Mutant,
    oracle: &'a mut dyn Oracle,
    run: Run,
    crash: Crash,
    /// Why each edit is one that a correct caller could make.
    reasons: Vec<String>,
}

/// The verdict on a crash. `None` if the oracle cannot repeat it.
pub fn judge(subject: &Subject, oracle: &mut dyn Oracle) -> Option<Verdict> {
    let (model, mutant) = (subject.model, subject.mutant);
    let is_whole_input = |slot: &Slot| {
        slot.buffer().is_some_and(|buffer| buffer.is_always_edited) && matches!(slot.place.form, Form::Stream(_))
    };
    let is_breach = |slot: &Slot| matches!(slot.kind, SlotKind::Breach(_));
    let slots = || mutant.values.iter().map(|value| &model.slots[value.slot]);
    let settled = match () {
        _ if slots().any(is_whole_input) => Some("a program can be given any input"),
        _ if slots().any(is_breach) => Some("the user has allowed this value"),
        _ if !mutant.faults.is_empty() && mutant.edit_count() == mutant.faults.len() => {
            Some("such a call can always fail")
        }
        _ if mutant.edit_count() == 0 => Some("it is the test's own call, with no edit"),
        _ => None,
    };
    if let Some(reason) = settled {
        return Some(Verdict::Finding(reason.into()));
    }
    let run = oracle.run(model, mutant, &[])?;
    let mut trial = Trial { subject, model, mutant, oracle, crash: run.crash.clone()?, run, reasons: Vec::new() };
    Some(match trial.hear_objections() {
        Ok(()) => Verdict::Finding(trial.sentence()),
        Err(verdict) => *verdict,
    })
}

impl Trial<'_> {
    fn hear_objections(&mut self) -> Objection {
        // To give up for want of memory is no rule for callers.
        if self.run.was_refused && self.crash.kind == CrashKind::Abort {
            return neither();
        }
        self.check_other_calls()?;
        self.check_callers_memory()?;
        for value in &self.mutant.values {
            let slot = &self.model.slots[value.slot];
            match &slot.kind {
                _ if self.subject.function == HARNESS_ENTRY => self.reasons.push("a harness takes any input".into()),
                _ if self.is_declared_free(slot) => {
                    self.reasons.push(format!("retake.toml allows this {}", slot.place.path))
                }
                SlotKind::Scalar(scalar) => self.check_scalar(value.slot, scalar)?,
                _ => self.check_block(value.slot)?,
            }
        }
        self.check_numbers_of_calls().map(drop)
    }

    fn sentence(&mut self) -> String {
        self.reasons.dedup();
        if self.reasons.is_empty() {
            "only values that the tests pass are changed".into()
        } else {
            self.reasons.join(", and ")
        }
    }

    /// Whether the user has said what callers may pass there. Whatever the search then tries is allowed.
    fn is_declared_free(&self, slot: &Slot) -> bool {
        self.subject
            .steering()
            .rule(&slot.place.path)
            .is_some_and(|rule| rule.any || rule.sets_numbers() || rule.size.is_some())
    }

    /// The slot whose block the crash is beside, if that is one of the caller's.
    fn overrun_slot(&self) -> Option<usize> {
        match self.crash.owner {
            Owner::Edit(block) => self.model.made_blocks(self.mutant).get(block).copied(),
            _ => self.model.slots.iter().position(|slot| {
                slot.bounds().is_some() && self.overrun_region().is_some_and(|region| region.path == slot.place.path)
            }),
        }
    }

    fn overrun_region(&self) -> Option<&crate::model::Region> {
        self.model
            .regions
            .iter()
            .find(|region| !self.crash.object.is_empty() && region.addresses.end == self.crash.object.end)
    }

    /// Whether the crash is in memory whose size and lifetime are the library's to get right.
    fn is_librarys_memory(&self) -> bool {
        match self.overrun_region() {
            // An inserted call may need more of it than the test's calls do.
            Some(region) if region.is_state || (region.is_cut_short && self.mutant.calls.is_empty()) => true,
            Some(region) if !region.is_librarys => false,
            // The caller has asked for this block, and has chosen its size.
            Some(_) if self.crash.kind.is_overrun() && self.overrun_slot().is_some() => false,
            _ => self.crash.owner == Owner::Library,
        }
    }

    /// The rule that an edit of this slot has broken. `rule` goes on from "that PATH".
    fn assumption(&self, slot: usize, rule: &str, restraint: Restraint) -> Assumption {
        let own = &self.model.slots[slot];
        let keep = match (&restraint, &own.kind) {
            (Restraint::Within(_, range), SlotKind::Scalar(scalar)) if scalar.ty.kind != ScalarKind::Float => {
                range_rule(range)
            }
            (Restraint::Within(_, range), _) if let Some(bounds) = own.bounds() => {
                format!("size = [{}, {}]", range.start().max(&0), range.end().min(&(bounds.max as Number)))
            }
            _ => "freeze = true".into(),
        };
        Assumption::of_value(self.subject.function, &own.place.path.pattern(), rule, &keep, restraint)
    }

    fn assume(&self, slot: usize, rule: &str, restraint: Restraint) -> Objection {
        Err(Box::new(Verdict::Assumption(self.assumption(slot, rule, restraint))))
    }

    fn mend(&self, slot: usize, rule: &str, restraint: Restraint) -> Objection {
        Err(Box::new(Verdict::WrongContract(self.assumption(slot, rule, restraint))))
    }

    /// Runs the mutant with one more change.
    fn run_with(&mut self, change: impl FnOnce(&mut Mutant)) -> Option<Run> {
        let mut mutant = self.mutant.clone();
        change(&mut mutant);
        self.oracle.run(self.model, &mutant, &[])
    }

    fn is_memory_error(&self) -> bool {
        self.crash.kind.is_overrun() || self.crash.kind == CrashKind::Freed
    }
}

fn neither() -> Objection {
    Err(Box::new(Verdict::Neither))
}

/// TOML's integers have 64 bits and a sign.
fn range_rule(range: &RangeInclusive<Number>) -> String {
    let [least, most] = [*range.start(), *range.end()].map(|end| end.clamp(i64::MIN.into(), i64::MAX.into()));
    format!("range = [{least}, {most}]")
}
