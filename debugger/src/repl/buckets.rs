//! The findings of an output folder: a list, their reports, and opening one.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use retake_replay::{Crash, logs_in};

use super::moving::number_or;
use super::{Outcome, Repl, say};

#[derive(Default)]
pub struct Buckets {
    /// Worst first.
    logs: Vec<(PathBuf, Option<Crash>)>,
    /// The one whose report was shown last, or that is open.
    current: Option<usize>,
}

impl Buckets {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let mut logs: Vec<_> = logs_in(path).into_iter().map(|log| (log.clone(), Crash::stored_beside(&log))).collect();
        ensure!(
            !logs.is_empty(),
            "{} has no findings; to debug a call that runs clean, name a log in its corpus",
            path.display()
        );
        logs.sort_by_key(|(_, crash)| std::cmp::Reverse(crash.as_ref().map(|crash| crash.report.rating().severity)));
        Ok(Self { logs, current: None })
    }

    pub fn only(&self) -> Option<&Path> {
        if let [(path, _)] = &self.logs[..] { Some(path) } else { None }
    }

    fn choose(&mut self, text: &str) -> anyhow::Result<usize> {
        ensure!(!self.logs.is_empty(), "this is one run, and no folder of findings");
        let index = match (text, self.current) {
            ("" | "next" | "previous" | "prev", None) => Some(0),
            ("", current) => current,
            ("next", Some(current)) => Some(current + 1),
            ("previous" | "prev", Some(current)) => current.checked_sub(1),
            _ => self
                .logs
                .iter()
                .position(|(path, _)| path.ends_with(text))
                .or_else(|| (number_or(text, 0).ok()? as usize).checked_sub(1)),
        };
        let index = index
            .filter(|&index| index < self.logs.len())
            .with_context(|| format!("the findings go from 1 to {}", self.logs.len()))?;
        Ok(*self.current.insert(index))
    }

    fn line(&self, index: usize) -> String {
        let (path, crash) = &self.logs[index];
        let about = crash
            .as_ref()
            .map(|crash| format!("{:21}{}  ", crash.report.rating().severity, crash.title()))
            .unwrap_or_default();
        format!("{:>3}  {about}{}", index + 1, path.file_name().unwrap_or_default().display())
    }
}

pub fn list(repl: &mut Repl, _: &str) -> Outcome {
    ensure!(!repl.buckets.logs.is_empty(), "this is one run, and no folder of findings");
    (0..repl.buckets.logs.len()).for_each(|index| say(repl.buckets.line(index)));
    say("`report next` pages through their reports, and `open N` debugs one.");
    Ok(())
}

pub fn report(repl: &mut Repl, text: &str) -> Outcome {
    if let (Some(session), "") = (&repl.session, text) {
        say(session.report());
        return Ok(());
    }
    let index = repl.buckets.choose(text)?;
    say(repl.buckets.line(index));
    say(repl.buckets.logs[index].1.as_ref().map_or("It has no stored report.", Crash::without_shadow_map));
    repl.repeat = "report next".into();
    Ok(())
}

pub fn open(repl: &mut Repl, text: &str) -> Outcome {
    let index = repl.buckets.choose(text)?;
    repl.start(&repl.buckets.logs[index].0.clone())
}
