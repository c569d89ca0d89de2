//! Where arguments are at a function's entry, by section 3.2.3 of the System V x86-64 ABI.

use crate::{Encoding, Function, MAX_TYPE_DEPTH, Obstacle, Type, TypeId, Types};

const INTEGER_REGISTERS: usize = 6;
const VECTOR_REGISTERS: usize = 8;
/// Larger arguments by value are refused.
pub const MAX_STACK_BYTES: u64 = 512 << 10;

/// Where eight bytes of a value travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eightbyte {
    /// An index into rdi, rsi, rdx, rcx, r8, r9.
    Integer(usize),
    /// The low half of this xmm register.
    VectorLow(usize),
    /// Its high half.
    VectorHigh(usize),
    /// They hold only padding.
    Nowhere,
}

/// How one parameter is passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// In registers, eight bytes at a time.
    Registers(Vec<Eightbyte>),
    /// An offset from the word above the return address.
    Stack(u64),
}

/// How a function's parameters are passed.
pub struct Locations {
    /// In their order.
    pub parameters: Vec<Location>,
    /// How much of the stack they take.
    pub stack_bytes: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Nothing,
    Integer,
    Sse,
    SseUp,
    X87,
    Memory,
}

impl Class {
    fn merge(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Nothing, class) | (class, Self::Nothing) => class,
            (Self::Memory, _) | (_, Self::Memory) => Self::Memory,
            (Self::Integer, _) | (_, Self::Integer) => Self::Integer,
            (Self::X87, _) | (_, Self::X87) => Self::Memory,
            _ => Self::Sse,
        }
    }
}

/// By the System V calling convention for x86-64.
pub fn locate(types: &Types, function: &Function) -> Result<Locations, Obstacle> {
    let mut integers = usize::from(function.has_result_address || returns_in_memory(types, function.result));
    let mut vectors = 0;
    let mut stack_bytes = 0u64;
    let mut parameters = Vec::new();
    for parameter in &function.parameters {
        let unsupported = || Obstacle::UnsupportedParameter(parameter.name.clone());
        let size = types.size(parameter.ty).filter(|&size| size <= MAX_STACK_BYTES).ok_or_else(unsupported)?;

        let classes = classify(types, parameter.ty, size).filter(|classes| {
            let count = |wanted| classes.iter().filter(|&&class| class == wanted).count();
            count(Class::X87) == 0
                && integers + count(Class::Integer) <= INTEGER_REGISTERS
                && vectors + count(Class::Sse) <= VECTOR_REGISTERS
        });
        parameters.push(match classes {
            Some(classes) => {
                let assign = |class: &Class| match class {
                    Class::Integer => {
                        integers += 1;
                        Eightbyte::Integer(integers - 1)
                    }
                    Class::Sse => {
                        vectors += 1;
                        Eightbyte::VectorLow(vectors - 1)
                    }
                    Class::SseUp => Eightbyte::VectorHigh(vectors - 1),
                    _ => Eightbyte::Nowhere,
                };
                Location::Registers(classes.iter().map(assign).collect())
            }
            None => {
                let offset = stack_bytes.next_multiple_of(alignment(types, parameter.ty, 0).clamp(8, 4096));
                stack_bytes = offset + size.next_multiple_of(8);
                if stack_bytes > MAX_STACK_BYTES {
                    return Err(unsupported());
                }
                Location::Stack(offset)
            }
        });
    }
    Ok(Locations { parameters, stack_bytes })
}

/// If so, the caller passes the address for the result before the first argument.
pub fn returns_in_memory(types: &Types, result: TypeId) -> bool {
    // A complex long double comes back on the x87 stack.
    let is_complex = matches!(types.plain(result), Type::Base { encoding: Encoding::Complex, .. });
    !is_complex && types.size(result).is_some_and(|size| classify(types, result, size).is_none())
}

/// Whether code that is built for AVX passes it in a ymm or zmm register. `locate` has it in memory, as other code does.
pub(crate) fn is_wide_vector(types: &Types, mut ty: TypeId) -> bool {
    let size = types.size(ty).filter(|size| matches!(size, 32 | 64));
    for _ in 0..MAX_TYPE_DEPTH {
        ty = match types.plain(ty) {
            _ if size.is_none() || types.size(ty) != size => break,
            Type::Array { vector: true, .. } => return true,
            Type::Array { element, .. } => *element,
            Type::Record(record)
                if let Some(member) = record.members.iter().find(|member| types.size(member.ty) == size) =>
            {
                member.ty
            }
            _ => break,
        };
    }
    false
}

/// The class of each eightbyte, or `None` for a value that goes in memory.
fn classify(types: &Types, ty: TypeId, size: u64) -> Option<Vec<Class>> {
    if size > 16 {
        return None;
    }
    let mut classes = vec![Class::Nothing; size.div_ceil(8) as usize];
    let mut pending = vec![(ty, 0u64)];
    // Sixteen bytes hold few fields, unless the debug info is damaged.
    for _ in 0..4096 {
        let Some((ty, offset)) = pending.pop() else { break };
        let size = types.size(ty).unwrap_or(0);
        let mut mark = |at: u64, class| {
            if let Some(slot) = classes.get_mut((at / 8) as usize) {
                *slot = slot.merge(class);
            }
        };
        let (first, second) = match types.plain(ty) {
            _ if size == 0 || size > 16 || offset >= 16 => continue,
            Type::Record(record) => {
                for member in &record.members {
                    let at = offset.saturating_add(member.offset).min(16);
                    match member.bits {
                        Some(bits) => {
                            [at, at + u64::from(bits.shift + bits.width - 1) / 8].map(|at| mark(at, Class::Integer))[0]
                        }
                        None => pending.push((member.ty, at)),
                    }
                }
                continue;
            }
            Type::Array { element, count: Some(count), vector: false } => {
                pending.extend((0..*count).map(|index| (*element, offset + index * (size / count))));
                continue;
            }
            _ if offset % alignment(types, ty, 0) != 0 => return None,
            Type::Array { .. } | Type::Base { encoding: Encoding::OtherFloat, .. } if size == 16 => {
                (Class::Sse, Class::SseUp)
            }
            Type::Array { .. }
            | Type::Base { encoding: Encoding::Float | Encoding::Complex | Encoding::OtherFloat, .. } => {
                (Class::Sse, Class::Sse)
            }
            Type::Base { encoding: Encoding::X87, .. } => (Class::X87, Class::X87),
            _ => (Class::Integer, Class::Integer),
        };
        mark(offset, first);
        mark(offset + size - 1, second);
    }
    let half_x87 = classes.contains(&Class::X87) && classes.iter().any(|&class| class != Class::X87);
    if let [first, second @ Class::SseUp] = &mut classes[..]
        && *first != Class::Sse
    {
        *second = Class::Sse;
    }
    (!half_x87 && !classes.contains(&Class::Memory)).then_some(classes)
}

pub(crate) fn alignment(types: &Types, ty: TypeId, depth: usize) -> u64 {
    let size = types.size(ty).unwrap_or(1).max(1);
    match types.plain(ty) {
        _ if depth > MAX_TYPE_DEPTH / 6 => 1,
        Type::Base { encoding: Encoding::Complex, .. } => size.div_ceil(2),
        Type::Base { encoding: Encoding::Precise { .. }, .. } => size.min(8),
        Type::Array { element, vector: false, .. } => alignment(types, *element, depth + 1),
        Type::Record(record) => record.alignment.unwrap_or_else(|| {
            let whole = record.members.iter().filter(|member| member.bits.is_none());
            let wanted: Vec<_> = whole.map(|member| (member.offset, alignment(types, member.ty, depth + 1))).collect();
            let largest = wanted.iter().map(|&(_, alignment)| alignment).max().unwrap_or(1);
            // DWARF does not say "packed"; only the layout shows it.
            let packed =
                !size.is_multiple_of(largest) || wanted.iter().any(|(offset, alignment)| offset % alignment != 0);
            if packed { 1 } else { largest }
        }),
        _ => size,
    }
}
