//! Names the arguments, and the bytes of buffers and files, that a bad value is made from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use retake_process::Result;
use retake_trace::flow::{Origin, Source};

use crate::Session;
use crate::expression::Shape;
use crate::machine_code::Holder;

/// A byte further from every pointer is taken to belong to none of them.
const LARGEST_BUFFER: u64 = 1 << 20;

/// Something that has come from outside.
pub struct Input {
    /// A variable, or a descriptor.
    pub name: String,
    /// Empty for a number.
    pub offsets: Vec<Range<u64>>,
    /// Whether the log edits it.
    pub is_edited: bool,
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

    /// Memory and registers count only if the flow has begun at a log's call.
    pub(super) fn inputs(&mut self, sources: &BTreeSet<Source>, start: u64) -> Result<Vec<Input>> {
        let has_arguments = start == 0 && !self.is_whole() && !self.is_before_call();
        if has_arguments {
            self.timeline.seek(0)?;
        }
        let buffers = if has_arguments { self.buffers() } else { Vec::new() };
        let mut inputs = BTreeMap::<String, Vec<Range<u64>>>::new();
        for &Source { origin, offset } in sources.iter().take(4096) {
            let in_buffer = || {
                let distances = buffers.iter().map(|(name, start)| (name.clone(), offset.wrapping_sub(*start)));
                distances.filter(|(_, distance)| *distance < LARGEST_BUFFER).min_by_key(|(_, distance)| *distance)
            };
            let variable = |holder| self.name_of(holder).map(|name| (name, None));
            let found = match origin {
                Origin::Descriptor(0) => Some(("standard input".into(), Some(offset))),
                Origin::Descriptor(number) => Some((format!("the file with descriptor {number}"), Some(offset))),
                _ if !has_arguments => None,
                Origin::Register => variable(Holder::Register(offset as usize)),
                Origin::Memory => match (variable(Holder::Memory { address: offset, length: 1 }), in_buffer()) {
                    (Some(found), _) if !found.0.ends_with("[0]") => Some(found),
                    (_, found) => found.map(|(name, offset)| (name, Some(offset))),
                },
            };
            let Some((name, offset)) = found else { continue };
            let ranges = inputs.entry(name).or_default();
            match ranges.last_mut().filter(|last| Some(last.end) == offset) {
                Some(last) => last.end += 1,
                None => ranges.extend(offset.map(|offset| offset..offset + 1)),
            }
        }
        // The address of a buffer is no input.
        inputs.retain(|name, offsets| !offsets.is_empty() || buffers.iter().all(|(buffer, _)| buffer != name));
        let log = self.effective_log();
        let is_edited = |name: &str| {
            log.value_edits().any(|edit| edit.path.to_string() == name)
                || (name.contains(' ') && log.stream_edits().next().is_some())
        };
        Ok(inputs.into_iter().map(|(name, offsets)| Input { is_edited: is_edited(&name), name, offsets }).collect())
    }
}
