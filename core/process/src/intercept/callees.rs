//! The hooked functions of a program, as an edited run needs to know them.

use std::sync::Arc;

use retake_agent::protocol::{self, READER_HOOK, Registers};
use retake_contract::observed::{Callee, Role};
use retake_program::abi::{self, Eightbyte, Location};
use retake_program::{Function, Type, TypeId, Types};

use super::Target;
use crate::scalars::{VARIADIC_TAIL_BYTES, parameter_type, scalar_type};

/// The journal keeps so much of a struct, and of anything else that a pointer leads to.
const STRUCT_IMAGE_BYTES: u64 = 2048;
const DATA_IMAGE_BYTES: u16 = 64;

/// A public function, or one of the caller's that may be a read callback.
pub struct Hooked {
    /// Its name and its parameters.
    pub callee: Arc<Callee>,
    /// Where it starts.
    pub entry: u64,
    /// What the agent is told.
    pub(crate) raw: protocol::Callee,
    /// For each parameter that is one word: its index in `Registers`, or on the stack behind those.
    pub(crate) words: Vec<Option<u32>>,
}

/// Those of one program, sorted by their hooks.
#[derive(Clone, Default)]
pub struct Callees(pub(crate) Vec<Arc<Hooked>>);

fn role(types: &Types, ty: TypeId) -> Role {
    match (scalar_type(types, ty, None), types.pointee(ty)) {
        (Some(scalar), _) if scalar.bytes <= 8 => Role::Number(scalar),
        (_, Some(element)) if types.record(element).is_some() => {
            // The last typedef is the nearest to an unnamed struct, and so the same under every alias.
            let name =
                types.record(element).and_then(|record| record.name.as_deref()).or(types.typedef_names(element).last());
            Role::Object(name.unwrap_or_default().into())
        }
        (_, Some(element)) if !matches!(types.plain(element), Type::Function { .. }) => Role::Data {
            element_bytes: types.size(element).unwrap_or(0) as usize,
            is_const: types.is_const(element),
            is_text: types.is_text(element),
        },
        _ => Role::Other,
    }
}

/// If a function has the shape of a read callback: which parameter is its buffer, and how many sizes follow that.
pub(super) fn reader_shape(types: &Types, function: &Function) -> Option<(usize, usize)> {
    let roles: Vec<_> = function.parameters.iter().map(|parameter| role(types, parameter.ty)).collect();
    let is_size = |role: &&Role| matches!(role, Role::Number(ty) if ty.is_integer() && ty.bytes >= 4);
    let is_simple = roles.len() <= Registers::ARGUMENTS.len()
        && roles.iter().all(|role| role.is_pointer() || role.integer(0).is_some());
    let buffer = (0..roles.len()).rfind(|&index| {
        matches!(roles[index], Role::Data { element_bytes: 0 | 1, is_const: false, .. })
            && roles.get(index + 1).as_ref().is_some_and(is_size)
    });
    let buffer = buffer.filter(|_| is_simple && types.pointee(function.result).is_none())?;
    // Two sizes and then the stream, as for `fread`.
    let is_like_fread = buffer == 0 && roles.len() == 4 && is_size(&&roles[2]) && roles[3].is_pointer();
    Some((buffer, if is_like_fread { 2 } else { 1 }))
}

impl Hooked {
    /// `None` if retake cannot tell where the function's arguments are.
    pub(super) fn of(target: &Target, hook: u64, is_declared: bool) -> Option<Self> {
        let (types, function) = (&target.debug_info().types, target.function());
        let locations = abi::locate(types, function).ok()?;
        let stack_bytes = locations.stack_bytes + if function.variadic { VARIADIC_TAIL_BYTES } else { 0 };
        let mut raw =
            protocol::Callee { hook: hook as u32, stack_bytes: stack_bytes as u32, ..protocol::Callee::default() };
        let (mut parameters, mut words) = (Vec::new(), Vec::new());
        for (index, (parameter, location)) in function.parameters.iter().zip(&locations.parameters).enumerate() {
            let role = parameter_type(types, function, index)
                .filter(|ty| ty.bytes <= 8)
                .map_or(role(types, parameter.ty), Role::Number);
            let word = match location {
                Location::Registers(parts) if let [Eightbyte::Integer(register)] = parts[..] => {
                    raw.pointers |= u8::from(role.is_pointer()) << register;
                    raw.objects |= u8::from(matches!(role, Role::Object(_))) << register;
                    raw.image_bytes[register] = match role {
                        Role::Object(_) => types
                            .pointee(parameter.ty)
                            .and_then(|ty| types.size(ty))
                            .unwrap_or(0)
                            .min(STRUCT_IMAGE_BYTES) as u16,
                        Role::Data { is_const: false, .. } => DATA_IMAGE_BYTES,
                        _ => 0,
                    };
                    Some(Registers::ARGUMENTS[register])
                }
                Location::Registers(parts) if let [Eightbyte::VectorLow(register)] = parts[..] => {
                    Some(Registers::xmm_word(register))
                }
                Location::Registers(_) => None,
                Location::Stack(offset) => Some(Registers::WORDS + *offset as usize / 8),
            };
            words.push(
                word.filter(|_| {
                    types.size(parameter.ty).is_some_and(|size| size <= 8) && types.record(parameter.ty).is_none()
                })
                .map(|word| word as u32),
            );
            parameters.push((parameter.name.clone(), role));
        }
        if let Some((buffer, factors)) = reader_shape(types, function).filter(|_| hook >= READER_HOOK) {
            (raw.buffer, raw.factors) = (buffer as u8, factors as u8);
        }
        let result = (!matches!(types.plain(function.result), Type::Void)).then(|| role(types, function.result));
        // Most methods ask for a state of their object, as an iterator's do, and no object can be made up for C++.
        let takes_class = parameters.iter().any(|(_, role)| matches!(role, Role::Object(_)));
        let is_callable = !function.variadic
            && !(function.is_cxx && (takes_class || function.has_result_address || function.name.contains("::")))
            && words.iter().all(Option::is_some)
            && !abi::returns_in_memory(types, function.result)
            && stack_bytes <= 256;
        let callee = Arc::new(Callee { name: function.name.clone(), parameters, result, is_callable, is_declared });
        Some(Self { callee, entry: target.entry(), raw, words })
    }

    /// For a read callback: the index of its buffer's parameter, and how many sizes follow that.
    pub fn reader_parameters(&self) -> Option<(usize, usize)> {
        self.is_reader().then_some((self.raw.buffer.into(), self.raw.factors.into()))
    }

    /// Whether it is one of the caller's.
    pub fn is_reader(&self) -> bool {
        self.raw.factors != 0
    }
}

impl Callees {
    /// The one of this name.
    pub fn named(&self, name: &str) -> Option<&Hooked> {
        self.0.iter().map(|hooked| &**hooked).find(|hooked| hooked.callee.name == name)
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The one at this index, if it is the library's.
    pub fn public_at(&self, index: usize) -> Option<&Arc<Callee>> {
        self.0.get(index).filter(|hooked| !hooked.is_reader()).map(|hooked| &hooked.callee)
    }

    pub(crate) fn by_hook(&self, hook: u32) -> Option<&Hooked> {
        self.0.binary_search_by_key(&hook, |hooked| hooked.raw.hook).ok().map(|index| &*self.0[index])
    }

    pub(crate) fn at(&self, entry: u64) -> Option<&Hooked> {
        self.0.iter().map(|hooked| &**hooked).find(|hooked| hooked.entry == entry)
    }

    pub(super) fn add(&mut self, more: impl Iterator<Item = Arc<Hooked>>) {
        self.0.extend(more);
        self.0.sort_by_key(|hooked| hooked.raw.hook);
        self.0.dedup_by_key(|hooked| hooked.raw.hook);
        self.0.truncate(protocol::MAX_CALLEES);
    }
}
