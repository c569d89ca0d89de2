//! Encodes a change as the flat operations of `protocol::op`. Fuzzing, replay and debugging all come through here.

use retake_agent::protocol::op;
use retake_contract::{Action, Form, Place};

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
    start(ops, op::BLOCK, target, None);
    [kept, period, zeros].into_iter().for_each(|value| number(ops, value));
    data(ops, bytes);
}

pub fn encode(target: &Place, action: Action, ops: &mut Vec<u8>) {
    match (action, target.form) {
        (Action::Replace { data: bytes, .. }, Form::Input) => {
            ops.push(op::INPUT);
            data(ops, bytes);
        }
        (Action::Set { ty, number: value }, Form::Bitfield { shift }) => {
            start(ops, op::BITS, target, None);
            number(ops, shift.into());
            number(ops, ty.bits as usize);
            ops.extend_from_slice(&ty.encode(value)[..8]);
        }
        (Action::Set { ty, number: value }, form) => {
            start(ops, op::WRITE, target, None);
            data(ops, &ty.encode(value)[..if form == Form::Extended { ty.bytes.max(8) } else { ty.bytes }]);
        }
        (Action::Fill { data: bytes, .. }, form) => {
            let beyond = match form {
                Form::Inline { .. } => None,
                Form::Flexible { offset, .. } => Some(offset),
                _ => Some(0),
            };
            start(ops, op::WRITE, target, beyond);
            data(ops, bytes);
        }
        (Action::Replace { element, data: bytes, zeros }, Form::Flexible { offset, struct_size }) => {
            // The struct's padding may reach past a short tail, and copying the struct reads it.
            let padding = (struct_size as usize).saturating_sub(offset as usize + bytes.len());
            block(ops, target, [offset as usize, offset as usize, (zeros * element.bytes).max(padding)], bytes);
        }
        (Action::Replace { element, data: bytes, zeros }, _) => {
            block(ops, target, [0, 0, zeros * element.bytes], bytes)
        }
        (Action::Resize { element_bytes, from, to, zeros }, _) => {
            block(ops, target, [to, from, zeros].map(|count| count * element_bytes), &[]);
        }
        (Action::Point(Some((base, offset))), _) => {
            start(ops, op::POINT, target, None);
            place(ops, base, None);
            number(ops, offset);
        }
        (Action::Point(None), _) => {
            start(ops, op::WRITE, target, None);
            data(ops, &[0; 8]);
        }
    }
}
