//! Changes a session's edits, and runs the call again with them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use retake_contract::observed::Knowledge;
use retake_contract::{Inference, Model, Mutant, SlotKind, Steering, infer};
use retake_log::{Bytes, Change, Edit, Elements, Log, Stream, StreamEdit, ValueEdit, ValuePath};
use retake_process::call::{Executor, Experiments, Isolation, Limits, Snapshot};
use retake_process::launch::Purpose;
use retake_replay::{Recorded, pause_at};
use serde_json::Value as Json;

use crate::Session;
use crate::expression::unescape;

pub(crate) fn without(log: &Log, switched_off: &HashSet<usize>) -> Log {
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
        ensure!(!self.is_whole(), "a whole run has no edits");
        let recorded = self.run_of(&without(&log, &switched_off))?;
        self.adopt(recorded, log, switched_off);
        Ok(())
    }

    /// Goes on with the run of another log.
    pub(crate) fn adopt(
        &mut self,
        Recorded { timeline, outcome, notices, .. }: Recorded,
        log: Log,
        switched_off: HashSet<usize>,
    ) {
        self.enter_call();
        (self.timeline, self.outcome, self.notices, self.last_why) = (timeline, outcome, notices, None);
        (self.log, self.switched_off) = (log, switched_off);
    }

    /// Edits are numbered from 1.
    pub(crate) fn switch_edit(&mut self, number: usize, is_on: bool) -> anyhow::Result<()> {
        ensure!((1..=self.log.edits.len()).contains(&number), "there is no edit {number}; `edits` lists them");
        let mut switched_off = self.switched_off.clone();
        _ = if is_on { switched_off.remove(&(number - 1)) } else { switched_off.insert(number - 1) };
        self.run_with(self.log.clone(), switched_off)
    }

    /// What can be changed in the call, worked out afresh by experiments.
    pub(crate) fn model(&self) -> anyhow::Result<Model> {
        ensure!(!self.is_whole(), "a whole run has no edits");
        if let Some(input) = self.log.input() {
            return Ok(Model::of_input(input.len()));
        }
        let paused = pause_at(&self.log, &self.options, Purpose::Fuzz, &mut || true)?;
        let mut executor = Executor::new(Snapshot::take_alone(&paused.call)?, Isolation::Fork);
        let limits = Limits::for_timeout(Duration::from_millis(self.log.timeout_ms), executor.snapshot.counts_blocks);
        let (graph, steering) = (&executor.snapshot.read_arguments(false), &Steering::default());
        let inference = Inference { graph, own_call: None, read_descriptors: &[], steering, break_contracts: false };
        let mut model = infer(
            &inference,
            &mut Knowledge::default(),
            &mut Experiments::new(&mut executor, limits, limits.blocks, &mut || true),
        )
        .map_err(anyhow::Error::msg)?;
        let edited = self.log.stream_edits().map(|edit| (edit.stream.clone(), edit.data.0.clone()));
        let mut streams: Vec<_> = edited.collect();
        if streams.is_empty() {
            let paths = executor.job().arena.note_paths(|| {
                executor.store(0, &model, &Mutant::default());
                executor.run(0..1, &limits, &mut || true).map(drop)
            })?;
            executor.snapshot.pin_files(paths.iter().map(|path| &**path))?;
            streams.extend(executor.find_streams(&limits, None)?.into_iter().map(|read| (read.stream, read.contents)));
        }
        streams.into_iter().for_each(|(stream, contents)| model.add_stream(stream, contents, 0));
        Ok(model)
    }

    /// The log with these edits, each in the place of any that is about the same value, and those that stay off.
    pub(crate) fn with_more(&self, edits: impl IntoIterator<Item = Edit>) -> (Log, HashSet<usize>) {
        let (mut log, mut switched_off) = (self.log.clone(), self.switched_off.clone());
        for mut edit in edits {
            let is_of_same = |other: &Edit| match (other, &edit) {
                (Edit::Stream(other), Edit::Stream(new)) => other.stream == new.stream,
                (Edit::Value(other), Edit::Value(new)) => other.path == new.path,
                _ => false,
            };
            let Some(index) = log.edits.iter().position(is_of_same) else {
                log.edits.push(edit);
                continue;
            };
            if let (Edit::Value(new), Edit::Value(old)) = (&mut edit, &log.edits[index]) {
                new.was.clone_from(&old.was);
            }
            switched_off.remove(&index);
            log.edits[index] = edit;
        }
        (log, switched_off)
    }

    /// The edit that gives a buffer these contents, with all that must change with it. `None` if the path is no buffer.
    fn buffer_edit(&self, path: &ValuePath, data: &Elements) -> anyhow::Result<Option<ValueEdit>> {
        let model = self.model()?;
        let found = model.slots.iter().enumerate().find_map(|(index, slot)| match &slot.kind {
            SlotKind::Buffer(buffer) if slot.place.path == *path => {
                Some((index, buffer, data.encode(&buffer.element)?))
            }
            _ => None,
        });
        let Some((slot, buffer, bytes)) = found else { return Ok(None) };
        let count = data.length();
        ensure!(
            !buffer.in_place || count <= buffer.bounds.max,
            "`{path}` has room for only {} elements",
            buffer.bounds.max
        );
        let mut mutant = Mutant::default();
        mutant.edit(&model, slot).bytes = bytes;
        let mut edit = model.edits(&mutant).pop().and_then(|edit| edit.value().cloned());
        if let Some(edit) = edit.as_mut().filter(|_| count < buffer.bounds.min) {
            edit.breaks = Some(format!("{path} has at least {} elements", buffer.bounds.min));
        }
        Ok(edit)
    }

    pub(crate) fn set_value(&mut self, path: &str, text: &str) -> anyhow::Result<()> {
        let mut log = self.log.clone();
        let path = ValuePath::parameter(path);
        let change = parse_change(text)?;
        let stream = log
            .stream_edits()
            .map(|edit| edit.stream.clone())
            .chain(log.input().map(|_| Stream::Input))
            .find(|stream| stream.to_string() == path.as_str());
        let edit = match (&change, stream) {
            (Change::Replace { data: Elements::Bytes(data), .. }, Some(stream)) => {
                Edit::Stream(StreamEdit { stream, data: data.clone() })
            }
            (Change::Replace { data, .. }, None) if let Some(edit) = self.buffer_edit(&path, data)? => {
                Edit::Value(edit)
            }
            _ => Edit::Value(ValueEdit::new(path.clone(), change.clone())),
        };
        let mut bounds = log
            .edits
            .iter_mut()
            .filter_map(|edit| if let Edit::Value(edit) = edit { Some(&mut edit.with) } else { None })
            .flatten();
        let Some(bound) = bounds.find(|bound| bound.path == path) else {
            let (log, switched_off) = self.with_more([edit]);
            return self.run_with(log, switched_off);
        };
        bound.breaks = Some(format!("{path} goes with its buffer"));
        bound.change = change;
        self.run_with(log, self.switched_off.clone())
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
