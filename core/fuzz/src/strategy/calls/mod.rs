//! Edits the calls themselves: it repeats, inserts, changes and leaves out public calls around an observed one.

mod arguments;

use arguments::Filler;
use retake_contract::Mutant;
use retake_contract::observed::{Callee, Knowledge, Role};
use retake_log::{Argument, CallEdit, How, ValuePath};
use retake_process::call::MAX_CALL_EDITS;

use super::follow::let_follow;
use super::values::{Mutator, Turn, Workbench};
use super::{Strategy, share_beyond};
use crate::call::{Call, GoOn};
use crate::error::Error;
use crate::search::{Admission, Board, Lane, Origin, Schedule, Search};
use retake_formats::random::Draw;

/// The strategy that edits calls.
#[derive(Default)]
pub struct Calls {
    schedule: Schedule,
    /// The calls that are yet to be made twice. That is the likeliest order to go wrong, so it is not left to chance.
    unrepeated: Vec<usize>,
}

/// Whether a call of the function can be made between an object's set-up and its tear-down, and be neither.
fn is_harmless(callee: &Callee, call: &Call, is_tested: bool, knowledge: &Knowledge) -> bool {
    let mut objects = callee
        .parameters
        .iter()
        .filter_map(|(_, role)| if let Role::Object(name) = role { Some(name) } else { None })
        .peekable();
    if objects.peek().is_none() || knowledge.leaves_object_alive(&callee.name) {
        return !knowledge.is_starter(&callee.name);
    }
    // The end of an object that the library has allocated shows, and ends the run.
    !is_tested
        && !callee.may_be_teardown()
        && objects.all(|name| call.plan.objects.iter().any(|object| object.type_name == *name && object.is_librarys))
}

/// The call once more, with the same arguments.
fn repetition(call: &Call, board: &Board) -> Option<CallEdit> {
    let callee = &call.plan.usual_calls.first()?.callee;
    let is_alive = call.plan.objects.iter().all(|object| object.is_alive[1] || object.argument == Argument::Result(0));
    let arguments = callee.parameters.iter().map(|(name, _)| Argument::Same(ValuePath::parameter(name))).collect();
    (callee.is_callable && is_alive && !board.knowledge().is_starter(&callee.name)).then(|| CallEdit {
        call: callee.name.clone(),
        how: How::After,
        arguments,
    })
}

/// A call of some other public function, mostly one that takes an object at hand.
fn insertion(mutator: &mut Mutator, mutant: &Mutant, board: &Board) -> Option<CallEdit> {
    const DRAWS: usize = 24;
    let call = mutator.call();
    let how = if mutator.random.one_in(2) { How::Before } else { How::After };
    let may_lack_object = call.plan.objects.is_empty() || mutator.random.one_in(6);
    let (samples, knowledge) = (board.samples(), board.knowledge());
    let functions = &call.executor.snapshot.callees;
    for _ in 0..DRAWS {
        // What the test calls next is the likeliest to be about the same state.
        let near = mutator
            .random
            .among(&call.plan.usual_calls)
            .map(|usual| &usual.callee)
            .filter(|_| mutator.random.one_in(3));
        let Some(callee) = near.or_else(|| functions.public_at(mutator.random.below(functions.count()))) else {
            continue;
        };
        let own_samples = samples.get(&callee.name).map_or(&[][..], Vec::as_slice);
        let has_object = callee.parameters.iter().any(|(_, role)| matches!(role, Role::Object(_)));
        // C reserves names that start so, and a header has them only for the sake of the library's own files.
        let is_offered = callee.is_declared && !callee.name.starts_with('_');
        let is_wanted = callee.is_callable
            && (is_offered || !own_samples.is_empty())
            && (has_object || may_lack_object)
            && board.options.selection.matches(&callee.name);
        if is_wanted
            && is_harmless(callee, call, !own_samples.is_empty(), &knowledge)
            && let Some(arguments) = (Filler { mutator, mutant, how }).arguments(
                callee,
                own_samples,
                board.options.config.steering(&callee.name),
            )
        {
            return Some(CallEdit { call: callee.name.clone(), how, arguments });
        }
    }
    None
}

/// Gives one of the test's next calls other arguments, or leaves out a call that the test makes more than once.
fn later_edit(mutator: &mut Mutator, mutant: &Mutant, board: &Board) -> Option<CallEdit> {
    const NEAREST: usize = 32;
    let usual = &mutator.call().plan.usual_calls;
    let index = mutator.random.below(usual.len().min(NEAREST));
    let chosen = usual.get(index)?;
    let name = &chosen.callee.name;
    let ordinal = usual[1..=index].iter().filter(|other| other.callee.name == *name).count() as u32;
    if !board.options.selection.matches(name) {
        return None;
    }
    if index == 0 || mutator.random.one_in(4) {
        let is_same = |other: &&retake_contract::observed::SeenCall| {
            other.callee.name == *name
                && other.objects().next().map(|(own, _)| own.word) == chosen.objects().next().map(|(own, _)| own.word)
        };
        // What it would have stored through a pointer, the test goes on to use.
        let has_output = chosen.roles().any(|(_, role)| matches!(role, Role::Data { is_const: false, .. }));
        let is_optional = chosen.objects().next().is_some()
            && chosen.callee.is_callable
            && !has_output
            && usual.iter().filter(is_same).count() > 1
            && !board.knowledge().is_starter(name);
        let result = chosen.callee.result.as_ref().map_or(Some(0), |role| role.integer(chosen.result?))?;
        return is_optional.then(|| CallEdit {
            call: name.clone(),
            how: How::Skip { ordinal, result: result as i64 },
            arguments: Vec::new(),
        });
    }
    let how = How::Change(ordinal);
    let arguments = Filler { mutator, mutant, how }.arguments(
        &chosen.callee,
        board.samples().get(name)?,
        board.options.config.steering(name),
    )?;
    arguments.iter().any(|argument| *argument != Argument::Unchanged).then(|| CallEdit {
        call: name.clone(),
        how,
        arguments,
    })
}

fn edit_calls(mutator: &mut Mutator, mutant: &mut Mutant, board: &Board) {
    let call = mutator.call();
    let keeps_order = call.plan.steering.any_order == Some(false);
    for _ in 0..mutator.random.length(3) {
        let edit = match mutator.random.below(12) {
            0 if !mutant.calls.is_empty() => return mutant.remove_call(mutator.random.below(mutant.calls.len())),
            1 => mutator.random.among(&mutant.calls).filter(|edit| edit.how.inserts()).cloned(),
            2 | 3 => repetition(call, board),
            4 | 5 => later_edit(mutator, mutant, board),
            _ => insertion(mutator, mutant, board),
        };
        let is_allowed = |edit: &CallEdit| !keeps_order || matches!(edit.how, How::Change(_));
        mutant.calls.extend(edit.filter(|edit| is_allowed(edit) && mutant.calls.len() < MAX_CALL_EDITS));
    }
    while let Some(barred) = mutant.calls.iter().position(|edit| call.plan.barred.contains(&edit.call)) {
        mutant.remove_call(barred);
    }
}

impl Strategy for Calls {
    fn share(&self, search: &Search) -> f64 {
        share_beyond(search)
    }

    fn admitted(&mut self, search: &mut Search, Admission { call, mutant, origin, .. }: &Admission) {
        let plan = &search.calls[*call].plan;
        if *origin == Origin::Seed && mutant.follow > 0 && plan.steering.any_order != Some(false) && search.number == 0
        {
            self.unrepeated.push(*call);
        }
    }

    fn turn(
        &mut self,
        search: &mut Search,
        bench: &mut Workbench,
        most: u64,
        go_on: GoOn,
    ) -> Result<Option<u64>, Error> {
        if let Some(index) = self.unrepeated.pop() {
            let call = &search.calls[index];
            let mut twice = Mutant { calls: repetition(call, search.board).into_iter().collect(), ..Mutant::default() };
            let_follow(call, &mut twice, &mut search.random);
            return search.import(index, vec![twice], Origin::Own, go_on).map(|_| Some(0));
        }
        let Some(subject) = search.next_subject(&mut self.schedule, Lane::Beyond, |_| true) else { return Ok(None) };
        let takes_plain_parents = search.subjects[subject].corpus(Lane::Alone).is_alive() && search.random.one_in(3);
        let turn = Turn {
            subject,
            parents: if takes_plain_parents { Lane::Alone } else { Lane::Beyond },
            only_parent: None,
            most,
        };
        let board = search.board;
        let (ran, cost) = bench.run(search, turn, go_on, &mut |mutator, mutant| {
            if mutator.call().plan.following.is_some() {
                edit_calls(mutator, mutant, board);
            }
            if mutant.calls.is_empty() || mutator.random.one_in(3) {
                mutator.mutate(mutant);
            }
            let_follow(mutator.call(), mutant, mutator.random);
            None
        })?;
        self.schedule.charge(&search.subjects, subject, Lane::Beyond, cost);
        Ok(Some(ran))
    }
}
