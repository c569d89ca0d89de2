//! The commands for breakpoints and watchpoints.

use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use retake_program::Storage;
use retake_trace::step::{Watch, WatchKind};

use super::moving::number_or;
use super::{Outcome, Repl, say};
use crate::expression::{Scope, Style};
use crate::points::{Point, Trigger, function_addresses, line_addresses};
use crate::view::sources_at;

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

pub fn set_breakpoint(repl: &mut Repl, text: &str) -> Outcome {
    let spaced = format!(" {text}");
    let (place, condition) =
        spaced.split_once(" if ").map_or((text, None), |(place, condition)| (place.trim(), Some(condition)));
    let point = repl.in_scope(|scope| {
        let addresses = locate(scope, place)?;
        let source = sources_at(scope.space, addresses[0]).swap_remove(0);
        let parts = [source.function.clone(), Some(source.place().unwrap_or_else(|| format!("{:#x}", addresses[0])))];
        let text = parts.into_iter().flatten().collect::<Vec<_>>().join(" at ")
            + &condition.map(|text| format!(" if {text}")).unwrap_or_default();
        Ok(Point {
            text,
            trigger: Trigger::Code { addresses, condition: condition.map(|text| scope.parse(text)).transpose()? },
        })
    })?;
    let text = point.text.clone();
    say(format!("Breakpoint {} in {text}", repl.session()?.points.add(point)?));
    Ok(())
}

/// It stays on the memory that the expression names now, like gdb's `watch -l`.
pub fn watch(repl: &mut Repl, text: &str, kind: WatchKind) -> Outcome {
    let text = text.trim_start_matches("-location ").trim_start_matches("-l ");
    let value = repl.in_scope(|scope| scope.evaluate_text(text))?;
    if matches!(value.storage, Storage::Register(_)) {
        bail!("`{text}` is in a register here; `why {text}` finds its last write, and -O0 keeps it in memory");
    }
    let bytes = value.bits.map(|bits| u64::from(bits.shift + bits.width).div_ceil(8));
    let watch =
        Watch { address: value.address()?, length: bytes.or(value.ty.size()).context("its size is unknown")?, kind };
    let show = Rc::new(move |tracee: &_, space: &_| {
        Scope { tracee, space, level: None }.format_or_explain(&value, Style::default())
    });
    let number =
        repl.session()?.points.add(Point { text: text.to_owned(), trigger: Trigger::Memory { watch, show } })?;
    say(format!("Watchpoint {number} on {text}, at {:#x}", watch.address));
    Ok(())
}

pub fn delete(repl: &mut Repl, numbers: &str) -> Outcome {
    let points = &mut repl.session()?.points.by_number;
    if numbers.is_empty() {
        points.clear();
    }
    for word in numbers.split_whitespace() {
        ensure!(word.parse().is_ok_and(|number| points.remove(&number).is_some()), "there is no breakpoint `{word}`");
    }
    Ok(())
}

pub fn list(repl: &mut Repl, _: &str) -> Outcome {
    let points = &repl.session()?.points.by_number;
    if points.is_empty() {
        say("There are no breakpoints or watchpoints.");
    }
    for (number, point) in points {
        let kind = if matches!(point.trigger, Trigger::Code { .. }) { "break" } else { "watch" };
        say(format!("{number:<3} {kind} {}", point.text));
    }
    Ok(())
}
