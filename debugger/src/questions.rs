//! What the REPL, gdb's `monitor` and an editor's console can all ask.

use anyhow::{Context, bail, ensure};
use retake_program::Storage;

use crate::Session;
use crate::explain::Step;
use crate::machine_code::{Holder, instruction_at, value_inputs};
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
    ("why", "[EXPR | N]", "explain the crash or EXPR, and go back one step of that; N chooses a step", why),
    (
        "diverge",
        "",
        "to the first branch that leads to the crash, and that the unedited call takes differently",
        diverge,
    ),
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
        Some(found) if found.is_harmless => Answer::of(
            format!(
                "No branch leads to the crash: the paths part at position {}, but meet again. `why` follows the bad value.",
                found.position
            ),
            None,
        ),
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

/// Goes to a step of the chain, and shows it.
fn walk_to(session: &mut Session, chain: Vec<Step>, index: usize) -> anyhow::Result<Answer> {
    let step = chain
        .get(index)
        .with_context(|| format!("the chain has {} steps; `why EXPRESSION` follows another value", chain.len()))?;
    let answer = Answer::of(step.line(index + 1), step.position);
    session.last_why = Some((chain, index));
    Ok(answer)
}

pub fn why(session: &mut Session, level: usize, text: &str) -> anyhow::Result<Answer> {
    let is_there = |(chain, index): &(Vec<Step>, usize)| chain[*index].position.is_none_or(|own| own == session.when());
    let (mut lines, chain) = match (text.parse::<usize>(), session.last_why.clone()) {
        (Ok(number), Some((chain, _))) => return walk_to(session, chain, number.wrapping_sub(1)),
        (_, Some(last)) if text.is_empty() && is_there(&last) => return walk_to(session, last.0, last.1 + 1),
        (Err(_), _) if !text.is_empty() => (Vec::new(), origin_of(session, level, text)?),
        (number, _) => {
            let explanation = session.explain()?;
            if let Ok(number) = number {
                return walk_to(session, explanation.chain, number.wrapping_sub(1));
            }
            (explanation.lines(), explanation.chain)
        }
    };
    if lines.is_empty() {
        lines.extend(chain.iter().zip(1..).map(|(step, number)| step.line(number)));
    }
    let position = chain.first().and_then(|step| step.position);
    session.last_why = (!chain.is_empty()).then_some((chain, 0));
    Ok(Answer { lines, position })
}

/// The last write of a variable, then how what was written came about.
fn origin_of(session: &mut Session, level: usize, text: &str) -> anyhow::Result<Vec<Step>> {
    let mut chain = match holder_of(session, level, text)? {
        holder @ Holder::Memory { address, length } if session.last_write(address, length)? => {
            let (tracee, position) = (session.timeline.tracee(), session.timeline.position());
            let at = tracee.registers.rip;
            let inputs =
                instruction_at(tracee, at).map(|found| value_inputs(&found, tracee.registers)).unwrap_or_default();
            let earlier = session.origin_of(&inputs, at)?;
            session.timeline.seek(position)?;
            [vec![session.write_here(holder, Some(text))?], earlier].concat()
        }
        Holder::Memory { .. } => Vec::new(),
        holder => session.origin_of(&[holder], 0)?,
    };
    chain.dedup_by_key(|step| step.position);
    ensure!(!chain.is_empty(), "`{text}` has not changed since the history began");
    Ok(chain)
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
