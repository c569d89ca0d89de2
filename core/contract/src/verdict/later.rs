//! Judges crashes that involve other calls than the edited one: the test's later calls, and inserted ones.

use retake_log::{Argument, CallEdit, How};

use super::arguments::Cause;
use super::{Assumption, Objection, Trial, Verdict, neither};
use crate::model::{Evidence, Restraint};
use crate::observed::{MadeBy, Role, SeenCall};
use crate::oracle::CrashKind;

/// Whether the last call is given the address of a pointer that an earlier one has set to NULL, as a failure does.
fn is_passed_what_was_cleared(journal: &[SeenCall]) -> bool {
    let is_null = |image: &[u8]| image.starts_with(&[0; 8]);
    let Some((last, earlier)) = journal.split_last() else { return false };
    let cleared =
        earlier.iter().flat_map(|call| &call.arguments).filter(|own| is_null(&own.after) && !is_null(&own.before));
    cleared.into_iter().any(|cleared| {
        last.roles().any(|(own, role)| own.word == cleared.word && matches!(role, Role::Data { element_bytes: 8, .. }))
    })
}

impl Trial<'_> {
    /// The edit that changes the order of calls, if one does.
    fn reordering(&self) -> Option<&CallEdit> {
        self.mutant.calls.iter().rev().find(|edit| !matches!(edit.how, How::Change(_)))
    }

    /// The crash is the caller's fault. If an edit has changed the order, the library assumes the usual one.
    fn blame_caller(&self, journal: &[SeenCall]) -> Objection {
        let Some(edit) = self.reordering() else { return neither() };
        if self.subject.steering().any_order == Some(true) {
            return Ok(());
        }
        let crashing = journal.last().map_or(self.subject.function, |call| &call.callee.name);
        let example = match edit.how {
            How::Skip { .. } => format!("{crashing} crashes if {} is left out", edit.call),
            _ if crashing == edit.call => {
                format!("{crashing} crashes if it is called next to {}", self.subject.function)
            }
            _ => format!("{crashing} crashes after one more {}", edit.call),
        };
        Err(Box::new(Verdict::Assumption(Assumption {
            function: "*".into(),
            value: "the order of calls".into(),
            says: format!("the library assumes an order of calls: {example}"),
            to_keep: "any_order = false".into(),
            to_report: "any_order = true".into(),
            restraint: Restraint::NoCallOf(edit.call.clone()),
        })))
    }

    /// Whether a call before the crash has had an outcome that the test has never seen there, and so may not check for.
    fn has_surprise(&self, journal: &[SeenCall]) -> bool {
        let earlier = journal[..journal.len() - 1].iter().filter(|call| !matches!(call.made_by, MadeBy::Inserted(_)));
        earlier.into_iter().any(|call| {
            let mut usual = self.subject.usual_calls.iter().filter(|usual| usual.site == call.site).peekable();
            usual.peek().is_some() && usual.all(|usual| usual.outcome() != call.outcome())
        })
    }

    pub(super) fn check_other_calls(&mut self) -> Objection {
        if !self.crash.is_elsewhere && self.mutant.calls.is_empty() {
            return if self.crash.is_in_caller && self.mutant.faults.is_empty() { neither() } else { Ok(()) };
        }
        let journal = self.oracle.journal(self.model, self.mutant, self.crash.address);
        let is_callers_run = journal.iter().all(|call| call.made_by != MadeBy::Library);
        let Some(last) = journal.last().filter(|_| is_callers_run) else { return neither() };
        if self.crash.is_in_caller {
            // The caller has only used what the call has just returned to it.
            let was_returned_freed = self.crash.kind == CrashKind::Freed
                && journal[0].result == Some(self.crash.object.start)
                && journal.len() == 1;
            return if was_returned_freed { Ok(()) } else { neither() };
        }
        let is_usual = self.mutant.calls.is_empty() && !self.has_surprise(&journal);
        let is_librarys_fault = match self.crash.kind {
            CrashKind::Freed => self.is_librarys_free(&journal),
            CrashKind::OverRead | CrashKind::OverWrite if self.is_librarys_memory() => {
                !self.is_callers_data(last) && !self.takes_index_on_trust(&journal)
            }
            CrashKind::OverRead | CrashKind::OverWrite
                if is_usual && (self.is_in_state(&journal) || self.has_lost_count(&journal)) =>
            {
                true
            }
            CrashKind::OverRead => {
                is_usual && self.has_overrun_its_own_argument() && !self.takes_index_on_trust(&journal)
            }
            CrashKind::Null if is_passed_what_was_cleared(&journal) => false,
            CrashKind::Null | CrashKind::Wild | CrashKind::Other | CrashKind::Recursion => {
                is_usual && !self.takes_index_on_trust(&journal)
            }
            CrashKind::OverWrite | CrashKind::BadFree | CrashKind::Abort | CrashKind::Hang => false,
        };
        if !is_librarys_fault && self.check_arguments_of_calls(&journal)? == Cause::Elsewhere {
            self.blame_caller(&journal)?;
        }
        if let Some(edit) = self.reordering() {
            self.reasons.push(format!("nothing forbids that {edit}"));
        }
        Ok(())
    }

    /// Whether the overrun object is a struct in which the library has kept its state since an earlier call, and no
    /// number of the crashing call's says anything of its size.
    fn is_in_state(&self, journal: &[SeenCall]) -> bool {
        let has_it = |call: &SeenCall| {
            call.objects().any(|(argument, name)| {
                argument.word == self.crash.object.start && self.subject.knowledge.library_writes(&[name.into()])
            })
        };
        journal.split_last().is_some_and(|(last, earlier)| {
            has_it(last) && earlier.iter().any(has_it) && !last.roles().any(|(_, role)| matches!(role, Role::Number(_)))
        })
    }

    /// Whether the overrun block has a cursor and a length in the caller's memory, which only the library has changed
    /// since the edit.
    fn has_lost_count(&self, journal: &[SeenCall]) -> bool {
        let is_proven_in_memory = self.overrun_slot().map(|slot| &self.model.slots[slot]).is_some_and(|slot| {
            slot.depth == 1
                && !slot.is_member
                && slot.bounds().is_some_and(|bounds| {
                    bounds.evidence >= Evidence::Proven
                        && !bounds.lengths.is_empty()
                        && bounds.lengths.iter().all(|length| length.place.offsets.len() > 1)
                })
        });
        let counters = |call: &SeenCall, is_after: bool| -> Vec<_> {
            let in_memory = call.roles().filter_map(|(argument, role)| match role {
                Role::Data { element_bytes: bytes @ 2.., is_const: false, .. } => {
                    let image = if is_after { &argument.after } else { &argument.before };
                    Some((argument.word, image.get(..*bytes).map(<[u8]>::to_vec)))
                }
                _ => None,
            });
            in_memory.collect()
        };
        is_proven_in_memory && journal.windows(2).all(|pair| counters(&pair[0], true) == counters(&pair[1], false))
    }

    /// Whether the overrun block is one that the crashing call is passed as a buffer. The caller has then sized it,
    /// even if the library has allocated it.
    fn is_callers_data(&self, call: &SeenCall) -> bool {
        call.roles().any(|(argument, role)| {
            matches!(role, Role::Data { .. })
                && (self.crash.object.start..=self.crash.object.end.max(self.crash.address)).contains(&argument.word)
        })
    }

    /// Whether the block is one that the edited call was passed with its size, which the caller cannot have changed since.
    fn has_overrun_its_own_argument(&self) -> bool {
        let slot = self.overrun_slot().map(|slot| &self.model.slots[slot]);
        slot.is_some_and(|slot| slot.depth == 0 && slot.bounds().is_some_and(|bounds| bounds.evidence > Evidence::None))
    }

    /// Whether a block that was used after it was freed is one that the caller had no say over.
    fn is_librarys_free(&self, journal: &[SeenCall]) -> bool {
        let Some(freeing) = journal.iter().rposition(|call| !call.watched_was_freed) else { return false };
        let (call, is_same_call) = (&journal[freeing], freeing + 1 == journal.len());
        if is_same_call && self.is_callers_data(call) {
            return true;
        }
        let is_held = journal.iter().flat_map(SeenCall::addresses).any(|address| self.crash.object.contains(&address));
        let (knowledge, name) = (self.subject.knowledge, &call.callee.name);
        let may_tear_down = !is_same_call
            && call.objects().next().is_some()
            && (!knowledge.leaves_object_alive(name)
                || (call.callee.may_be_teardown()
                    && !knowledge.is_followed_by(name, &journal[journal.len() - 1].callee.name)));
        let has_torn_down = !is_same_call && call.has_freed_object;
        let is_callers_doing = is_held || has_torn_down;
        self.is_librarys_memory() && !is_callers_doing && (!may_tear_down || self.reordering().is_none())
    }

    /// Whether a number of the crashing call's decides how far beside the object the access lands. The test has then
    /// passed an index that no longer exists.
    fn takes_index_on_trust(&mut self, journal: &[SeenCall]) -> bool {
        let Some(call) = journal.last() else { return false };
        let is_same = |other: &&SeenCall| other.made_by == MadeBy::Caller && other.callee.name == call.callee.name;
        let ordinal = journal.iter().filter(is_same).count() as u32;
        let distance = |crash: &crate::oracle::Crash| crash.address.wrapping_sub(crash.object.end);
        for (argument, role) in call.roles() {
            let (Role::Number(ty), Some(number)) = (role, role.integer(argument.word)) else { continue };
            for other in [number + 1, number + 2, number - 1]
                .into_iter()
                .filter(|other| ty.is_integer() && ty.range().contains(other))
            {
                let changed = Argument::Number(ty.to_json(other));
                let own_slot = self.model.slots.iter().position(|slot| {
                    slot.place.path.as_str() == call.callee.parameters[argument.parameter].0 && slot.bounds().is_none()
                });
                let model = self.model;
                let run = self.run_with(|mutant| match call.made_by {
                    MadeBy::Inserted(index) => mutant.calls[index].arguments[argument.parameter] = changed,
                    MadeBy::Edited => own_slot.into_iter().for_each(|slot| mutant.edit(model, slot).number = other),
                    MadeBy::Caller | MadeBy::Library => {
                        let mut arguments = vec![Argument::Unchanged; call.callee.parameters.len()];
                        arguments[argument.parameter] = changed;
                        mutant.calls.push(CallEdit {
                            call: call.callee.name.clone(),
                            how: How::Change(ordinal),
                            arguments,
                        });
                    }
                });
                if run
                    .and_then(|run| run.crash)
                    .is_some_and(|crash| crash.place == self.crash.place && distance(&crash) != distance(&self.crash))
                {
                    return true;
                }
            }
        }
        false
    }
}
