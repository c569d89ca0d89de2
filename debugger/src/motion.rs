//! Moves by source lines and by calls. Each sets breakpoints on the places where it could end, so none single-steps.

use std::collections::BTreeSet;
use std::rc::Rc;

use retake_process::Result;
use retake_process::remote::stack::{Frame, frames};
use retake_process::remote::{AddressSpace, Loaded};
use retake_program::Function;
use retake_trace::step::{Tracee, Traps};
use retake_trace::timeline::{Arrival, Direction, Filter};

use crate::Session;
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

pub fn frame_address(tracee: &Tracee, space: &AddressSpace) -> u64 {
    frames(tracee, space).next().map_or(0, |frame| frame.frame_address)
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
            Traps { breakpoints: own.clone(), watches: Vec::new() }
        };
        let points = &self.points;
        let is_users = |tracee: &Tracee, space: &AddressSpace| heeding && points.reached(tracee, space).is_some();
        let counts = |tracee: &Tracee, space: &AddressSpace| {
            (own.contains(&tracee.registers.rip) && filter(tracee, space)) || is_users(tracee, space)
        };
        Ok(match self.timeline.resume(direction, &traps, &counts)? {
            Arrival::Breakpoint if !is_users(self.timeline.tracee(), &self.timeline.space()) => Arrival::Stepped,
            arrival => arrival,
        })
    }

    pub(crate) fn resume(&mut self, direction: Direction) -> Result<Arrival> {
        self.run_to(direction, BTreeSet::new(), &|_, _| true, true)
    }

    /// To the nearest start of a statement that is not part of this line.
    pub(crate) fn leave_line(&mut self, direction: Direction, calls: Calls, heeding: bool) -> Result<Arrival> {
        let space = self.timeline.space();
        let tracee = self.timeline.tracee();
        let here = spot(tracee, &space);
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
        if direction == Direction::Forwards {
            return self.leave_line(direction, calls, true);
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

    /// From within a library, goes back to the user's call of it.
    pub(crate) fn back_to_users_code(&mut self) -> Result<()> {
        let depth = frames(self.timeline.tracee(), &self.timeline.space()).position(|frame| frame.is_users());
        depth
            .and_then(|depth| depth.checked_sub(1))
            .map_or(Ok(()), |depth| self.finish(Direction::Backwards, depth, false).map(drop))
    }
}
