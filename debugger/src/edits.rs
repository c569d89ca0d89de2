//! Changes a session's edits, and runs the call again with them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use retake_contract::{Mutant, Slot, SlotKind, Steering};
use retake_log::{Bytes, Change, Edit, Elements, Log, ValuePath};
use retake_process::call::{Executor, Isolation, Limits, infer_model};
use retake_process::launch::Purpose;
use retake_replay::pause_at;
use serde_json::Value as Json;

use crate::Session;
use crate::expression::unescape;

fn without(log: &Log, switched_off: &HashSet<usize>) -> Log {
    let kept = log.edits.iter().enumerate().filter(|(index, _)| !switched_off.contains(index));
    Log { edits: kept.map(|(_, edit)| edit.clone()).collect(), ..log.clone() }
}

impl Session {
    /// The log as it now runs.
    pub(crate) fn effective_log(&self) -> Log {
        without(&self.log, &self.switched_off)
    }

    /// Nothing changes if the new edits do not fit.
    fn run_with(&mut self, log: Log, switched_off: HashSet<usize>) -> anyhow::Result<()> {
        (self.timeline, self.outcome) = self.timeline_of(&without(&log, &switched_off))?;
        (self.log, self.switched_off) = (log, switched_off);
        Ok(())
    }

    /// Edits are numbered from 1.
    pub(crate) fn switch_edit(&mut self, number: usize, is_on: bool) -> anyhow::Result<()> {
        ensure!((1..=self.log.edits.len()).contains(&number), "there is no edit {number}; `edits` lists them");
        let mut switched_off = self.switched_off.clone();
        _ = if is_on { switched_off.remove(&(number - 1)) } else { switched_off.insert(number - 1) };
        self.run_with(self.log.clone(), switched_off)
    }

    /// An edit that leaves the buffer as it is, and so names its lengths and ends. `None` if it has none.
    fn unchanged_buffer(&self, path: &ValuePath) -> anyhow::Result<Option<Edit>> {
        let (paused, _run) = pause_at(&self.log, &self.options, Purpose::Fuzz, &mut || true)?;
        let mut executor = Executor::new(paused.snapshot()?, Isolation::Fork);
        let limits = Limits::for_timeout(Duration::from_millis(self.log.timeout_ms), executor.snapshot.counts_blocks);
        let model = infer_model(&mut executor, &limits, &Steering::default(), false)?;
        let is_it = |slot: &Slot| slot.place.path == *path && matches!(slot.kind, SlotKind::Buffer(_));
        let Some(slot) = model.slots.iter().position(is_it) else { return Ok(None) };
        let mut mutant = Mutant::default();
        mutant.edit(&model, slot);
        Ok(model.edits(&mutant).pop().filter(|edit| !edit.with.is_empty()))
    }

    pub(crate) fn set_value(&mut self, path: &str, text: &str) -> anyhow::Result<()> {
        let mut log = self.log.clone();
        let mut switched_off = self.switched_off.clone();
        let path = ValuePath::parameter(path);
        let change = parse_change(text)?;
        if let Some(index) = log.edits.iter().position(|edit| edit.path == path) {
            switched_off.remove(&index);
            replace(&mut log.edits[index], change);
        } else if let Some(bound) = log.edits.iter_mut().flat_map(|edit| &mut edit.with).find(|edit| edit.path == path)
        {
            bound.breaks = Some(format!("{path} goes with its buffer"));
            bound.change = change;
        } else if matches!(change, Change::Replace { .. })
            && let Some(mut edit) = self.unchanged_buffer(&path)?
        {
            replace(&mut edit, change);
            log.edits.push(edit);
        } else {
            log.edits.push(Edit::new(path, change));
        }
        self.run_with(log, switched_off)
    }
}

fn number(text: &str) -> Json {
    let hex = text.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    hex.map(Json::from).or_else(|| text.parse().ok()).unwrap_or_else(|| text.into())
}

fn parse_change(text: &str) -> anyhow::Result<Change> {
    Ok(if let Some(inner) = text.strip_prefix('"') {
        let inner = inner.strip_suffix('"').context("the string has no closing quote")?;
        Change::Replace { data: Elements::Bytes(Bytes(unescape(inner))), zeros: 1 }
    } else if let Some(inner) = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        Change::Replace {
            data: Elements::Numbers(inner.split_terminator(',').map(|item| number(item.trim())).collect()),
            zeros: 0,
        }
    } else if text == "NULL" {
        Change::Point(None)
    } else {
        Change::Set(number(text))
    })
}

/// A buffer's lengths and ends follow its new size.
fn replace(edit: &mut Edit, change: Change) {
    let (Change::Fill(old) | Change::Replace { data: old, .. }, Change::Replace { data: new, .. }) =
        (&mut edit.change, &change)
    else {
        edit.with.clear();
        return edit.change = change;
    };
    let before = old.length() as u64;
    let after = new.length() as u64;
    let follow = |size: u64| match size.checked_div(before) {
        Some(unit @ 1..) if size.is_multiple_of(before) => after * unit,
        Some(0) => size.min(after),
        _ => size + after - before,
    };
    *old = new.clone();
    for bound in &mut edit.with {
        match &mut bound.change {
            Change::Set(length) => *length = follow(length.as_u64().unwrap_or(0)).into(),
            Change::Point(Some(end)) => end.bytes = follow(end.bytes.into()) as u32,
            _ => {}
        }
    }
}
