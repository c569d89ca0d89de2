//! Evaluates DWARF's expressions, which say where a value is in a stopped process.

use gimli::{EvaluationResult as Needs, Location, Value};

use crate::{Bias, FileAddr};

/// One frame of a stopped process. Unlike elsewhere in this crate, its addresses are those at run time.
pub trait FrameState {
    /// By DWARF's number. `None` for one that a callee may have overwritten.
    fn register(&self, number: u16) -> Option<u128>;
    /// As many of the bytes as can be read.
    fn read(&self, address: u64, length: usize) -> Vec<u8>;
    /// The stack pointer before the call that made the frame.
    fn frame_address(&self) -> Option<u64>;
    /// That of the module which has the frame's code.
    fn bias(&self) -> Bias;
}

/// Where a value is at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    /// At this address.
    Memory(u64),
    /// In the register of this DWARF number.
    Register(u16),
    /// It is computed, or put together from pieces.
    Bytes(Vec<u8>),
    /// The optimiser has not kept it here.
    Gone,
}

pub(crate) fn word(bytes: &[u8]) -> u64 {
    bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// `indexed` looks up the unit's table of addresses.
pub(crate) fn evaluate<R: gimli::Reader>(
    mut evaluation: gimli::Evaluation<R>,
    frame: &dyn FrameState,
    frame_base: Option<u64>,
    indexed: &dyn Fn(gimli::DebugAddrIndex<R::Offset>) -> Option<u64>,
) -> Option<Storage> {
    /// Damaged debug info can loop, or ask for a piece of any size.
    const MOST_STEPS: u32 = 1000;
    const LARGEST_PIECE: u64 = 1 << 16;
    evaluation.set_max_iterations(MOST_STEPS);
    let mut needs = evaluation.evaluate().ok()?;
    loop {
        needs = match needs {
            Needs::Complete => break,
            Needs::RequiresMemory { address, size, .. } => {
                let bytes = Some(frame.read(address, size.into())).filter(|bytes| bytes.len() == usize::from(size))?;
                evaluation.resume_with_memory(Value::Generic(word(&bytes)))
            }
            Needs::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(frame.register(register.0)? as u64))
            }
            Needs::RequiresFrameBase => evaluation.resume_with_frame_base(frame_base?),
            Needs::RequiresCallFrameCfa => evaluation.resume_with_call_frame_cfa(frame.frame_address()?),
            Needs::RequiresRelocatedAddress(address) => {
                evaluation.resume_with_relocated_address(frame.bias().placed(FileAddr(address)))
            }
            Needs::RequiresIndexedAddress { index, relocate } => evaluation.resume_with_indexed_address(if relocate {
                frame.bias().placed(FileAddr(indexed(index)?))
            } else {
                indexed(index)?
            }),
            _ => return None,
        }
        .ok()?;
    }
    let storage = |location: &Location<R>| {
        Some(match location {
            Location::Address { address } => Storage::Memory(*address),
            Location::Register { register } => Storage::Register(register.0),
            Location::Value { value } => Storage::Bytes(value.to_u64(u64::MAX).ok()?.to_le_bytes().into()),
            Location::Bytes { value } => Storage::Bytes(value.to_slice().ok()?.into()),
            _ => return None,
        })
    };
    let pieces = evaluation.result();
    if let [whole @ gimli::Piece { size_in_bits: None, .. }] = &pieces[..] {
        return storage(&whole.location);
    }
    let mut bytes = Vec::new();
    for piece in &pieces {
        let length = piece.size_in_bits.filter(|bits| bits % 8 == 0 && *bits <= LARGEST_PIECE)? as usize / 8;
        bytes.extend(storage(&piece.location)?.read(frame, length)?);
    }
    (!bytes.is_empty()).then_some(Storage::Bytes(bytes))
}

impl Storage {
    /// Its first bytes, if all of those can be read.
    pub fn read(&self, frame: &dyn FrameState, length: usize) -> Option<Vec<u8>> {
        let bytes = match self {
            Self::Memory(address) => frame.read(*address, length),
            Self::Register(number) => frame.register(*number)?.to_le_bytes().into(),
            Self::Bytes(bytes) => bytes.clone(),
            Self::Gone => return None,
        };
        bytes.get(..length).map(<[u8]>::to_vec)
    }
}
