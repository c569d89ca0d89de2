//! The parameters and local variables that are in scope at an instruction.

use gimli::{AttributeValue, Reader as _, constants as dw};

use crate::location::evaluate;
use crate::read_types::{Entry, Source};
use crate::{DebugInfo, FileAddr, FrameState, Function, MAX_TYPE_DEPTH, Storage, TypeId};

/// A parameter or a local variable, at one instruction.
#[derive(Clone, Debug)]
pub struct Variable {
    /// As in the source.
    pub name: String,
    /// Its type.
    pub ty: TypeId,
    /// Whether it is a parameter.
    pub is_parameter: bool,
    /// Where its value is.
    pub storage: Storage,
    /// Whether the debug info gives one place for the whole function, which is then wrong during the prologue.
    pub has_one_place: bool,
}

struct Search<'a> {
    debug: &'a DebugInfo,
    source: Source<'a>,
    address: FileAddr,
    frame: &'a dyn FrameState,
    frame_base: Option<u64>,
    functions: Vec<Vec<Variable>>,
}

impl DebugInfo {
    /// One list for each of `frames_at(address)`. A variable comes after those that it hides.
    pub fn variables_at(&self, function: &Function, address: FileAddr, frame: &dyn FrameState) -> Vec<Vec<Variable>> {
        let find = || {
            let described = self.units.get(function.unit)?;
            let unit = self.dwarf.unit(described.header.clone()).ok()?;
            let source = Source { unit: unit.unit_ref(&self.dwarf), supplement: described.supplement };
            let entry = unit.entry(function.entry_offset).ok()?;
            let mut search =
                Search { debug: self, source, address, frame, frame_base: None, functions: vec![Vec::new()] };
            search.frame_base = match search.locate(&entry, dw::DW_AT_frame_base) {
                Some(Storage::Memory(address)) => Some(address),
                Some(Storage::Register(number)) => frame.register(number).map(|value| value as u64),
                _ => None,
            };
            search.scope(&entry, 0, 0);
            search.functions.reverse();
            Some(search.functions)
        };
        find().unwrap_or_default()
    }
}

impl Search<'_> {
    fn scope(&mut self, parent: &Entry, function: usize, depth: usize) {
        for entry in self.source.children(parent).unwrap_or_default().iter().filter(|_| depth < MAX_TYPE_DEPTH) {
            match entry.tag() {
                dw::DW_TAG_formal_parameter | dw::DW_TAG_variable if !entry.has_attr(dw::DW_AT_declaration) => {
                    let variable = self.variable(entry);
                    self.functions[function].extend(variable);
                }
                dw::DW_TAG_lexical_block if self.covers(entry) => self.scope(entry, function, depth + 1),
                dw::DW_TAG_inlined_subroutine if self.covers(entry) => {
                    self.functions.push(Vec::new());
                    self.scope(entry, self.functions.len() - 1, depth + 1);
                }
                _ => {}
            }
        }
    }

    fn covers(&self, entry: &Entry) -> bool {
        let Ok(mut ranges) = self.source.unit.die_ranges(entry) else { return false };
        std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&self.address.0))
    }

    fn variable(&self, entry: &Entry) -> Option<Variable> {
        let declared = match entry.attr_value(dw::DW_AT_abstract_origin) {
            Some(AttributeValue::UnitRef(offset)) => self.source.unit.entry(offset).ok()?,
            _ => entry.clone(),
        };
        let constant = |entry: &Entry| match entry.attr_value_raw(dw::DW_AT_const_value)? {
            AttributeValue::Block(bytes) => Some(bytes.to_slice().ok()?.into()),
            AttributeValue::Sdata(number) => Some(i128::from(number).to_le_bytes().into()),
            number => Some(u128::from(number.udata_value()?).to_le_bytes().into()),
        };
        let stored = self.locate(entry, dw::DW_AT_location);
        Some(Variable {
            name: self.source.name(&declared)?,
            ty: *self.debug.type_ids.get(&self.source.reference(&declared, dw::DW_AT_type)?)?,
            has_one_place: entry.attr(dw::DW_AT_location).is_some_and(|location| location.exprloc_value().is_some()),
            is_parameter: entry.tag() == dw::DW_TAG_formal_parameter,
            storage: stored
                .or_else(|| constant(entry).or_else(|| constant(&declared)).map(Storage::Bytes))
                .unwrap_or(Storage::Gone),
        })
    }

    fn locate(&self, entry: &Entry, attribute: dw::DwAt) -> Option<Storage> {
        let unit = self.source.unit;
        let value = entry.attr_value(attribute)?;
        let expression = value.exprloc_value().or_else(|| {
            let mut list = unit.attr_locations(value.clone()).ok()??;
            let mut all = std::iter::from_fn(|| list.next().ok()?);
            Some(all.find(|item| (item.range.begin..item.range.end).contains(&self.address.0))?.data)
        })?;
        evaluate(expression.evaluation(unit.encoding()), self.frame, self.frame_base, &|index| unit.address(index).ok())
    }
}
