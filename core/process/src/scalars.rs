//! What C types mean to an edit.

use retake_log::{ScalarKind, ScalarType};
use retake_program::{Bits, Encoding, Function, Type, TypeId, Types};

/// Nothing says how many unnamed arguments a variadic call has on the stack, so room for 64 is copied.
pub const VARIADIC_TAIL_BYTES: u64 = 512;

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
