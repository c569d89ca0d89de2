//! Turns the fields of one struct or parameter list into slots.

use retake_log::{Number, ScalarKind};

use super::Walk;
use super::field::Field;
use super::measures::Scope;
use super::ownership::Holder;
use crate::model::{Action, Breach, Form, Mutant, Region, Scalar, SlotKind, Store};
use crate::observed::{Block, Elements, Node};

impl<'g> Walk<'g, '_> {
    /// Walks any one value.
    pub(super) fn value(&mut self, field: Field<'g>, holder: &Holder) {
        let Node::Record(record) = field.node else { return self.scope(vec![field]) };
        let mut members = self.callers_members(&field, record, holder);
        if record.has_variant {
            self.model.has_untyped = true;
            // Some number says which pointer is in use, and only the library knows which.
            for tag in members.extract_if(.., |member| {
                member.number().is_some_and(|(ty, _)| ty.kind != ScalarKind::Float && ty.bytes <= 4)
            }) {
                self.leave(&tag, "it may tell which pointer of a union is in use");
            }
        }
        if record.is_union {
            // The members of a union say nothing about each other.
            members.into_iter().for_each(|member| self.value(member, &Holder::default()));
        } else {
            self.scope(members);
        }
    }

    /// A parameter that points to one number or one pointer, as in `(char **line, size_t *room)`, stands for that.
    fn lifted(&mut self, field: &Field<'g>) -> Option<Field<'g>> {
        let block = field.block(self.graph).filter(|block| block.extent.writable && !block.is_librarys)?;
        let Elements::Values(values) = &block.elements else { return None };
        let (node, _) = values.first().filter(|(node, _)| !matches!(node, Node::Record(_)))?;
        let is_alone = if block.extent.exact {
            block.count() == 1 || !block.extent.at_start
        } else {
            matches!(node, Node::Number { .. })
        };
        let inner = Field { parameter: field.parameter, ..field.element(self.graph, block, 0, node) };
        (is_alone && self.claim(block.address?, block.element_bytes)).then_some(inner)
    }

    /// Why a field is no data at all.
    fn why_frozen(&self, fields: &[Field], index: usize) -> Option<String> {
        let field = &fields[index];
        let rule = self.call.steering.rule(&field.place.path);
        let is_text = |field: &Field| field.block(self.graph).and_then(Block::data).is_some_and(|data| data.is_text);
        let is_parameter = field.parameter.is_some();
        let reason = match (field.node, field.block(self.graph)) {
            _ if rule.is_some_and(|rule| rule.freeze) => "it is frozen",
            (Node::Opaque(reason), _) => reason,
            _ if rule.is_some() => return None,
            (Node::Number { value, .. }, _)
                if is_parameter
                    && self.call.read_descriptors.iter().any(|&own| Number::from(own) == *value && own > 2) =>
            {
                "a descriptor"
            }
            _ if is_parameter && self.graph.has_tail && fields.iter().rposition(is_text) == Some(index) => {
                "it may describe the variadic arguments"
            }
            (_, Some(block)) => self.why_not_callers(field, block)?,
            _ => return None,
        };
        Some(reason.into())
    }

    /// Walks the fields of one struct or parameter list, among which some may describe others.
    pub(super) fn scope(&mut self, mut fields: Vec<Field<'g>>) {
        let is_one: Vec<_> = fields.iter().map(|field| field.size() == Some(1)).collect();
        for (index, field) in fields.iter_mut().enumerate() {
            self.note_region(field);
            // Beside the number 1, it may as well be an array of one string.
            let may_be_counted = is_one[index.saturating_sub(1)..].iter().take(3).any(|&is_one| is_one)
&& field.block(self.graph).is_some_and(|block| matches!(&block.elements, Elements::Values(values) if matches!(values.first(), Some((Node::Block(_), _)))));
            if field.parameter.is_some()
                && !may_be_counted
                && let Some(inner) = self.lifted(field)
            {
                self.note_region(&inner);
                *field = inner;
            }
        }
        let reasons: Vec<_> = (0..fields.len()).map(|index| self.why_frozen(&fields, index)).collect();
        let mut scope =
            Scope { is_taken: reasons.iter().map(Option::is_some).collect(), slots: vec![None; fields.len()], fields };
        for (field, reason) in scope.fields.iter().zip(&reasons) {
            reason.iter().for_each(|reason| self.leave(field, reason));
            self.model.has_null |= matches!(field.node, Node::Null);
        }
        // Inputs come first, since outputs may have to grow with them; and a range's start before its end.
        let mut blocks: Vec<_> =
            (0..scope.fields.len()).filter_map(|index| Some((index, scope.fields[index].block(self.graph)?))).collect();
        blocks.sort_by_key(|(_, block)| (!block.is_const, std::cmp::Reverse(block.extent.bytes)));
        for (index, block) in blocks {
            if !std::mem::replace(&mut scope.is_taken[index], true) && !self.is_full() {
                self.add_block(&mut scope, index, block);
            }
        }
        for index in (0..scope.fields.len()).filter(|&index| !scope.is_taken[index]) {
            match scope.fields[index].node {
                _ if self.is_full() => break,
                Node::Record(_) => self.value(scope.fields[index].clone(), &Holder::default()),
                Node::Container(container) => self.add_container(&scope.fields[index], container),
                _ => self.add_number(&scope, index),
            }
        }
    }

    fn note_region(&mut self, field: &Field) {
        if let Some(block) = field.block(self.graph).filter(|block| block.extent.exact && !field.context.is_added)
            && let Some(start) = block.address
        {
            // Whoever passes an array answers for its length, wherever they have got it from.
            let is_input_array = field.parameter.is_some() && block.is_const && block.count() > 1;
            let addresses = start..start + block.extent.bytes as u64;
            self.model.regions.push(Region {
                path: field.place.path.clone(),
                addresses,
                is_state: false,
                is_cut_short: block.data().is_none() && block.count() == 0 && block.was_passed_before,
                is_librarys: block.is_librarys && !is_input_array,
            });
        }
    }

    fn add_block(&mut self, scope: &mut Scope<'g>, index: usize, block: &'g Block) {
        let field = &scope.fields[index];
        if field.place.form == Form::Stored {
            self.model.pointers.push(field.slot(SlotKind::Breach(Breach::Null { is_allowed: false })));
        }
        scope.slots[index] = match &block.elements {
            Elements::Data(data) => self.add_buffer(scope, index, block, data),
            Elements::Values(values) => self.add_array(scope, index, block, values),
        };
    }

    fn add_number(&mut self, scope: &Scope, index: usize) {
        let field = &scope.fields[index];
        let Some((ty, original)) = field.number() else { return };
        if !field.context.is_added {
            self.knowledge.note_number(&self.graph.function, &field.place.path.pattern(), original);
        }
        let at_most = scope.slots.iter().flatten().copied().find(|&slot| self.stays_within(field, slot));
        let limits = at_most.map(|_| 0..=*ty.range().end());
        self.add(field.slot(SlotKind::Scalar(Scalar {
            ty: ty.clone(),
            original,
            limits,
            at_most,
            choices: Vec::new(),
        })));
    }

    /// Whether a member is a position in a block beside it, and so must not pass its end when that shrinks.
    fn stays_within(&mut self, field: &Field, slot: usize) -> bool {
        let (block, Some(value), Some((ty, _))) = (&self.model.slots[slot], field.size(), field.number()) else {
            return false;
        };
        let count = block.original_count();
        let is_candidate = field.context.is_member
            && !field.context.is_added
            && value <= count
            && block.bounds().is_some_and(|bounds| bounds.min < bounds.max && !bounds.lengths.is_empty())
            && self.call.steering.rule(&field.place.path).is_none();
        let model = super::experiments::alone(block);
        let mut moved = Mutant::default();
        moved.edit(&model, 0);
        let beyond = [Action::Store(&field.place, Store::Set { ty, number: count as Number + 2 })];
        is_candidate && self.oracle.run(&model, &moved, &beyond).is_some_and(|run| run.crash.is_some())
    }
}
