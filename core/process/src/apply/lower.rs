//! Turns a log's edits into actions on this build.

use retake_agent::protocol::MAX_OP_BYTES;
use retake_contract::{Action, Store};
use retake_log::{Change, Edit, Elements, Log, Stream, StreamEdit, Until, ValueEdit};
use retake_program::Type;

use super::locate::MAX_BLOCK_BYTES;
use super::{Encoder, Passed, element_type};
use crate::ApplyError;

impl Passed<'_> {
    /// The operations that make the log's edits.
    pub fn lower(&self, log: &Log, encoder: Encoder) -> Result<Vec<u8>, ApplyError> {
        let mut ops = Vec::new();
        log.check.into_iter().try_for_each(|check| encoder.encode(Action::Check(check), &mut ops))?;
        for edit in &log.edits {
            match edit {
                Edit::Value(edit) => edit
                    .flattened()
                    .into_iter()
                    .try_for_each(|edit| self.lower_value(edit, &log.parameters, encoder, &mut ops))?,
                Edit::Call(edit) => encoder.encode(Action::Call(edit), &mut ops)?,
                Edit::Stream(StreamEdit { stream: Stream::Input, .. }) if log.start.input_name.is_none() => {
                    return Err(ApplyError::NoInput);
                }
                Edit::Stream(StreamEdit { stream, data }) => {
                    encoder.encode(Action::Stream(stream, &data.0), &mut ops)?
                }
                Edit::Fault { fail } => encoder.encode(Action::Fault(fail), &mut ops)?,
            }
        }
        if let Until::Calls(calls) = log.until {
            encoder.encode(Action::Follow(calls), &mut ops)?;
        }
        if ops.len() > MAX_OP_BYTES { Err(ApplyError::TooLarge) } else { Ok(ops) }
    }

    fn lower_value(
        &self,
        edit: &ValueEdit,
        earlier_names: &[String],
        encoder: Encoder,
        ops: &mut Vec<u8>,
    ) -> Result<(), ApplyError> {
        let types = self.types();
        let at = self.locate(&edit.path, earlier_names)?;
        let is_pointer = types.pointee(at.ty).is_some();
        let wrong =
            || ApplyError::WrongType { path: edit.path.clone(), ty: types.name(at.ty), value: edit.change.to_string() };
        let within_limit = |count: u32, size: usize| u64::from(count).saturating_mul(size as u64) <= MAX_BLOCK_BYTES;
        let elements = |data: &Elements| {
            let (Type::Pointer(element) | Type::Array { element, .. }) = types.plain(at.ty) else { return None };
            let element = element_type(types, *element)?;
            Some((data.encode(&element)?, element))
        };
        let mut store = |stays_inside: bool, store: Store| {
            let place = if stays_inside { at.place.clone() } else { at.flexible_place().ok_or_else(wrong)? };
            encoder.encode(Action::Store(&place, store), ops)
        };
        match &edit.change {
            Change::Set(json) => {
                let ty = at.scalar.as_ref().ok_or_else(wrong)?;
                store(true, Store::Set { ty, number: ty.from_json(json).ok_or_else(wrong)? })
            }
            Change::Fill(data) => {
                let (data, element) = &elements(data).ok_or_else(wrong)?;
                store(is_pointer || data.len() as u64 <= types.size(at.ty).unwrap_or(0), Store::Fill { element, data })
            }
            Change::Replace { data, zeros } => {
                let (data, element) =
                    &elements(data).filter(|(_, element)| within_limit(*zeros, element.bytes)).ok_or_else(wrong)?;
                store(is_pointer, Store::Replace { element, data, zeros: *zeros as usize })
            }
            &Change::Resize { from, to, zeros } => {
                let element_bytes =
                    types.pointee(at.ty).and_then(|element| types.size(element)).ok_or_else(wrong)? as usize;
                if !within_limit(from.max(to).max(zeros), element_bytes) {
                    return Err(ApplyError::TooLarge);
                }
                let [from, to, zeros] = [from, to, zeros].map(|count| count as usize);
                store(true, Store::Resize { element_bytes, from, to, zeros })
            }
            Change::Point(_) if !is_pointer => Err(wrong()),
            Change::Point(None) => store(true, Store::Point(None)),
            Change::Point(Some(pointee)) => {
                let base = self.locate(&pointee.into, earlier_names)?;
                types.pointee(base.ty).ok_or_else(wrong)?;
                store(true, Store::Point(Some((&base.place, pointee.bytes as usize))))
            }
        }
    }
}
