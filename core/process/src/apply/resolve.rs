//! Finds the places that a log's edits name, by the types of this build, and lowers the edits.

use retake_agent::protocol::MAX_OP_BYTES;
use retake_contract::{Action, Form, Place};
use retake_log::{Change, Edit, Elements, Log, ScalarType, Step, ValuePath};
use retake_program::{Function, Record, Type, TypeId, Types, near_names};

use crate::apply::{Arguments, element_type, encode, is_flexible, parameter_type, scalar_type};
use crate::call::Snapshot;

/// No edit makes a larger block than this.
const MAX_BLOCK_BYTES: u64 = 256 << 20;

/// Why a log no longer fits the program.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("`{0}` is not a path such as `cfg->items[2].len`")]
    BadPath(ValuePath),
    #[error("`{path}` is gone: `{signature}` has no parameter `{parameter}`{hint}")]
    ParameterGone { path: ValuePath, signature: String, parameter: String, hint: String },
    #[error("`{path}` is gone: `{owner}` has no field `{field}` in this build{hint}")]
    FieldGone { path: ValuePath, owner: String, field: String, hint: String },
    #[error("`{path}` is gone: `{owner}` has no element {index} in this build")]
    ElementGone { path: ValuePath, owner: String, index: u64 },
    #[error("`{path}` has the type `{ty}` in this build, which cannot take the log's value {value:.60}")]
    WrongType { path: ValuePath, ty: String, value: String },
    #[error("the run no longer comes to where {0}")]
    FaultGone(String),
    #[error("the edits are larger than {} MiB", MAX_OP_BYTES >> 20)]
    TooLarge,
    #[error("an edit leads through a NULL pointer or past the end of a block in this run of the program")]
    Unreachable,
}

struct Resolved {
    place: Place,
    ty: TypeId,
    scalar: Option<ScalarType>,
    /// Set for a struct's last member, if that could be flexible and the struct has a pointer of its own.
    flexible: Option<Form>,
}

struct Resolver<'a> {
    pub types: &'a Types,
    pub function: &'a Function,
    pub arguments: &'a Arguments,
    pub log: &'a Log,
}

fn resolver<'a>(snapshot: &'a Snapshot, log: &'a Log) -> Resolver<'a> {
    Resolver {
        types: &snapshot.target.debug_info().types,
        function: snapshot.target.function(),
        arguments: &snapshot.arguments,
        log,
    }
}

pub fn lower_log(snapshot: &Snapshot, log: &Log) -> Result<Vec<u8>, ApplyError> {
    resolver(snapshot, log).lower()
}

/// Whether the function's types have such a value.
pub fn check_path(snapshot: &Snapshot, path: &ValuePath) -> Result<(), ApplyError> {
    resolver(snapshot, &snapshot.log(&Default::default(), 1, Vec::new())).resolve(path).map(drop)
}

impl Resolver<'_> {
    fn lower(&self) -> Result<Vec<u8>, ApplyError> {
        let mut ops = Vec::new();
        for edit in self.log.all_edits() {
            match (&edit.change, self.log.input()) {
                (Change::Fail(fault), _) => crate::call::faults::encode(fault, &mut ops),
                (Change::Replace { .. }, Some(data)) if edit.path == ValuePath::input() => {
                    let place = Place { path: ValuePath::input(), offsets: Vec::new(), form: Form::Input };
                    encode::encode(&place, Action::Replace { element: &ScalarType::BYTE, data, zeros: 0 }, &mut ops);
                }
                _ => self.lower_edit(edit, &mut ops)?,
            }
        }
        if ops.len() > MAX_OP_BYTES { Err(ApplyError::TooLarge) } else { Ok(ops) }
    }

    fn lower_edit(&self, edit: &Edit, ops: &mut Vec<u8>) -> Result<(), ApplyError> {
        let types = self.types;
        let Resolved { mut place, ty, scalar, flexible } = self.resolve(&edit.path)?;
        let wrong =
            || ApplyError::WrongType { path: edit.path.clone(), ty: types.name(ty), value: edit.change.to_string() };
        let within_limit = |count: u32, size: usize| u64::from(count).saturating_mul(size as u64) <= MAX_BLOCK_BYTES;
        let elements = |data: &Elements| {
            let (Type::Pointer(element) | Type::Array { element, .. }) = types.plain(ty) else { return None };
            let element = element_type(types, *element)?;
            Some((data.encode(&element)?, element))
        };
        let mut as_flexible = || {
            place.offsets.pop();
            place.form = flexible?;
            Some(())
        };
        match &edit.change {
            Change::Fail(_) => return Err(wrong()),
            Change::Set(json) => {
                let ty = &scalar.ok_or_else(wrong)?;
                encode::encode(&place, Action::Set { ty, number: ty.from_json(json).ok_or_else(wrong)? }, ops);
            }
            Change::Fill(data) => {
                let (data, element) = &elements(data).ok_or_else(wrong)?;
                if types.pointee(ty).is_none() && data.len() as u64 > types.size(ty).unwrap_or(0) {
                    as_flexible().ok_or_else(wrong)?;
                }
                encode::encode(&place, Action::Fill { element, data }, ops);
            }
            Change::Replace { data, zeros } => {
                let (data, element) =
                    &elements(data).filter(|(_, element)| within_limit(*zeros, element.bytes)).ok_or_else(wrong)?;
                if types.pointee(ty).is_none() {
                    as_flexible().ok_or_else(wrong)?;
                }
                encode::encode(&place, Action::Replace { element, data, zeros: *zeros as usize }, ops);
            }
            &Change::Resize { from, to, zeros } => {
                let element_bytes =
                    types.pointee(ty).and_then(|element| types.size(element)).ok_or_else(wrong)? as usize;
                if !within_limit(from.max(to).max(zeros), element_bytes) {
                    return Err(ApplyError::TooLarge);
                }
                let [from, to, zeros] = [from, to, zeros].map(|count| count as usize);
                encode::encode(&place, Action::Resize { element_bytes, from, to, zeros }, ops);
            }
            Change::Point(pointee) => {
                let base =
                    pointee.as_ref().map(|pointee| Ok((self.resolve(&pointee.into)?, pointee.bytes))).transpose()?;
                if base.iter().map(|(base, _)| base.ty).chain([ty]).any(|ty| types.pointee(ty).is_none()) {
                    return Err(wrong());
                }
                encode::encode(
                    &place,
                    Action::Point(base.as_ref().map(|(base, bytes)| (&base.place, *bytes as usize))),
                    ops,
                );
            }
        }
        Ok(())
    }

    /// A parameter is found by its name, or else by its position if the name there is new.
    fn parameter(&self, name: &str) -> Option<usize> {
        let now = &self.function.parameters;
        let then = &self.log.parameters;
        now.iter().position(|parameter| parameter.name == name).or_else(|| {
            then.iter()
                .position(|old| old == name)
                .filter(|&index| now.len() == then.len() && !then.contains(&now[index].name))
        })
    }

    fn resolve(&self, path: &ValuePath) -> Result<Resolved, ApplyError> {
        let types = self.types;
        let (name, steps) = path.steps().ok_or_else(|| ApplyError::BadPath(path.clone()))?;
        let index = self.parameter(name).ok_or_else(|| ApplyError::ParameterGone {
            path: path.clone(),
            signature: types.signature(self.function),
            parameter: name.into(),
            hint: hint(name, self.function.parameters.iter().map(|parameter| parameter.name.as_str())),
        })?;
        let mut at = Resolved {
            place: Place { path: path.clone(), ..self.arguments.places[index].clone() },
            ty: self.function.parameters[index].ty,
            scalar: parameter_type(types, self.function, index),
            flexible: None,
        };
        for step in steps {
            let owner = at.ty;
            let pointee = types.pointee(owner);
            at.place.offsets.extend(pointee.map(|_| 0));
            let (ty, offset, bits);
            (ty, offset, bits, at.flexible) = match step {
                Step::Field(field) => {
                    let record = types.record(pointee.unwrap_or(owner));
                    let gone = || self.field_gone(path, pointee.unwrap_or(owner), record, field);
                    let member = record.and_then(|record| types.member(record, field)).ok_or_else(gone)?;
                    let struct_size = record.and_then(|record| record.size).unwrap_or(0) as u32;
                    let flexible = pointee.is_some() && is_flexible(types, member.ty);
                    (
                        member.ty,
                        member.offset,
                        member.bits,
                        flexible.then_some(Form::Flexible { offset: member.offset as u32, struct_size }),
                    )
                }
                Step::Index(index) => {
                    let element = match types.plain(owner) {
                        Type::Array { element, count, .. }
                            if count.is_some_and(|count| index < count) || at.flexible.is_some() =>
                        {
                            Some(*element)
                        }
                        _ => pointee,
                    };
                    let found = element.and_then(|element| Some((element, types.size(element)?.checked_mul(index)?)));
                    let gone = || ApplyError::ElementGone { path: path.clone(), owner: types.name(owner), index };
                    let (element, offset) = found.filter(|&(_, offset)| offset <= MAX_BLOCK_BYTES).ok_or_else(gone)?;
                    (element, offset, None, None)
                }
            };
            let last = at.place.offsets.last_mut().expect("a place has an offset");
            *last = last.saturating_add(offset as u32);
            at.place.form = match (bits, types.plain(ty)) {
                (Some(bits), _) => Form::Bitfield { shift: bits.shift },
                (_, Type::Array { .. }) => Form::Inline { bytes: types.size(ty).unwrap_or(0) as u32 },
                _ => Form::Stored,
            };
            (at.ty, at.scalar) = (ty, scalar_type(types, ty, bits));
        }
        Ok(at)
    }

    fn field_gone(&self, path: &ValuePath, owner: TypeId, record: Option<&Record>, field: &str) -> ApplyError {
        let names = record.iter().flat_map(|record| &record.members).filter_map(|member| member.name.as_deref());
        let hint = hint(field, names);
        ApplyError::FieldGone { path: path.clone(), owner: self.types.name(owner), field: field.into(), hint }
    }
}

fn hint<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    near_names(wanted, names).first().map(|near| format!(" (is it now `{near}`?)")).unwrap_or_default()
}
