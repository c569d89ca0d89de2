//! Moves by source lines and by calls. Each sets breakpoints on the places where it could end, so none single-steps.

use std::collections::BTreeSet;
use std::rc::Rc;

use iced_x86::Mnemonic;
use retake_process::Result;
use retake_process::remote::stack::{Frame, frames};
use retake_process::remote::{AddressSpace, Loaded};
use retake_program::Function;
use retake_trace::step::{Tracee, Traps};
use retake_trace::timeline::{Arrival, Direction, Filter};

use crate::Session;
use crate::machine_code::instruction_at;
use crate::points::described;
use crate::view::{Line, line_at, users_frame};

#[derive(Clone, Copy, PartialEq)]
pub enum Calls {
    Enter,
    Skip,
}

/// One execution of a line.
#[derive(Clone, Copy, PartialEq)]
struct Spot {
    line: Option<Line>,
    frame_address: u64,
}

fn spot(tracee: &Tracee, space: &AddressSpace) -> Spot {
    let frame = users_frame(tracee, space);
    Spot {
        line: frame.as_ref().and_then(|frame| line_at(space, frame.address)),
        frame_address: frame.map_or(0, |frame| frame.frame_address),
    }
}

/// Where a function's lines start, after its prologue.
fn statements<'a>(loaded: &'a Loaded, function: &'a Function) -> impl Iterator<Item = u64> {
    loaded.module.user_debug_info().into_iter().flat_map(move |debug| {
        let table = debug.line_table();
        let opening = function
            .entry()
            .and_then(|entry| table.rows_in(&(entry..entry + 1)).first())
            .map(|row| (row.file, row.line));
        let rows = function.ranges.iter().flat_map(|range| table.rows_in(range));
        let body = rows.filter(move |row| row.is_statement && row.line != 0 && Some((row.file, row.line)) != opening);
        body.map(|row| row.addresses.start).chain(table.after_prologue(function)).map(|address| loaded.placed(address))
    })
}

fn statements_of(frame: Frame) -> Vec<u64> {
    frame
        .loaded
        .and_then(|loaded| Some(statements(loaded, loaded.function_at(frame.address)?).collect()))
        .unwrap_or_default()
}

impl Session {
    /// Runs to one of `addresses` where `filter` holds. With `heeding`, the user's own points stop it too.
    pub(crate) fn run_to(
        &mut self,
        direction: Direction,
        addresses: BTreeSet<u64>,
        filter: Filter,
        heeding: bool,
    ) -> Result<Arrival> {
        let own = Rc::new(addresses);
        let traps = if heeding {
            self.points.traps(own.iter().copied())
        } else {
            Traps { breakpoints: own.clone(), ..Traps::default() }
        };
        let (points, thread) = (&self.points, self.timeline.tracee().thread);
        let is_users = |tracee: &Tracee, space: &AddressSpace| heeding && points.reached(tracee, space).is_some();
        let counts = |tracee: &Tracee, space: &AddressSpace| {
            (own.contains(&tracee.registers.rip) && tracee.thread == thread && filter(tracee, space))
                || is_users(tracee, space)
        };
        loop {
            let arrival = self.timeline.resume(direction, &traps, &counts)?;
            let (tracee, space) = (self.timeline.tracee(), self.timeline.space());
            match arrival {
                Arrival::Breakpoint if !is_users(tracee, &space) => return Ok(Arrival::Stepped),
                Arrival::Watch(hit) if !points.watching(hit).any(|(_, point, _)| point.holds(tracee, &space)) => {}
                arrival => return Ok(arrival),
            }
        }
    }

    pub(crate) fn resume(&mut self, direction: Direction) -> Result<Arrival> {
        let traps = self.points.traps([]);
        self.run_across(direction, &traps, |session| session.run_to(direction, BTreeSet::new(), &|_, _| true, true))
    }

    /// One instruction of the thread that is shown.
    pub(crate) fn step_instruction(&mut self, direction: Direction, calls: Calls) -> Result<Arrival> {
        let next = |session: &Self| instruction_at(session.timeline.tracee(), session.timeline.tracee().registers.rip);
        self.step_across(|session| {
            let is_call = next(session).is_some_and(|found| found.mnemonic() == Mnemonic::Call);
            let (thread, points) = (session.timeline.tracee().thread, &session.points);
            let counts = |tracee: &Tracee, space: &AddressSpace| points.reached(tracee, space).is_some();
            let arrival = session.timeline.step_thread(thread, direction, &points.traps([]), &counts)?;
            let has_entered = match direction {
                Direction::Forwards => is_call,
                Direction::Backwards => next(session).is_some_and(|found| found.mnemonic() == Mnemonic::Ret),
            };
            if arrival == Arrival::Stepped && calls == Calls::Skip && has_entered {
                session.finish(direction, 0, true)
            } else {
                Ok(arrival)
            }
        })
    }

    /// To one of `addresses`, or with none to a later line of this function, but no further than its return.
    pub(crate) fn run_until(&mut self, mut addresses: Vec<u64>) -> Result<Arrival> {
        let (tracee, space) = (self.timeline.tracee(), self.timeline.space());
        let (here, is_anywhere) = (spot(tracee, &space), !addresses.is_empty());
        if !is_anywhere {
            let number = |line: Option<Line>| line.map(|line| line.number);
            addresses = users_frame(tracee, &space).map(statements_of).unwrap_or_default();
            addresses.retain(|&address| number(line_at(&space, address)) > number(here.line));
        }
        let back =
            frames(tracee, &space).skip_while(|frame| !frame.is_users()).nth(1).map(|frame| frame.program_counter());
        let counts = |tracee: &Tracee, space: &AddressSpace| match Some(tracee.registers.rip) == back {
            true => tracee.registers.rsp >= here.frame_address,
            false => is_anywhere || spot(tracee, space).frame_address >= here.frame_address,
        };
        let addresses: BTreeSet<_> = addresses.into_iter().chain(back).collect();
        self.step_across(|session| session.run_to(Direction::Forwards, addresses.clone(), &counts, true))
    }

    /// To the nearest start of a statement that is not part of this line.
    pub(crate) fn leave_line(&mut self, direction: Direction, calls: Calls, heeding: bool) -> Result<Arrival> {
        let space = self.timeline.space();
        let tracee = self.timeline.tracee();
        let here = spot(tracee, &space);
        // Outside the user's code, as before `main`, there is no call of theirs to skip.
        let calls = if here.line.is_none() && users_frame(tracee, &space).is_none() { Calls::Enter } else { calls };
        let addresses: Vec<u64> = match calls {
            Calls::Enter => described(&space)
                .flat_map(|(loaded, debug)| debug.functions.iter().flat_map(|f| statements(loaded, f)))
                .collect(),
            Calls::Skip => frames(tracee, &space).filter(Frame::is_users).take(2).flat_map(statements_of).collect(),
        };
        // A loop within the line would stop at every turn. Only a recursive call can lead to the line anew.
        let body = users_frame(tracee, &space).map(statements_of).unwrap_or_default();
        let mut addresses = BTreeSet::from_iter(addresses);
        for address in
            body.iter().filter(|&address| Some(address) != body.last() && line_at(&space, *address) == here.line)
        {
            addresses.remove(address);
        }
        let is_new = |tracee: &Tracee, space: &AddressSpace| {
            let now = spot(tracee, space);
            now != here && (calls == Calls::Enter || now.frame_address >= here.frame_address)
        };
        self.run_to(direction, addresses, &is_new, heeding)
    }

    pub(crate) fn step_line(&mut self, direction: Direction, calls: Calls) -> Result<Arrival> {
        self.step_across(|session| match direction {
            Direction::Forwards => session.leave_line(direction, calls, true),
            Direction::Backwards if session.is_at_call() => {
                session.finish(direction, 0, true).and_then(|_| session.line_back(calls))
            }
            Direction::Backwards => session.line_back(calls),
        })
    }

    fn is_at_call(&self) -> bool {
        self.when() == -1
    }

    fn line_back(&mut self, calls: Calls) -> Result<Arrival> {
        let (direction, thread) = (Direction::Backwards, self.timeline.tracee().thread);
        if thread != self.timeline.running_thread() {
            self.timeline.step_thread(thread, direction, &Traps::default(), &|_, _| true)?;
        }
        // From the middle of a line, one step back leads to its start.
        let before = self.timeline.position();
        let start = self.start_of_line(calls)?;
        self.timeline.seek(before)?;
        match self.leave_line(direction, calls, true)? {
            Arrival::Stepped | Arrival::Start if start < before => self.timeline.seek(start)?,
            Arrival::Stepped => {
                let start = self.start_of_line(calls)?;
                self.timeline.seek(start)?;
            }
            other => return Ok(other),
        }
        Ok(Arrival::Stepped)
    }

    /// The position at which this execution of the current line began. It leaves the timeline anywhere.
    pub(crate) fn start_of_line(&mut self, calls: Calls) -> Result<u64> {
        let space = self.timeline.space();
        let before = self.timeline.position();
        let here = spot(self.timeline.tracee(), &space);
        let mut addresses = users_frame(self.timeline.tracee(), &space).map(statements_of).unwrap_or_default();
        addresses.retain(|&address| line_at(&space, address) == here.line);
        self.leave_line(Direction::Backwards, calls, false)?;
        addresses.push(self.timeline.tracee().registers.rip);
        let is_here = |tracee: &Tracee, space: &AddressSpace| spot(tracee, space) == here || tracee.position >= before;
        self.run_to(Direction::Forwards, addresses.into_iter().collect(), &is_here, false)?;
        Ok(self.timeline.position().min(before))
    }

    /// To just after the call that made the frame at `depth`, or to just before it.
    pub(crate) fn finish(&mut self, direction: Direction, depth: usize, heeding: bool) -> Result<Arrival> {
        /// The longest form of a call.
        const CALL_BYTES: u64 = 9;
        let space = self.timeline.space();
        let mut outer = frames(self.timeline.tracee(), &space)
            .skip(depth)
            .map(|frame| (frame.frame_address, frame.program_counter()));
        let stack = outer.next().map_or(0, |frame| frame.0);
        let back = outer.next().map_or(0, |frame| frame.1);
        drop(outer);
        let addresses =
            if direction == Direction::Forwards { back..back + 1 } else { back.saturating_sub(CALL_BYTES)..back };
        self.run_to(direction, addresses.collect(), &|tracee, _| tracee.registers.rsp >= stack, heeding)
    }

    /// The same for a user, who names a level of the stack.
    pub(crate) fn finish_level(&mut self, direction: Direction, level: usize) -> Result<Arrival> {
        let depth = self.in_scope(level, |scope| {
            let own = scope.level.as_ref()?.frame.frame_address;
            frames(scope.tracee, scope.space).position(|other| other.frame_address == own)
        });
        let was_in_call = !self.is_before_call();
        match self.finish(direction, depth.unwrap_or(0), true)? {
            Arrival::Start if was_in_call && self.enter_earlier()? => self.finish(direction, 0, true),
            Arrival::End if !was_in_call => self.go_to(0).map(|()| Arrival::Stepped),
            arrival => Ok(arrival),
        }
    }

    /// From within a library, goes back to the user's call of it.
    pub(crate) fn back_to_users_code(&mut self) -> Result<()> {
        let depth = frames(self.timeline.tracee(), &self.timeline.space()).position(|frame| frame.is_users());
        depth
            .and_then(|depth| depth.checked_sub(1))
            .map_or(Ok(()), |depth| self.finish(Direction::Backwards, depth, false).map(drop))
    }
}
