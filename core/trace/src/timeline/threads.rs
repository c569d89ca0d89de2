//! Looking at a thread that is not running, and moving to where it does.

use retake_process::Result;

use super::{Arrival, Direction, Filter, Timeline};
use crate::step::{Event, Halt, Traps};

impl Timeline {
    /// Whether more than one thread runs at some time.
    pub fn has_threads(&self) -> bool {
        self.recorded.has_threads
    }

    /// The thread that runs at this position.
    pub fn running_thread(&self) -> u32 {
        self.running.unwrap_or(self.tracee().thread)
    }

    /// Gives the tracee a thread's registers, until the next move. Returns false if there is no such thread here.
    pub fn show_thread(&mut self, thread: u32) -> Result<bool> {
        if !self.tracee().threads().contains(&thread) || (self.is_changed() && thread != self.tracee().thread) {
            return Ok(false);
        }
        if thread != self.tracee().thread {
            self.running = Some(self.running_thread());
            self.recorded.current.switch_to(thread, false)?;
        }
        Ok(true)
    }

    pub(super) fn show_running_thread(&mut self) -> Result<()> {
        self.running.take().map_or(Ok(()), |thread| self.recorded.current.switch_to(thread, false))
    }

    /// Forwards, the next position at which a thread has its turn. Backwards, the end of its last turn.
    fn turn_of(&self, thread: u32, direction: Direction) -> Option<u64> {
        let (here, running) = (self.position(), self.running_thread());
        let switch = |(position, effect): (u64, &crate::step::Effect)| {
            if let Event::Switch { to, .. } = effect.event { Some((position, to)) } else { None }
        };
        if direction == Direction::Forwards {
            let is_leaving = self.effects(here..=here).find_map(switch).is_some() && self.history().is_interrupted();
            let mut later = self.effects(here..).filter_map(switch);
            return if running == thread && !is_leaving {
                Some(here)
            } else {
                later.find(|&(_, to)| to == thread).map(|(at, _)| at + 1)
            };
        }
        let mut end = here;
        for (position, to) in self.effects(..here).rev().filter_map(switch) {
            if to == thread && position + 1 < end {
                return Some(end);
            }
            end = position;
        }
        (thread == 1).then_some(end)
    }

    /// Moves by one instruction of one thread. The others may meet a trap on the way there.
    pub fn step_thread(&mut self, thread: u32, direction: Direction, traps: &Traps, filter: Filter) -> Result<Arrival> {
        while !self.is_changed() {
            let turn = self.turn_of(thread, direction);
            let arrival = match (turn, direction) {
                (Some(turn), _) if turn == self.position() => break,
                (None, _) => return self.resume(direction, traps, filter),
                (Some(turn), Direction::Backwards) => self.seek(turn).map(|()| Arrival::Stepped)?,
                (Some(turn), Direction::Forwards) => self.moving(direction, |history, context| {
                    loop {
                        match history.advance(context, turn, traps)? {
                            Some(Halt::Watch(watch)) => return Ok(Arrival::Watch(watch)),
                            _ if history.current.position == history.length => return Ok(Arrival::End),
                            _ if history.current.position == turn => return Ok(Arrival::Stepped),
                            Some(_) if history.is_at_breakpoint(context, traps, filter) => {
                                return Ok(Arrival::Breakpoint);
                            }
                            Some(_) => {}
                            None => return Ok(Arrival::Interrupted),
                        }
                    }
                })?,
            };
            if arrival != Arrival::Stepped {
                return Ok(arrival);
            }
        }
        self.step(direction, traps)
    }

    /// Like `resume`, but forwards it stops at a position at the latest.
    pub fn advance_to(&mut self, limit: u64, traps: &Traps) -> Result<Arrival> {
        self.moving(Direction::Forwards, |history, context| {
            loop {
                match history.advance(context, limit, traps)? {
                    Some(Halt::Watch(watch)) => return Ok(Arrival::Watch(watch)),
                    Some(Halt::Breakpoint) if !history.is_interrupted() => return Ok(Arrival::Breakpoint),
                    Some(Halt::Breakpoint) => {}
                    Some(_) if history.current.position == limit => return Ok(Arrival::Stepped),
                    Some(_) => return Ok(Arrival::End),
                    None => return Ok(Arrival::Interrupted),
                }
            }
        })
    }
}
