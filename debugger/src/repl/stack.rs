//! The commands that show and select threads and the levels of their stacks.

use anyhow::{Context, ensure};

use super::looking::{heading, listed_variables};
use super::moving::number_or;
use super::{Outcome, Repl, say};
use crate::expression::Scope;
use crate::view::{Level, levels};

const MOST_LEVELS: usize = 1 << 20;

/// If the levels start with a cycle that goes round many times: its length, and how often it does.
fn cycle(levels: &[Level]) -> Option<(usize, usize)> {
    const LONGEST: usize = 24;
    const FEWEST_TURNS: usize = 6;
    let is_same =
        |(left, right): &(&Level, &Level)| left.frame.address == right.frame.address && left.source == right.source;
    (1..=LONGEST.min(levels.len())).find_map(|length| {
        let turns = 1 + levels.iter().zip(&levels[length..]).take_while(is_same).count() / length;
        (turns >= FEWEST_TURNS).then_some((length, turns))
    })
}

/// With no count, a deep recursion shows only its first and last turns.
pub fn backtrace(repl: &mut Repl, text: &str) -> Outcome {
    let is_full = |word: &&str| matches!(*word, "full" | "-full");
    let (full, count): (Vec<_>, Vec<_>) = text.split_whitespace().partition(is_full);
    let (folds, count) = (count.is_empty(), number_or(&count.join(" "), 64)? as usize);
    repl.in_scope(|scope| {
        let most = if folds { MOST_LEVELS } else { count.saturating_add(1) };
        let all: Vec<_> = levels(scope.tracee, scope.space).take(most).collect();
        let (mut number, mut fold) = (0, 0..0);
        for _ in 0..count {
            if folds
                && number >= fold.end
                && let Some((length, turns)) = cycle(&all[number..])
            {
                fold = number + length..number + length * (turns - 1);
            }
            if fold.contains(&number) {
                say(format!("    #{} to #{} repeat the levels above; `backtrace N` shows N", fold.start, fold.end - 1));
                number = fold.end;
            }
            let Some(level) = all.get(number) else { return Ok(()) };
            say(format!("#{number:<2} {}", heading(scope, level)));
            if !full.is_empty() {
                let scope = Scope { level: Some(level.clone()), ..*scope };
                listed_variables(&scope, false).iter().for_each(|line| say(format!("        {line}")));
            }
            number += 1;
        }
        if number < all.len() {
            say("There are more; `backtrace N` shows N.");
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

/// Runs `look` with each thread selected in turn.
fn for_each_thread(repl: &mut Repl, mut look: impl FnMut(&mut Repl, u32) -> Outcome) -> Outcome {
    let tracee = repl.session()?.timeline.tracee();
    let (selected, all) = (tracee.thread, tracee.threads());
    let level = repl.level;
    let outcome = all.into_iter().try_for_each(|thread| {
        if !repl.session()?.timeline.show_thread(thread)? {
            return Ok(());
        }
        repl.level = repl.session()?.users_level();
        look(repl, thread)
    });
    repl.session()?.timeline.show_thread(selected)?;
    repl.level = level;
    outcome
}

pub fn threads(repl: &mut Repl, _: &str) -> Outcome {
    let timeline = &repl.session()?.timeline;
    let (selected, running) = (timeline.tracee().thread, timeline.running_thread());
    for_each_thread(repl, |repl, thread| {
        let place =
            repl.in_scope(|scope| Ok(scope.level.as_ref().map(|level| heading(scope, level))))?.unwrap_or_default();
        let (mark, note) =
            (if thread == selected { '*' } else { ' ' }, if thread == running { " (running)" } else { "" });
        say(format!("{mark} {thread:<3} {place}{note}"));
        Ok(())
    })
}

pub fn thread(repl: &mut Repl, text: &str) -> Outcome {
    if let Some(command) = text.strip_prefix("apply all ") {
        ensure!(!super::commands::moves(command), "a move cannot be applied to all threads");
        return for_each_thread(repl, |repl, thread| {
            say(format!("Thread {thread}"));
            super::commands::execute(repl, command.trim())
        });
    }
    let timeline = &mut repl.session()?.timeline;
    let wanted = u32::try_from(number_or(text, timeline.tracee().thread.into())?).unwrap_or(0);
    ensure!(timeline.show_thread(wanted)?, "there is no thread {text} here; `threads` lists them");
    say(format!("Thread {wanted}"));
    repl.show_place()
}
