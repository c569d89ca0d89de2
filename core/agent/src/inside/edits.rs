//! Carries out the flat operations of one case.

use crate::protocol::*;
use crate::state::{Mode, private, setup, shared};
use crate::sys::address_of;
use crate::{blocks, call, call_edits, checks, faults, files, follow, journal, memory, streams};

/// Goes through the operations of a case.
pub struct Reader {
    pub at: u64,
    pub arguments: u64,
}

impl Reader {
    /// Skips `length` bytes and returns their address.
    pub fn take(&mut self, length: u64) -> u64 {
        self.at += length;
        self.at - length
    }

    pub fn number(&mut self) -> u64 {
        memory::read::<u32>(self.take(4)).into()
    }

    fn place(&mut self) -> u64 {
        let count = self.number();
        let mut address = self.arguments + self.number();
        for _ in 1..count {
            let block = memory::read::<u64>(address);
            let offset = self.number();
            if private().mode.get() == Mode::Once {
                // The place itself may be alive and yet belong to another object.
                (0..offset).step_by(8).for_each(|step| require_live(block + step, 1));
            }
            address = block.wrapping_add(offset);
        }
        address
    }
}

/// Returns whether there were any.
pub fn apply(case: usize, arguments: u64) -> bool {
    let batch = &shared().batch;
    let [start, end] = [case, case + 1].map(|index| address_of(&batch.ops) + u64::from(batch.starts[index].get()));
    let mut reader = Reader { at: start, arguments };
    blocks::begin();
    faults::begin();
    follow::begin();
    call_edits::begin();
    streams::begin();
    journal::begin();
    let mut input = (0, 0);
    checks::begin();
    while reader.at < end && !private().checks.trial.get().is_unedited {
        let code: u8 = memory::read(reader.take(1));
        let place = if code >= op::INPUT { 0 } else { reader.place() };
        match code {
            op::INPUT => {
                let length = reader.number();
                input = (reader.take(length), length);
            }
            op::FAULT => {
                let [subject_hash, key] = memory::read(reader.take(16));
                let occurrence = reader.number() as u32;
                let error = reader.number() as u32;
                private().faults.armed.push(faults::Armed { subject_hash, key, occurrence, error });
            }
            op::CHECK => _ = reader.take(1),
            op::FOLLOW => follow::allow(reader.number() as u32),
            op::CALL => call_edits::add(&mut reader),
            op::STREAM => {
                let (index, length) = (reader.number(), reader.number());
                streams::set(index as usize, reader.take(length), length);
            }
            op::WRITE => {
                let length = reader.number();
                require_live(place, length);
                memory::copy(place, reader.take(length), length);
            }
            op::BITS => {
                let shift = reader.number();
                let width = reader.number();
                write_bits(place, shift, width, memory::read(reader.take(8)));
            }
            op::BLOCK | op::OWNED_BLOCK => {
                require_live(place, 8);
                let allocate = if code == op::BLOCK { blocks::allocate } else { blocks::allocate_as_cxx };
                memory::write(place, new_block(&mut reader, memory::read(place), allocate));
            }
            op::POINT => {
                require_live(place, 8);
                let base: u64 = memory::read(reader.place());
                memory::write(place, base + reader.number());
            }
            _ => call::end(ending::MISFIT),
        }
    }
    streams::write_files();
    if setup().call.edits_input != 0 {
        files::descriptors::set_input(input.0, input.1);
    }
    start < end
}

fn new_block(reader: &mut Reader, old: u64, allocate: fn(u64) -> u64) -> u64 {
    let kept = reader.number();
    let period = reader.number();
    let zeros = reader.number();
    let length = reader.number();
    let block = allocate(kept + length + zeros);
    if block == 0 || (kept > 0 && period == 0) {
        call::end(ending::MISFIT);
    }
    require_live(old, period.min(kept));
    let mut done = 0;
    while done < kept {
        memory::copy(block + done, old, period.min(kept - done));
        done += period;
    }
    memory::copy(block + kept, reader.take(length), length);
    if zeros > 0 {
        memory::fill(block + kept + length, 0, zeros);
    }
    block
}

fn write_bits(place: u64, shift: u64, width: u64, value: u64) {
    let mask = ((1u128 << width) - 1) << shift;
    let bits = (u128::from(value) << shift) & mask;
    let length = (shift + width).div_ceil(8);
    require_live(place, length);
    for index in 0..length {
        let old: u8 = memory::read(place + index);
        memory::write(place + index, old & !(mask >> (8 * index)) as u8 | (bits >> (8 * index)) as u8);
    }
}

/// An old log can name an element that a rebuilt program no longer has. Writing there must not pass for a clean run.
fn require_live(address: u64, length: u64) {
    if length != 0
        && !(SHARED_ADDRESS..HEAP_ADDRESS).contains(&address)
        && ![address, address + length - 1].iter().all(|&byte| blocks::is_allowed(byte, 1))
    {
        call::end(ending::MISFIT);
    }
}
