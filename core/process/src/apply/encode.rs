//! Encodes a change as the flat operations of `protocol::op`. Fuzzing, replay and debugging all come through here.

use crate::ApplyError;
use crate::intercept::Callees;
use retake_agent::protocol::{SHORT, check, extend_key, how, name_hash, op, source};
use retake_contract::observed::Role;
use retake_contract::{Action, Form, Place, Store};
use retake_log::{Argument, CallEdit, Check, Failure, Fault, How, Stream};
use zerocopy::IntoBytes;

fn number(ops: &mut Vec<u8>, value: usize) {
    ops.extend_from_slice(&(value as u32).to_le_bytes());
}

/// `beyond` follows the pointer at the place once more, and adds that offset.
fn place(ops: &mut Vec<u8>, place: &Place, beyond: Option<u32>) {
    number(ops, place.offsets.len() + usize::from(beyond.is_some()));
    place.offsets.iter().copied().chain(beyond).for_each(|offset| number(ops, offset as usize));
}

fn start(ops: &mut Vec<u8>, code: u8, target: &Place, beyond: Option<u32>) {
    ops.push(code);
    place(ops, target, beyond);
}

fn data(ops: &mut Vec<u8>, bytes: &[u8]) {
    number(ops, bytes.len());
    ops.extend_from_slice(bytes);
}

fn block(ops: &mut Vec<u8>, target: &Place, [kept, period, zeros]: [usize; 3], bytes: &[u8]) {
    start(ops, if target.form == Form::Owning { op::OWNED_BLOCK } else { op::BLOCK }, target, None);
    [kept, period, zeros].into_iter().for_each(|value| number(ops, value));
    data(ops, bytes);
}

/// What the operations of one snapshot refer to.
#[derive(Clone, Copy)]
pub struct Encoder<'a> {
    /// The edited call's parameters.
    pub parameters: &'a [Place],
    /// The functions that call edits may name.
    pub callees: &'a Callees,
    /// The streams that have been made editable.
    pub streams: &'a [Stream],
}

impl Encoder<'_> {
    /// Appends the operations of one action.
    pub fn encode(&self, action: Action, ops: &mut Vec<u8>) -> Result<(), ApplyError> {
        match action {
            Action::Store(place, store) => encode_store(place, store, ops),
            Action::Stream(Stream::Input, bytes) => {
                ops.push(op::INPUT);
                data(ops, bytes);
            }
            Action::Stream(stream, bytes) => {
                ops.push(op::STREAM);
                number(
                    ops,
                    self.streams
                        .iter()
                        .position(|own| own == stream)
                        .ok_or_else(|| ApplyError::StreamGone(stream.to_string()))?,
                );
                data(ops, bytes);
            }
            Action::Fault(fault) => encode_fault(fault, ops),
            Action::Check(Check::Uninitialised) => ops.extend([op::CHECK, check::UNINITIALISED]),
            Action::Check(Check::Leaks) => ops.extend([op::CHECK, check::LEAKS]),
            Action::Check(Check::Bounds) => ops.extend([op::CHECK, check::BOUNDS]),
            Action::Follow(calls) => {
                ops.push(op::FOLLOW);
                number(ops, calls as usize);
            }
            Action::Call(edit) => {
                ops.push(op::CALL);
                data(ops, &self.call(edit).ok_or_else(|| ApplyError::CallGone(edit.call.clone()))?);
            }
        }
        Ok(())
    }

    /// `None` if the function is gone, or has other parameters now.
    fn call(&self, edit: &CallEdit) -> Option<Vec<u8>> {
        let hooked = self.callees.named(&edit.call)?;
        let parameters = &hooked.callee.parameters;
        let (how, ordinal, word) = match edit.how {
            How::Before => (how::BEFORE, 0, hooked.entry),
            How::After => (how::AFTER, 0, hooked.entry),
            How::Change(ordinal) => (how::CHANGE, ordinal, 0),
            How::Skip { ordinal, result } => (how::SKIP, ordinal, result as u64),
        };
        let fits = how == how::SKIP
            || (edit.arguments.len() == parameters.len() && (hooked.callee.is_callable || how == how::CHANGE));
        let given = || edit.arguments.iter().enumerate().filter(|(_, argument)| **argument != Argument::Unchanged);
        if !fits || (edit.how.inserts() && given().count() < parameters.len()) {
            return None;
        }
        let hook = if how == how::SKIP && ordinal == 0 { 0 } else { hooked.raw.hook };
        let mut ops =
            [[how as u32, hook, ordinal].as_bytes(), word.as_bytes(), (given().count() as u32).as_bytes()].concat();
        for (index, argument) in given() {
            number(&mut ops, (*hooked.words.get(index)?)? as usize);
            match (argument, &parameters[index].1) {
                (Argument::Number(json), Role::Number(ty)) => {
                    number(&mut ops, source::NUMBER as usize);
                    ops.extend(&ty.encode(ty.from_json(json)?)[..8]);
                }
                (Argument::Null | Argument::Block { .. } | Argument::Result(_), Role::Number(_))
                | (Argument::Number(_) | Argument::Unchanged, _) => return None,
                (Argument::Null, _) => {
                    number(&mut ops, source::NUMBER as usize);
                    ops.extend([0; 8]);
                }
                (Argument::Block { data: bytes, zeros }, _) => {
                    ops.extend([source::BLOCK as u32, *zeros].as_bytes());
                    data(&mut ops, &bytes.0);
                }
                (Argument::Same(path), _) => ops.extend(
                    [source::SAME as u32, self.parameters.iter().find(|place| place.path == *path)?.offsets[0]]
                        .as_bytes(),
                ),
                (Argument::Result(edit), _) => ops.extend([source::RESULT as u32, *edit].as_bytes()),
            }
        }
        Some(ops)
    }
}

/// Names what a fault makes fail: a function of the C library, or a function's error exit of this number.
pub(crate) fn subject_hash(call: &str, exit: u32) -> u64 {
    extend_key(name_hash(call.as_bytes()), exit.into())
}

fn encode_fault(fault: &Fault, ops: &mut Vec<u8>) {
    let (exit, error) = match &fault.how {
        Failure::Exit { number, .. } => (*number, 1),
        Failure::Short => (0, SHORT),
        Failure::Errno(name) => (
            0,
            (1..256).find(|&number| format!("{:?}", nix::Error::from_raw(number)) == *name).unwrap_or(libc::EIO) as u32,
        ),
    };
    let subject = subject_hash(&fault.call, exit);
    let key = fault.stack.iter().fold(subject, |key, name| extend_key(key, name_hash(name.as_bytes())));
    ops.push(op::FAULT);
    ops.extend([[subject, key].as_bytes(), &fault.occurrence.to_le_bytes(), &error.to_le_bytes()].concat());
}

fn encode_store(target: &Place, store: Store, ops: &mut Vec<u8>) {
    match (store, target.form) {
        (Store::Set { ty, number: value }, Form::Bitfield { shift }) => {
            start(ops, op::BITS, target, None);
            number(ops, shift.into());
            number(ops, ty.bits as usize);
            ops.extend_from_slice(&ty.encode(value)[..8]);
        }
        (Store::Set { ty, number: value }, form) => {
            start(ops, op::WRITE, target, None);
            data(ops, &ty.encode(value)[..if form == Form::Extended { ty.bytes.max(8) } else { ty.bytes }]);
        }
        (Store::Fill { data: bytes, .. }, form) => {
            let beyond = match form {
                Form::Inline { .. } => None,
                Form::Flexible { offset, .. } => Some(offset),
                _ => Some(0),
            };
            start(ops, op::WRITE, target, beyond);
            data(ops, bytes);
        }
        (Store::Replace { element, data: bytes, zeros }, Form::Flexible { offset, struct_size }) => {
            // The struct's padding may reach past a short tail, and copying the struct reads it.
            let padding = (struct_size as usize).saturating_sub(offset as usize + bytes.len());
            block(ops, target, [offset as usize, offset as usize, (zeros * element.bytes).max(padding)], bytes);
        }
        (Store::Replace { element, data: bytes, zeros }, _) => block(ops, target, [0, 0, zeros * element.bytes], bytes),
        (Store::Resize { element_bytes, from, to, zeros }, _) => {
            block(ops, target, [to, from, zeros].map(|count| count * element_bytes), &[]);
        }
        (Store::Point(Some((base, offset))), _) => {
            start(ops, op::POINT, target, None);
            place(ops, base, None);
            number(ops, offset);
        }
        (Store::Point(None), _) => {
            start(ops, op::WRITE, target, None);
            data(ops, &[0; 8]);
        }
    }
}
