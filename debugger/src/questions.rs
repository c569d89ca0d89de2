//! What the REPL, gdb's `monitor` and an editor's console can all ask.

use anyhow::{Context, bail, ensure};
use retake_program::Storage;

use crate::Session;
use crate::machine_code::Holder;
use crate::queries::{MOST_ROWS, Row};

/// What to print, and where the session should then go.
#[derive(Default)]
pub struct Answer {
    pub lines: Vec<String>,
    pub position: Option<i64>,
}

/// It gets the selected level of the stack, and the rest of the line.
pub type Question = fn(&mut Session, usize, &str) -> anyhow::Result<Answer>;

/// Each with its usage and its help.
pub const QUESTIONS: [(&str, &str, &str, Question); 6] = [
    ("why", "[EXPR]", "back to where the crash's bad value, or EXPR, was made", why),
    ("diverge", "", "to the first branch that the unedited call takes differently", diverge),
    ("writes", "EXPR", "every write to it, with positions", writes),
    ("calls", "FUNCTION", "every call of it, with arguments, results and positions", calls),
    ("goto", "POSITION", "to a position", go_to),
    ("when", "", "the position, in instructions", when),
];

impl Answer {
    fn of(line: String, position: Option<i64>) -> Self {
        Self { lines: vec![line], position }
    }
}

impl Session {
    /// Leaves the session where it was.
    pub(crate) fn ask(&mut self, question: Question, level: usize, text: &str) -> anyhow::Result<Answer> {
        let (before, thread) = (self.when(), self.timeline.tracee().thread);
        let answer = question(self, level, text.trim());
        if self.when() != before {
            self.go_to(before)?;
            self.timeline.show_thread(thread)?;
        }
        answer
    }

    /// `None` if the line starts with no question's name.
    pub(crate) fn ask_line(&mut self, level: usize, line: &str) -> Option<anyhow::Result<Answer>> {
        let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
        let (.., question) = QUESTIONS.iter().find(|(name, ..)| *name == word)?;
        Some(self.ask(*question, level, rest))
    }
}

pub fn when(session: &mut Session, _: usize, _: &str) -> anyhow::Result<Answer> {
    Ok(Answer::of(format!("Position {} of {}", session.when(), session.last_part().length()), None))
}

pub fn go_to(session: &mut Session, _: usize, text: &str) -> anyhow::Result<Answer> {
    let length = session.last_part().length() as i64;
    let position = if text == "end" { Some(length) } else { text.parse().ok() };
    let position = position.filter(|&position| position <= length && (position >= 0 || !session.is_whole()));
    Ok(Answer {
        lines: Vec::new(),
        position: Some(position.with_context(|| format!("give a position from 0 to {length}"))?),
    })
}

fn listed(rows: Vec<Row>, noun: &str) -> Answer {
    let end = match rows.len() {
        0 => format!("There is no {noun}."),
        MOST_ROWS => format!("These are the first {MOST_ROWS}; a breakpoint with a condition finds a later one."),
        1 => format!("1 {noun}; `goto POSITION` goes to it."),
        count => format!("{count} {noun}s; `goto POSITION` goes to one."),
    };
    let lines = rows.into_iter().map(|row| format!("{:>12}  {}", row.position, row.text));
    Answer { lines: lines.chain([end]).collect(), position: None }
}

pub fn writes(session: &mut Session, level: usize, text: &str) -> anyhow::Result<Answer> {
    let value = session.in_scope(level, |scope| scope.evaluate_text(text))?;
    Ok(listed(session.writes(text, &value)?, "write"))
}

pub fn calls(session: &mut Session, _: usize, name: &str) -> anyhow::Result<Answer> {
    ensure!(!name.is_empty(), "name a function");
    Ok(listed(session.calls(name)?, "call"))
}

pub fn diverge(session: &mut Session, _: usize, _: &str) -> anyhow::Result<Answer> {
    Ok(match session.diverge()? {
        Some(found) => Answer::of(
            format!(
                "The paths part at position {}: the edited call {}, the original {}.",
                found.position, found.edited, found.original
            ),
            Some(found.position as i64),
        ),
        None => Answer::of(
            format!("The edited call takes the same branches as the original until it {}.", session.ending()),
            None,
        ),
    })
}

pub fn why(session: &mut Session, level: usize, text: &str) -> anyhow::Result<Answer> {
    let holder = (!text.is_empty()).then(|| holder_of(session, level, text)).transpose()?;
    let mut lines = Vec::new();
    let clues = match (holder, session.last_why.filter(|&(position, _)| position == session.when())) {
        (Some(holder), _) => session.why_value(holder, text)?,
        (None, Some((_, Some(earlier)))) => {
            session.last_why = Some((earlier, None));
            return Ok(Answer { lines, position: Some(earlier) });
        }
        (None, Some(_)) => session.why_next_instruction()?,
        (None, None) => {
            session.why_crash().inspect(|_| lines.push(format!("The {} {}.", session.subject(), session.ending())))?
        }
    };
    if clues.is_empty() {
        lines.push("The value comes from constants and the stack's own address; try `why EXPRESSION`.".into());
    }
    for clue in &clues {
        lines.push(format!(
            "  {}{}",
            clue.text,
            clue.position.map(|position| format!(" (position {position})")).unwrap_or_default()
        ));
    }
    let position = clues.first().and_then(|clue| clue.position);
    if let Some(position) = position {
        let is_lifetime = clues[0].text.starts_with("the memory at");
        session.last_why = Some((position, clues.get(1).and_then(|clue| clue.position).filter(|_| is_lifetime)));
    }
    Ok(Answer { lines, position })
}

fn holder_of(session: &Session, level: usize, text: &str) -> anyhow::Result<Holder> {
    let value = session.in_scope(level, |scope| scope.evaluate_text(text))?;
    match value.storage {
        Storage::Register(number @ 0..16) => Ok(Holder::Register(number.into())),
        Storage::Register(_) | Storage::Bytes(_) => {
            bail!("`{text}` is not stored anywhere that `why` can follow; name a variable, or build with -O0")
        }
        _ => Ok(Holder::Memory { address: value.address()?, length: value.ty.size().context("its size is unknown")? }),
    }
}
