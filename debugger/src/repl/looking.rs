//! The commands that show the stack, the source and values.

use std::ops::RangeInclusive;

use anyhow::{Context, ensure};

use super::moving::number_or;
use super::stopping::locate;
use super::{Outcome, Repl, say};
use crate::expression::{Scope, Shape, Style};
use crate::view::{Level, levels, sources_at};

const LISTED_LINES: u32 = 10;
const MAX_SOURCE_BYTES: u64 = 64 << 20;

/// `parse (text=0x602010 "a", length=1) at parse.c:12`
fn heading(scope: &Scope, level: &Level) -> String {
    let scope = Scope { level: Some(level.clone()), ..*scope };
    let parameters = scope.variables().into_iter().filter(|(variable, _)| variable.is_parameter);
    let shown = parameters.map(|(variable, value)| {
        format!("{}={}", variable.name, scope.format_or_explain(&value, Style { is_brief: true, letter: None }))
    });
    match (&level.source.function, level.source.place()) {
        (Some(function), Some(place)) => format!("{function} ({}) at {place}", shown.collect::<Vec<_>>().join(", ")),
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
        self.show_level("")
    }

    fn show_level(&mut self, label: &str) -> Outcome {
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

pub fn backtrace(repl: &mut Repl, count: &str) -> Outcome {
    let count = number_or(count, 64)? as usize;
    repl.in_scope(|scope| {
        for (number, level) in levels(scope.tracee, scope.space).enumerate().take(count.saturating_add(1)) {
            say(if number == count {
                "There are more; `backtrace N` shows N.".into()
            } else {
                format!("#{number:<2} {}", heading(scope, &level))
            });
        }
        Ok(())
    })
}

/// `sign` is 0 to select by number, else the way to go from the selected level.
pub fn select(repl: &mut Repl, text: &str, sign: i128) -> Outcome {
    let wanted = if sign == 0 {
        number_or(text, repl.level as u64)?.into()
    } else {
        repl.level as i128 + sign * i128::from(number_or(text, 1)?)
    };
    let exists = |level: &usize| {
        repl.in_scope(|scope| Ok(levels(scope.tracee, scope.space).nth(*level).is_some())).unwrap_or(false)
    };
    repl.level =
        usize::try_from(wanted).ok().filter(exists).with_context(|| format!("the stack has no level {wanted}"))?;
    repl.show_level(&format!("#{:<2} ", repl.level))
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

pub fn variables(repl: &mut Repl, parameters: bool) -> Outcome {
    repl.in_scope(|scope| {
        let mut variables = scope.variables();
        variables.retain(|(variable, _)| variable.is_parameter == parameters && !variable.name.starts_with("__"));
        if variables.is_empty() {
            say("There are none.");
        }
        variables.iter().for_each(|(variable, value)| {
            say(format!("{} = {}", variable.name, scope.format_or_explain(value, Style::default())))
        });
        Ok(())
    })
}

/// What follows a leading slash, and the rest.
pub fn split_format(text: &str) -> (&str, &str) {
    text.strip_prefix('/')
        .map_or(("", text), |rest| rest.split_once(' ').map_or((rest, ""), |(format, rest)| (format, rest.trim())))
}

pub fn print(repl: &mut Repl, text: &str) -> Outcome {
    let (format, text) = split_format(text);
    ensure!(
        format.len() <= 1 && Style::LETTERS.contains(format),
        "`/{format}` is no format; the letters are {}",
        Style::LETTERS
    );
    let shown = repl.in_scope(|scope| {
        let value = scope.evaluate_text(text)?;
        let is_typed = matches!(value.ty.shape(), Shape::Pointer(target) if !target.is_byte()) && format.is_empty();
        let ty = if is_typed { format!("({}) ", value.ty) } else { String::new() };
        Ok(ty + &scope.format(&value, Style { letter: format.chars().next(), is_brief: false })?)
    });
    // errno is a macro, and so in no debug info.
    let shown = shown.or_else(|error| {
        repl.session()?.errno().filter(|_| text == "errno").map(|errno| errno.to_string()).ok_or(error)
    })?;
    say(format!("{text} = {shown}"));
    Ok(())
}

pub fn whatis(repl: &mut Repl, text: &str) -> Outcome {
    repl.in_scope(|scope| scope.evaluate_text(text).map(|value| say(value.ty.to_string())))
}
