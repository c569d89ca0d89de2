//! Digests of code that stay the same when the linker only moves it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};

use iced_x86::{Instruction, OpKind, Register};

use crate::{DebugInfo, FileAddr, Function, Module, code};

/// A constant that code points to counts up to its first zero, but no further than this.
const CONSTANT_BYTES: usize = 256;

/// One for each function, and one for the globals of each unit.
#[derive(Default)]
pub struct Digests {
    /// In the order of `DebugInfo::functions`.
    pub functions: Vec<u64>,
    /// In the order of `DebugInfo::units`.
    pub globals: Vec<u64>,
}

impl Digests {
    pub(crate) fn of(module: &Module, debug: &DebugInfo) -> Self {
        let mut globals = vec![0u64; debug.units.len()];
        for global in &debug.globals {
            let size = debug.types.size(global.ty).unwrap_or(0) as usize;
            let contents = module.bytes_at(global.address).filter(|_| !debug.types.holds_pointer(global.ty));
            let identity = (&global.name, size, contents.map(|bytes| &bytes[..size.min(bytes.len())]));
            let sum = &mut globals[global.unit];
            *sum = sum.wrapping_add(BuildHasherDefault::<DefaultHasher>::default().hash_one(identity));
        }
        Self { functions: debug.functions.iter().map(|function| digest(module, function)).collect(), globals }
    }
}

fn digest(module: &Module, function: &Function) -> u64 {
    let mut hasher = DefaultHasher::new();
    for instruction in code::instructions(module, function) {
        instruction.code().hash(&mut hasher);
        (0..instruction.op_count())
            .for_each(|operand| add_operand(module, function, &instruction, operand, &mut hasher));
    }
    hasher.finish()
}

fn add_operand(
    module: &Module,
    function: &Function,
    instruction: &Instruction,
    operand: u32,
    hasher: &mut impl Hasher,
) {
    match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).hash(hasher),
        OpKind::NearBranch64 if instruction.is_call_near() => {
            module.symbol_at(FileAddr(instruction.near_branch_target())).map(|symbol| &symbol.name).hash(hasher)
        }
        OpKind::NearBranch64 => {
            (FileAddr(instruction.near_branch_target()) - function.entry().unwrap_or_default()).hash(hasher)
        }
        OpKind::Memory if instruction.memory_base() == Register::RIP => {
            let address = FileAddr(instruction.ip_rel_memory_address());
            let is_constant = module
                .segments
                .iter()
                .any(|segment| segment.addresses.contains(&address) && !segment.writable && !segment.executable);
            let bytes = module.bytes_at(address).filter(|_| is_constant).unwrap_or_default();
            let size = instruction.memory_size().size();
            let text = bytes.iter().take(CONSTANT_BYTES).take_while(|&&byte| byte != 0).count();
            bytes[..if size == 0 { text } else { size.min(bytes.len()) }].hash(hasher)
        }
        OpKind::Memory => {
            (instruction.memory_base(), instruction.memory_index(), instruction.memory_displacement64()).hash(hasher)
        }
        _ => instruction.try_immediate(operand).ok().hash(hasher),
    }
}
