//! Gathers a call's arguments from registers and stack into one block, in which each is contiguous.

use retake_agent::protocol::{RegisterMove, Registers};
use retake_contract::{Form, Place};
use retake_log::{ScalarKind, ValuePath};
use retake_program::abi::{
    Eightbyte, Location, {self},
};
use retake_program::{Function, Types};

use crate::intercept::PausedCall;
use crate::remote::Memory;
use crate::scalars::{VARIADIC_TAIL_BYTES, scalar_type};
use crate::{Error, Result};

/// A call's arguments in one block, so that edits need not care which are in registers.
pub struct Arguments {
    /// Those on the stack, then the others.
    pub block: Vec<u8>,
    /// The block starts with so many bytes of stack.
    pub stack_bytes: u64,
    /// Which parts of the block go back into which registers.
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
    /// Reads them at the function's entry.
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
