//! Decides, among the fields of one struct or parameter list, which integers and pointers describe which block.

use retake_contract::Form;
use retake_program::Type;

use super::field::{Block, Field};
use super::names::{self, Measure};
use super::scope::Kind;
use super::{Caution, Walk};
use crate::apply::element_type;

/// An integer that measures a block.
#[derive(Clone, Copy)]
pub struct Tie {
    pub field: usize,
    pub measure: Measure,
    /// Its value in elements.
    pub count: usize,
    pub per_element: usize,
    pub extra: usize,
}

/// Everything that describes one block. All numbers index the fields.
#[derive(Clone, Default)]
pub struct Binding {
    pub ties: Vec<Tie>,
    /// Other pointers into it, each with the element that it points to.
    pub cursors: Vec<(usize, usize)>,
    /// Other blocks that its length measures too.
    pub companions: Vec<usize>,
}

pub struct Bindings {
    /// One for each field.
    pub blocks: Vec<Binding>,
    /// Integers that measure a block which cannot follow them, and so must not grow.
    pub capped: Vec<usize>,
    pub frozen: Vec<usize>,
    /// Lengths such as -1, which tell the function to look for the terminator.
    pub sentinels: Vec<usize>,
}

pub struct Scope<'a> {
    pub fields: &'a [Field],
    pub blocks: &'a [Option<Block>],
    pub kind: Kind,
}

impl Scope<'_> {
    /// Structs have many a `size_t` that counts something else, such as lines.
    fn is_measure_by_type_alone(&self, index: usize) -> bool {
        self.kind == Kind::Members && names::measure(&self.fields[index].name).is_none()
    }
}

impl Walk<'_> {
    pub(super) fn bind(&mut self, scope: &Scope) -> Bindings {
        let count = scope.fields.len();
        let sentinels = (1..count).filter(|&index| self.is_sentinel(scope, index)).collect();
        let mut bindings =
            Bindings { blocks: vec![Binding::default(); count], capped: Vec::new(), frozen: Vec::new(), sentinels };
        self.bind_cursors(scope, &mut bindings);
        let mut stated = bindings.sentinels.clone();
        for (owner, block) in
            scope.blocks.iter().enumerate().filter_map(|(owner, block)| Some((owner, block.as_ref()?)))
        {
            let Some(length) =
                self.steering.rule(&scope.fields[owner].place.path).and_then(|rule| rule.length.as_ref())
            else {
                continue;
            };
            let is_it = |field: &Field| {
                retake_contract::path_fits(length, &field.place.path)
                    || retake_contract::path_fits(&format!("{length}[0]"), &field.place.path)
            };
            let tie =
                scope.fields.iter().position(is_it).and_then(|index| {
                    self.fit(&scope.fields[index], index, Measure::Length, &scope.fields[owner], block)
                });
            stated.extend(tie.map(|tie| tie.field));
            bindings.blocks[owner].ties.extend(tie);
        }
        let mut integers: Vec<_> = (0..count)
            .filter(|index| !stated.contains(index))
            .filter_map(|index| Some((index, self.measure(&scope.fields[index], scope.kind)?)))
            .collect();
        // Lengths first: a position only counts where it is clear what it is a position in.
        integers.sort_by_key(|&(index, measure)| {
            (matches!(measure, Measure::Position | Measure::Index), scope.is_measure_by_type_alone(index))
        });
        for (index, measure) in integers {
            self.bind_integer(scope, index, measure, &mut bindings);
        }
        bindings
    }

    fn is_sentinel(&self, scope: &Scope, index: usize) -> bool {
        let field = &scope.fields[index];
        let pointer = &scope.fields[index - 1];
        let is_length = names::measure(&field.name) == Some(Measure::Length)
            || self.measure(field, scope.kind) == Some(Measure::Length);
        let is_odd = |(ty, number): (&retake_log::ScalarType, retake_log::Number)| {
            // Zero is one only where testing has shown that the function reads on.
            ty.is_integer()
                && (number < 0
                    || (ty.bytes >= 4 && number == *ty.range().end())
                    || (number == 0 && self.caution(pointer) > Caution::None))
        };
        let is_string = |block: &Block| block.address.is_some() && self.string_length(pointer, block).is_some();
        is_length
            && field.scalar.as_ref().zip(field.number()).is_some_and(is_odd)
            && scope.blocks[index - 1].as_ref().is_some_and(is_string)
    }

    pub(super) fn measure(&self, field: &Field, kind: Kind) -> Option<Measure> {
        field.size().filter(|_| {
            let is_flag = field.scalar.as_ref().is_some_and(|ty| *ty.range().end() <= 1);
            !matches!(field.place.form, Form::Bitfield { .. })
                || (names::measure(&field.name) == Some(Measure::Length) && !is_flag)
        })?;
        let is_size = self.types.typedef_names(field.ty).any(|name| matches!(name, "size_t" | "ssize_t" | "socklen_t"));
        match names::measure(&field.name) {
            _ if self.steering.rule(&field.place.path).is_some_and(|rule| !rule.one_of.is_empty()) && !is_size => None,
            Some(Measure::Position | Measure::Index) if !is_size && kind == Kind::Parameters => None,
            named => named.or(is_size.then_some(Measure::Length)),
        }
    }

    /// Pointers of one type into one object: the lowest owns the block, and the others move with it.
    fn bind_cursors(&self, scope: &Scope, bindings: &mut Bindings) {
        let mut pointers: Vec<_> =
            (0..scope.fields.len()).filter(|&i| self.types.pointee(scope.fields[i].ty).is_some()).collect();
        pointers.sort_by_key(|&index| (scope.fields[index].address(), names::is_range_end(&scope.fields[index].name)));
        let mut owner: Option<(usize, &Block)> = None;
        for index in pointers {
            let field = &scope.fields[index];
            let inside = owner.and_then(|(first, block)| {
                let distance =
                    usize::try_from(field.address() - block.address?).ok().filter(|&d| d <= block.extent.bytes)?;
                let alike = self.types.pointee(field.ty).is_some_and(|element| {
                    self.types.same(element, block.element)
                        || (block.element_bytes == 1 && self.types.size(element).unwrap_or(1) == 1)
                });
                // Where objects have no known end, or are literals that the linker merged, only a name shows a range.
                let is_named =
                    names::is_range_end(&field.name) || names::measure(&field.name) == Some(Measure::Position);
                let is_lone_struct = self.types.record(block.element).is_some() && distance < block.extent.bytes;
                let is_clear = block.extent.exact && (block.extent.writable || distance > 0) && !is_lone_struct;
                (alike && distance % block.element_bytes == 0 && (is_named || is_clear))
                    .then_some((first, distance / block.element_bytes))
            });
            match inside {
                Some((first, element)) => bindings.blocks[first].cursors.push((index, element)),
                None => owner = scope.blocks[index].as_ref().map(|block| (index, block)),
            }
        }
    }

    /// The fields next to `index` that are pointers or arrays, nearest first, past any other measures.
    fn run(&self, scope: &Scope, indices: impl Iterator<Item = usize>) -> Vec<usize> {
        let is_block =
            |index: &usize| matches!(self.types.plain(scope.fields[*index].ty), Type::Pointer(_) | Type::Array { .. });
        indices
            .skip_while(|&index| self.measure(&scope.fields[index], scope.kind).is_some())
            .take_while(is_block)
            .collect()
    }

    fn bind_integer(&mut self, scope: &Scope, index: usize, measure: Measure, bindings: &mut Bindings) {
        let field = &scope.fields[index];
        let count = scope.fields.len();
        let holds_data = |other: &usize| match self.types.plain(scope.fields[*other].ty) {
            Type::Pointer(element) => {
                !matches!(self.types.plain(*element), Type::Function { .. }) && !self.is_handle(*element)
            }
            Type::Array { .. } => true,
            _ => false,
        };
        let has_length =
            |other: &usize| bindings.blocks[*other].ties.iter().any(|tie| tie.measure != Measure::Dimension);
        let named: Vec<_> = (0..count)
            .filter(holds_data)
            .filter(|&i| names::is_named_after(&field.name, &scope.fields[i].name))
            .collect();
        let before = self.run(scope, (0..index).rev());
        let after = self.run(scope, index + 1..count);
        let flexible = (0..count).filter(|&i| matches!(scope.fields[i].place.form, Form::Flexible { .. })).collect();
        let mut runs = if !named.is_empty() {
            vec![named.clone()]
        } else if matches!(measure, Measure::Position | Measure::Index) {
            let measured = (0..count)
                .filter(|other| has_length(other) && scope.fields[*other].place.form == Form::Stored)
                .collect();
            vec![measured, if scope.kind == Kind::Parameters { before } else { Vec::new() }]
        } else if before.first().is_some_and(|&first| bindings.blocks[first].ties.iter().any(|tie| tie.field < first)) {
            // In a list that puts each length first, the block before has its own.
            vec![after, before]
        } else {
            // As a last resort, a length may stand apart from its buffer: `(buffer, flags, length)`.
            let apart = |other: &usize| {
                !has_length(other)
                    && scope.blocks[*other].as_ref().is_some_and(|b| b.address.is_some() && b.count() > 1)
            };
            // In a struct it may come first, and a capacity follows its length: `used, alloc, sign, digits`.
            let is_later = |other: &usize| {
                let is_pair = |tie: &Tie| tie.field.abs_diff(index) == 1 && tie.measure != measure;
                scope.kind == Kind::Members
                    && matches!(measure, Measure::Length | Measure::Capacity)
                    && (apart(other) || bindings.blocks[*other].ties.iter().any(is_pair))
            };
            let earlier = (0..index).rev().filter(apart).take(1);
            let later = (index + 1..count).chain(0..index).filter(is_later).take(1);
            vec![before, after, flexible, earlier.collect(), later.collect()]
        };
        runs.iter_mut().for_each(|run| run.retain(holds_data));
        let is_named = !named.is_empty();
        let owner_of =
            |other: usize| (0..count).find(|&i| bindings.blocks[i].cursors.iter().any(|c| c.0 == other && c.1 == 0));
        for run in &runs {
            let fitting = run.iter().map(|&other| owner_of(other).unwrap_or(other)).filter_map(|other| {
                let is_cursor =
                    bindings.blocks.iter().any(|binding| binding.cursors.iter().any(|cursor| cursor.0 == other));
                let tie = self.fit(
                    field,
                    index,
                    measure,
                    &scope.fields[other],
                    scope.blocks[other].as_ref().filter(|_| !is_cursor)?,
                )?;
                (is_named || self.is_plausible(scope, other, &tie, run[0] == other)).then_some((other, tie))
            });
            let mut fitting: Vec<_> = fitting.collect();
            // What counts the strings of an array does not count the letters of another string.
            let element = |other: usize| scope.blocks[other].as_ref().map(|block| block.element);
            if fitting.first().and_then(|first| self.types.pointee(element(first.0)?)).is_some() {
                fitting.retain(|&(other, _)| !element(other).is_some_and(|element| self.is_text(element)));
            }
            // The input is the better owner: its contents are worth inserting into and cutting from.
            fitting.sort_by_key(|(other, tie)| {
                let is_input = |block: &Block| {
                    self.types.is_const(block.element) && self.fills(&scope.fields[*other], block, tie.count)
                };
                (
                    self.caution(&scope.fields[*other]) >= Caution::Unbound,
                    !scope.blocks[*other].as_ref().is_some_and(is_input),
                )
            });
            if let Some(&(owner, tie)) = fitting.first() {
                let is_second = scope.is_measure_by_type_alone(index) && has_length(&owner);
                // Beside a length and a position that are named so, it is neither.
                let is_position = |other: &Field| {
                    names::measure(&other.name) == Some(Measure::Position)
                        && names::is_named_after(&other.name, &scope.fields[owner].name)
                };
                if is_second && scope.fields.iter().any(is_position) {
                    return bindings.capped.push(index);
                }
                // What cannot be written has no capacity, so a second number is a position in it.
                let is_read_only = scope.blocks[owner].as_ref().is_some_and(|block| self.types.is_const(block.element));
                let measure = if is_second && is_read_only { Measure::Position } else { tie.measure };
                bindings.blocks[owner].ties.push(Tie { measure, ..tie });
                let is_pointer = |other: &usize| *other != owner && scope.fields[*other].place.form == Form::Stored;
                bindings.blocks[owner].companions.extend(fitting.iter().map(|&(other, _)| other).filter(is_pointer));
                return;
            }
        }
        if let Some(&nearest) = runs.iter().take(2).flatten().next() {
            self.bind_misfit(scope, index, nearest, is_named, bindings);
        }
    }

    /// An integer that looks like the length of `nearest`, but does not fit it.
    fn bind_misfit(&mut self, scope: &Scope, index: usize, nearest: usize, is_named: bool, bindings: &mut Bindings) {
        let field = &scope.fields[index];
        let pointer = &scope.fields[nearest];
        let is_length =
            names::measure(&field.name).is_some_and(|measure| !matches!(measure, Measure::Position | Measure::Index));
        let element = self.types.pointee(pointer.ty);
        match (&scope.blocks[nearest], element.and_then(|element| self.types.record(element))) {
            // The size of a struct with a flexible member, which then stays as it is.
            (Some(block), Some(record)) if field.size() == Some(block.extent.bytes) && block.extent.exact => {
                if let Some(name) = record.members.last().and_then(|last| last.name.as_deref()) {
                    self.pin(pointer.place.path.arrow(name));
                }
                bindings.frozen.push(index);
            }
            // The number of nodes in a list.
            (_, Some(record))
                if scope.kind == Kind::Members
                    && is_length
                    && record.members.iter().any(|member| {
                        self.types
                            .pointee(member.ty)
                            .zip(element)
                            .is_some_and(|(link, node)| self.types.same(link, node))
                    }) =>
            {
                bindings.frozen.push(index)
            }
            (None, None) if element.is_some() => bindings.capped.push(index),
            (None, _) if is_length && element.is_some() && (is_named || field.size() == Some(0)) => {
                bindings.capped.push(index)
            }
            (Some(block), None) if block.address.is_some() && block.count() > 1 && is_length => {
                let is_string = self.string_length(pointer, block).is_some() && self.is_text(block.element);
                if !is_string && bindings.blocks[nearest].ties.is_empty() {
                    bindings.capped.push(index);
                }
            }
            _ => {}
        }
    }

    /// The tie, if the integer's value lies within the block in some unit.
    fn fit(&self, field: &Field, index: usize, measure: Measure, holder: &Field, block: &Block) -> Option<Tie> {
        let value = field.size()?;
        let size = block.element_bytes;
        let bytes = block.extent.bytes;
        let tie = |count, per_element, extra| Tie { field: index, measure, count, per_element, extra };
        let is_whole_struct = |offset: u32| block.extent.exact && value == offset as usize + bytes;
        match holder.place.form {
            _ if names::counts_bits(&field.name) && value.div_ceil(8 * size) <= block.count() => {
                Some(tie(value.div_ceil(8 * size), 8 * size, 0))
            }
            _ if value <= block.count() => Some(tie(value, 1, 0)),
            Form::Flexible { offset, .. } if is_whole_struct(offset) => Some(tie(block.count(), size, offset as usize)),
            _ if value <= bytes
                && value % size == 0
                && (value == bytes || self.types.record(block.element).is_none()) =>
            {
                Some(tie(value / size, size, 0))
            }
            _ => None,
        }
    }

    /// Whether `count` is the whole of the block, or of the string in it.
    fn fills(&self, field: &Field, block: &Block, count: usize) -> bool {
        count == block.count()
            || self.string_length(field, block).is_some_and(|length| count == length || count == length + 1)
    }

    /// A value that fits proves little. This rules out blocks that are more likely to be something else.
    fn is_plausible(&self, scope: &Scope, other: usize, tie: &Tie, is_adjacent: bool) -> bool {
        let (field, Some(block)) = (&scope.fields[other], &scope.blocks[other]) else { return false };
        let is_named_length = names::measure(&scope.fields[tie.field].name) == Some(Measure::Length);
        match element_type(self.types, block.element) {
            // As in `read_bits(reader, nbits, &value)`.
            Some(_)
                if tie.per_element > block.element_bytes
                    && block.count() == 1
                    && !self.types.is_const(block.element) =>
            {
                false
            }
            // A pointer to one struct is seldom an array.
            None if block.count() < 2 || !block.extent.exact => is_adjacent && is_named_length && tie.per_element == 1,
            _ if block.address.is_none() => is_adjacent && names::measure(&scope.fields[tie.field].name).is_some(),
            Some(_) if self.is_text(block.element) && self.types.is_const(block.element) && !is_adjacent => {
                self.fills(field, block, tie.count)
            }
            Some(_) => is_adjacent || block.count() > 1,
            None => true,
        }
    }
}
