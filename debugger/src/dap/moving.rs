//! The requests that move through time, and the events that say where they have led.

use retake_process::Result;
use retake_trace::timeline::Arrival;
use retake_trace::timeline::Direction::{self, Backwards, Forwards};
use serde_json::{Value as Json, json};

use super::{Adapter, Reply};
use crate::Session;
use crate::motion::Calls;

#[derive(Clone, Copy)]
pub enum Movement {
    Run(Direction),
    Line(Direction, Calls),
    Instruction(Direction, Calls),
    Out,
    To(i64),
}

pub fn movement(command: &str, arguments: &Json) -> Option<Movement> {
    let step = if arguments["granularity"] == "instruction" { Movement::Instruction } else { Movement::Line };
    Some(match command {
        "continue" => Movement::Run(Forwards),
        "reverseContinue" => Movement::Run(Backwards),
        "next" => step(Forwards, Calls::Skip),
        "stepIn" => step(Forwards, Calls::Enter),
        "stepBack" => step(Backwards, Calls::Skip),
        "stepOut" => Movement::Out,
        _ => return None,
    })
}

fn make(session: &mut Session, movement: Movement, thread: Option<u64>) -> Result<Arrival> {
    thread.map(|thread| session.timeline.show_thread(thread as u32)).transpose()?;
    let has_lines = session.timeline.space().described().next().is_some();
    match movement {
        Movement::Run(direction) => session.resume(direction),
        Movement::Line(direction, calls) if has_lines => session.step_line(direction, calls),
        Movement::Line(direction, calls) | Movement::Instruction(direction, calls) => {
            session.step_instruction(direction, calls)
        }
        Movement::Out => session.finish_level(Forwards, session.users_level()),
        Movement::To(position) => session.go_to(position).map(|()| Arrival::Stepped),
    }
}

impl Adapter {
    /// Once the editor has set its breakpoints.
    pub(super) fn begin(&mut self) {
        let Some(session) = &mut self.session else { return };
        _ = session.go_to(0);
        let is_at_point = session.points.reached(session.timeline.tracee(), &session.timeline.space()).is_some();
        match self.stops_on_entry {
            _ if is_at_point => self.report_stop(Arrival::Breakpoint),
            true if session.is_whole() && session.timeline.space().described().next().is_some() => {
                self.travel(Movement::Line(Forwards, Calls::Enter), None)
            }
            true => self.report_stop(Arrival::Start),
            false => self.travel(Movement::Run(Forwards), None),
        }
    }

    pub(super) fn travel(&mut self, movement: Movement, thread: Option<u64>) {
        let Some(session) = &mut self.session else { return };
        let arrival = make(session, movement, thread);
        self.wire.output("stdout", &String::from_utf8_lossy(&session.timeline.take_output()));
        let arrival = arrival.unwrap_or_else(|error| {
            self.wire.output("console", &format!("retake: {error}\n"));
            Arrival::Interrupted
        });
        self.report_stop(arrival);
    }

    /// The end of the history is a stop too, so that the user can go back from it.
    fn report_stop(&mut self, arrival: Arrival) {
        let Some(session) = &self.session else { return };
        let (tracee, space) = (session.timeline.tracee(), session.timeline.space());
        let (reason, text, hit) = match arrival {
            Arrival::Stepped => ("step", None, Vec::new()),
            Arrival::Breakpoint => ("breakpoint", None, session.points.reached(tracee, &space).into_iter().collect()),
            Arrival::Watch(watch) => {
                ("data breakpoint", None, session.points.watching(watch).map(|(number, ..)| number).collect())
            }
            Arrival::Start => ("entry", Some(session.beginning()), Vec::new()),
            Arrival::End if session.outcome.crash().is_some() => {
                ("exception", Some(session.whole_ending()), Vec::new())
            }
            Arrival::End => ("end of history", Some(session.whole_ending()), Vec::new()),
            Arrival::Interrupted => ("pause", None, Vec::new()),
        };
        let mut body =
            json!({"reason": reason, "threadId": tracee.thread, "allThreadsStopped": true, "hitBreakpointIds": hit});
        if let Some(text) = text {
            (body["description"], body["text"]) = (text.clone().into(), text.into());
        }
        self.handles.clear();
        self.wire.event("stopped", body);
    }

    pub(super) fn exception_info(&mut self) -> Reply {
        let session = self.session()?;
        let crash = session.outcome.crash().ok_or_else(|| anyhow::anyhow!("{}", session.report()))?;
        let details = json!({"typeName": crash.report.kind, "message": crash.title(), "stackTrace": session.report()});
        Ok(
            json!({"exceptionId": crash.report.kind, "description": crash.title(), "breakMode": "unhandled", "details": details}),
        )
    }
}
