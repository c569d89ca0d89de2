//! The commands for breakpoints and watchpoints.

use anyhow::{Context, ensure};
use retake_trace::step::WatchKind;

use super::moving::number_or;
use super::{Outcome, Repl, say};
use crate::expression::Scope;
use crate::points::{Point, Trigger, function_addresses, line_addresses};

/// The addresses of `FUNCTION`, `FILE:LINE`, `LINE`, `*ADDRESS`, or of nothing, which means here.
pub fn locate(scope: &Scope, place: &str) -> anyhow::Result<Vec<u64>> {
    let level = || scope.level.as_ref().context("name a function, or a file and a line");
    if let Some(address) = place.strip_prefix('*') {
        return Ok(vec![scope.number(&scope.evaluate_text(address)?)? as u64]);
    }
    match (place.rsplit_once(':'), place.parse()) {
        _ if place.is_empty() => Ok(vec![level()?.frame.program_counter()]),
        (Some((file, line)), _) => line_addresses(scope.space, file, number_or(line, 1)?.try_into()?),
        (None, Ok(line)) => {
            line_addresses(scope.space, level()?.source.file.as_ref().context("name the file too")?, line)
        }
        (None, Err(_)) => function_addresses(scope.space, place),
    }
}

/// The place or the expression, and the condition.
fn split_condition(text: &str) -> (&str, &str) {
    let parts = text.strip_prefix("if ").map(|condition| ("", condition)).or_else(|| text.split_once(" if "));
    parts.map_or((text, ""), |(place, condition)| (place.trim(), condition.trim()))
}

pub fn set_breakpoint(repl: &mut Repl, text: &str, is_temporary: bool) -> Outcome {
    let (place, condition) = split_condition(text);
    let point = repl.in_scope(|scope| {
        let mut point = Point { is_temporary, ..Point::at(scope.space, locate(scope, place)?) };
        point.set_condition(scope, condition).map(|()| point)
    })?;
    let text = point.to_string();
    say(format!("Breakpoint {} in {text}", repl.session()?.points.add(point)));
    Ok(())
}

pub fn watch(repl: &mut Repl, text: &str, kind: WatchKind) -> Outcome {
    let (text, condition) = split_condition(text.trim_start_matches("-location ").trim_start_matches("-l "));
    let (point, address) = repl.in_scope(|scope| {
        let value = scope.evaluate_text(text)?;
        let mut point = Point::on(text, value.clone(), kind)?;
        point.set_condition(scope, condition)?;
        Ok((point, value.address()?))
    })?;
    say(format!("Watchpoint {} on {text}, at {address:#x}", repl.session()?.points.add(point)));
    Ok(())
}

/// Those that the words name, or with no words all.
fn numbers(repl: &mut Repl, words: &str) -> anyhow::Result<Vec<u32>> {
    let points = &repl.session()?.points.by_number;
    let number = |word: &str| {
        word.parse()
            .ok()
            .filter(|number| points.contains_key(number))
            .with_context(|| format!("there is no breakpoint `{word}`"))
    };
    if words.is_empty() { Ok(points.keys().copied().collect()) } else { words.split_whitespace().map(number).collect() }
}

pub fn delete(repl: &mut Repl, words: &str) -> Outcome {
    let numbers = numbers(repl, words)?;
    repl.session()?.points.by_number.retain(|number, _| !numbers.contains(number));
    Ok(())
}

pub fn enable(repl: &mut Repl, words: &str, is_enabled: bool) -> Outcome {
    let numbers = numbers(repl, words)?;
    let points = repl.session()?.points.by_number.iter_mut();
    points.filter(|(number, _)| numbers.contains(number)).for_each(|(_, point)| point.is_enabled = is_enabled);
    Ok(())
}

pub fn set_condition(repl: &mut Repl, text: &str) -> Outcome {
    let (word, condition) = text.split_once(' ').unwrap_or((text, ""));
    ensure!(!word.is_empty(), "give a breakpoint's number, and a condition");
    let number = numbers(repl, word)?[0];
    let mut point = repl.session()?.points.by_number.remove(&number).context("it has gone")?;
    let outcome = repl.in_scope(|scope| point.set_condition(scope, condition.trim()));
    repl.session()?.points.by_number.insert(number, point);
    outcome
}

pub fn list(repl: &mut Repl, _: &str) -> Outcome {
    let points = &repl.session()?.points.by_number;
    if points.is_empty() {
        say("There are no breakpoints or watchpoints.");
    }
    for (number, point) in points {
        let kind = match point.trigger {
            Trigger::Code(_) if point.is_temporary => "tbreak",
            Trigger::Code(_) => "break",
            Trigger::Memory(..) => "watch",
        };
        say(format!("{number:<3} {kind} {point}{}", if point.is_enabled { "" } else { " (disabled)" }));
    }
    Ok(())
}
