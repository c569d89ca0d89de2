//! Questions over all of time: every write to a variable, and every call of a function.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::rc::Rc;

use anyhow::ensure;
use retake_process::Result;
use retake_process::remote::stack::frames;
use retake_trace::step::{Traps, WatchKind};
use retake_trace::timeline::{Arrival, Direction};

use crate::Session;
use crate::expression::{Scope, Style, Ty, Value};
use crate::points::{function_addresses, watch_of};
use crate::view::{frame_holding, levels, sources_at};

/// A longer list helps nobody, and a breakpoint with a condition finds one among many.
pub const MOST_ROWS: usize = 10_000;

/// Something that happens, and where to go to see it.
pub struct Row {
    pub position: i64,
    pub text: String,
}

/// A call that has not returned yet.
struct Open {
    row: usize,
    thread: u32,
    /// Its return address, and the stack pointer after the return.
    back: (u64, u64),
    result: Ty,
    has_arguments: bool,
}

impl Session {
    /// Runs `search` from the start of each part of the history in turn.
    fn in_each_part(&mut self, mut search: impl FnMut(&mut Self) -> anyhow::Result<()>) -> anyhow::Result<()> {
        self.go_to(i64::MIN)?;
        if self.is_before_call() {
            search(self)?;
            self.go_to(0)?;
        }
        search(self)
    }

    /// To the next trap. `None` at the end.
    fn next_trap(&mut self, traps: &Traps) -> anyhow::Result<Option<Arrival>> {
        let arrival = self.timeline.resume(Direction::Forwards, traps, &|_, _| true)?;
        ensure!(arrival != Arrival::Interrupted && (self.timeline.go_on)(), "interrupted");
        Ok(Some(arrival).filter(|&arrival| arrival != Arrival::End))
    }

    fn thread_note(&self) -> String {
        if self.timeline.has_threads() { format!(", thread {}", self.timeline.tracee().thread) } else { String::new() }
    }

    /// The positions between which an address is in a frame that is on the stack now. `None` for any other.
    fn lifetime_of(&mut self, address: u64) -> Result<Option<RangeInclusive<u64>>> {
        let (tracee, space) = (self.timeline.tracee(), self.timeline.space());
        let (thread, here) = (tracee.thread, self.timeline.position());
        let Some((depth, _)) = frame_holding(tracee, &space, address) else { return Ok(None) };
        let mut ends = [0; 2];
        for (end, direction) in ends.iter_mut().zip([Direction::Backwards, Direction::Forwards]) {
            self.timeline.seek(here)?;
            self.timeline.show_thread(thread)?;
            self.finish(direction, depth, false)?;
            *end = self.timeline.position();
        }
        Ok(Some(ends[0]..=ends[1]))
    }

    /// Each position is that before the write. It leaves the session anywhere.
    pub(crate) fn writes(&mut self, text: &str, value: &Value) -> anyhow::Result<Vec<Row>> {
        let watch = watch_of(text, value, WatchKind::Write)?;
        let traps = Traps { watches: vec![watch], ..Traps::default() };
        let lifetime = self.lifetime_of(watch.address)?;
        let mut rows = Vec::new();
        let mut search = |session: &mut Self| {
            let is_alive =
                |session: &Self| lifetime.as_ref().is_none_or(|all| all.contains(&session.timeline.position()));
            while rows.len() < MOST_ROWS && session.next_trap(&traps)?.is_some() && is_alive(session) {
                let (tracee, space) = (session.timeline.tracee(), session.timeline.space());
                let now = Scope::new(tracee, &space, None).format_or_explain(value, Style::default());
                // The next instruction may be of another line.
                let writer = sources_at(&space, tracee.registers.rip - 1).swap_remove(0);
                let is_own = levels(tracee, &space).next().is_some_and(|level| level.frame.is_users());
                let own = writer.function.clone().zip(writer.place()).filter(|_| is_own);
                let place = own.map_or_else(|| session.place(), |(function, place)| format!("{function} at {place}"));
                rows.push(Row {
                    position: session.when() - 1,
                    text: format!("{text} = {now} in {place}{}", session.thread_note()),
                });
            }
            Ok(())
        };
        match &lifetime {
            Some(lifetime) => {
                self.timeline.seek(*lifetime.start()).map_err(anyhow::Error::from).and_then(|()| search(self))?
            }
            None => self.in_each_part(search)?,
        }
        Ok(rows)
    }

    /// Each position is that of the first line. It leaves the session anywhere.
    pub(crate) fn calls(&mut self, name: &str) -> anyhow::Result<Vec<Row>> {
        let bodies = function_addresses(&self.timeline.space(), name)?;
        let mut rows = Vec::new();
        self.in_each_part(|session| session.find_calls(name, &bodies, &mut rows))?;
        Ok(rows)
    }

    fn find_calls(&mut self, name: &str, bodies: &[u64], rows: &mut Vec<Row>) -> anyhow::Result<()> {
        let space = self.timeline.space();
        let entries = Some(space.entries_of(name)).filter(|own| !own.is_empty()).unwrap_or_else(|| bodies.to_vec());
        let mut traps = Traps {
            breakpoints: Rc::new(BTreeSet::from_iter(entries.iter().chain(bodies).copied())),
            ..Traps::default()
        };
        let mut open: Vec<Open> = Vec::new();
        loop {
            let tracee = self.timeline.tracee();
            let (at, scope) = (tracee.registers.rip, Scope::new(tracee, &space, levels(tracee, &space).next()));
            let is_over = |call: &Open| call.thread == tracee.thread && call.back == (at, tracee.registers.rsp);
            if let Some(call) = open.iter().rposition(is_over).map(|index| open.remove(index)) {
                let result = scope.result(call.result);
                let shown = result.map(|value| format!(" = {}", scope.format_or_explain(&value, Style::BRIEF)));
                rows[call.row].text = rows[call.row].text.replace(NO_RESULT, &shown.unwrap_or_default());
            }
            let function = space.module_at(at).and_then(|loaded| Some((loaded, loaded.function_at(at)?)));
            // A log's call may begin after its prologue.
            let is_first = self.when() == 0 && function.is_some_and(|(_, function)| function.name == name);
            if (entries.contains(&at) || is_first) && self.when() != -1 && rows.len() < MOST_ROWS {
                let mut stack = frames(tracee, &space);
                let (stack, back) =
                    (stack.next().map(|own| own.frame_address), stack.next().map(|caller| caller.program_counter()));
                let back = (back.unwrap_or_default(), stack.unwrap_or_default());
                let result = function
                    .map_or(Ty::LONG, |(loaded, function)| Ty::Declared(loaded.module.clone(), function.result));
                Rc::make_mut(&mut traps.breakpoints).insert(back.0);
                open.push(Open { row: rows.len(), thread: tracee.thread, back, result, has_arguments: false });
                rows.push(Row { position: self.when(), text: format!("{name} (...){NO_RESULT}") });
            }
            let own = open.iter_mut().rfind(|call| call.thread == tracee.thread);
            if let Some(call) = own.filter(|call| !call.has_arguments && bodies.contains(&at)) {
                let registers = tracee.registers;
                let plain = || format!("{:#x}, {:#x}, {:#x}, ...", registers.rdi, registers.rsi, registers.rdx);
                let arguments = if function.is_some() { scope.arguments() } else { plain() };
                let caller = levels(tracee, &space).skip(1).find(|level| level.frame.is_users());
                let from = caller.map(|level| format!(", from {level}")).unwrap_or_default();
                let text = format!("{name} ({arguments}){NO_RESULT}{from}{}", self.thread_note());
                (rows[call.row], call.has_arguments) = (Row { position: self.when(), text }, true);
            }
            if (rows.len() == MOST_ROWS && open.is_empty()) || self.next_trap(&traps)?.is_none() {
                break;
            }
        }

        Ok(())
    }
}

const NO_RESULT: &str = ", which does not return";
