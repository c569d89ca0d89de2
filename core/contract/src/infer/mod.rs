//! Works out what may be changed in a call, and how far.
//!
//! The arguments are walked breadth first, so when a limit ends the walk, what is nearest to them has been seen. A
//! contract that is missed or wrong here costs time but gives no false finding: the verdict on each crash mends it.

mod arrays;
mod breaches;
mod buffers;
mod containers;
pub(crate) mod experiments;
mod field;
mod measures;
mod ownership;
mod scope;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, VecDeque};

use field::{Context, Field};
use ownership::Holder;

use crate::model::{Model, Slot, Steering};
use crate::observed::{Graph, Knowledge, Node, SeenCall};
use crate::oracle::Oracle;

const MAX_SLOTS: usize = 4096;
/// No larger block is edited.
const MAX_BLOCK_BYTES: usize = 4 << 20;

/// All that is known of a call that survives unedited.
pub struct Inference<'a> {
    /// Its arguments.
    pub graph: &'a Graph,
    /// What it has done to them.
    pub own_call: Option<&'a SeenCall>,
    /// The descriptors that it reads from.
    pub read_descriptors: &'a [u32],
    /// What the user says.
    pub steering: &'a Steering,
    /// Whether to add the slots that break its contracts.
    pub break_contracts: bool,
}

struct Walk<'g, 'a> {
    graph: &'g Graph,
    call: &'a Inference<'a>,
    knowledge: &'a mut Knowledge,
    oracle: &'a mut dyn Oracle,
    /// The memory that has been walked: each start with its end.
    claims: BTreeMap<u64, u64>,
    /// Elements of blocks, each with what is known of the pointer to it.
    queue: VecDeque<(Field<'g>, Holder)>,
    model: Model,
}

/// The model of a call. It adds what it proves to `knowledge`. The error is a rule of the user's that does not fit.
pub fn infer(call: &Inference, knowledge: &mut Knowledge, oracle: &mut dyn Oracle) -> Result<Model, String> {
    let graph = call.graph;
    let mut walk = Walk {
        graph,
        call,
        knowledge,
        oracle,
        claims: BTreeMap::new(),
        queue: VecDeque::new(),
        model: Model::default(),
    };
    let parameters = graph.parameters.iter().enumerate().map(|(index, (place, node))| Field {
        name: place.path.as_str(),
        place: place.clone(),
        node,
        context: Context::default(),
        parameter: Some(index),
    });
    walk.scope(parameters.collect());
    while let Some((field, holder)) = walk.queue.pop_front().filter(|_| !walk.is_full()) {
        walk.value(field, &holder);
    }
    let mut model = walk.model;
    model.has_null |= graph.parameters.iter().any(|(_, node)| matches!(node, Node::Null));
    model.has_untyped |= graph.has_tail;
    call.steering.apply(&mut model)?;
    if call.break_contracts {
        breaches::add_breaches(&mut model);
    }
    Ok(model)
}

impl Walk<'_, '_> {
    fn is_full(&self) -> bool {
        self.model.slots.len() >= MAX_SLOTS
    }

    fn add(&mut self, slot: Slot) -> usize {
        self.model.slots.push(slot);
        self.model.slots.len() - 1
    }

    fn leave(&mut self, field: &Field, reason: &str) {
        if !field.context.is_added {
            self.model.untouched.push((field.place.path.clone(), reason.into()));
        }
    }

    /// Returns false if some of the memory has been walked before.
    fn claim(&mut self, start: u64, bytes: usize) -> bool {
        let end = start + bytes.max(1) as u64;
        let is_free = self.claims.range(..end).next_back().is_none_or(|(_, &earlier_end)| earlier_end <= start);
        if is_free {
            self.claims.insert(start, end);
        }
        is_free
    }
}
