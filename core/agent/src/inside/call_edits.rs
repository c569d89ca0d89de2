//! Inserts calls around the edited one, and changes or leaves out later ones.

use core::cell::Cell;

use crate::edits::Reader;
use crate::protocol::*;
use crate::state::{Stack, private};
use crate::sys::address_of;
use crate::{blocks, call, faults, memory};

/// No call edit has more arguments on the stack.
const STACK_WORDS: usize = 32;

#[derive(Clone, Copy)]
pub struct CallEdit {
    pub how: u64,
    pub hook: u64,
    /// Which call of the function it is about, counted down as they go by. 0 stands for the edited call.
    ordinal: u64,
    /// The function's address, or what a call that is left out returns.
    pub word: u64,
    /// Where its arguments are among the operations.
    arguments: u64,
}

#[repr(C)]
pub struct State {
    edits: Stack<CallEdit, MAX_CALL_EDITS>,
    /// That of the edited call, then one for each edit.
    results: [Cell<u64>; MAX_CALL_EDITS + 1],
    /// The arguments that an inserted call has on the stack.
    pub stack: [Cell<u64>; STACK_WORDS],
}

pub fn begin() {
    private().call_edits.edits.clear();
}

pub fn add(reader: &mut Reader) {
    let end = reader.number() + reader.at;
    let (how, hook, ordinal) = (reader.number(), reader.number(), reader.number());
    let word = memory::read(reader.take(8));
    let state = &private().call_edits;
    if !state.edits.push(CallEdit { how, hook, ordinal, word, arguments: reader.at }) {
        call::end(ending::MISFIT);
    }
    state.results[state.edits.items().len()].set(0);
    reader.at = end;
}

pub fn count() -> usize {
    private().call_edits.edits.items().len()
}

/// Edits are numbered from 1.
pub fn get(number: usize) -> CallEdit {
    private().call_edits.edits.items()[number - 1].get()
}

/// What the edited call returns, if it is left out.
pub fn own_result_if_skipped() -> Option<u64> {
    (1..=count()).map(get).find(|edit| edit.how == how::SKIP && edit.hook == 0).map(|edit| edit.word)
}

pub fn set_result(number: usize, result: u64) {
    private().call_edits.results[number].set(result);
}

/// Puts an edit's arguments into the registers, and into the words at `stack`. Returns false if one of them is an
/// object that does not exist.
pub fn pass_arguments(edit: &CallEdit, registers: &mut Registers, stack: u64) -> bool {
    let mut reader = Reader { at: edit.arguments, arguments: address_of(&private().arguments) };
    for _ in 0..reader.number() {
        let (word, source) = (reader.number() as usize, reader.number());
        let value = match source {
            source::NUMBER => memory::read(reader.take(8)),
            source::BLOCK => {
                let (zeros, length) = (reader.number(), reader.number());
                let block = blocks::allocate(length + zeros);
                memory::copy(block, reader.take(length), length);
                memory::fill(block + length, 0, zeros);
                block
            }
            source::SAME => memory::read(reader.arguments + reader.number()),
            _ => private().call_edits.results[reader.number() as usize % (MAX_CALL_EDITS + 1)].get(),
        };
        if value == 0 && matches!(source, source::BLOCK | source::RESULT) {
            return false;
        }
        match word.checked_sub(Registers::WORDS) {
            Some(index) if index < STACK_WORDS => memory::write(stack + 8 * index as u64, value),
            Some(_) => return false,
            None if word < registers.general.len() => registers.general[word] = value,
            None => registers.floating[word - registers.general.len()] = value,
        }
    }
    true
}

/// The caller is about to make a public call. Returns false if that is left out.
pub fn edit_later_call(hook: u64, registers: &mut Registers) -> bool {
    let mut goes_on = true;
    for slot in private().call_edits.edits.items() {
        let edit = slot.get();
        if edit.hook != hook || edit.ordinal == 0 {
            continue;
        }
        slot.set(CallEdit { ordinal: edit.ordinal - 1, ..edit });
        if edit.ordinal == 1 && edit.how == how::SKIP {
            faults::return_at_once(registers, edit.word);
            goes_on = false;
        } else if edit.ordinal == 1 && !pass_arguments(&edit, registers, registers.general[Registers::RSP] + 8) {
            call::end(ending::RETURNED);
        }
    }
    goes_on
}
