//! A value and its type. Taking an address or casting makes types that the debug info does not have.

use std::fmt;
use std::rc::Rc;

use anyhow::{Context, bail};
use retake_log::{Number, ScalarKind, ScalarType, number_float};
use retake_process::apply::scalar_type;
use retake_process::remote::stack::vector_register;
use retake_program::{Bits, Member, Module, Storage, Type, TypeId, Types};

use super::Scope;

#[derive(Clone)]
pub enum Ty {
    Declared(Rc<Module>, TypeId),
    Number(ScalarKind, usize),
    Pointer(Box<Ty>),
    Array(Box<Ty>, u64),
    Void,
}

/// What can be done with a type.
pub enum Shape {
    Scalar(ScalarType),
    Pointer(Ty),
    Array(Ty, Option<u64>),
    Record(Vec<(Member, Ty)>),
    Opaque,
}

#[derive(Clone)]
pub struct Value {
    pub ty: Ty,
    pub storage: Storage,
    pub bits: Option<Bits>,
}

fn types(module: &Module) -> &Types {
    &module.debug_info().expect("a declared type comes from debug info").types
}

impl Ty {
    pub const LONG: Self = Self::Number(ScalarKind::Signed, 8);

    /// A struct that one unit only declares may be defined in another.
    fn completed(module: &Module, id: TypeId) -> TypeId {
        let incomplete = types(module).record(id).filter(|record| record.size.is_none());
        incomplete.and_then(|record| types(module).named(&format!("struct {}", record.name.as_ref()?))).unwrap_or(id)
    }

    pub fn shape(&self) -> Shape {
        match self {
            Self::Declared(module, id) => {
                let declared = |id| Self::Declared(module.clone(), id);
                match types(module).plain(Self::completed(module, *id)) {
                    Type::Pointer(target) => Shape::Pointer(declared(*target)),
                    Type::Array { element, count, .. } => Shape::Array(declared(*element), *count),
                    Type::Record(record) if record.size.is_some() => Shape::Record(
                        record.members.iter().map(|member| (member.clone(), declared(member.ty))).collect(),
                    ),
                    _ => scalar_type(types(module), *id, None).map_or(Shape::Opaque, Shape::Scalar),
                }
            }
            Self::Number(kind, bytes) => {
                Shape::Scalar(ScalarType { kind: kind.clone(), bytes: *bytes, bits: 8 * *bytes as u32 })
            }
            Self::Pointer(target) => Shape::Pointer((**target).clone()),
            Self::Array(element, count) => Shape::Array((**element).clone(), Some(*count)),
            Self::Void => Shape::Opaque,
        }
    }

    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Declared(module, id) => types(module).size(Self::completed(module, *id)),
            Self::Number(_, bytes) => Some(*bytes as u64),
            Self::Pointer(_) => Some(8),
            Self::Array(element, count) => element.size()?.checked_mul(*count),
            Self::Void => None,
        }
    }

    /// C's usual conversions: at least an `int`, and of two equally wide types the unsigned.
    pub fn common(left: &Self, right: &Self) -> Self {
        let rank = |ty: &Self| match ty.shape() {
            Shape::Scalar(scalar) if scalar.bytes < 4 => (4, false),
            Shape::Scalar(scalar) => (scalar.bytes, scalar.kind == ScalarKind::Unsigned),
            _ => (8, true),
        };
        let (bytes, unsigned) = rank(left).max(rank(right));
        Self::Number(if unsigned { ScalarKind::Unsigned } else { ScalarKind::Signed }, bytes)
    }

    /// As C would define it: without typedefs, and with the members of a struct or the values of an enum.
    pub fn definition(&self) -> String {
        let (module, id) = match self {
            Self::Declared(module, id) => (module, Self::completed(module, *id)),
            Self::Pointer(target) => return format!("{} *", target.definition()),
            other => return other.to_string(),
        };
        let types = types(module);
        let head = |word: &str, name: &Option<String>| {
            format!("{word} {}", name.as_ref().map(|name| format!("{name} ")).unwrap_or_default())
        };
        match types.plain(id) {
            Type::Record(record) if record.size.is_some() => {
                let member = |member: &Member| {
                    let width = member.bits.map(|bits| format!(" : {}", bits.width)).unwrap_or_default();
                    format!(
                        "    {}{width};\n",
                        types.source_declaration(member.ty, member.name.as_deref().unwrap_or_default())
                    )
                };
                let members: String = record.members.iter().map(member).collect();
                format!("{}{{\n{members}}}", head(if record.is_union { "union" } else { "struct" }, &record.name))
            }
            Type::Enum { name, enumerators, .. } => {
                let values: Vec<_> = enumerators.iter().map(|(name, value)| format!("{name} = {value}")).collect();
                format!("{}{{{}}}", head("enum", name), values.join(", "))
            }
            Type::Pointer(target) if types.record(*target).is_some() => {
                format!("{} *", Self::Declared(module.clone(), *target).definition())
            }
            Type::Base { name, .. } => name.clone(),
            _ => self.to_string(),
        }
    }

    pub fn is_byte(&self) -> bool {
        matches!(self.shape(), Shape::Scalar(scalar) if scalar.is_byte())
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Declared(module, id) => formatter.write_str(&types(module).name(*id)),
            Self::Number(ScalarKind::Float, bytes) => formatter.write_str(if *bytes == 4 { "float" } else { "double" }),
            Self::Number(kind, bytes) => {
                write!(formatter, "{}int{}_t", if *kind == ScalarKind::Signed { "" } else { "u" }, 8 * bytes)
            }
            Self::Pointer(target) => write!(formatter, "{} *", target).map(drop),
            Self::Array(element, count) => write!(formatter, "{element} [{count}]"),
            Self::Void => formatter.write_str("void"),
        }
    }
}

impl Value {
    pub fn new(ty: Ty, storage: Storage) -> Self {
        Self { ty, storage, bits: None }
    }

    pub fn computed(ty: Ty, number: Number) -> Self {
        let bytes = if let Shape::Scalar(scalar) = ty.shape() { scalar.encode(number) } else { number.to_le_bytes() };
        Self::new(ty, Storage::Bytes(bytes.into()))
    }

    pub fn address(&self) -> anyhow::Result<u64> {
        match self.storage {
            Storage::Memory(address) => Ok(address),
            Storage::Gone => {
                bail!("the optimiser has not kept that value here; go back to where it is used, or build with -O0")
            }
            _ => bail!("that value is not in memory here"),
        }
    }
}

impl Scope<'_> {
    pub fn bytes(&self, value: &Value, length: usize) -> anyhow::Result<Vec<u8>> {
        if let Storage::Memory(address) = value.storage {
            let bytes = self.tracee.memory().read(address, length);
            return if bytes.len() == length {
                Ok(bytes)
            } else {
                bail!("there is no memory at {:#x}", address.wrapping_add(bytes.len() as u64))
            };
        }
        let bytes = match (&value.storage, &self.level) {
            (Storage::Bytes(bytes), _) => bytes.get(..length).map(<[u8]>::to_vec),
            (storage, level) => level.as_ref().and_then(|level| storage.read(&level.frame, length)),
        };
        bytes.context("the optimiser has not kept that value here; go back to where it is used, or build with -O0")
    }

    /// The value as it is now, whatever becomes of its memory.
    pub fn kept(&self, value: Value) -> Value {
        const LARGEST: u64 = 1 << 20;
        let size = value.ty.size().filter(|&size| size <= LARGEST && value.bits.is_none());
        match size.and_then(|size| self.bytes(&value, size as usize).ok()) {
            Some(bytes) => Value::new(value.ty, Storage::Bytes(bytes)),
            None => self.number(&value).map_or(value.clone(), |number| Value::computed(value.ty, number)),
        }
    }

    /// What a function of this type has just returned, if that is in a register.
    pub fn result(&self, ty: Ty) -> Option<Value> {
        let bits: u128 = match ty.shape() {
            Shape::Scalar(scalar) if scalar.bytes > 8 => return None,
            Shape::Scalar(scalar) if scalar.kind == ScalarKind::Float => {
                vector_register(&self.tracee.float_registers().ok()?, 0)?
            }
            Shape::Scalar(_) | Shape::Pointer(_) => self.tracee.registers.rax.into(),
            _ => return None,
        };
        Some(Value::new(ty, Storage::Bytes(bits.to_le_bytes().into())))
    }

    /// The member or element that starts `offset` bytes into a value.
    pub fn part(&self, whole: &Value, offset: u64, ty: Ty, bits: Option<Bits>) -> Value {
        let storage = match whole.storage {
            Storage::Memory(address) => Storage::Memory(address.wrapping_add(offset)),
            _ => {
                let bytes = whole.ty.size().and_then(|size| self.bytes(whole, size as usize).ok());
                bytes
                    .and_then(|bytes| Some(bytes.get(offset as usize..)?.to_vec()))
                    .map_or(Storage::Gone, Storage::Bytes)
            }
        };
        Value { ty, storage, bits }
    }

    /// An integer, a float's bits, or an address.
    pub fn number(&self, value: &Value) -> anyhow::Result<Number> {
        let whole =
            |bytes: Vec<u8>| bytes.iter().rev().fold(0, |number: Number, &byte| number << 8 | Number::from(byte));
        match (value.ty.shape(), value.bits) {
            (Shape::Scalar(scalar), Some(Bits { shift, width })) => {
                let raw = whole(self.bytes(value, usize::from(shift + width).div_ceil(8))?);
                Ok(ScalarType { bits: width.into(), ..scalar }.wrap(raw >> shift))
            }
            (Shape::Scalar(scalar), None) => Ok(scalar.decode(&self.bytes(value, scalar.bytes)?)),
            (Shape::Pointer(_), _) => self.bytes(value, 8).map(whole),
            (Shape::Array(..) | Shape::Opaque, _) => value.address().map(Number::from),
            (Shape::Record(_), _) => bail!("a `{}` is not a number", value.ty),
        }
    }

    pub fn float(&self, value: &Value) -> anyhow::Result<f64> {
        self.number(value).map(|number| if is_float(value) { number_float(number) } else { number as f64 })
    }

    pub fn is_true(&self, value: &Value) -> anyhow::Result<bool> {
        Ok(self.float(value)? != 0.0)
    }
}

pub fn is_float(value: &Value) -> bool {
    matches!(value.ty.shape(), Shape::Scalar(ScalarType { kind: ScalarKind::Float, .. }))
}
