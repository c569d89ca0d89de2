//! Tells what the caller has written, and so may write differently, from what is the library's own.

use retake_log::ValuePath;

use super::Walk;
use super::field::Field;
use crate::observed::{Block, Member, Node, Record};

/// What is known of the pointer that a value was reached by.
#[derive(Clone, Default)]
pub struct Holder {
    /// Its path, if it points to this value and to nothing else.
    pub pointer: Option<ValuePath>,
    /// Whether the library has had the chance to write to the value.
    pub was_passed_before: bool,
    /// Whether it is a parameter whose pointee the call overwrites with no regard to what it held.
    pub is_output: bool,
}

impl<'g> Walk<'g, '_> {
    /// Whether the user has opened the type, or closed it.
    fn is_opened(&self, record: &Record) -> Option<bool> {
        let is_in = |list: &[String]| {
            list.iter().any(|listed| record.names.iter().any(|name| listed.rsplit(' ').next() == Some(name)))
        };
        let steering = self.call.steering;
        [(true, &steering.open), (false, &steering.closed)]
            .into_iter()
            .find(|(_, list)| is_in(list))
            .map(|(is_open, _)| is_open)
    }

    /// Why nothing in a block may be changed, if so. Plain data that is passed as an argument is the caller's to
    /// choose, wherever the test has got it from, and is edited as a copy.
    pub(super) fn why_not_callers(&self, field: &Field, block: &Block) -> Option<&'static str> {
        let is_opened = match &block.elements {
            crate::observed::Elements::Values(values) if let Some((Node::Record(record), _)) = values.first() => {
                self.is_opened(record)
            }
            _ => None,
        };
        let is_plain_argument =
            !field.context.is_member && field.parameter.is_some() && block.data().is_some_and(|data| data.ty.is_byte());
        match is_opened {
            Some(is_open) => (!is_open).then_some("its type is closed"),
            None => (block.is_librarys && !is_plain_argument).then_some("the library has made it"),
        }
    }

    /// Whether the library has written to this struct, so that its members keep rules which no caller knows.
    pub(super) fn is_state(&self, record: &Record, holder: &Holder) -> bool {
        let leads_to_library = |member: &Member| matches!(member.node, Node::Block(index) if self.graph.blocks[index].is_librarys && !self.graph.blocks[index].is_const);
        let is_written = self.knowledge.library_writes(&record.names)
            && (holder.was_passed_before || record.members.iter().any(leads_to_library));
        self.is_opened(record).map_or(is_written || record.is_made_by_library, |is_open| !is_open)
    }

    /// The members of a struct that are the caller's to set.
    pub(super) fn callers_members(&mut self, field: &Field<'g>, record: &'g Record, holder: &Holder) -> Vec<Field<'g>> {
        let is_state = self.is_state(record, holder);
        let path = holder.pointer.clone().unwrap_or(field.place.path.clone());
        if is_state || holder.is_output {
            self.model
                .regions
                .iter_mut()
                .filter(|region| region.path == path)
                .for_each(|region| region.is_state = true);
            let reason = if is_state {
                "but for what callers set in it, it is the library's own state"
            } else {
                "the call fills it in"
            };
            self.model.untouched.push((path, reason.into()));
        }
        let mut members: Vec<_> =
            record.members.iter().map(|member| (member, field.member(member, holder.pointer.as_ref()))).collect();
        let is_set = |member: &Member| {
            self.knowledge.caller_writes(&record.names, member.offset as usize..(member.offset + member.bytes) as usize)
        };
        let is_stated = |field: &Field| self.call.steering.rule(&field.place.path).is_some();
        let is_length_of_stated = |field: &Field| {
            self.call
                .steering
                .values
                .iter()
                .filter_map(|rule| rule.length.as_ref())
                .any(|length| crate::model::path_fits(length, &field.place.path))
        };
        members.retain(|(member, field)| {
            is_stated(field)
                || is_length_of_stated(field)
                || !(is_state || holder.is_output)
                || (is_state && is_set(member))
        });
        members.into_iter().map(|(_, field)| field).collect()
    }
}
