//! What C++ adds to debug info: names in scopes, overloads, the standard containers, and classes that are passed by value.

use std::collections::{HashMap, HashSet};

use crate::{Class, Function, MAX_TYPE_DEPTH, Member, Type, TypeId, Types};

/// A function's name without its scopes and its parameters: `parse` for `json::Reader::parse(const char *)`.
pub fn bare_name(name: &str) -> &str {
    let before_details = name.split(['(', '<']).next().unwrap_or(name);
    before_details.rsplit("::").next().unwrap_or(name)
}

/// Whether a user who writes `given` may mean this function. They may leave out outer scopes, and the parameters.
pub fn is_called(function: &str, given: &str) -> bool {
    let ends_so =
        |name: &str| name.strip_suffix(given).is_some_and(|scopes| scopes.is_empty() || scopes.ends_with("::"));
    ends_so(function) || function.split_once('(').is_some_and(|(name, _)| ends_so(name))
}

/// How source code spells a function, with every scope and every `&`. Its mangled name tells that.
#[derive(Debug, PartialEq)]
pub struct Spelling {
    /// With its scopes and its template arguments.
    pub name: String,
    /// Their types, without `this`.
    pub parameters: Vec<String>,
    /// Whether it is a `const` method.
    pub is_const: bool,
}

/// The offsets of the characters that stand in no brackets, with the outermost brackets themselves, from the end.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0;
    text.char_indices().rev().filter(move |(_, letter)| {
        depth -= i32::from("(<".contains(*letter));
        let is_outside = depth == 0;
        depth += i32::from(")>".contains(*letter));
        is_outside
    })
}

impl Spelling {
    /// `None` unless the name is mangled.
    pub fn of(symbol: &str) -> Option<Self> {
        let parsed = cpp_demangle::Symbol::new(symbol.strip_prefix("_Z").and(Some(symbol))?.as_bytes()).ok()?;
        let text = parsed.demangle_with_options(&cpp_demangle::DemangleOptions::new().no_return_type()).ok()?;
        let text = text.replace("[abi:cxx11]", "").replace("std::__cxx11::", "std::").replace("std::__1::", "std::");
        let text = text.replace("basic_string<char, std::char_traits<char>, std::allocator<char> >", "string");
        let text = text.replace("basic_string_view<char, std::char_traits<char> >", "string_view");
        let (start, end) = (outermost(&text).find(|(_, letter)| *letter == '(')?.0, text.rfind(')')?);
        let (mut rest, mut parameters) = (&text[start + 1..end], Vec::new());
        while !rest.is_empty() {
            let comma = outermost(rest).find(|(_, letter)| *letter == ',').map(|(offset, _)| offset);
            parameters.insert(0, rest[comma.map_or(0, |offset| offset + 1)..].trim().into());
            rest = &rest[..comma.unwrap_or(0)];
        }
        Some(Self { name: text[..start].into(), parameters, is_const: text[end..].contains("const") })
    }

    /// Its class or namespace, and its name in there.
    pub fn scope_and_name(&self) -> (&str, &str) {
        let scopes = &self.name[..self.name.find("::operator").map_or(self.name.len(), |offset| offset + 2)];
        match outermost(scopes).find(|(_, letter)| *letter == ':') {
            Some((colon, _)) => (&self.name[..colon.saturating_sub(1)], &self.name[colon + 1..]),
            None => ("", &self.name),
        }
    }
}

/// The members that are no structs, however deep they lie, in the order of their offsets.
fn leaves(types: &Types, ty: TypeId, offset: u64, depth: usize, found: &mut Vec<Member>) {
    match types.record(ty) {
        Some(_) if depth > MAX_TYPE_DEPTH / 4 || found.len() > 12 => {}
        Some(record) => record
            .members
            .iter()
            .for_each(|own| leaves(types, own.ty, offset.saturating_add(own.offset), depth + 1, found)),
        None => found.push(Member { name: None, ty, offset, bits: None }),
    }
}

/// One of the standard library's classes as a plain struct, if it has a layout that is known.
fn as_container(types: &Types, ty: TypeId) -> Option<(Class, Vec<Member>)> {
    let (record, mut parts) = (types.record(ty)?, Vec::new());
    let (template, arguments) = record.name.as_deref()?.split_once('<')?;
    leaves(types, ty, 0, 0, &mut parts);
    parts.sort_by_key(|part| part.offset);
    let is_pointer = |part: &Member| types.pointee(part.ty).is_some();
    let named = |name: &str, part: &Member| Member { name: Some(name.into()), ..part.clone() };
    // Any other allocator would be handed a block that it has not made.
    let uses_new = arguments.contains("::allocator<");
    Some(match (template, record.size?, &parts[..]) {
        ("basic_string", 32, [data, size, ..]) if uses_new && is_pointer(data) && size.offset == 8 => (
            Class::String,
            vec![named("data", data), named("size", size), Member { offset: 16, ..named("capacity", size) }],
        ),
        ("basic_string", 24, _) if uses_new => {
            let data = parts.iter().find(|part| part.offset == 16 && is_pointer(part))?;
            let size = parts.iter().find(|part| part.offset == 8 && types.size(part.ty) == Some(8))?;
            let capacity = Member { offset: 0, ..named("capacity", size) };
            (Class::PackedString, vec![named("data", data), named("size", size), capacity])
        }
        ("vector", 24, [begin, end, limit]) if uses_new && parts.iter().all(is_pointer) => {
            (Class::Vector, vec![named("begin", begin), named("end", end), named("limit", limit)])
        }
        ("basic_string_view" | "span", 16, [data, size] | [size, data]) if is_pointer(data) && !is_pointer(size) => {
            (Class::View, vec![named("data", data), named("size", size)])
        }
        ("array", _, [elements]) => (Class::Plain, vec![named("data", elements)]),
        _ => return None,
    })
}

/// Where a standard container has its elements.
pub struct Contents {
    /// Their type.
    pub element: TypeId,
    /// The address of the first, or if they lie inside the container, its offset.
    pub start: u64,
    /// Whether they do.
    pub is_inside: bool,
    /// How many there are.
    pub count: u64,
}

impl Contents {
    /// From the container's own bytes. `None` for any other type.
    pub fn of(types: &Types, ty: TypeId, bytes: &[u8]) -> Option<Self> {
        let record = types.record(ty).filter(|record| record.class.is_container())?;
        let word = |index: usize| {
            Some(u64::from_le_bytes(*bytes.get(record.members.get(index)?.offset as usize..)?.first_chunk()?))
        };
        let element = types.pointee(record.members.first()?.ty)?;
        let size = types.size(element).filter(|&size| size > 0)?;
        let is_inside = record.class == Class::PackedString && bytes.first()? & 1 == 0;
        let (start, count) = match record.class {
            _ if is_inside => (size, u64::from(bytes[0] >> 1)),
            Class::Vector => (word(0)?, word(1)?.checked_sub(word(0)?)? / size),
            _ => (word(0)?, word(1)?),
        };
        Some(Self { element, start, is_inside, count })
    }
}

fn is_passed_by_address(types: &Types, ty: TypeId, depth: usize) -> bool {
    match types.plain(ty) {
        _ if depth > MAX_TYPE_DEPTH / 4 => false,
        Type::Array { element, .. } => is_passed_by_address(types, *element, depth + 1),
        Type::Record(record) => {
            record.is_passed_by_address
                || record.members.iter().any(|own| is_passed_by_address(types, own.ty, depth + 1))
        }
        _ => false,
    }
}

/// Once all types are read. `standard` are the records of the namespace `std`.
pub(crate) fn settle(types: &mut Types, standard: &[TypeId], functions: &mut [Function]) {
    let values = functions.iter().filter(|function| function.is_cxx);
    let values = values.flat_map(|function| function.parameters.iter().map(|own| own.ty).chain([function.result]));
    let by_address: HashSet<_> = values.filter(|&ty| is_passed_by_address(types, ty, 0)).collect();
    let containers: Vec<_> = standard.iter().map(|&ty| (ty, as_container(types, ty))).collect();
    for (ty, container) in containers {
        if let Type::Record(record) = &mut types.0[ty.0 as usize] {
            (record.class, record.members) = container.unwrap_or((Class::Closed, std::mem::take(&mut record.members)));
        }
    }
    let mut addresses = HashMap::new();
    for function in functions.iter_mut().filter(|function| function.is_cxx) {
        function.has_result_address = by_address.contains(&function.result);
        for parameter in function.parameters.iter_mut().filter(|own| by_address.contains(&own.ty)) {
            parameter.ty = *addresses.entry(parameter.ty).or_insert_with(|| {
                types.0.push(Type::Pointer(parameter.ty));
                TypeId(types.0.len() as u32 - 1)
            });
        }
    }
    tell_overloads_apart(types, functions);
}

fn tell_overloads_apart(types: &Types, functions: &mut [Function]) {
    let listed = |function: &Function| {
        let (object, others) =
            function.parameters.split_at(function.parameters.iter().take_while(|own| own.name == "this").count());
        let is_const = object.first().and_then(|own| types.pointee(own.ty)).is_some_and(|class| types.is_const(class));
        let names: Vec<_> = others.iter().map(|own| types.name(own.ty).replace("struct ", "")).collect();
        format!("({}){}", names.join(", "), if is_const { " const" } else { "" })
    };
    let is_users = |function: &Function| function.is_cxx && !function.name.starts_with("std::");
    let mut forms = HashMap::<String, HashSet<String>>::new();
    for function in functions.iter().filter(|function| is_users(function)) {
        forms.entry(function.name.clone()).or_default().insert(listed(function));
    }
    for function in functions.iter_mut().filter(|function| is_users(function)) {
        if forms[&function.name].len() > 1 {
            function.name += &listed(function);
        }
    }
}
