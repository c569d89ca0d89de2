//! `monitor` commands: what the protocol has no packets for.

use gdbstub::target::ext::monitor_cmd::{ConsoleOutput, MonitorCmd};
use retake_log::harmless;
use retake_replay::diff_edits;
use retake_trace::step::End;
use retake_trace::timeline::{Arrival, Direction};

use super::moves::Substitute;
use super::target::Server;
use crate::motion::Calls;
use crate::questions::QUESTIONS;

/// A script for gdb, which makes commands of these.
pub const GDB_COMMANDS: &str = include_str!("commands.gdb");

type Move = fn() -> Substitute;
type Answer = fn(&mut Server) -> String;

const FACTS: [(&str, &str, Answer); 5] = [
    ("report", "the crash report", |server| server.session.report().to_owned()),
    ("edits", "the log's edits", |server| {
        console::strip_ansi_codes(&diff_edits(&server.session.log.edits).join("\n")).into_owned()
    }),
    ("when", "the position, in instructions", |server| {
        format!("{} of {}", server.session.when(), server.session.last_part().length())
    }),
    ("errno", "its value here", |server| {
        server.session.errno().map_or("unknown".into(), |errno| format!("errno = {errno}"))
    }),
    ("siginfo", "the signal and address at the end", |server| {
        match (server.session.timeline.end(), server.session.timeline.bad_access) {
            (End::Signal { signal, address }, _) => format!("{signal} at {address:#x}"),
            (_, Some(access)) => format!("a bad access of {} bytes at {:#x}", access.size, access.address),
            _ => format!("no signal: {}", server.session.whole_ending()),
        }
    }),
];

/// A debugger caches what it has read until it resumes the target, so these wait for its next `stepi`.
const MOVES: [(&str, &str, Move); 6] = [
    ("restart", "to position 0, without your changes", || {
        Box::new(|session, _| session.go_to(0).map(|()| Arrival::Stepped))
    }),
    ("reverse-continue", "back to a breakpoint or watchpoint", || {
        Box::new(|session, traps| {
            session.run_across(Direction::Backwards, traps, |session| {
                session.timeline.resume(Direction::Backwards, traps, &|_, _| true)
            })
        })
    }),
    ("reverse-stepi", "back one instruction", || {
        Box::new(|session, traps| session.step_across(|session| session.timeline.step(Direction::Backwards, traps)))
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

impl Server<'_> {
    /// Has the debugger's next step go to a position, or with none stay where it is.
    fn go_next_to(&mut self, position: Option<i64>) {
        self.substitute = Some(Box::new(move |session, _| {
            position.map_or(Ok(()), |position| session.go_to(position)).map(|()| Arrival::Stepped)
        }));
    }

    /// gdb's own bookmarks work only with its own recorder.
    fn bookmark(&mut self, word: &str, rest: &str) -> Option<anyhow::Result<String>> {
        let line = |(index, position): (usize, &i64)| format!("bookmark {} at position {position}", index + 1);
        Some(match word {
            "bookmark" => {
                self.bookmarks.push(self.session.when());
                Ok(format!("Saved {}", line((self.bookmarks.len() - 1, &self.session.when()))))
            }
            "bookmarks" => Ok(self.bookmarks.iter().enumerate().map(line).collect::<Vec<_>>().join("\n")),
            "goto-bookmark" => {
                let saved = || self.bookmarks.get(rest.parse::<usize>().ok()?.checked_sub(1)?).copied();
                let position = [("start", 0), ("begin", 0), ("end", i64::MAX)]
                    .iter()
                    .find(|own| own.0 == rest)
                    .map(|own| own.1)
                    .or_else(saved);
                self.go_next_to(position);
                position.map(|_| String::new()).ok_or_else(|| anyhow::anyhow!("there is no bookmark `{rest}`"))
            }
            _ => return None,
        })
    }

    fn monitor(&mut self, command: &str) -> anyhow::Result<String> {
        // The commands of `GDB_COMMANDS` step afterwards, whatever the answer.
        let (steps, command) = command.strip_prefix("moving ").map_or((false, command), |rest| (true, rest));
        let (word, rest) = command.split_once(' ').unwrap_or((command, ""));
        if steps {
            self.go_next_to(None);
        }
        if let Some((.., answer)) = FACTS.iter().find(|(name, ..)| *name == command) {
            return Ok(answer(self));
        } else if let Some((_, about, substitute)) = MOVES.iter().find(|(name, ..)| *name == command) {
            self.substitute = Some(substitute());
            return Ok(format!("The next `stepi` goes {about}."));
        } else if let Some(text) = self.bookmark(word, rest.trim()) {
            return text;
        }
        let Some(answer) = self.session.ask_line(self.session.users_level(), command) else {
            let questions = QUESTIONS
                .iter()
                .filter(|own| own.0 != "when")
                .map(|(name, usage, about, _)| (format!("{name} {usage}"), *about));
            let others = FACTS.iter().map(|own| (own.0, own.1)).chain(MOVES.iter().map(|own| (own.0, own.1)));
            let all = questions.chain(others.map(|(name, about)| (name.to_owned(), about)));
            return Ok(all.map(|(name, about)| format!("monitor {name:18}{about}")).collect::<Vec<_>>().join("\n"));
        };
        let mut answer = answer?;
        if answer.position.is_some() {
            self.go_next_to(answer.position);
            answer.lines.extend((!steps).then(|| "The next `stepi` goes there.".into()));
        }
        Ok(answer.lines.join("\n"))
    }
}

impl MonitorCmd for Server<'_> {
    fn handle_monitor_cmd(&mut self, command: &[u8], mut output: ConsoleOutput) -> anyhow::Result<()> {
        let text = self
            .monitor(&String::from_utf8_lossy(command.trim_ascii()))
            .unwrap_or_else(|error| format!("retake: {error}"));
        if text.is_empty() {
            return Ok(());
        }
        // Debuggers take only so much in one packet.
        for chunk in (harmless(&text) + "\n").as_bytes().chunks(512) {
            output.write_raw(chunk);
            output.flush();
        }
        Ok(())
    }
}
