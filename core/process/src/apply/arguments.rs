//! Gathers a call's arguments from registers and stack into one block, in which each is contiguous.

use retake_agent::protocol::{RegisterMove, Registers};
use retake_contract::{Form, Place};
use retake_log::{ScalarKind, ScalarType, ValuePath};
use retake_program::abi::{
    Eightbyte, Location, {self},
};
use retake_program::{Bits, Encoding, Function, Type, TypeId, Types};

use crate::intercept::PausedCall;
use crate::remote::Memory;
use crate::{Error, Result};

/// Nothing says how many unnamed arguments a variadic call has on the stack, so room for 64 is copied.
pub const VARIADIC_TAIL_BYTES: u64 = 512;

pub struct Arguments {
    pub block: Vec<u8>,
    /// The block starts with so many bytes of stack.
    pub stack_bytes: u64,
    pub moves: Vec<RegisterMove>,
    /// One for each parameter.
    pub places: Vec<Place>,
}

impl PausedCall {
    /// Its arguments, gathered into one block.
    pub fn arguments(&self) -> Result<Arguments> {
        Arguments::gather(&self.target.debug_info().types, self.target.function(), &self.registers, self.memory())
    }
}

impl Arguments {
    pub fn gather(types: &Types, function: &Function, registers: &Registers, memory: Memory) -> Result<Self> {
        let locations = abi::locate(types, function)
            .map_err(|obstacle| Error::Unfuzzable { function: function.name.clone(), obstacle })?;
        let stack_bytes = locations.stack_bytes + if function.variadic { VARIADIC_TAIL_BYTES } else { 0 };
        let mut block = memory.read(registers.general[Registers::RSP] + 8, stack_bytes as usize);
        block.resize(stack_bytes as usize, 0);
        let words = [&registers.general[..], &registers.floating[..]].concat();
        let (mut moves, mut places) = (Vec::new(), Vec::new());
        for (parameter, location) in function.parameters.iter().zip(&locations.parameters) {
            let offset = match location {
                Location::Stack(offset) => *offset as usize,
                Location::Registers(parts) => {
                    for part in parts {
                        let word = match *part {
                            Eightbyte::Integer(index) => Some(Registers::ARGUMENTS[index]),
                            Eightbyte::VectorLow(index) => Some(Registers::xmm_word(index)),
                            Eightbyte::VectorHigh(index) => Some(Registers::xmm_word(index) + 1),
                            Eightbyte::Nowhere => None,
                        };
                        moves.extend(word.map(|word| RegisterMove { offset: block.len() as u32, word: word as u32 }));
                        block.extend(word.map_or(0, |word| words[word]).to_le_bytes());
                    }
                    block.len() - 8 * parts.len()
                }
            };
            let is_integer = scalar_type(types, parameter.ty, None).is_some_and(|ty| ty.kind != ScalarKind::Float);
            let form = if is_integer { Form::Extended } else { Form::Stored };
            places.push(Place { path: ValuePath::parameter(&parameter.name), offsets: vec![offset as u32], form });
        }
        Ok(Self { block, stack_bytes, moves, places })
    }
}

/// A parameter's type if it is a number. In a definition of the old style, a `float` arrives as a `double`.
pub fn parameter_type(types: &Types, function: &Function, index: usize) -> Option<ScalarType> {
    let ty = scalar_type(types, function.parameters[index].ty, None)?;
    let promoted = !function.prototyped && ty.kind == ScalarKind::Float && ty.bytes == 4;
    Some(if promoted { ScalarType { bytes: 8, bits: 64, ..ty } } else { ty })
}

/// `None` for a type that is no number, or one that retake does not mutate.
pub fn scalar_type(types: &Types, ty: TypeId, bitfield: Option<Bits>) -> Option<ScalarType> {
    let (kind, size) = match types.plain(ty) {
        Type::Base { encoding: Encoding::Signed, size, .. } => (ScalarKind::Signed, size),
        Type::Base { encoding: Encoding::Unsigned, size, .. } => (ScalarKind::Unsigned, size),
        Type::Base { encoding: Encoding::Bool, size, .. } => (ScalarKind::Bool, size),
        Type::Base { encoding: Encoding::Float | Encoding::X87, size, .. } if bitfield.is_none() => {
            (ScalarKind::Float, size)
        }
        &Type::Base { encoding: Encoding::Precise { is_signed, bits: Some(bits) }, size: size @ ..=16, .. } => {
            let kind = if is_signed { ScalarKind::Signed } else { ScalarKind::Unsigned };
            return Some(ScalarType {
                kind,
                bytes: size as usize,
                bits: bitfield.map_or(bits, |field| field.width.into()),
            });
        }
        Type::Enum { size, signed, enumerators, .. } => {
            (ScalarKind::Enum { signed: *signed, enumerators: enumerators.as_slice().into() }, size)
        }
        _ => return None,
    };
    Some(ScalarType { kind, bytes: *size as usize, bits: bitfield.map_or(8 * *size as u32, |bits| bits.width.into()) })
}

/// The type in which a buffer's elements are edited: `void` counts as bytes.
pub fn element_type(types: &Types, ty: TypeId) -> Option<ScalarType> {
    if matches!(types.plain(ty), Type::Void) { Some(ScalarType::BYTE) } else { scalar_type(types, ty, None) }
}

/// Whether an array that ends a struct runs on to the end of the block. Old code declares it with one element.
pub fn is_flexible(types: &Types, ty: TypeId) -> bool {
    matches!(types.plain(ty), Type::Array { count: None | Some(0 | 1), .. })
}
