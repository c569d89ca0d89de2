//! Turns a block of structs or pointers into an array, and queues its elements.

use super::experiments;
use super::field::Field;
use super::measures::{Measure, Scope, largest_count};
use super::ownership::Holder;
use super::{MAX_BLOCK_BYTES, Walk};
use crate::model::{Action, Array, Bounds, Evidence, Form, Model, Mutant, Slot, SlotKind, Store};
use crate::observed::{Block, Node, SeenCall};

/// Arrays of plain structs or of strings grow to this many elements, or twice their size.
const GROWN_ELEMENTS: usize = 40;

fn holds_pointer(walk: &Walk, node: &Node) -> bool {
    match node {
        Node::Number { .. } => false,
        Node::Record(record) => record.members.iter().any(|member| holds_pointer(walk, &member.node)),
        Node::Block(index) if walk.graph.blocks[*index].address.is_none() => {
            match &walk.graph.blocks[*index].elements {
                crate::observed::Elements::Values(values) => {
                    values.first().is_some_and(|(first, _)| holds_pointer(walk, first))
                }
                crate::observed::Elements::Data(_) => false,
            }
        }
        _ => true,
    }
}

impl<'g> Walk<'g, '_> {
    /// Returns its slot, if its size can change.
    pub(super) fn add_array(
        &mut self,
        scope: &mut Scope<'g>,
        index: usize,
        block: &Block,
        values: &'g [(Node, bool)],
    ) -> Option<usize> {
        let field = scope.fields[index].clone();
        let (first, _) = values.first()?;
        let first_zero = values.iter().position(|(_, is_zero)| *is_zero);
        let is_pointer = !matches!(first, Node::Record(_) | Node::Number { .. }) && holds_pointer(self, first);
        let is_plain = !holds_pointer(self, first);
        let array = |count: usize, bounds: Bounds| {
            let null_ended = is_pointer && first_zero == Some(count);
            field.slot(SlotKind::Array(Array {
                element_bytes: block.element_bytes,
                original: count,
                bounds,
                null_ended,
            }))
        };
        let is_flexible = matches!(first, Node::Record(record) if record.members.last().is_some_and(|last| matches!(last.form, Form::Flexible { .. })));
        let may_move = field.place.form == Form::Stored && !is_flexible && !block.is_librarys;
        let mut measures = if may_move { self.measures(scope, index, block) } else { Vec::new() };
        // A pointer to one struct is seldom an array.
        measures.retain(|measure| measure.count > 0 && (block.count() > 1 || measure.prior > Evidence::None));
        let measured =
            self.choose(scope, index, measures, |measure: &Measure| vec![array(measure.count, measure.bounds.clone())]);
        let is_whole =
            block.extent.exact && block.extent.at_start && block.extent.bytes.is_multiple_of(block.element_bytes);
        let count = match (&measured, first_zero) {
            (Some((_, measure)), _) => measure.count,
            _ if block.address.is_none() => block.count(),
            _ if is_flexible => 1,
            (None, Some(zero)) if is_pointer || (is_whole && zero > 0 && zero + 1 == block.count()) => zero,
            _ if is_whole && (is_plain || is_pointer) => block.count(),
            _ => 1,
        };
        if count == 0 || count * block.element_bytes > MAX_BLOCK_BYTES {
            return None;
        }
        if let (Some(address), Form::Stored) = (block.address, field.place.form)
            && !self.claim(address, if is_flexible { block.extent.bytes } else { count * block.element_bytes })
        {
            return None;
        }
        let terminated = array(count, Bounds { evidence: Evidence::Guessed, ..Bounds::default() });
        let resizable = match measured {
            Some((slot, measure)) => {
                measure.fields.iter().for_each(|&other| scope.is_taken[other] = true);
                Some(slot)
            }
            None => Some(terminated).filter(|slot| {
                may_move && is_pointer && first_zero == Some(count) && experiments::survives_moving(self.oracle, slot)
            }),
        };
        let is_string = |(node, _): &(Node, bool)| matches!(node, Node::Block(inner) if self.graph.blocks[*inner].data().is_some_and(|data| data.is_text) && self.graph.blocks[*inner].extent.at_start);
        let may_grow = (is_plain || values.iter().take(count).all(is_string))
            && count <= values.len()
            && block.element_bytes <= 4096;
        let is_resizable = resizable.is_some();
        let slot = match resizable {
            Some(slot) => Some(self.add(sized(slot, count, may_grow))),
            None if block.extent.writable => None,
            None => Some(self.read_only_copy(&field, block, count, may_move).map(|slot| self.add(slot))?),
        };
        let walked = slot
            .and_then(|slot| self.model.slots[slot].bounds())
            .filter(|_| is_resizable)
            .map_or(count, |bounds| bounds.max);
        let is_lone = count == 1 && !is_resizable && field.place.form == Form::Stored;
        let is_output = is_lone && self.is_output(&field, block, first);
        for position in 0..walked.min(if count > values.len() { values.len() } else { usize::MAX }) {
            let mut element = field.element(self.graph, block, position, &values[position % count].0);
            element.context.within.extend(slot.filter(|_| is_resizable).map(|slot| (slot, position)));
            element.context.needs_copy = slot.filter(|_| !block.extent.writable).or(element.context.needs_copy);
            element.context.is_added |= position >= count;
            let holder = Holder {
                pointer: is_lone.then(|| field.place.path.clone()),
                was_passed_before: block.was_passed_before,
                is_output,
            };
            self.queue.push_back((element, holder));
        }
        slot.filter(|_| is_resizable)
    }

    /// The slot by which a read-only block is copied, so that its elements can be written.
    fn read_only_copy(&mut self, field: &Field, block: &Block, count: usize, may_move: bool) -> Option<Slot> {
        let count = if block.extent.exact { block.count() } else { count };
        let bounds = Bounds { min: count, max: count, ..Bounds::default() };
        let slot = field.slot(SlotKind::Array(Array {
            element_bytes: block.element_bytes,
            original: count,
            bounds,
            null_ended: false,
        }));
        (may_move && experiments::survives_moving(self.oracle, &slot)).then_some(slot)
    }

    /// A function that decides nothing has no check for its input to pass.
    fn takes_no_branch(&mut self) -> bool {
        const EDGES_OF_ENTRY_AND_EXIT: usize = 2;
        self.oracle
            .run(&Model::default(), &Mutant::default(), &[])
            .is_some_and(|run| run.edges.len() <= EDGES_OF_ENTRY_AND_EXIT)
    }

    /// Whether the call writes to a struct that it is the first to get, and goes the same way whatever that held.
    fn is_output(&mut self, field: &Field, block: &Block, value: &Node) -> bool {
        // Zeros that are written over zeros do not show, but a call that has no result and no other argument has no other job.
        let has_no_other_effect =
            |call: &SeenCall| call.callee.result.is_none() && !block.is_const && call.callee.parameters.len() == 1;
        let own = field.parameter.zip(self.call.own_call);
        let is_written = own.is_some_and(|(parameter, call)| call.has_written(parameter));
        if !(is_written || own.is_some_and(|(_, call)| has_no_other_effect(call))) || block.was_passed_before {
            return false;
        }
        let [zeros, ones] = [0, 0xa5].map(|byte| {
            let (element, data) = (&retake_log::ScalarType::BYTE, &vec![byte; block.element_bytes]);
            let run = self.oracle.run(
                &Model::default(),
                &Mutant::default(),
                &[Action::Store(&field.place, Store::Fill { element, data })],
            )?;
            run.crash.is_none().then_some(run.path)
        });

        let is_output = zeros.is_some() && zeros == ones && (is_written || self.takes_no_branch());
        if is_output {
            let names = if let Node::Record(record) = value { &record.names[..] } else { &[] };
            self.knowledge.note_starter(&self.graph.function, names);
        }
        is_output
    }
}

/// Gives an array that has a length or a terminator the sizes that it may take.
fn sized(mut slot: Slot, count: usize, may_grow: bool) -> Slot {
    if let Some(bounds) = slot.bounds_mut() {
        let most = bounds.lengths.iter().map(largest_count).min().unwrap_or(usize::MAX);
        bounds.max = if may_grow { GROWN_ELEMENTS.max(2 * count).min(most).max(count) } else { count };
    }
    slot
}
