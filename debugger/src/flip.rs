//! Finds edits that take a branch the other way, and goes on with that run.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, bail, ensure};
use retake_process::launch::Purpose;
use retake_replay::Reached;
use retake_solve::{Effort, Kind, Question, Scope, Solver};
use retake_trace::step::Branch;
use retake_trace::timeline::{Direction, Timeline};

use crate::Session;
use crate::edits::without;
use crate::motion::Calls;
use crate::view::sources_at;

/// The first execution of one branch that is wanted, with its index among them all.
fn execution_of(
    timeline: &mut Timeline,
    address: u64,
    is_wanted: impl Fn(usize, &Branch) -> bool,
) -> anyhow::Result<Option<(usize, Branch)>> {
    timeline.seek(0)?;
    timeline.mark_branches(BTreeSet::from([address]));
    let (mut indices, mut found) = (0.., None);
    while found.is_none() && timeline.position() < timeline.length() && (timeline.go_on)() {
        let stretch = timeline.follow_branches(1 << 20)?.into_iter().zip(&mut indices);
        found = stretch.map(|(branch, index)| (index, branch)).find(|(index, branch)| is_wanted(*index, branch));
    }
    timeline.mark_branches(BTreeSet::new());
    Ok(found)
}

impl Session {
    /// The positions from here to the start of the next line.
    fn rest_of_line(&mut self) -> anyhow::Result<Range<u64>> {
        let here = self.timeline.position();
        self.leave_line(Direction::Forwards, Calls::Skip, false)?;
        let end = self.timeline.position();
        self.timeline.seek(here)?;
        Ok(here..end)
    }

    /// Goes on with a run in which the last branch of this line that edits can reach goes another way. It then stands
    /// just before that branch. Nothing changes if there is none.
    pub(crate) fn flip(&mut self) -> anyhow::Result<()> {
        ensure!(!self.is_before_call(), "no edit changes what happens before the log's call");
        ensure!(!self.timeline.is_changed(), "this run has changed variables; `restart` goes back to the recorded one");
        let (model, mut solver) = (self.model()?, Solver::new()?);
        let (log, positions, space) = (self.effective_log(), self.rest_of_line()?, self.timeline.space());
        let line_of =
            |address: u64| sources_at(&space, address).into_iter().next().map(|source| (source.file, source.line));
        let line = line_of(self.timeline.tracee().registers.rip);
        let (mutant, go_on, prologue) = (model.adopt(&log), &mut self.asker(), self.timeline.prologue);
        ensure!(mutant.calls.is_empty(), "`flip` cannot follow a run in which calls are inserted or left out");

        let Reached { call, run: _real_run } = Reached::reach(&log, &self.options, Purpose::Debug, go_on)?;
        let mut timeline = Timeline::for_values(call, prologue + positions.end, go_on)?;
        let is_wanted = &mut |question: &Question| {
            matches!(question.kind, Kind::Branch | Kind::Switch) && line_of(question.address) == line
        };
        let shifted = prologue + positions.start..prologue + positions.end;
        let run = solver.follow(
            &mut timeline,
            Scope { model: &model, mutant: &mutant, positions: shifted, is_wanted },
            go_on,
        )?;
        let last =
            run.questions.last().context("no branch in the rest of this line depends on a value that can be edited")?;

        let is_it = |_, branch: &Branch| prologue + branch.position >= last.position;
        let found = execution_of(&mut self.timeline, last.address, is_it);
        self.timeline.seek(positions.start)?;
        let (index, _) = found?.context("the call takes another path each time that it runs")?;
        let (old_edits, mut is_open) = (model.edits(&mutant), false);
        for question in run.questions.iter().filter(|question| question.position == last.position) {
            let answer = solver.answer(&run, question, &model, Effort::Thorough, go_on);
            is_open |= answer.is_open || !answer.mutants.is_empty();
            for changed in &answer.mutants {
                let edits = model.edits(changed).into_iter().filter(|edit| !old_edits.contains(edit));
                let (log, switched_off) = self.with_more(edits);
                let mut recorded = self.run_of(&without(&log, &switched_off))?;
                let there = execution_of(&mut recorded.timeline, question.address, |own, _| own == index)?;
                if let Some((_, branch)) = there.filter(|(_, branch)| branch.to == question.to) {
                    self.adopt(recorded, log, switched_off);
                    return Ok(self.timeline.seek(branch.position)?);
                }
            }
        }
        match is_open {
            true => bail!("the solver has found no edits that take this branch the other way"),
            false => {
                bail!("no other values of the same sizes come here by the same path and take this branch the other way")
            }
        }
    }
}
