//! `monitor` commands: what the protocol has no packets for.

use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd};
use retake_log::harmless;
use retake_replay::diff_edits;
use retake_trace::step::End;
use retake_trace::timeline::{Arrival, Direction};

use super::target::{Server, Substitute};
use crate::motion::Calls;

type Move = fn() -> Substitute;
type Answer = fn(&mut Server) -> String;

const QUESTIONS: [(&str, &str, Answer); 5] = [
    ("report", "the crash report", |server| server.session.report().to_owned()),
    ("edits", "the log's edits", |server| {
        console::strip_ansi_codes(&diff_edits(&server.session.log.edits).join("\n")).into_owned()
    }),
    ("when", "the position, in instructions", |server| {
        format!("{} of {}", server.session.timeline.position(), server.session.timeline.length())
    }),
    ("errno", "its value here", |server| {
        server.session.errno().map_or("unknown".into(), |errno| format!("errno = {errno}"))
    }),
    ("siginfo", "the signal and address at the end", |server| {
        match (server.session.timeline.end(), server.session.timeline.bad_access) {
            (End::Signal { signal, address }, _) => format!("{signal} at {address:#x}"),
            (_, Some(access)) => format!("a bad access of {} bytes at {:#x}", access.size, access.address),
            _ => format!("no signal: the call {}", server.session.ending()),
        }
    }),
];

/// A debugger caches what it has read until it resumes the target, so these wait for its next `stepi`.
const MOVES: [(&str, &str, Move); 6] = [
    ("restart", "to the call's entry, without your changes", || {
        Box::new(|session, _| session.timeline.seek(0).map(|()| Arrival::Stepped))
    }),
    ("reverse-continue", "back to a breakpoint or watchpoint", || {
        Box::new(|session, traps| session.timeline.resume(Direction::Backwards, traps, &|_, _| true))
    }),
    ("reverse-stepi", "back one instruction", || {
        Box::new(|session, traps| session.timeline.step(Direction::Backwards, traps))
    }),
    ("reverse-step", "back one line, into calls", || {
        Box::new(|session, _| session.step_line(Direction::Backwards, Calls::Enter))
    }),
    ("reverse-next", "back one line, over calls", || {
        Box::new(|session, _| session.step_line(Direction::Backwards, Calls::Skip))
    }),
    ("reverse-finish", "back to the call of this function", || {
        Box::new(|session, _| session.finish(Direction::Backwards, 0, false))
    }),
];

impl MonitorCmd for Server<'_> {
    fn handle_monitor_cmd(&mut self, command: &[u8], mut output: ConsoleOutput) -> anyhow::Result<()> {
        let command = String::from_utf8_lossy(command.trim_ascii());
        let text = if let Some((.., answer)) = QUESTIONS.iter().find(|(name, ..)| *name == command) {
            answer(self)
        } else if let Some((_, about, substitute)) = MOVES.iter().find(|(name, ..)| *name == command) {
            self.substitute = Some(substitute());
            format!("The next `stepi` goes {about}.")
        } else {
            let all = QUESTIONS
                .iter()
                .map(|&(name, about, _)| (name, about))
                .chain(MOVES.iter().map(|&(name, about, _)| (name, about)));
            all.map(|(name, about)| format!("monitor {name:18}{about}")).collect::<Vec<_>>().join("\n")
        };
        // Debuggers take only so much in one packet.
        for chunk in (harmless(&text) + "\n").as_bytes().chunks(512) {
            output.write_raw(chunk);
            output.flush();
        }
        Ok(())
    }
}
