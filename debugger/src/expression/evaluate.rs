//! Computes an expression's value.

use anyhow::{Context, bail};
use retake_log::{Number, ScalarKind, float_number};
use retake_process::remote::{Loaded, Registers};
use retake_program::{DebugInfo, Storage, Variable};

use super::parse::TypeName;
use super::value::is_float;
use super::{Expression, Scope, Shape, Ty, Value};
use crate::points::{described, suggestion};

pub(super) const INT: Ty = Ty::Number(ScalarKind::Signed, 4);
const DOUBLE: Ty = Ty::Number(ScalarKind::Float, 8);
const TYPE_WORDS: [&str; 13] = [
    "void", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "struct", "union", "enum", "const",
];

fn pointee(value: &Value) -> Option<Ty> {
    if let Shape::Pointer(element) | Shape::Array(element, _) = value.ty.shape() { Some(element) } else { None }
}

impl Scope<'_> {
    pub fn parse(&self, text: &str) -> anyhow::Result<Expression> {
        let is_type =
            |word: &str| TYPE_WORDS.contains(&word) || (self.lookup(word).is_err() && self.named_type(word).is_some());
        Expression::parse(text, &is_type)
    }

    pub fn evaluate_text(&self, text: &str) -> anyhow::Result<Value> {
        self.evaluate(&self.parse(text)?)
    }

    /// The current function's module first.
    fn modules(&self) -> impl Iterator<Item = (&Loaded, &DebugInfo)> {
        let own = self.level.as_ref().and_then(|level| level.frame.loaded.zip(level.debug_info()));
        own.into_iter().chain(described(self.space))
    }

    pub fn variables(&self) -> Vec<(Variable, Value)> {
        let Some((level, loaded)) = self.level.as_ref().and_then(|level| Some((level, level.frame.loaded?))) else {
            return Vec::new();
        };
        let value = |variable: &Variable| {
            Value::new(Ty::Declared(loaded.module.clone(), variable.ty), variable.storage.clone())
        };
        level.variables().into_iter().map(|variable| (variable.clone(), value(&variable))).collect()
    }

    fn register(&self, name: &str) -> anyhow::Result<Value> {
        let name = [("pc", "rip"), ("sp", "rsp"), ("fp", "rbp")]
            .iter()
            .find(|alias| alias.0 == name)
            .map_or(name, |alias| alias.1);
        let number = Registers::NAMES
            .iter()
            .position(|known| *known == name)
            .with_context(|| format!("there is no register `${name}`"))?;
        let ty = if matches!(name, "rip" | "rsp" | "rbp") { Ty::Pointer(Box::new(Ty::Void)) } else { Ty::LONG };
        Ok(Value::new(ty, Storage::Register(number as u16)))
    }

    /// `$` is the last value, `$$` the one before, `$$2` two back, and `$2` the second of all.
    fn earlier_value(&self, name: &str) -> Option<anyhow::Result<Value>> {
        let index = match name.strip_prefix('$') {
            _ if name.is_empty() => self.history.len().checked_sub(1),
            Some("") => self.history.len().checked_sub(2),
            Some(back) => self.history.len().checked_sub(back.parse::<usize>().ok()?.saturating_add(1)),
            None => name.parse::<usize>().ok()?.checked_sub(1),
        };
        Some(
            index
                .and_then(|index| self.history.get(index).cloned())
                .with_context(|| format!("there is no value `${name}` yet")),
        )
    }

    fn thread_local(&self, name: &str) -> Option<Value> {
        self.modules().find_map(|(loaded, debug)| {
            let variable = debug.thread_locals.iter().find(|variable| variable.name == name)?;
            let block = self.space.thread_data(self.tracee.memory(), self.tracee.registers.fs_base, loaded);
            let storage = block.map_or(Storage::Gone, |block| Storage::Memory(block + variable.address.0));
            Some(Value::new(Ty::Declared(loaded.module.clone(), variable.ty), storage))
        })
    }

    pub(super) fn lookup(&self, name: &str) -> anyhow::Result<Value> {
        if let Some(rest) = name.strip_prefix('$') {
            return self.earlier_value(rest).unwrap_or_else(|| self.register(rest));
        }
        let locals = self.variables();
        let local = locals.iter().rfind(|(variable, _)| variable.name == name).map(|(_, value)| value.clone());
        let unit =
            self.level.as_ref().and_then(|level| Some(level.frame.loaded?.function_at(level.frame.address)?.unit));
        let global = || {
            self.modules().find_map(|(loaded, debug)| {
                let declared = |id| Ty::Declared(loaded.module.clone(), id);
                match debug
                    .globals
                    .iter()
                    .filter(|global| global.name == name)
                    .min_by_key(|global| Some(global.unit) != unit)
                {
                    Some(global) => {
                        Some(Value::new(declared(global.ty), Storage::Memory(loaded.placed(global.address))))
                    }
                    None => debug.types.enumerator(name).map(|(ty, number)| Value::computed(declared(ty), number)),
                }
            })
        };
        let symbol = || {
            let address = if name == "NULL" { 0 } else { self.space.symbols(name).next()? };
            Some(Value::computed(Ty::Pointer(Box::new(Ty::Void)), address.into()))
        };
        local.or_else(global).or_else(|| self.thread_local(name)).or_else(symbol).with_context(|| {
            let globals = self.modules().flat_map(|(_, debug)| &debug.globals).map(|global| global.name.as_str());
            format!(
                "no variable `{name}` here{}",
                suggestion(name, locals.iter().map(|(variable, _)| variable.name.as_str()).chain(globals))
            )
        })
    }

    pub fn named_type(&self, words: &str) -> Option<Ty> {
        let has = |word| words.split(' ').any(|own| own == word);
        let kind = if has("unsigned") { ScalarKind::Unsigned } else { ScalarKind::Signed };
        let sized = [("char", 1), ("short", 2), ("long", 8), ("int", 4), ("unsigned", 4), ("signed", 4)]
            .into_iter()
            .find(|(word, _)| has(word));
        match words {
            "void" => Some(Ty::Void),
            "float" => Some(Ty::Number(ScalarKind::Float, 4)),
            "double" => Some(DOUBLE),
            _ => {
                let declared = self
                    .modules()
                    .find_map(|(loaded, debug)| Some(Ty::Declared(loaded.module.clone(), debug.types.named(words)?)));
                declared.or(sized.map(|(_, bytes)| Ty::Number(kind, bytes)))
            }
        }
    }

    pub(super) fn resolve(&self, name: &TypeName) -> anyhow::Result<Ty> {
        let base =
            self.named_type(&name.words).with_context(|| format!("no type `{}` in the debug info", name.words))?;
        Ok((0..name.pointers).fold(base, |ty, _| Ty::Pointer(Box::new(ty))))
    }

    pub fn evaluate(&self, expression: &Expression) -> anyhow::Result<Value> {
        let size_of =
            |ty: Ty| Ok(Value::computed(Ty::LONG, ty.size().with_context(|| format!("`{ty}` has no size"))?.into()));
        match expression {
            Expression::Integer(number) => Ok(Value::computed(
                Ty::Number(if *number >> 63 == 0 { ScalarKind::Signed } else { ScalarKind::Unsigned }, 8),
                *number,
            )),
            Expression::Character(byte) => Ok(Value::computed(Ty::Number(ScalarKind::Signed, 1), (*byte).into())),
            Expression::Float(number) => Ok(Value::computed(DOUBLE, float_number(*number))),
            Expression::Name(name) => self.lookup(name),
            Expression::Member(whole, name) => self.member(self.evaluate(whole)?, name),
            Expression::SizeOfType(name) => size_of(self.resolve(name)?),
            Expression::Unary("sizeof", operand) => size_of(self.evaluate(operand)?.ty),
            Expression::Unary(mark, operand) => self.unary(mark, self.evaluate(operand)?),
            Expression::Cast(name, operand) => self.cast(self.resolve(name)?, &self.evaluate(operand)?),
            Expression::Binary(mark @ ("&&" | "||"), operands) => {
                let side = |index: usize| self.is_true(&self.evaluate(&operands[index])?);
                Ok(Value::computed(
                    INT,
                    (if *mark == "&&" { side(0)? && side(1)? } else { side(0)? || side(1)? }).into(),
                ))
            }
            Expression::Binary(mark, operands) => {
                self.binary(mark, self.evaluate(&operands[0])?, self.evaluate(&operands[1])?)
            }
        }
    }

    fn cast(&self, ty: Ty, value: &Value) -> anyhow::Result<Value> {
        let number = match ty.shape() {
            Shape::Scalar(scalar) if scalar.kind == ScalarKind::Float => float_number(self.float(value)?),
            Shape::Scalar(_) | Shape::Pointer(_) if is_float(value) => self.float(value)? as Number,
            Shape::Scalar(_) | Shape::Pointer(_) => self.number(value)?,
            _ => bail!("cannot cast to `{ty}`; cast to a pointer to it"),
        };
        Ok(Value::computed(ty, number))
    }

    pub fn element(&self, pointer: &Value, index: Number) -> anyhow::Result<Value> {
        let ty = pointee(pointer).with_context(|| format!("a `{}` is no pointer or array", pointer.ty))?;
        let offset = ty
            .size()
            .with_context(|| format!("`{ty}` has no size; cast the pointer first"))?
            .wrapping_mul(index as u64);
        Ok(match pointer.ty.shape() {
            Shape::Array(..) => self.part(pointer, offset, ty, None),
            _ => Value::new(ty, Storage::Memory((self.number(pointer)? as u64).wrapping_add(offset))),
        })
    }

    /// The members that C reaches by name, also through anonymous structs and unions.
    pub fn members(&self, whole: &Value, depth: usize) -> Vec<(String, Value)> {
        const MAX_ANONYMOUS_DEPTH: usize = 6;
        let Shape::Record(members) = whole.ty.shape() else { return Vec::new() };
        let expand = |(member, ty): (retake_program::Member, Ty)| match (
            member.name,
            self.part(whole, member.offset, ty, member.bits),
        ) {
            (Some(name), part) => vec![(name, part)],
            (None, part) if depth < MAX_ANONYMOUS_DEPTH => self.members(&part, depth + 1),
            (None, _) => Vec::new(),
        };
        let mut members: Vec<_> = members.into_iter().flat_map(expand).collect();
        self.unpack_container(whole, &mut members);
        members
    }

    /// A struct, or the one that a pointer leads to.
    pub fn holder_of_members(&self, value: Value) -> anyhow::Result<Value> {
        if pointee(&value).is_some() { self.element(&value, 0) } else { Ok(value) }
    }

    fn member(&self, whole: Value, name: &str) -> anyhow::Result<Value> {
        let whole = self.holder_of_members(whole)?;
        let members = self.members(&whole, 0);
        let found = members.iter().find(|(own, _)| own == name).map(|(_, value)| value.clone());
        found.with_context(|| {
            format!(
                "`{}` has no member `{name}`{}",
                whole.ty,
                suggestion(name, members.iter().map(|(own, _)| own.as_str()))
            )
        })
    }

    fn unary(&self, mark: &str, value: Value) -> anyhow::Result<Value> {
        match mark {
            "*" => self.element(&value, 0),
            "&" => Ok(Value::computed(Ty::Pointer(Box::new(value.ty.clone())), value.address()?.into())),
            "!" => Ok(Value::computed(INT, (!self.is_true(&value)?).into())),
            "~" => self.binary("^", value, Value::computed(INT, -1)),
            _ => self.binary("-", Value::computed(INT, 0), value),
        }
    }

    fn binary(&self, mark: &str, left: Value, right: Value) -> anyhow::Result<Value> {
        let step = |element: &Ty| Number::from(element.size().unwrap_or(1).max(1));
        let is_comparison = matches!(mark, "==" | "!=" | "<" | ">" | "<=" | ">=");
        match (mark, pointee(&left), pointee(&right)) {
            ("[", ..) => self.element(&left, self.number(&right)?),
            ("@", ..) => Ok(Value::new(
                Ty::Array(Box::new(left.ty.clone()), self.number(&right)?.max(0) as u64),
                Storage::Memory(left.address()?),
            )),
            ("+", None, Some(_)) => self.binary(mark, right, left),
            ("-", Some(element), Some(_)) => {
                Ok(Value::computed(Ty::LONG, (self.number(&left)? - self.number(&right)?) / step(&element)))
            }
            ("+" | "-", Some(element), None) => {
                let distance =
                    self.number(&right)?.wrapping_mul(if mark == "+" { step(&element) } else { -step(&element) });
                Ok(Value::computed(Ty::Pointer(Box::new(element)), self.number(&left)?.wrapping_add(distance)))
            }
            _ if is_float(&left) || is_float(&right) => {
                let left = self.float(&left)?;
                let right = self.float(&right)?;
                let number = match mark {
                    _ if is_comparison => return Ok(compare(mark, left, right)),
                    "+" => left + right,
                    "-" => left - right,
                    "*" => left * right,
                    "/" => left / right,
                    _ => bail!("`{mark}` needs integers"),
                };
                Ok(Value::computed(DOUBLE, float_number(number)))
            }
            _ => {
                let ty = Ty::common(&left.ty, &right.ty);
                let converted = |value| self.number(&self.cast(ty.clone(), value)?);
                let left = converted(&left)?;
                let right = converted(&right)?;
                let number = match mark {
                    _ if is_comparison => return Ok(compare(mark, left, right)),
                    "+" => left.wrapping_add(right),
                    "-" => left.wrapping_sub(right),
                    "*" => left.wrapping_mul(right),
                    "/" => left.checked_div(right).context("division by zero")?,
                    "%" => left.checked_rem(right).context("division by zero")?,
                    "<<" => left.wrapping_shl(right as u32),
                    ">>" => left.wrapping_shr(right as u32),
                    "&" => left & right,
                    "|" => left | right,
                    _ => left ^ right,
                };
                Ok(Value::computed(ty, number))
            }
        }
    }
}

fn compare<T: PartialOrd>(mark: &str, left: T, right: T) -> Value {
    let holds = match mark {
        "==" => left == right,
        "!=" => left != right,
        "<" => left < right,
        ">" => left > right,
        "<=" => left <= right,
        _ => left >= right,
    };
    Value::computed(INT, holds.into())
}
