//! Writes the expressions and assignments for single values.

use retake_process::apply::{is_flexible, parameter_type, scalar_type};
use retake_process::call::transcript::{Object, Pointee};
use retake_program::{Bits, MAX_TYPE_DEPTH, Parameter, Record, Type, TypeId};

use super::script::{Role, Variable};
use super::text::{UNINITIALISED, number_literal, string_literal};
use super::writer::{Pointer, Writer, spelling};

/// What a value is now, and what the program has there so far. Both go on to the end of their object.
type Change<'b> = [&'b [u8]; 2];

impl Writer<'_> {
    /// The text of a string that needs no block.
    pub fn as_literal<'o>(&self, object: &'o Object) -> Option<&'o [u8]> {
        let types = self.types();
        let length = object.bytes.iter().position(|&byte| byte == 0)?;
        let is_bytes =
            types.size(object.element).is_none_or(|size| size == 1) && types.record(object.element).is_none();
        let is_whole = object.is_literal && is_bytes && object.bytes[length..].iter().all(|&byte| byte == 0);
        Some(&object.bytes[..length]).filter(|text| is_whole || self.call.dump.files.contains_key(*text))
    }

    /// For a parameter that is a number or a pointer.
    pub fn argument(&mut self, index: usize) -> String {
        let (call, types) = (self.call, self.types());
        let (parameter, bytes) = (&call.target.function().parameters[index], &call.arguments[index]);
        let Some(scalar) = parameter_type(types, call.target.function(), index) else {
            return self.expression(&parameter.name, parameter.ty, None, bytes).unwrap_or("0".into());
        };
        let number = scalar.decode(bytes);
        let descriptor = u32::try_from(number)
            .ok()
            .filter(|number| scalar.bytes == 4 && scalar.is_integer() && call.dump.descriptors.contains_key(number));
        descriptor
            .and_then(|number| self.stream(number))
            .map_or_else(|| number_literal(&scalar, number), |name| format!("fileno({name})"))
    }

    /// `None` for a number or a pointer.
    pub fn struct_argument(&mut self, parameter: &Parameter, bytes: &[u8]) -> Option<(Variable, String)> {
        let types = self.types();
        if scalar_type(types, parameter.ty, None).is_some() || types.pointee(parameter.ty).is_some() {
            return None;
        }
        let (variable, name) = self.variable(&parameter.name);
        self.add(
            Role::Defines(variable),
            format!("static {};", types.source_declaration(types.unqualified(parameter.ty), &name)),
            Vec::new(),
        );
        let bytes = &bytes[..types.size(parameter.ty).map_or(0, |size| bytes.len().min(size as usize))];
        self.assign(variable, &name, parameter.ty, None, [bytes, &vec![0; bytes.len()]], 0);
        Some((variable, name))
    }

    /// The name of a `FILE *` that stands for a descriptor of the call's.
    fn stream(&mut self, descriptor: u32) -> Option<String> {
        if !self.streams.contains_key(&descriptor) {
            let opening = self.files.open(descriptor, self.call.dump.descriptors.get(&descriptor)?);
            let (variable, name) = self.variable("file");
            self.add(Role::Defines(variable), format!("FILE *{name} = {opening};"), Vec::new());
            self.streams.insert(descriptor, (variable, name));
        }
        let (variable, name) = self.streams.get(&descriptor)?;
        self.uses.push(*variable);
        Some(name.clone())
    }

    /// For a number or a pointer.
    fn expression(&mut self, place: &str, ty: TypeId, bits: Option<Bits>, bytes: &[u8]) -> Option<String> {
        let types = self.types();
        if let Some(scalar) = scalar_type(types, ty, bits) {
            let number = bits.map_or_else(|| scalar.decode(bytes), |bits| scalar.decode_bits(bytes, bits.shift));
            let is_address = scalar.bytes == 8
                && scalar.is_integer()
                && self.call.space.mapping_at(number as u64).is_some()
                && number >> 40 > 0;
            return Some(number_literal(&scalar, if is_address && !self.call.is_own { 0 } else { number }));
        }
        Some(self.pointer(place, types.pointee(ty)?, u64::from_le_bytes(*bytes.first_chunk()?)))
    }

    fn through(&mut self, pointer: &Pointer, element: TypeId, address: u64) -> String {
        let types = self.types();
        self.uses.push(pointer.variable);
        let fits =
            [pointer.element.as_str(), "void"].contains(&&*spelling(types, element)) || pointer.element == "void";
        match address - pointer.address {
            0 if fits && (types.is_const(element) || !pointer.is_const) => pointer.name.clone(),
            0 => format!("(void *){}", pointer.name),
            offset => format!("(void *)((char *){} + {offset})", pointer.name),
        }
    }

    pub fn pointer(&mut self, place: &str, element: TypeId, address: u64) -> String {
        self.try_pointer(place, element, address).unwrap_or_else(|what| {
            self.gaps
                .extend(what.map(|what| format!("`{place}` points to {what}, which cannot be rebuilt, so it is NULL")));
            "NULL".into()
        })
    }

    /// The error says what it points to, unless that is nothing.
    fn try_pointer(&mut self, place: &str, element: TypeId, address: u64) -> Result<String, Option<&'static str>> {
        let (call, types) = (self.call, self.types());
        let object = call.dump.object_at(address).filter(|_| !call.dump.pointees.contains_key(&address));
        if let Some((end, object)) = object.filter(|(_, object)| self.is_block(object)) {
            let pointer = self.block(end, object, place);
            return Ok(self.through(&pointer, element, address));
        } else if let Some(handle) = self.handles.get(&address).cloned() {
            return Ok(self.through(&handle, element, address));
        } else if let Some((text, object)) = object.and_then(|(_, object)| Some((self.as_literal(object)?, object))) {
            let text = text.get((address - object.address) as usize..).unwrap_or_default();
            let cast = if ["char", "void"].contains(&&*spelling(types, element)) { "" } else { "(void *)" };
            return Ok(format!("{cast}{}", string_literal(&self.files.path_for(text, call, place))));
        }
        match call.dump.pointees.get(&address) {
            None | Some(Pointee::Nothing) => Err(None),
            Some(Pointee::Symbol) => {
                self.functions.name_of(call, address, self.log, self.style).ok_or(Some("a function or a global"))
            }
            Some(&Pointee::File { descriptor: standard @ 0..=2, .. })
                if !self.files.edited_descriptors.contains_key(&standard) =>
            {
                Ok(["stdin", "stdout", "stderr"][standard as usize].into())
            }
            Some(Pointee::File { descriptor, .. }) => Ok(self.stream(*descriptor).unwrap_or("tmpfile()".into())),
            Some(Pointee::Handle(start)) => {
                let handle = self.handles.get(start).cloned().ok_or(Some("a handle"))?;
                Ok(self.through(&handle, element, address))
            }
            Some(Pointee::Member { of, access }) => {
                let handle = self.handles.get(of).ok_or(Some("a handle"))?;
                self.uses.push(handle.variable);
                Ok(format!("(void *){}{access}", handle.name))
            }
            Some(Pointee::Lost(what)) => Err(Some(what)),
        }
    }

    /// Only as far as they differ from what is there.
    pub fn copy_bytes(&mut self, target: Variable, destination: &str, bytes: &[u8], before: &[u8]) {
        let differs = |(now, then): (&u8, &u8)| now != then && *now != UNINITIALISED;
        let is_unwritten = bytes.len() > 8 && bytes.ends_with(&[UNINITIALISED; 8]);
        let last = bytes.iter().zip(before).rposition(|pair| differs(pair) || (!is_unwritten && pair.0 != pair.1));
        if let Some(last) = last {
            self.add(
                Role::Fills(target),
                format!("memcpy({destination}, {}, {});", string_literal(&bytes[..=last]), last + 1),
                Vec::new(),
            );
        }
    }

    fn assign_members(
        &mut self,
        target: Variable,
        place: &str,
        record: &Record,
        size: usize,
        change: Change,
        depth: usize,
    ) {
        let types = self.types();
        // Of a union, the member in use is taken to be the largest, among those with a pointer if one leads anywhere.
        let dump = &self.call.dump;
        let leads_somewhere = |word: &[u8; 8]| {
            dump.object_at(u64::from_le_bytes(*word)).is_some() || self.handles.contains_key(&u64::from_le_bytes(*word))
        };
        let has_pointer = change[0][..size].as_chunks().0.iter().any(leads_somewhere);
        let candidates =
            (0..record.members.len()).filter(|&index| types.holds_pointer(record.members[index].ty) == has_pointer);
        let in_use = candidates.max_by_key(|&index| types.size(record.members[index].ty));
        for (index, member) in
            record.members.iter().enumerate().filter(|(index, _)| !record.is_union || in_use == Some(*index))
        {
            let end = if index + 1 == record.members.len() && depth == 0 { change[0].len() } else { size };
            let own = change.map(|bytes| bytes[..end].get(member.offset as usize..).unwrap_or_default());
            let dot = if place.ends_with(['>', '.']) { "" } else { "." };
            self.assign(
                target,
                &format!("{place}{dot}{}", member.name.as_deref().unwrap_or_default()),
                member.ty,
                member.bits,
                own,
                depth + 1,
            );
        }
    }

    pub fn assign(
        &mut self,
        target: Variable,
        place: &str,
        ty: TypeId,
        bits: Option<Bits>,
        change: Change,
        depth: usize,
    ) {
        let (types, [bytes, before]) = (self.types(), change);
        let size = types
            .size(ty)
            .filter(|_| !is_flexible(types, ty))
            .map_or(bytes.len(), |size| (size as usize).min(bytes.len()));
        let scalar = scalar_type(types, ty, bits);
        let is_same = match (&scalar, bits) {
            (Some(scalar), Some(bits)) => {
                scalar.decode_bits(bytes, bits.shift) == scalar.decode_bits(before, bits.shift)
            }
            _ => {
                bytes[..size] == before[..size]
                    || (size >= 4 && bytes[..size].iter().all(|&byte| byte == UNINITIALISED))
            }
        };
        match types.plain(ty) {
            _ if depth > MAX_TYPE_DEPTH => {}
            Type::Record(record) => self.assign_members(target, place, record, size, change, depth),
            _ if is_same => {}
            Type::Array { element, .. }
                if !scalar_type(types, *element, None).is_some_and(|scalar| scalar.is_byte()) =>
            {
                let step = types.size(*element).unwrap_or(1).max(1) as usize;
                for index in 0..size / step {
                    self.assign(
                        target,
                        &format!("{place}[{index}]"),
                        *element,
                        None,
                        change.map(|bytes| &bytes[index * step..][..step]),
                        depth + 1,
                    );
                }
            }
            _ => match self.expression(place, ty, bits, bytes) {
                Some(value) if types.is_const(ty) && bits.is_none() => {
                    let literal = format!("({}){{{value}}}", types.source_declaration(ty, "").trim_end());
                    self.finish(Role::Fills(target), format!("memcpy((void *)&{place}, &{literal}, {size});"));
                }
                // The library may have put it there through a pointer that it has kept.
                Some(value) if value == "NULL" && bytes[..size] != [0; 8] && before[..size] != [0; 8] => {
                    self.gaps.clear()
                }
                Some(value) => self.finish(Role::Fills(target), format!("{place} = {value};")),
                None => self.copy_bytes(target, &format!("(void *)&{place}"), &bytes[..size], before),
            },
        }
    }
}
