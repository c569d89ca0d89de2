//! Recognises the error manager of libjpeg and its like: a code is stored in an object, whose first member is called.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use iced_x86::{Instruction, Mnemonic, OpKind, Register};

/// An unknown base, named by how it was come by, and an offset from it.
type Pointer = (u64, u64);

/// What one way through the code has done so far.
#[derive(Clone, Default)]
pub(crate) struct Trail {
    registers: BTreeMap<Register, Pointer>,
    /// What has been stored, such as an address that a sanitizer's check has put aside.
    memory: BTreeMap<Pointer, Pointer>,
    /// The objects that have been given a code.
    coded: Vec<u64>,
}

fn base(origin: impl std::hash::Hash) -> Pointer {
    (BuildHasherDefault::<DefaultHasher>::default().hash_one(origin), 0)
}

impl Trail {
    fn register(&self, register: Register) -> Pointer {
        let register = register.full_register();
        self.registers.get(&register).copied().unwrap_or(base(register))
    }

    fn address(&self, instruction: &Instruction) -> Pointer {
        let (start, offset) = self.register(instruction.memory_base());
        match instruction.memory_index() {
            Register::None => (start, offset.wrapping_add(instruction.memory_displacement64())),
            _ => base(instruction.ip()),
        }
    }

    fn value(&self, instruction: &Instruction, operand: u32) -> Pointer {
        match instruction.op_kind(operand) {
            OpKind::Register => self.register(instruction.op_register(operand)),
            OpKind::Memory => {
                let address = self.address(instruction);
                self.memory.get(&address).copied().unwrap_or(base(address))
            }
            _ => base(instruction.ip()),
        }
    }

    pub fn follow(&mut self, instruction: &Instruction) {
        let constant = (instruction.op_count() == 2).then(|| instruction.try_immediate(1).ok()).flatten();
        let result = match (instruction.mnemonic(), instruction.op0_kind(), constant) {
            (Mnemonic::Mov, OpKind::Memory, Some(_)) => return self.coded.push(self.address(instruction).0),
            (Mnemonic::Mov, OpKind::Memory, None) => {
                self.memory.insert(self.address(instruction), self.value(instruction, 1));
                return;
            }
            (Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Push, ..) => return,
            (_, kind, _) if kind != OpKind::Register || instruction.op_count() == 0 => return,
            (Mnemonic::Mov, ..) => self.value(instruction, 1),
            (Mnemonic::Lea, ..) => self.address(instruction),
            (Mnemonic::Add, _, Some(more)) => {
                let (start, offset) = self.value(instruction, 0);
                (start, offset.wrapping_add(more))
            }
            _ => base(instruction.ip()),
        };
        self.registers.insert(instruction.op0_register().full_register(), result);
    }

    pub fn is_reported_by(&self, call: &Instruction) -> bool {
        self.coded.iter().any(|&object| self.value(call, 0) == base((object, 0u64)))
    }
}
