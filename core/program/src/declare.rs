//! Writes the C declarations that some types need, each after those that it depends on.

use std::collections::HashSet;
use std::fmt::Write;

use crate::spelling::KEYWORDS;
use crate::{MAX_TYPE_DEPTH, Record, Type, TypeId, Types, abi};

/// What `STANDARD_NAMES` need.
pub const STANDARD_HEADERS: [&str; 7] =
    ["math.h", "stdarg.h", "stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h"];
const STANDARD_NAMES: [&str; 20] = [
    "size_t",
    "ssize_t",
    "off_t",
    "ptrdiff_t",
    "wchar_t",
    "FILE",
    "va_list",
    "time_t",
    "pid_t",
    "mode_t",
    "fd_set",
    "u_char",
    "u_short",
    "u_int",
    "u_long",
    "uint",
    "ushort",
    "ulong",
    "timeval",
    "timespec",
];

/// Whether those headers declare it.
fn is_standard(name: &str) -> bool {
    let is_sized = name.trim_start_matches('u').starts_with("int") && name.ends_with("_t");
    is_sized
        || STANDARD_NAMES.contains(&name)
        || name.starts_with("_IO_")
        || name.starts_with("__va_list")
        || name.starts_with("__builtin")
        || name.starts_with("pthread_")
}

/// Gathers the C declarations that some types need, each after those that it uses.
pub struct Declarations<'a> {
    types: &'a Types,
    /// Each unit has its own copy of a type, so they are told apart by name.
    done: HashSet<String>,
    forward: String,
    text: String,
}

impl<'a> Declarations<'a> {
    /// With none yet.
    pub fn new(types: &'a Types) -> Self {
        Self { types, done: HashSet::new(), forward: String::new(), text: String::new() }
    }

    /// Their text.
    pub fn finish(&self) -> String {
        format!("{}{}{}", self.forward, if self.forward.is_empty() { "" } else { "\n" }, self.text)
    }

    /// Behind a pointer, a struct needs only its name.
    pub fn add(&mut self, id: TypeId, needs_body: bool) {
        self.visit(id, needs_body, 0);
    }

    fn visit(&mut self, id: TypeId, needs_body: bool, depth: usize) {
        let types = self.types;
        let name = types.source_declaration(id, "");
        match &types.0[id.0 as usize] {
            _ if depth > MAX_TYPE_DEPTH => {}
            Type::Typedef { name, .. } | Type::Record(Record { name: Some(name), .. }) if is_standard(name) => {}
            Type::Pointer(target) => self.visit(*target, false, depth + 1),
            Type::Array { element, .. } => self.visit(*element, true, depth + 1),
            Type::Qualified { target, .. } => self.visit(*target, needs_body, depth + 1),
            Type::Function { result, parameters, .. } => {
                parameters.iter().chain([result]).for_each(|&ty| self.visit(ty, false, depth + 1))
            }
            Type::Typedef { target, .. } => {
                self.visit(*target, false, depth + 1);
                if self.done.insert(name.clone()) {
                    _ = writeln!(self.text, "typedef {};", types.source_declaration(*target, &name));
                }
                if needs_body {
                    self.visit(*target, true, depth + 1);
                }
            }
            Type::Enum { enumerators, size, .. } if self.done.insert(name.clone()) => {
                // Two units' copies of an unnamed enum would declare its enumerators twice.
                let is_repeat = enumerators.first().is_some_and(|(first, _)| !self.done.insert(first.clone()));
                let suffix = if is_repeat { format!("_{}", id.0) } else { String::new() };
                let line = |(name, value): &(String, i128)| {
                    let suffix = if KEYWORDS.contains(&name.as_str()) { format!("_{}", id.0) } else { suffix.clone() };
                    format!("    {name}{suffix} = {value},\n")
                };
                let list: String = enumerators.iter().map(line).collect();
                _ = writeln!(
                    self.text,
                    "{name} {{\n{list}}}{};",
                    if *size < 4 { " __attribute__((packed))" } else { "" }
                );
            }
            Type::Record(record) => {
                if self.done.insert(name.clone()) {
                    _ = writeln!(self.forward, "{name};");
                }
                if needs_body && record.size.is_some() && self.done.insert(format!("{name} {{}}")) {
                    let body = self.body(id, record, 1, depth);
                    _ = writeln!(self.text, "{name} {body};");
                }
            }
            _ => {}
        }
    }

    fn body(&mut self, id: TypeId, record: &Record, level: usize, depth: usize) -> String {
        let types = self.types;
        let indent = "    ".repeat(level);
        let mut text = "{\n".to_owned();
        let mut next_bit = 0;
        for member in &record.members {
            // Debug info leaves out unnamed bitfields.
            let gap =
                member.bits.map_or(0, |bits| (8 * member.offset + u64::from(bits.shift)).saturating_sub(next_bit));
            if (1..=32).contains(&gap) && !record.is_union {
                _ = writeln!(text, "{indent}unsigned : {gap};");
            }
            next_bit = 8 * member.offset
                + member.bits.map_or(8 * types.size(member.ty).unwrap_or(0), |bits| u64::from(bits.shift + bits.width));
            let declaration = match (&member.name, types.record(member.ty)) {
                (None, Some(inner)) if depth < MAX_TYPE_DEPTH => {
                    format!(
                        "{} {}",
                        if inner.is_union { "union" } else { "struct" },
                        self.body(member.ty, inner, level + 1, depth + 1)
                    )
                }
                (name, _) => {
                    self.visit(member.ty, true, depth + 1);
                    types.source_declaration(member.ty, name.as_deref().unwrap_or_default())
                }
            };
            _ = writeln!(
                text,
                "{indent}{declaration}{};",
                member.bits.map(|bits| format!(" : {}", bits.width)).unwrap_or_default()
            );
        }
        let is_packed = abi::alignment(types, id, 0) == 1
            && record.members.iter().any(|member| abi::alignment(types, member.ty, 0) > 1);
        let aligned = record.alignment.map(|bytes| format!(" __attribute__((aligned({bytes})))")).unwrap_or_default();
        format!("{text}{}}}{}{aligned}", &indent[4..], if is_packed { " __attribute__((packed))" } else { "" })
    }
}
