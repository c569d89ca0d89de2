//! Writes the C statements that rebuild a call's arguments.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fmt::Write;

use retake_log::{Number, ScalarKind, ScalarType, number_float};
use retake_process::apply::{is_flexible, scalar_type};
use retake_process::call::{Dump, Object};
use retake_program::{Bits, Declarations, MAX_TYPE_DEPTH, Parameter, Type, TypeId, Types};

/// What ASan fills new blocks with.
const UNINITIALISED: u8 = 0xbe;

pub struct Values<'a> {
    dump: &'a Dump,
    types: &'a Types,
    declarations: Declarations<'a>,
    /// Whether the test includes the function's source, so that static functions can be named too.
    has_source: bool,
    prototypes: String,
    /// The declarations of the C library's functions that are pointed to.
    imports: String,
    /// All blocks are made first, so that any statement can point to any.
    blocks: String,
    statements: String,
    /// By the objects' ends.
    names: HashMap<u64, String>,
    taken: HashSet<String>,
    unfilled: VecDeque<(&'a Object, String)>,
    gaps: Vec<String>,
}

/// In octal, because a hex escape would swallow a digit that follows.
fn string_literal(bytes: &[u8]) -> String {
    let escaped = |&byte: &u8| match byte {
        b'"' | b'\\' | b'?' => format!("\\{}", char::from(byte)),
        b'\n' => "\\n".into(),
        b' '..=b'~' => char::from(byte).into(),
        _ => format!("\\{byte:03o}"),
    };
    let lines: Vec<_> =
        bytes.chunks(32).map(|chunk| format!("\"{}\"", chunk.iter().map(escaped).collect::<String>())).collect();
    if lines.is_empty() { "\"\"".into() } else { lines.join("\n        ") }
}

fn number_literal(ty: &ScalarType, number: Number) -> String {
    match (&ty.kind, number_float(number)) {
        (ScalarKind::Float, value) if value.is_nan() => "NAN".into(),
        (ScalarKind::Float, value) if value.is_infinite() => if value > 0.0 { "INFINITY" } else { "-INFINITY" }.into(),
        (ScalarKind::Float, value) => format!("{value:?}"),
        (ScalarKind::Enum { .. }, _)
            if let Some(name) = ty.to_json(number).as_str().filter(|name| !matches!(*name, "true" | "false")) =>
        {
            name.into()
        }
        _ if number == i64::MIN.into() => "INT64_MIN".into(),
        _ if i64::try_from(number).is_ok() => number.to_string(),
        _ if u64::try_from(number).is_ok() => format!("{number}u"),
        _ => format!("((unsigned __int128){:#x} << 64 | {:#x})", (number >> 64) as u64, number as u64),
    }
}

/// Without the zeros at its end, or what was never written.
fn meaningful(bytes: &[u8]) -> &[u8] {
    let is_unwritten = bytes.len() > 8 && bytes.iter().all(|&byte| byte == UNINITIALISED);
    &bytes[..bytes.iter().rposition(|&byte| byte != 0 && !is_unwritten).map_or(0, |last| last + 1)]
}

impl<'a> Values<'a> {
    pub fn new(dump: &'a Dump, declarations: Declarations<'a>, has_source: bool) -> Self {
        let taken = [dump.target.function().name.clone(), "main".into(), "exit".into(), "memcpy".into()].into();
        let [prototypes, imports, blocks, statements] = Default::default();
        Self {
            dump,
            types: &dump.target.debug_info().types,
            declarations,
            has_source,
            prototypes,
            imports,
            blocks,
            statements,
            names: HashMap::new(),
            taken,
            unfilled: VecDeque::new(),
            gaps: Vec::new(),
        }
    }

    /// The declarations, the statements before the call, and what could not be rebuilt.
    pub fn finish(mut self) -> (String, String, Vec<String>) {
        while let Some((object, name)) = self.unfilled.pop_front() {
            let size = self.types.size(object.element).unwrap_or(1).max(1) as usize;
            for index in 0..object.count {
                let place = if object.count == 1 && self.types.record(object.element).is_some() {
                    format!("{name}->")
                } else {
                    format!("{name}[{index}]")
                };
                self.assign(&place, object.element, None, &object.bytes[index * size..], 0);
            }
        }
        (self.declarations.finish() + &self.prototypes, self.imports + &self.blocks + &self.statements, self.gaps)
    }

    /// After the last name in `place`.
    fn fresh_name(&mut self, place: &str) -> String {
        let word = place
            .rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_')
            .find(|word| word.starts_with(|first: char| !first.is_ascii_digit()))
            .unwrap_or("block");
        let mut names = std::iter::once(word.to_owned()).chain((2..).map(|number| format!("{word}_{number}")));
        names.find(|name| self.types.named(name).is_none() && self.taken.insert(name.clone())).unwrap_or_default()
    }

    pub fn argument(&mut self, parameter: &Parameter, bytes: &[u8]) -> String {
        if let Some(expression) = self.expression(&parameter.name, parameter.ty, None, bytes) {
            return expression;
        }
        let name = self.fresh_name(&parameter.name);
        _ = writeln!(
            self.blocks,
            "    static {};",
            self.types.source_declaration(self.types.unqualified(parameter.ty), &name)
        );
        self.assign(&name, parameter.ty, None, bytes, 0);
        name
    }

    /// For a number or a pointer.
    fn expression(&mut self, place: &str, ty: TypeId, bits: Option<Bits>, bytes: &[u8]) -> Option<String> {
        if let Some(scalar) = scalar_type(self.types, ty, bits) {
            return Some(number_literal(
                &scalar,
                bits.map_or_else(|| scalar.decode(bytes), |bits| scalar.decode_bits(bytes, bits.shift)),
            ));
        }
        let element = self.types.pointee(ty)?;
        let address = u64::from_le_bytes(*bytes.first_chunk()?);
        Some(self.pointer(place, element, address).unwrap_or_else(|what| {
            self.gaps.extend(
                (what != "no memory")
                    .then(|| format!("`{place}` points to {what}, which cannot be rebuilt, so it is NULL")),
            );
            "NULL".into()
        }))
    }

    fn pointer(&mut self, place: &str, element: TypeId, address: u64) -> Result<String, &'static str> {
        let dump = self.dump;
        let known = dump.objects.range(address..).find(|(end, object)| {
            **end > address || object.address == address || !dump.objects.contains_key(&address.wrapping_add(1))
        });
        match (dump.lost.get(&address), known.filter(|(_, object)| object.address <= address)) {
            _ if address == 0 => Ok("NULL".into()),
            (Some(&what), None) => self.named(address).ok_or(what),
            (None, None) => Err("no memory"),
            (_, Some((&end, object))) => {
                let name = self.names.get(&end).cloned().unwrap_or_else(|| self.make_block(place, end, object));
                Ok(match address - object.address {
                    0 if self.types.same(element, object.element) => name,
                    0 => format!("(void *){name}"),
                    offset => format!("(void *)((char *){name} + {offset})"),
                })
            }
        }
    }

    /// A function or a standard stream, which a test can name.
    fn named(&mut self, address: u64) -> Option<String> {
        let loaded = self.dump.space.module_at(address)?;
        let Some(function) = loaded.function_at(address) else {
            let symbol = loaded.module.symbol_at(loaded.file_address(address))?;
            if !symbol.is_function {
                return ["stdin", "stdout", "stderr"]
                    .into_iter()
                    .find(|stream| symbol.name == format!("_IO_2_1_{stream}_"))
                    .map(String::from);
            }
            let name = symbol.name.trim_start_matches("__interceptor_").trim_start_matches("__libc_");
            let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            // Under another name, so that it needs no prototype and clashes with none.
            let alias = format!("retake_{name}");
            if is_plain && self.taken.insert(alias.clone()) {
                _ = writeln!(self.imports, "    void {alias}(void) __asm__(\"{name}\");");
            }
            return is_plain.then(|| format!("(void *){alias}"));
        };
        let target = &self.dump.target;
        let is_at_hand = loaded.addresses == target.loaded.addresses
            && if self.has_source { function.unit == target.function().unit } else { function.external };
        if is_at_hand && self.taken.insert(function.name.clone()) {
            function
                .parameters
                .iter()
                .map(|parameter| parameter.ty)
                .chain([function.result])
                .for_each(|ty| self.declarations.add(ty, false));
            // It may be the original test's own, which this one is not linked with.
            _ = writeln!(
                self.prototypes,
                "__attribute__((weak)) {};",
                self.types.source_signature(function, &function.name)
            );
        }
        // What `()` means in a pointer's type depends on the version of C.
        is_at_hand.then(|| format!("(void *){}", function.name))
    }

    fn make_block(&mut self, place: &str, end: u64, object: &'a Object) -> String {
        let name = self.fresh_name(place);
        let size = object.bytes.len();
        let element = self.types.unqualified(object.element);
        self.declarations.add(element, true);
        let data = meaningful(&object.bytes);
        let arguments = match scalar_type(self.types, element, None) {
            _ if data.is_empty() => "\"\", 0".into(),
            Some(scalar) if !scalar.is_byte() && size.is_multiple_of(scalar.bytes) => {
                let numbers: Vec<_> = object
                    .bytes
                    .chunks(scalar.bytes)
                    .take(data.len().div_ceil(scalar.bytes))
                    .map(|bytes| number_literal(&scalar, scalar.decode(bytes)))
                    .collect();
                format!(
                    "({}){{{}}}, {}",
                    self.types.source_declaration(element, "[]"),
                    numbers.join(", "),
                    numbers.len() * scalar.bytes
                )
            }
            None if !matches!(self.types.plain(element), Type::Void) => {
                self.unfilled.push_back((object, name.clone()));
                "\"\", 0".into()
            }
            _ => format!("{}, {}", string_literal(data), data.len()),
        };
        let pointer = if matches!(self.types.plain(element), Type::Array { .. }) {
            format!("(*{name})")
        } else {
            format!("*{name}")
        };
        _ = writeln!(
            self.blocks,
            "    {} = retake_block({size}, {arguments});",
            self.types.source_declaration(element, &pointer)
        );
        self.names.insert(end, name.clone());
        name
    }

    /// Everything starts as zero, so zeros are left out. `bytes` go on to the end of the object.
    fn assign(&mut self, place: &str, ty: TypeId, bits: Option<Bits>, bytes: &[u8], depth: usize) {
        let types = self.types;
        let size = types
            .size(ty)
            .filter(|_| !is_flexible(types, ty))
            .map_or(bytes.len(), |size| (size as usize).min(bytes.len()));
        let whole = place.strip_suffix("->").map_or(format!("&{place}"), str::to_owned);
        match types.plain(ty) {
            _ if depth > MAX_TYPE_DEPTH => {}
            Type::Record(record) if !record.is_union || types.holds_pointer(ty) => {
                // Of a union, the member in use is taken to be one whose first pointer leads somewhere.
                let leads_somewhere = |word: &[u8; 8]| {
                    self.dump
                        .objects
                        .range(u64::from_le_bytes(*word)..)
                        .next()
                        .is_some_and(|(_, object)| object.address <= u64::from_le_bytes(*word))
                };
                let has_pointer = bytes[..size].as_chunks().0.iter().any(leads_somewhere);
                let in_use = record
                    .members
                    .iter()
                    .filter(|member| types.holds_pointer(member.ty) == has_pointer)
                    .max_by_key(|member| types.size(member.ty));
                for member in record
                    .members
                    .iter()
                    .filter(|member| !record.is_union || in_use.is_some_and(|used| std::ptr::eq(used, *member)))
                {
                    let dot = if place.ends_with(['>', '.']) { "" } else { "." };
                    let is_last = record.members.last().is_some_and(|last| std::ptr::eq(last, member));
                    let own = bytes[..if is_last && depth == 0 { bytes.len() } else { size }]
                        .get(member.offset as usize..)
                        .unwrap_or_default();
                    let own = &own[..types
                        .size(member.ty)
                        .filter(|_| !is_last && member.bits.is_none())
                        .map_or(own.len(), |size| own.len().min(size as usize))];
                    self.assign(
                        &format!("{place}{dot}{}", member.name.as_deref().unwrap_or_default()),
                        member.ty,
                        member.bits,
                        own,
                        depth + 1,
                    );
                }
            }
            // An anonymous union has no address to copy to, but its largest member has.
            Type::Record(record) if place.ends_with(['>', '.']) && depth > 0 => {
                let largest = record.members.iter().max_by_key(|member| types.size(member.ty));
                largest.into_iter().for_each(|member| {
                    self.assign(
                        &format!("{place}{}", member.name.as_deref().unwrap_or_default()),
                        member.ty,
                        member.bits,
                        bytes,
                        depth + 1,
                    )
                });
            }
            Type::Array { element, .. }
                if !scalar_type(types, *element, None).is_some_and(|scalar| scalar.is_byte()) =>
            {
                let elements = bytes[..size].chunks_exact(types.size(*element).unwrap_or(1).max(1) as usize);
                elements.enumerate().for_each(|(index, bytes)| {
                    self.assign(&format!("{place}[{index}]"), *element, None, bytes, depth + 1)
                });
            }
            _ => match (self.expression(place, ty, bits, bytes), meaningful(&bytes[..size])) {
                (Some(expression), _) if matches!(&*expression, "0" | "NULL" | "0.0") => {}
                (Some(expression), _) if types.is_const(ty) && bits.is_none() => {
                    _ = writeln!(
                        self.statements,
                        "    memcpy((void *){whole}, (void *)&({}){{{expression}}}, {size});",
                        types.source_declaration(ty, "").trim_end()
                    )
                }
                (Some(expression), _) => _ = writeln!(self.statements, "    {place} = {expression};"),
                (None, []) => {}
                (None, data) => {
                    _ = writeln!(
                        self.statements,
                        "    memcpy((void *){whole}, {}, {});",
                        string_literal(data),
                        data.len()
                    )
                }
            },
        }
    }
}
