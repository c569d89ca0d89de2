//! The commands that move through time.

use std::sync::atomic::Ordering;

use anyhow::{Context, ensure};
use retake_process::Result;
use retake_trace::step::{Traps, Watch};
use retake_trace::timeline::{Arrival, Direction, Timeline};

use super::stopping::locate;
use super::{Outcome, Repl, say};
use crate::Session;
use crate::expression::{Scope, Style, Ty};
use crate::machine_code::{instruction_at, text};
use crate::motion::Calls;
use crate::questions::{Answer, Question};

pub fn number_or(text: &str, default: u64) -> anyhow::Result<u64> {
    if text.is_empty() { Ok(default) } else { text.parse().ok().with_context(|| format!("`{text}` is not a number")) }
}

impl Repl {
    /// Makes a move `count` times, or until something else stops it.
    fn travel(&mut self, count: &str, direction: Direction, make: impl Fn(&mut Session) -> Result<Arrival>) -> Outcome {
        let (mut arrival, thread) = (Arrival::Stepped, self.session()?.timeline.tracee().thread);
        for _ in 0..number_or(count, 1)? {
            arrival =
                if self.interrupted.load(Ordering::Relaxed) { Arrival::Interrupted } else { make(self.session()?)? };
            if arrival != Arrival::Stepped {
                break;
            }
        }
        self.show_output()?;
        let session = self.session()?;
        match arrival {
            Arrival::Stepped => {}
            Arrival::Breakpoint => {
                let number = session.points.reached(session.timeline.tracee(), &session.timeline.space());
                say(format!("Breakpoint {}", number.unwrap_or_default()));
                session.points.by_number.retain(|&own, point| !point.is_temporary || Some(own) != number);
            }
            Arrival::Watch(watch) => show_watch(session, watch, direction)?,
            Arrival::Start => say(format!("Start of history: {}.", session.beginning())),
            Arrival::End => say(format!("End of history: {}.", session.whole_ending())),
            Arrival::Interrupted => say("Interrupted."),
        }
        if session.timeline.tracee().thread != thread {
            say(format!("Now in thread {}", session.timeline.tracee().thread));
        }
        self.show_place()
    }

    pub(super) fn show_output(&mut self) -> Outcome {
        let output = self.session()?.timeline.take_output();
        if !output.is_empty() {
            say(String::from_utf8_lossy(&output).trim_end_matches('\n'));
        }
        Ok(())
    }

    pub(super) fn answer(&mut self, question: Question, text: &str) -> Outcome {
        let level = self.level;
        let Answer { lines, position } = self.session()?.ask(question, level, text)?;
        self.show_output()?;
        lines.iter().for_each(say);
        let Some(position) = position else { return Ok(()) };
        self.session()?.go_to(position)?;
        self.show_output()?;
        self.show_place()
    }
}

/// The values on both sides of the access, in the order of time whichever way the user came.
fn show_watch(session: &mut Session, hit: Watch, direction: Direction) -> Outcome {
    let Session { timeline, points, .. } = session;
    for (number, point, value) in points.watching(hit) {
        let show = |timeline: &Timeline| {
            Scope::new(timeline.tracee(), &timeline.space(), None).format_or_explain(value, Style::default())
        };
        let (position, here) = (timeline.position(), show(timeline));
        let across = if direction == Direction::Forwards { Direction::Backwards } else { Direction::Forwards };
        timeline.step(across, &Traps::default())?;
        let there = show(timeline);
        timeline.seek(position)?;
        let values = match direction {
            _ if here == there => format!("is {here}"),
            Direction::Forwards => format!("went from {there} to {here}"),
            Direction::Backwards => format!("is about to go from {here} to {there}"),
        };
        say(format!("Watchpoint {number}: {} {values}", point.text));
    }
    Ok(())
}

pub fn resume(repl: &mut Repl, rest: &str, direction: Direction) -> Outcome {
    ensure!(rest.is_empty(), "it takes no argument");
    repl.travel("", direction, |session| session.resume(direction))
}

pub fn line(repl: &mut Repl, count: &str, direction: Direction, calls: Calls) -> Outcome {
    let has_lines = repl.session()?.timeline.space().described().next().is_some();
    ensure!(has_lines, "the program has no debug info, and so no lines; `stepi` and `nexti` move by instructions");
    repl.travel(count, direction, |session| session.step_line(direction, calls))
}

pub fn instruction(repl: &mut Repl, count: &str, direction: Direction, calls: Calls) -> Outcome {
    repl.travel(count, direction, |session| session.step_instruction(direction, calls))?;
    repl.in_scope(|scope| {
        let next = instruction_at(scope.tracee, scope.tracee.registers.rip);
        next.into_iter()
            .for_each(|next| say(format!("=> {:#x}  {}", next.ip(), text(scope.tracee, scope.space, &next))));
        Ok(())
    })
}

pub fn until(repl: &mut Repl, place: &str) -> Outcome {
    let addresses = if place.is_empty() { Vec::new() } else { repl.in_scope(|scope| locate(scope, place))? };
    repl.travel("", Direction::Forwards, |session| session.run_until(addresses.clone()))
}

pub fn finish(repl: &mut Repl, direction: Direction) -> Outcome {
    let (stack, result) = repl.in_scope(|scope| {
        let frame = &scope.level.as_ref().context("there is no frame to finish")?.frame;
        let result = frame
            .loaded
            .and_then(|loaded| Some(Ty::Declared(loaded.module.clone(), loaded.function_at(frame.address)?.result)));
        Ok((frame.frame_address, result))
    })?;
    let level = repl.level;
    repl.travel("", direction, |session| session.finish_level(direction, level))?;
    repl.in_scope(|scope| {
        let has_returned = direction == Direction::Forwards && scope.tracee.registers.rsp == stack;
        if let Some(value) = result.filter(|_| has_returned).and_then(|ty| scope.result(ty)) {
            say(format!("It returned {}", scope.format(&value, Style::default())?));
        }
        Ok(())
    })
}
