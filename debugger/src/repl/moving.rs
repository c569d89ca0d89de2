//! The commands that move through time.

use std::sync::atomic::Ordering;

use anyhow::{Context, ensure};
use retake_process::Result;
use retake_process::remote::stack::{frames, vector_register};
use retake_program::Storage;
use retake_trace::step::{Traps, Watch};
use retake_trace::timeline::{Arrival, Direction};

use super::{Outcome, Repl, say};
use crate::Session;
use crate::expression::{Shape, Style, Ty, Value};
use crate::machine_code::{instruction_at, text};
use crate::motion::Calls;
use crate::points::Trigger;

pub fn number_or(text: &str, default: u64) -> anyhow::Result<u64> {
    if text.is_empty() { Ok(default) } else { text.parse().ok().with_context(|| format!("`{text}` is not a number")) }
}

impl Repl {
    /// Makes a move `count` times, or until something else stops it.
    fn travel(&mut self, count: &str, direction: Direction, make: impl Fn(&mut Session) -> Result<Arrival>) -> Outcome {
        let mut arrival = Arrival::Stepped;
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
            }
            Arrival::Watch(watch) => show_watch(session, watch, direction)?,
            Arrival::Start => say("Start of history: this is the call's entry."),
            Arrival::End => say(format!("End of history: the call {}.", session.ending())),
            Arrival::Interrupted => say("Interrupted."),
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

    pub(super) fn arrive(&mut self, position: u64) -> Outcome {
        self.session()?.timeline.seek(position)?;
        self.show_output()?;
        self.show_place()
    }
}

/// The values on both sides of the access, in the order of time whichever way the user came.
fn show_watch(session: &mut Session, hit: Watch, direction: Direction) -> Outcome {
    let Session { timeline, points, .. } = session;
    for (number, point) in &points.by_number {
        let Trigger::Memory { watch, show } = &point.trigger else { continue };
        if *watch == hit {
            let position = timeline.position();
            let here = show(timeline.tracee(), &timeline.space());
            let across = if direction == Direction::Forwards { Direction::Backwards } else { Direction::Forwards };
            timeline.step(across, &Traps::default())?;
            let there = show(timeline.tracee(), &timeline.space());
            timeline.seek(position)?;
            let values = match direction {
                _ if here == there => format!("is {here}"),
                Direction::Forwards => format!("went from {there} to {here}"),
                Direction::Backwards => format!("is about to go from {here} to {there}"),
            };
            say(format!("Watchpoint {number}: {} {values}", point.text));
        }
    }
    Ok(())
}

pub fn resume(repl: &mut Repl, rest: &str, direction: Direction) -> Outcome {
    ensure!(rest.is_empty(), "it takes no argument");
    repl.travel("", direction, |session| session.resume(direction))
}

pub fn line(repl: &mut Repl, count: &str, direction: Direction, calls: Calls) -> Outcome {
    repl.travel(count, direction, |session| session.step_line(direction, calls))
}

pub fn instruction(repl: &mut Repl, count: &str, direction: Direction) -> Outcome {
    repl.travel(count, direction, |session| session.timeline.step(direction, &session.points.traps([])))?;
    repl.in_scope(|scope| {
        let next = instruction_at(scope.tracee, scope.tracee.registers.rip);
        next.into_iter()
            .for_each(|next| say(format!("=> {:#x}  {}", next.ip(), text(scope.tracee, scope.space, &next))));
        Ok(())
    })
}

pub fn finish(repl: &mut Repl, direction: Direction) -> Outcome {
    let (depth, stack, result) = repl.in_scope(|scope| {
        let frame = &scope.level.as_ref().context("there is no frame to finish")?.frame;
        let depth =
            frames(scope.tracee, scope.space).position(|other| other.frame_address == frame.frame_address).unwrap_or(0);
        let result = frame
            .loaded
            .and_then(|loaded| Some(Ty::Declared(loaded.module.clone(), loaded.function_at(frame.address)?.result)));
        Ok((depth, frame.frame_address, result))
    })?;
    repl.travel("", direction, |session| session.finish(direction, depth, true))?;
    repl.in_scope(|scope| {
        let Some(ty) = result.filter(|_| direction == Direction::Forwards && scope.tracee.registers.rsp == stack)
        else {
            return Ok(());
        };
        let bits = match ty.shape() {
            Shape::Scalar(scalar) if scalar.bytes > 8 => None,
            Shape::Scalar(scalar) if scalar.kind == retake_log::ScalarKind::Float => {
                vector_register(&scope.tracee.float_registers()?, 0)
            }
            Shape::Scalar(_) | Shape::Pointer(_) => Some(scope.tracee.registers.rax.into()),
            _ => None,
        };
        if let Some(bits) = bits {
            say(format!(
                "It returned {}",
                scope.format(&Value::new(ty, Storage::Bytes(bits.to_le_bytes().into())), Style::default())?
            ));
        }
        Ok(())
    })
}

pub fn when(repl: &mut Repl, _: &str) -> Outcome {
    let timeline = &repl.session()?.timeline;
    say(format!("Position {} of {}", timeline.position(), timeline.length()));
    Ok(())
}

pub fn go_to(repl: &mut Repl, text: &str) -> Outcome {
    let position = number_or(text, u64::MAX)?;
    let length = repl.session()?.timeline.length();
    ensure!(position <= length, "give a position from 0 to {length}");
    repl.arrive(position)
}
