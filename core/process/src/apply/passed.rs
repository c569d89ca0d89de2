//! What a call was passed, found by the paths that logs give its values.

use std::collections::BTreeMap;

use retake_contract::Form;
use retake_log::{Observed, Step, ValuePath};
use retake_program::{Types, near_names};

use super::{Arguments, Located, parameter_type};
use crate::ApplyError;
use crate::intercept::Target;
use crate::remote::Memory;

/// The arguments of a call that has not begun yet.
#[derive(Clone, Copy)]
pub struct Passed<'a> {
    /// The function.
    pub target: &'a Target,
    /// The arguments themselves.
    pub arguments: &'a Arguments,
    /// What they point into.
    pub memory: Memory,
}

impl<'a> Passed<'a> {
    /// The types of the function's module.
    pub fn types(&self) -> &'a Types {
        &self.target.debug_info().types
    }

    /// The parameter at this position.
    pub fn parameter(&self, index: usize) -> Located {
        let function = self.target.function();
        let scalar = parameter_type(self.types(), function, index);
        Located {
            place: self.arguments.places[index].clone(),
            ty: function.parameters[index].ty,
            scalar,
            flexible: None,
        }
    }

    /// `earlier_names` are the parameters' when the path was written. One that has been renamed is found by its position.
    pub fn locate(&self, path: &ValuePath, earlier_names: &[String]) -> Result<Located, ApplyError> {
        let types = self.types();
        let (name, steps) = path.steps().ok_or_else(|| ApplyError::BadPath(path.clone()))?;
        let gone = |owner: String, part: String, near: Vec<&str>| ApplyError::PathGone {
            path: path.clone(),
            owner,
            part,
            near: near.first().map(|&near| near.into()),
        };
        let now = &self.target.function().parameters;
        let is_renamed = |&index: &usize| now.len() == earlier_names.len() && !earlier_names.contains(&now[index].name);
        let index = now.iter().position(|parameter| parameter.name == name);
        let index =
            index.or_else(|| earlier_names.iter().position(|old| old == name).filter(is_renamed)).ok_or_else(|| {
                let near = near_names(name, now.iter().map(|parameter| parameter.name.as_str()));
                gone(self.target.signature(), format!("parameter `{name}`"), near)
            })?;
        steps.into_iter().try_fold(self.parameter(index), |at, step| match step {
            Step::Index(index) => {
                at.element(types, index).ok_or_else(|| gone(types.name(at.ty), format!("element {index}"), Vec::new()))
            }
            Step::Field(field) => {
                let owner = types.pointee(at.ty).unwrap_or(at.ty);
                let record = types.record(owner);
                let member = record.and_then(|record| types.member(record, field)).ok_or_else(|| {
                    let names =
                        record.iter().flat_map(|record| &record.members).filter_map(|member| member.name.as_deref());
                    gone(types.name(owner), format!("field `{field}`"), near_names(field, names))
                })?;
                Ok(at.member(types, &member))
            }
        })
    }

    /// As many of the bytes as can be read at the end of these offsets, which are as in a place.
    pub fn read(&self, offsets: &[u32], length: usize) -> Vec<u8> {
        let Some((&last, before)) = offsets.split_last() else { return Vec::new() };
        if before.is_empty() {
            return self.arguments.block.iter().skip(last as usize).take(length).copied().collect();
        }
        let pointer = self.read(before, 8).first_chunk().copied().map(u64::from_le_bytes);
        pointer.map_or_else(Vec::new, |pointer| self.memory.read(pointer.wrapping_add(last.into()), length))
    }

    fn observe_plainly(&self, at: &Located) -> Option<Observed> {
        let bytes = self.read(&at.place.offsets, 16);
        Some(match (&at.scalar, at.place.form) {
            (Some(ty), Form::Bitfield { shift }) => Observed::Number(ty.to_json(ty.decode_bits(&bytes, shift))),
            (Some(ty), _) => Observed::Number(ty.to_json(ty.decode(bytes.get(..ty.bytes)?))),
            (None, _) => Observed::Pointer { null: *self.types().pointee(at.ty).and(bytes.first_chunk())? == [0u8; 8] },
        })
    }

    /// Each parameter that is a number or a pointer.
    pub fn observe_parameters(&self) -> BTreeMap<ValuePath, Observed> {
        let all = (0..self.arguments.places.len()).map(|index| self.parameter(index));
        all.filter_map(|at| Some((at.place.path.clone(), self.observe_plainly(&at)?))).collect()
    }

    /// Whether the value at a path is as a log has seen it.
    pub fn is_as_observed(&self, path: &ValuePath, earlier_names: &[String], then: &Observed) -> bool {
        let Ok(at) = self.locate(path, earlier_names) else { return false };
        let Observed::Contents { bytes, .. } = then else { return self.observe_plainly(&at).as_ref() == Some(then) };
        let mut offsets = at.place.offsets;
        offsets.extend(self.types().pointee(at.ty).map(|_| 0));
        Observed::contents(&self.read(&offsets, *bytes as usize)) == *then
    }
}
