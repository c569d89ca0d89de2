//! Guesses which of the values beside a block give its size. Experiments then decide.

use super::Walk;
use super::experiments::{self, Fit};
use super::field::Field;
use crate::model::{Bounds, Cursor, Evidence, Form, Length, Position, Slot, path_fits};
use crate::observed::Block;

/// Of the integers beside one block, only the likeliest are tried.
const MOST_GUESSES: usize = 6;

/// The fields of one struct or parameter list.
pub struct Scope<'g> {
    pub fields: Vec<Field<'g>>,
    /// For each, whether it has been dealt with.
    pub is_taken: Vec<bool>,
    /// For each that is a block, its slot.
    pub slots: Vec<Option<usize>>,
}

/// A guess at what gives a block its size.
#[derive(Clone)]
pub struct Measure {
    pub count: usize,
    pub bounds: Bounds,
    /// The fields that would change with the block.
    pub fields: Vec<usize>,
    /// What speaks for it if the experiments say nothing.
    pub prior: Evidence,
}

/// The most elements that a length's type can state.
pub fn largest_count(length: &Length) -> usize {
    usize::try_from(*length.ty.range().end()).unwrap_or(usize::MAX).saturating_sub(length.extra) / length.per_element
}

/// Each count of elements that a value could stand for, with what one element adds to it and what it counts besides.
fn readings(value: usize, holder: &Field, block: &Block) -> Vec<[usize; 3]> {
    let size = block.element_bytes;
    let mut readings = vec![[value, 1, 0]];
    if size > 1 && value.is_multiple_of(size) {
        readings.push([value / size, size, 0]);
    }
    if value > 0 && value == 8 * size * block.count() {
        readings.push([block.count(), 8 * size, 0]);
    }
    if let Form::Flexible { offset, .. } = holder.place.form
        && value == offset as usize + block.extent.bytes
    {
        readings.push([block.count(), size, offset as usize]);
    }
    readings.retain(|[count, ..]| *count <= block.count());
    readings
}

impl<'g> Walk<'g, '_> {
    /// Other pointers into the same object: the last is the end of a range, and the others move with it.
    fn range(&self, scope: &Scope<'g>, index: usize, block: &Block) -> Option<Measure> {
        let position = |other: usize| {
            let inner = scope.fields[other]
                .block(self.graph)
                .filter(|inner| inner.element_bytes == block.element_bytes && !scope.is_taken[other])?;
            let distance = usize::try_from(inner.address?.checked_sub(block.address?)?).ok()?;
            (distance <= block.extent.bytes && distance.is_multiple_of(block.element_bytes))
                .then_some((distance / block.element_bytes, other))
        };
        let mut inside: Vec<_> = (0..scope.fields.len()).filter_map(position).collect();
        inside.sort_unstable();
        let &(count, end) =
            inside.last().filter(|(count, _)| *count > 0 && scope.fields[index].place.form == Form::Stored)?;
        let cursor = |&(at, other): &(usize, usize)| Cursor {
            place: scope.fields[other].place.clone(),
            position: if at == count { Position::End } else { Position::At(at) },
        };
        let prior = if count == block.count() || Some(count) == block.string_length() || end == index + 1 {
            Evidence::Guessed
        } else {
            Evidence::None
        };
        let bounds = Bounds { cursors: inside.iter().map(cursor).collect(), ..Bounds::default() };
        Some(Measure { count, bounds, fields: inside.iter().map(|&(_, other)| other).collect(), prior })
    }

    /// What an integer would say of a block.
    fn lengths(&self, scope: &Scope<'g>, index: usize, block: &Block, other: usize) -> Vec<Measure> {
        let (holder, field) = (&scope.fields[index], &scope.fields[other]);
        let stated = self.call.steering.rule(&holder.place.path).and_then(|rule| rule.length.as_ref());
        let is_stated = stated.is_some_and(|length| {
            path_fits(length, &field.place.path) || path_fits(&format!("{length}[0]"), &field.place.path)
        });
        let has_choices = self.call.steering.rule(&field.place.path).is_some_and(|rule| !rule.one_of.is_empty());
        let Some(value) = field.size().filter(|_| is_stated || (stated.is_none() && !has_choices)) else {
            return Vec::new();
        };
        let is_known = self.knowledge.is_proven(
            &self.graph.function,
            holder.place.path.pattern(),
            Some(field.place.path.pattern()),
        );
        let is_anothers = self.knowledge.is_proven_length(&self.graph.function, &field.place.path.pattern());
        let mut readings = readings(value, holder, block);
        // A contract that the test itself breaks still binds.
        if readings.is_empty() && is_known {
            readings.push([block.count(), 1, 0]);
        }
        let string_length = block.string_length();
        let is_text_with_end = string_length.is_some() && block.data().is_some_and(|data| data.is_text);
        let measure = |[count, per_element, extra]: [usize; 3]| {
            let is_whole = (block.extent.exact && count == block.count())
                || string_length.is_some_and(|length| count == length || count == length + 1);
            let is_beside = other.abs_diff(index) == 1;
            let prior = match () {
                _ if is_stated => Evidence::Stated,
                _ if is_known => Evidence::ProvenElsewhere,
                _ if is_anothers => Evidence::None,
                _ if is_whole && count > 1 && is_beside && field.suggests_size() && !field.context.is_member => {
                    Evidence::Matched
                }
                _ if is_text_with_end && !is_whole => Evidence::None,
                _ if field.suggests_size() && (is_beside || is_whole) && (count > 0 || !field.context.is_member) => {
                    Evidence::Guessed
                }
                // A terminator is the simpler explanation.
                _ if is_whole && count > 2 && is_beside && !is_text_with_end => Evidence::Guessed,
                _ => Evidence::None,
            };
            let bounds =
                Bounds { lengths: field.length(per_element, extra).into_iter().collect(), ..Bounds::default() };
            Measure { count, bounds, fields: vec![other], prior }
        };
        readings.into_iter().map(measure).collect()
    }

    /// The likeliest first.
    pub(super) fn measures(&self, scope: &Scope<'g>, index: usize, block: &Block) -> Vec<Measure> {
        let free = (0..scope.fields.len()).filter(|&other| !scope.is_taken[other]);
        let mut measures: Vec<_> = free.flat_map(|other| self.lengths(scope, index, block, other)).collect();
        measures.sort_by_key(|measure| {
            let other = measure.fields[0];
            let distance = if other > index { 2 * (other - index) } else { 2 * (index - other) + 1 };
            (std::cmp::Reverse(measure.prior), measure.count == 0, measure.count != block.count(), distance)
        });
        measures.truncate(MOST_GUESSES);
        let is_stated = measures.first().is_some_and(|first| first.prior == Evidence::Stated);
        self.range(scope, index, block).filter(|_| !is_stated).into_iter().chain(measures).collect()
    }

    /// The first shape that the experiments prove, else the first that has something for it and nothing against it.
    /// `shapes` gives the slots that a measure could make of the block.
    pub(super) fn choose(
        &mut self,
        scope: &Scope,
        index: usize,
        measures: Vec<Measure>,
        shapes: impl Fn(&Measure) -> Vec<Slot>,
    ) -> Option<(Slot, Measure)> {
        let holder = &scope.fields[index];
        let is_pointed_to =
            |measure: &Measure| measure.bounds.lengths.iter().any(|length| length.place.offsets.len() > 1);
        let mut fallback = None;
        for measure in measures {
            let is_settled = matches!(measure.prior, Evidence::Stated | Evidence::ProvenElsewhere);
            let mut tested = shapes(&measure).into_iter().map(|slot| match () {
                _ if holder.context.is_added => (Fit::Untested, slot),
                _ if is_settled => {
                    (if experiments::survives_moving(self.oracle, &slot) { Fit::Untested } else { Fit::Refuted }, slot)
                }
                _ => (experiments::test(self.oracle, &slot), slot),
            });
            let found = tested.find(|(fit, _)| *fit != Fit::Refuted);
            let stated = || {
                shapes(&measure).pop().filter(|_| measure.prior == Evidence::Stated).map(|slot| (Fit::Untested, slot))
            };
            let Some((fit, mut slot)) = found.or_else(stated) else { continue };
            let evidence = match fit {
                Fit::Proven => Evidence::Proven,
                // A number that is pointed to, and makes no difference, is only there for the call to fill in.
                Fit::Ignored if measure.prior != Evidence::Matched || is_pointed_to(&measure) => continue,
                _ => measure.prior,
            };
            slot.bounds_mut()?.evidence = evidence;
            if evidence == Evidence::Proven {
                let length = slot.bounds()?.lengths.first().map(|length| length.place.path.pattern());
                self.knowledge.note_proven(&self.graph.function, holder.place.path.pattern(), length);
            }
            if evidence >= Evidence::Proven {
                return Some((slot, measure));
            } else if evidence != Evidence::None {
                fallback = fallback.or(Some((slot, measure)));
            }
        }
        fallback
    }
}
