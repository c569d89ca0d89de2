//! Names the arguments, and the bytes of buffers and files, that a bad value is made from.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use retake_log::Log;
use retake_trace::flow::{Flow, Origin, Source};

use crate::Session;
use crate::expression::Shape;
use crate::machine_code::Holder;

/// A byte further from every pointer is taken to belong to none of them.
const LARGEST_BUFFER: u64 = 1 << 20;

const MOST_BYTES: usize = 4096;

/// A number that has come from outside, or a run of bytes.
pub struct Input {
    /// A variable, an argument of the program, or a descriptor.
    pub name: String,
    /// `None` for a number.
    pub offsets: Option<Range<u64>>,
    /// Whether the log has changed it.
    pub is_edited: bool,
}

/// One byte or number of the input.
pub struct Arrival {
    name: String,
    offset: Option<u64>,
    /// The first at which the program has it.
    pub position: u64,
    /// Where it has it then.
    pub holder: Holder,
}

impl Session {
    /// The parameters that are pointers, and those that their structs hold, each with its value.
    fn buffers(&self) -> Vec<(String, u64)> {
        self.in_scope(0, |scope| {
            let mut all: Vec<_> = scope.variables().into_iter().filter(|(own, _)| own.is_parameter).map(|(own, value)| (own.name, value)).collect();
            for (name, value) in all.clone() {
                let members = scope.element(&value, 0).map(|target| scope.members(&target, 0)).unwrap_or_default();
                all.extend(members.into_iter().map(|(member, part)| (format!("{name}->{member}"), part)));
            }
            let is_buffer = |value: &crate::expression::Value| matches!(value.ty.shape(), Shape::Pointer(target) if !matches!(target.shape(), Shape::Record(_)));
            all.into_iter().filter(|(_, value)| is_buffer(value)).filter_map(|(name, value)| Some((name, scope.number(&value).ok()? as u64))).collect()
        })
    }

    /// The name and the address of each argument of a whole program, at its first instruction.
    fn program_arguments(&self) -> Vec<(String, Range<u64>)> {
        const MOST: u64 = 1024;
        let (memory, stack) = (self.timeline.tracee().memory(), self.timeline.tracee().registers.rsp);
        let text = |number: u64| {
            let start = memory.word(stack + 8 + 8 * number)?;
            Some((format!("argv[{number}]"), start..start + memory.string(start, MOST_BYTES).len() as u64))
        };
        (1..memory.word(stack).unwrap_or(0).min(MOST)).filter_map(text).collect()
    }

    /// Those of some sources that are input, in the same order.
    pub(super) fn arrivals(&mut self, flow: &Flow, sources: &[Source]) -> anyhow::Result<Vec<Arrival>> {
        let has_parameters = flow.start == 0 && !self.is_whole() && !self.is_before_call();
        let sources = &sources[..sources.len().min(MOST_BYTES)];
        let files = self.file_names(flow, sources)?;
        self.timeline.seek(0)?;
        let pointers = if has_parameters { self.buffers() } else { Vec::new() };
        let mut buffers: Vec<_> =
            pointers.iter().map(|(name, start)| (name.clone(), *start..start.saturating_add(LARGEST_BUFFER))).collect();
        if self.is_whole() {
            buffers = self.program_arguments();
        }
        let arrival = |source: &Source| {
            let (mut position, mut holder) = (flow.start, Holder::Memory { address: source.offset, length: 1 });
            let in_buffer = || {
                let around = buffers.iter().filter(|(_, range)| range.contains(&source.offset));
                let (name, range) = around.max_by_key(|(_, range)| range.start)?;
                Some((name.clone(), Some(source.offset - range.start)))
            };
            // The address of a buffer is no input.
            let variable = |holder| {
                let name = has_parameters.then(|| self.name_of(holder))??;
                Some((pointers.iter().all(|(pointer, _)| *pointer != name)).then_some((name, None)))
            };
            let (name, offset) = match source.origin {
                Origin::Descriptor(number) => {
                    let (delivered, address) = flow.delivery(*source)?;
                    (position, holder) = (delivered, Holder::Memory { address, length: 1 });
                    (files[&number].clone(), Some(source.offset))
                }
                Origin::Register => {
                    holder = Holder::Register(source.offset as usize);
                    variable(holder)??
                }
                Origin::Memory => match variable(holder) {
                    Some(Some((name, _))) if name.ends_with("[0]") => in_buffer()?,
                    Some(found) => found?,
                    None => in_buffer()?,
                },
            };
            Some(Arrival { name, offset, position, holder })
        };
        Ok(sources.iter().filter_map(arrival).collect())
    }

    /// The path that each descriptor among the sources was opened by.
    fn file_names(&mut self, flow: &Flow, sources: &[Source]) -> anyhow::Result<BTreeMap<i32, String>> {
        let mut names = BTreeMap::new();
        for &source in sources {
            let Origin::Descriptor(number) = source.origin else { continue };
            let Entry::Vacant(entry) = names.entry(number) else { continue };
            let read_at = flow.delivery(source).map_or(0, |(position, _)| position);
            let opened = self.timeline.effects(..read_at).rev().find_map(|(position, effect)| {
                effect.opened_path().filter(|(descriptor, _)| *descriptor == number).map(|(_, path)| (position, path))
            });
            entry.insert(match opened {
                Some((position, path)) => {
                    self.timeline.seek(position)?;
                    self.timeline.tracee().memory().string(path, MOST_BYTES)
                }
                None if number == 0 => "standard input".into(),
                None => format!("descriptor {number}"),
            });
        }
        Ok(names)
    }

    /// Tells for each whether the unedited call has something else there. The session must stand at its start.
    fn are_edited(&self, arrivals: &[&Arrival]) -> anyhow::Result<Vec<bool>> {
        let log = self.effective_log();
        let has_edit = |arrival: &Arrival| log.value_edits().any(|edit| edit.path.to_string() == arrival.name);
        let mut original = None;
        if arrivals.iter().any(|arrival| arrival.offset.is_some() && has_edit(arrival)) {
            let unedited = Log { edits: Vec::new(), ..log.clone() };
            let recorded = self.run_of(&unedited)?;
            original = Some(Self::of(unedited, recorded, &self.options, self.go_on.borrow().clone()));
        }
        let buffers = original.as_ref().map(Self::buffers).unwrap_or_default();
        let is_unchanged = |arrival: &Arrival| {
            let (_, start) = buffers.iter().find(|(name, _)| *name == arrival.name)?;
            let Holder::Memory { address, .. } = arrival.holder else { return None };
            let byte = |session: &Self, address| session.timeline.tracee().memory().value::<u8>(address);
            Some(byte(original.as_ref()?, start + arrival.offset?) == byte(self, address))
        };
        let is_edited = |arrival: &&Arrival| match arrival.position {
            0 => has_edit(arrival) && is_unchanged(arrival) != Some(true),
            _ => log.stream_edits().next().is_some(),
        };
        Ok(arrivals.iter().map(is_edited).collect())
    }

    /// With neighbouring bytes joined.
    pub(super) fn inputs(&mut self, arrivals: &[Arrival]) -> anyhow::Result<Vec<Input>> {
        self.timeline.seek(0)?;
        let mut seen = BTreeSet::new();
        let mut sorted: Vec<_> = arrivals.iter().filter(|one| seen.insert((&one.name, one.offset))).collect();
        sorted.sort_by_key(|arrival| (&arrival.name, arrival.offset));
        let mut inputs = Vec::<Input>::new();
        for (Arrival { name, offset, .. }, is_edited) in sorted.iter().zip(self.are_edited(&sorted)?) {
            let alike = inputs.last_mut().filter(|last| last.name == *name && last.is_edited == is_edited);
            match alike.and_then(|last| last.offsets.as_mut()).filter(|range| Some(range.end) == *offset) {
                Some(range) => range.end += 1,
                None => inputs.push(Input { name: name.clone(), offsets: offset.map(|at| at..at + 1), is_edited }),
            }
        }
        Ok(inputs)
    }
}
