//! What came before a log's call: a second timeline, which is recorded when a move first leads into it.
//!
//! Users see one history. Its positions count from the call's entry, and are negative before that.

use retake_process::Result;
use retake_trace::step::Traps;
use retake_trace::timeline::{Arrival, Direction, Timeline};

use crate::Session;

#[derive(Default)]
pub enum Earlier {
    #[default]
    Untried,
    /// With the reason.
    Missing(String),
    Recorded(Box<Timeline>),
    /// The session stands in it, and this is the call's timeline.
    Entered(Box<Timeline>),
}

impl Session {
    pub(crate) fn is_before_call(&self) -> bool {
        matches!(self.earlier, Earlier::Entered(_))
    }

    /// The timeline that has the end.
    pub(crate) fn last_part(&self) -> &Timeline {
        if let Earlier::Entered(call) = &self.earlier { call } else { &self.timeline }
    }

    /// Goes to the moment before the call. Returns false, and stays, if there is none.
    pub(crate) fn enter_earlier(&mut self) -> Result<bool> {
        if matches!(self.earlier, Earlier::Untried) && !self.is_whole() {
            let recorded = retake_replay::record_up_to_call(&self.log, &self.timeline, &self.options, self.asker());
            self.earlier = match recorded {
                Ok(timeline) => Earlier::Recorded(Box::new(timeline)),
                Err(_) if !(self.timeline.go_on)() => Earlier::Untried,
                Err(error) => Earlier::Missing(error.to_string()),
            };
        }
        match std::mem::take(&mut self.earlier) {
            Earlier::Recorded(earlier) => {
                self.earlier = Earlier::Entered(Box::new(std::mem::replace(&mut self.timeline, *earlier)));
                self.timeline.seek(self.timeline.length()).map(|()| true)
            }
            other => {
                self.earlier = other;
                Ok(false)
            }
        }
    }

    /// Makes the call's timeline the session's, wherever that stands.
    pub(crate) fn enter_call(&mut self) {
        self.earlier = match std::mem::take(&mut self.earlier) {
            Earlier::Entered(call) => Earlier::Recorded(Box::new(std::mem::replace(&mut self.timeline, *call))),
            other => other,
        };
    }

    /// A position of the present timeline, as users see it.
    pub(crate) fn shown(&self, position: u64) -> i64 {
        position as i64 - if self.is_before_call() { self.timeline.length() as i64 + 1 } else { 0 }
    }

    /// The present position, as users see it.
    pub(crate) fn when(&self) -> i64 {
        self.shown(self.timeline.position())
    }

    /// Goes to a position as users see it, or as near as there is one.
    pub(crate) fn go_to(&mut self, position: i64) -> Result<()> {
        if position >= 0 {
            self.enter_call();
        } else if !self.is_before_call() {
            self.enter_earlier()?;
        }
        self.timeline.seek(position.saturating_sub(self.shown(0)).max(0) as u64)
    }

    /// Makes a move that ends at a line or an instruction, also across the call's entry.
    pub(crate) fn step_across(&mut self, make: impl Fn(&mut Self) -> Result<Arrival>) -> Result<Arrival> {
        let was_at_entry = self.when() == 0;
        match make(self)? {
            Arrival::Start if was_at_entry && self.enter_earlier()? => make(self),
            Arrival::End if self.is_before_call() => self.go_to(0).map(|()| Arrival::Stepped),
            arrival => Ok(arrival),
        }
    }

    /// The same for one that ends only at traps. With none of the user's, the call's entry stops it on the way back.
    pub(crate) fn run_across(
        &mut self,
        direction: Direction,
        traps: &Traps,
        make: impl Fn(&mut Self) -> Result<Arrival>,
    ) -> Result<Arrival> {
        let space = self.timeline.space();
        let is_users = |&address: &u64| space.module_at(address).is_some_and(|own| own.function_at(address).is_some());
        let goes_on = self.when() == 0 || !traps.watches.is_empty() || traps.breakpoints.iter().any(is_users);
        match make(self)? {
            Arrival::Start if goes_on && self.enter_earlier()? => make(self),
            Arrival::End if direction == Direction::Forwards && self.is_before_call() => {
                self.go_to(0)?;
                let tracee = self.timeline.tracee();
                let counts = self.points.by_number.is_empty() || self.points.reached(tracee, &space).is_some();
                if traps.breakpoints.contains(&tracee.registers.rip) && counts {
                    Ok(Arrival::Breakpoint)
                } else {
                    make(self)
                }
            }
            arrival => Ok(arrival),
        }
    }

    /// What there is to say at the start of a timeline.
    pub(crate) fn beginning(&self) -> String {
        match &self.earlier {
            _ if self.is_whole() || self.is_before_call() => "this is the program's first instruction".into(),
            Earlier::Missing(reason) => format!("this is the call's entry, and {reason}"),
            _ => "this is the call's entry. Another move back goes on into what came before".into(),
        }
    }
}
