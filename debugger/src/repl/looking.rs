//! The commands that show the source and values.

use std::io::IsTerminal;
use std::ops::RangeInclusive;

use anyhow::{Context, ensure};
use retake_program::Variable;

use super::moving::number_or;
use super::stopping::locate;
use super::{Outcome, Repl, say};
use crate::expression::{Scope, Shape, Style, Ty, Value};
use crate::view::{Level, levels, sources_at};

const LISTED_LINES: u32 = 10;
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// `parse (text=0x602010 "a", length=1) at parse.c:12`
pub fn heading(scope: &Scope, level: &Level) -> String {
    let scope = Scope { level: Some(level.clone()), ..*scope };
    match (&level.source.function, level.source.place()) {
        (Some(function), Some(place)) => format!("{function} ({}) at {place}", scope.arguments()),
        _ => level.to_string(),
    }
}

fn show_lines(file: &str, lines: RangeInclusive<u32>, marked: Option<u32>) -> Outcome {
    let is_source =
        std::fs::metadata(file).is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_SOURCE_BYTES);
    ensure!(is_source, "the source file {file} is not on this machine");
    let text = String::from_utf8_lossy(&std::fs::read(file)?).into_owned();
    let shown: Vec<_> = (1..).zip(text.lines()).filter(|(number, _)| lines.contains(number)).collect();
    ensure!(!shown.is_empty(), "{file} has only {} lines", text.lines().count());
    shown.into_iter().for_each(|(number, line)| {
        say(format!("{}{number:<5} {line}", if Some(number) == marked { "> " } else { "  " }))
    });
    Ok(())
}

impl Repl {
    /// After a move: selects the user's innermost level, and shows it.
    pub(super) fn show_place(&mut self) -> Outcome {
        self.level = self.in_scope(|scope| {
            let own = levels(scope.tracee, scope.space).position(|level| level.frame.is_users()).unwrap_or(0);
            levels(scope.tracee, scope.space)
                .take(own.min(1))
                .for_each(|level| say(format!("In {level}, called from")));
            Ok(own)
        })?;
        self.show_level("")?;
        self.displays.clone().into_iter().for_each(|(number, text)| show_display(self, number, &text));
        Ok(())
    }

    pub(super) fn show_level(&mut self, label: &str) -> Outcome {
        self.listed = None;
        self.in_scope(|scope| {
            let Some(level) = &scope.level else { return Ok(()) };
            say(format!("{label}{}", heading(scope, level)));
            if let (Some(file), Some(line)) = (&level.source.file, level.source.line) {
                // `list` says why, if the source is missing.
                _ = show_lines(file, line..=line, Some(line));
            }
            Ok(())
        })
    }
}

pub fn list(repl: &mut Repl, place: &str) -> Outcome {
    let (here, named) = repl.in_scope(|scope| {
        let here = scope.level.as_ref().map(|level| level.source.clone()).unwrap_or_default();
        Ok((
            here.clone(),
            if place.is_empty() { here } else { sources_at(scope.space, locate(scope, place)?[0]).swap_remove(0) },
        ))
    })?;
    let around = || Some((named.file?, named.line?.saturating_sub(LISTED_LINES / 2).max(1)));
    let (file, first) =
        repl.listed.take().filter(|_| place.is_empty()).or_else(around).context("there is no source for this place")?;
    show_lines(
        &file,
        first..=first.saturating_add(LISTED_LINES - 1),
        here.line.filter(|_| here.file.as_ref() == Some(&file)),
    )?;
    (repl.listed, repl.repeat) = (Some((file, first.saturating_add(LISTED_LINES))), "list".into());
    Ok(())
}

pub fn listed_variables(scope: &Scope, parameters: bool) -> Vec<String> {
    let mut variables = scope.variables();
    variables.retain(|(variable, _)| variable.is_parameter == parameters && !variable.name.starts_with("__"));
    let line = |(variable, value): &(Variable, Value)| {
        format!("{} = {}", variable.name, scope.format_or_explain(value, Style::default()))
    };
    variables.iter().map(line).collect()
}

pub fn variables(repl: &mut Repl, parameters: bool) -> Outcome {
    let lines = repl.in_scope(|scope| Ok(listed_variables(scope, parameters)))?;
    if lines.is_empty() {
        say("There are none.");
    }
    lines.iter().for_each(say);
    Ok(())
}

/// What follows a leading slash, and the rest.
pub fn split_format(text: &str) -> (&str, &str) {
    text.strip_prefix('/')
        .map_or(("", text), |rest| rest.split_once(' ').map_or((rest, ""), |(format, rest)| (format, rest.trim())))
}

/// `text = value`, and the value.
fn printed(repl: &mut Repl, text: &str) -> anyhow::Result<(String, Value)> {
    let (format, text) = split_format(text);
    ensure!(
        format.len() <= 1 && Style::LETTERS.contains(format),
        "`/{format}` is no format; the letters are {}",
        Style::LETTERS
    );
    let text = if text.is_empty() { "$" } else { text };
    // errno is a macro, and so in no debug info.
    let value = repl.in_scope(|scope| scope.evaluate_text(text)).or_else(|error| {
        let errno = (text == "errno").then(|| repl.session.as_mut()?.errno()).flatten();
        errno.map(|errno| Value::computed(Ty::LONG, errno.into())).ok_or(error)
    })?;
    repl.in_scope(|scope| {
        let is_typed = matches!(value.ty.shape(), Shape::Pointer(target) if !target.is_byte()) && format.is_empty();
        let ty = if is_typed { format!("({}) ", value.ty) } else { String::new() };
        let shown = scope.format(&value, Style { letter: format.chars().next(), is_brief: false })?;
        Ok((format!("{text} = {ty}{shown}"), scope.kept(value)))
    })
}

pub fn print(repl: &mut Repl, text: &str) -> Outcome {
    let (line, value) = printed(repl, text)?;
    repl.history.push(value);
    let number = std::io::stdout().is_terminal().then(|| format!("${}: ", repl.history.len()));
    say(number.unwrap_or_default() + &line);
    Ok(())
}

/// One that has no meaning here is left out.
fn show_display(repl: &mut Repl, number: u64, text: &str) {
    printed(repl, text).into_iter().for_each(|(line, _)| say(format!("{number}: {line}")));
}

pub fn display(repl: &mut Repl, text: &str) -> Outcome {
    if text.is_empty() {
        repl.displays.clone().into_iter().for_each(|(number, text)| show_display(repl, number, &text));
        return Ok(());
    }
    let (line, _) = printed(repl, text)?;
    let number = repl.displays.last_key_value().map_or(1, |(last, _)| last + 1);
    repl.displays.insert(number, text.to_owned());
    say(format!("{number}: {line}"));
    Ok(())
}

pub fn undisplay(repl: &mut Repl, numbers: &str) -> Outcome {
    if numbers.is_empty() {
        repl.displays.clear();
    }
    numbers.split_whitespace().try_for_each(|word| {
        repl.displays.remove(&number_or(word, 0)?).map(drop).with_context(|| format!("there is no display {word}"))
    })
}

/// The type of an expression, or one that is named.
pub fn show_type(repl: &mut Repl, text: &str, spell: fn(&Ty) -> String) -> Outcome {
    let ty = repl.in_scope(|scope| {
        scope.evaluate_text(text).map(|value| value.ty).or_else(|error| scope.named_type(text).ok_or(error))
    })?;
    say(spell(&ty));
    Ok(())
}
