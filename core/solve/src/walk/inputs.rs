//! Makes a call's editable bytes unknowns, and turns values for those into a mutant.

use memchr::memmem;
use retake_contract::{Buffer, Form, Model, Mutant, Scalar, Slot, SlotKind};
use retake_log::{Number, ScalarKind};
use retake_process::call::{Snapshot, Whereabouts};
use retake_trace::step::{Effect, Event, Tracee};

use crate::formula::{Op, Sign, Term, Terms};
use crate::machine::{Byte, State, join, split};

/// The bytes beyond so many keep their values.
const MOST_INPUTS: usize = 1 << 16;

struct Stream {
    contents: Vec<u8>,
    bytes: Vec<Byte>,
    /// Where the last read has ended.
    offset: usize,
}

/// The unknowns of one run.
#[derive(Default)]
pub struct Inputs {
    /// For each, its slot and its offset in that slot's value.
    places: Vec<(usize, usize)>,
    streams: Vec<Stream>,
    /// The truths that the contracts demand.
    pub rules: Vec<Term>,
}

impl Inputs {
    /// The tracee stands at the first instruction of the call, with the mutant applied.
    pub fn place(model: &Model, mutant: &Mutant, snapshot: &Snapshot, tracee: &Tracee, state: &mut State) -> Self {
        let mut inputs = Self::default();
        let find = |offsets: &[u32]| snapshot.find(offsets, &tracee.registers, tracee.memory());
        let mut slots: Vec<_> = model.slots.iter().enumerate().collect();
        // One large buffer must not use up the unknowns of all the numbers.
        slots.sort_by_key(|(index, _)| mutant.bytes(model, *index).len());
        for (index, slot @ Slot { place, .. }) in slots {
            let (bytes, beyond) = match (&slot.kind, place.form) {
                _ if slot.is_frozen || !mutant.has(model, slot) => continue,
                (SlotKind::Scalar(scalar), Form::Stored | Form::Extended) if scalar.ty.kind != ScalarKind::Float => {
                    let most = scalar.at_most.map(|block| mutant.count(model, block) as Number);
                    let number = mutant.number(scalar, index);
                    (inputs.of_scalar(index, scalar, number, most, place.form, &mut state.terms), None)
                }
                (SlotKind::Buffer(buffer), form) if buffer.element.is_integer() && !buffer.names_stream => {
                    let contents = mutant.bytes(model, index);
                    let bytes = inputs.of_buffer(index, buffer, contents, &mut state.terms);
                    match form {
                        Form::Stream(_) => {
                            inputs.streams.push(Stream { contents: contents.into(), bytes, offset: 0 });
                            continue;
                        }
                        Form::Inline { .. } => (bytes, None),
                        Form::Flexible { offset, .. } => (bytes, Some(offset)),
                        _ => (bytes, Some(0)),
                    }
                }
                _ => continue,
            };
            match find(&[&place.offsets[..], beyond.as_slice()].concat()) {
                Some(Whereabouts::Memory(address)) => state.write_memory(address, &bytes),
                Some(Whereabouts::Register(number, offset)) => {
                    state.write_register(number, offset, &bytes[..bytes.len().min(8 - offset)])
                }
                None => {}
            }
        }
        let case = snapshot.first_case();
        let operations = tracee.memory().read(case.start, (case.end - case.start) as usize);
        for stream in &inputs.streams {
            if let Some(offset) = memmem::rfind(&operations, &stream.contents) {
                state.write_memory(case.start + offset as u64, &stream.bytes);
            }
        }
        inputs
    }

    fn add(&mut self, slot: usize, offset: usize, value: u8, terms: &mut Terms) -> Byte {
        self.places.push((slot, offset));
        Some((terms.input(self.places.len() as u32 - 1, value), 0))
    }

    fn of_buffer(&mut self, slot: usize, buffer: &Buffer, contents: &[u8], terms: &mut Terms) -> Vec<Byte> {
        let mut bytes = vec![None; contents.len().min(MOST_INPUTS.saturating_sub(self.places.len()))];
        for offset in buffer.prefix.len()..bytes.len() {
            bytes[offset] = self.add(slot, offset, contents[offset], terms);
        }
        for character in bytes.chunks_exact(buffer.element.bytes).filter(|_| buffer.is_string) {
            self.rules.extend(join(terms, character).map(|character| terms.differs(character, 0u8)));
        }
        bytes
    }

    /// `most` is the size of the block that it must not exceed.
    fn of_scalar(
        &mut self,
        slot: usize,
        scalar: &Scalar,
        number: Number,
        most: Option<Number>,
        form: Form,
        terms: &mut Terms,
    ) -> Vec<Byte> {
        let ty = &scalar.ty;
        let mut bytes: Vec<_> =
            (0..ty.bytes).map(|offset| self.add(slot, offset, ty.encode(number)[offset], terms)).collect();
        let Some(value) = join(terms, &bytes).filter(|_| ty.bytes <= 8) else { return bytes };
        let range = scalar.limits.clone().unwrap_or_else(|| ty.range());
        let least = *range.start().max(ty.range().start());
        let most = most.unwrap_or(Number::MAX).min(*range.end()).min(*ty.range().end());
        if most - least + 1 < 1 << (8 * ty.bytes) {
            self.rules.push(terms.within(value, least as u128, (most - least + 1).max(1) as u128));
        }
        let choices = match &ty.kind {
            ScalarKind::Enum { enumerators, .. } if scalar.choices.is_empty() => {
                enumerators.iter().map(|(_, number)| *number).collect()
            }
            ScalarKind::Bool => vec![0, 1],
            _ => scalar.choices.clone(),
        };
        let each: Vec<_> = choices.iter().map(|&choice| terms.with(Op::Equal, value, choice as u128)).collect();
        self.rules.extend(each.into_iter().reduce(|one, other| terms.binary(Op::Or, one, other)));
        if form == Form::Extended {
            bytes = vec![None; 8];
            split(terms.resize(value, if ty.is_signed() { Sign::Signed } else { Sign::Unsigned }, 64), &mut bytes);
        }
        bytes
    }

    /// Notes the bytes of streams that a system call has brought into memory. They are known by their contents, which
    /// needs no account of descriptors and their offsets.
    pub fn deliver(&mut self, effect: &Effect, tracee: &Tracee, state: &mut State) {
        /// Fewer bytes could be anywhere in a stream.
        const SHORTEST_SOUGHT: usize = 4;
        match effect.event {
            Event::Syscall(libc::SYS_read | libc::SYS_readv | libc::SYS_pread64 | libc::SYS_recvfrom) => {
                for (address, read) in effect.delivered() {
                    let source = self.streams.iter_mut().find_map(|stream| {
                        let goes_on = stream.contents[stream.offset..].starts_with(read).then_some(stream.offset);
                        let sought = || memmem::find(&stream.contents, read).filter(|_| read.len() >= SHORTEST_SOUGHT);
                        Some((goes_on.or_else(sought)?, stream))
                    });
                    if let Some((start, stream)) = source {
                        stream.offset = start + read.len();
                        let bytes = stream.bytes.get(start..).unwrap_or_default();
                        state.write_memory(*address, &bytes[..bytes.len().min(read.len())]);
                    }
                }
            }
            Event::Syscall(libc::SYS_mmap) => {
                let address = effect.result();
                let is_there =
                    |stream: &&Stream| tracee.memory().read(address, stream.contents.len()) == stream.contents;
                self.streams
                    .iter()
                    .find(is_there)
                    .into_iter()
                    .for_each(|stream| state.write_memory(address, &stream.bytes));
            }
            _ => {}
        }
    }

    /// The mutant with other values for some unknowns.
    pub fn apply(&self, model: &Model, mutant: &Mutant, values: &[(u32, u8)]) -> Mutant {
        let mut changed = mutant.clone();
        for &(input, byte) in values {
            let (slot, offset) = self.places[input as usize];
            let value = changed.edit(model, slot);
            match &model.slots[slot].kind {
                SlotKind::Scalar(Scalar { ty, .. }) => {
                    let mut bytes = ty.encode(value.number);
                    bytes[offset] = byte;
                    value.number = ty.decode(&bytes[..ty.bytes]);
                }
                _ => value.bytes[offset] = byte,
            }
        }
        changed
    }
}
