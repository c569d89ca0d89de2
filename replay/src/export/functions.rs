//! The functions that an exported program calls or passes, and the declarations that those need.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::PathBuf;

use retake_log::{Log, Returns, Stream};
use retake_process::call::transcript::ToldCall;
use retake_process::intercept::{Callees, SideMap, Target};
use retake_program::{Declarations, Type, TypeId, Types};

use super::text::string_literal;
use super::writer::Style;

/// What stands before `main`. Each part has the name by which the statements show that they need it.
pub struct Functions<'a> {
    callees: &'a Callees,
    sides: &'a SideMap,
    /// For when no header will do. They know the types of one module.
    types: &'a Types,
    declarations: Declarations<'a>,
    prototypes: BTreeMap<String, String>,
    /// Stand-ins for the test's callbacks, and names for the C library's functions.
    definitions: BTreeMap<String, String>,
    /// The files that must be included for the sake of a static function or a callback.
    sources: BTreeMap<String, PathBuf>,
}

pub fn mentions(body: &str, name: &str) -> bool {
    let is_part = |letter: char| letter.is_alphanumeric() || letter == '_';
    body.match_indices(name)
        .any(|(start, _)| !body[..start].ends_with(is_part) && !body[start + name.len()..].starts_with(is_part))
}

fn needed<'m, T>(parts: &'m BTreeMap<String, T>, body: &str) -> impl Iterator<Item = &'m T> {
    parts.iter().filter(move |(name, _)| mentions(body, name)).map(|(_, part)| part)
}

impl<'a> Functions<'a> {
    pub fn new(types: &'a Types, callees: &'a Callees, sides: &'a SideMap) -> Self {
        let (prototypes, definitions, sources) = Default::default();
        Self { callees, sides, types, declarations: Declarations::new(types), prototypes, definitions, sources }
    }

    pub fn declare(&mut self, types: &Types, ty: TypeId, needs_body: bool) {
        if std::ptr::eq(types, self.types) {
            self.declarations.add(ty, needs_body);
        }
    }

    fn declare_types(&mut self, target: &Target) {
        let function = target.function();
        for ty in function.parameters.iter().map(|parameter| parameter.ty).chain([function.result]) {
            self.declare(&target.debug_info().types, ty, true);
        }
    }

    fn include_source(&mut self, target: &Target) {
        let unit = target.debug_info().units.get(target.function().unit);
        self.sources.extend(unit.map(|unit| (target.function().name.clone(), unit.path.clone())));
    }

    /// Makes a function of the library's callable.
    pub fn add(&mut self, target: &Target) {
        let (types, function) = (&target.debug_info().types, target.function());
        if !self.prototypes.contains_key(&function.name) {
            self.declare_types(target);
            self.prototypes
                .insert(function.name.clone(), format!("{};\n", types.source_signature(function, &function.name)));
        }
        if !function.external
            && function.source.as_ref().is_none_or(|path| path.extension().is_some_and(|ending| ending == "c"))
        {
            self.include_source(target);
        }
    }

    /// An expression for the function or the global at an address.
    pub fn name_of(&mut self, call: &ToldCall, address: u64, log: &Log, style: Style) -> Option<String> {
        let side = self.sides.side_at(address);
        let Some(target) = Target::at(&call.space, address).filter(|_| side.is_some()) else {
            let loaded = call.space.module_at(address)?;
            let symbol = loaded.module.symbol_at(loaded.file_address(address))?;
            let name = symbol
                .name
                .trim_start_matches("_")
                .trim_start_matches("interceptor_")
                .trim_start_matches("trampoline_")
                .trim_start_matches("libc_");
            let name = Some(if symbol.is_function { name } else { &symbol.name })
                .filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'))?;
            // Under another name, so that it needs no prototype and clashes with none.
            let declared =
                if symbol.is_function { format!("void retake_{name}(void)") } else { format!("char retake_{name}[]") };
            self.definitions.insert(format!("retake_{name}"), format!("extern {declared} __asm__(\"{name}\");\n"));
            return Some(format!("(void *)retake_{name}"));
        };
        let name = &target.function().name;
        let edited = log.stream_edits().find_map(|edit| match &edit.stream {
            Stream::Callback { function, returns } if function == name => Some((&edit.data.0, *returns)),
            _ => None,
        });
        match side {
            Some(retake_contract::Side::Library) => self.add(&target),
            _ if style.has_test_source && edited.is_none() => self.include_source(&target),
            _ => return Some(format!("(void *){}", self.stand_in(&target, edited))),
        }
        // What `()` means in a pointer's type depends on the version of C.
        Some(format!("(void *){name}"))
    }

    /// A callback that does nothing, or delivers these bytes. Returns its name.
    fn stand_in(&mut self, target: &Target, stream: Option<(&Vec<u8>, Returns)>) -> String {
        let (types, function) = (&target.debug_info().types, target.function());
        let name = format!("retake_{}", function.name);
        self.declare_types(target);
        let mut body = String::new();
        function.parameters.iter().for_each(|parameter| _ = writeln!(body, "    (void){};", parameter.name));
        let shape = self.callees.named(&function.name).and_then(|hooked| hooked.reader_parameters());
        let mut result = if types.record(function.result).is_some() {
            format!("({}){{0}}", types.source_declaration(function.result, ""))
        } else {
            "0".into()
        };
        if let Some(((data, returns), (buffer, factors))) = stream.zip(shape) {
            let names: Vec<_> = function.parameters[buffer..=buffer + factors]
                .iter()
                .map(|parameter| parameter.name.as_str())
                .collect();
            let [per_item, whole_items] = if returns == Returns::Items {
                [format!(" / {}", names[1]), format!(" / {0} * {0}", names[1])]
            } else {
                Default::default()
            };
            body += &format!(
                "    static const char retake_data[] = {};\n    static size_t retake_done;\n    \
                 size_t retake_wanted = (size_t){}, retake_left = {} - retake_done;\n    \
                 size_t retake_length = (retake_wanted < retake_left ? retake_wanted : retake_left){whole_items};\n    \
                 memcpy({}, retake_data + retake_done, retake_length);\n    retake_done += retake_length;\n",
                string_literal(data),
                names[1..].join(" * "),
                data.len(),
                names[0]
            );
            result = format!("retake_length{per_item}");
            if let Returns::Fixed(fixed) = returns {
                body += "    if (retake_length < retake_wanted)\n        exit(0);\n";
                result = fixed.to_string();
            }
        }
        if !matches!(types.plain(function.result), Type::Void) {
            _ = writeln!(body, "    return {result};");
        }
        self.definitions
            .insert(name.clone(), format!("static {}\n{{\n{body}}}\n", types.source_signature(function, &name)));
        name
    }

    pub fn sources(&self, body: &str) -> BTreeSet<PathBuf> {
        needed(&self.sources, body).cloned().collect()
    }

    /// The library's functions that `body` names.
    pub fn used(&self, body: &str) -> Vec<&str> {
        self.prototypes.keys().map(String::as_str).filter(|name| mentions(body, name)).collect()
    }

    pub fn declarations(&self, body: &str) -> String {
        format!("{}\n{}", self.declarations.finish(), needed(&self.prototypes, body).cloned().collect::<String>())
    }

    pub fn definitions(&self, body: &str) -> String {
        needed(&self.definitions, body).map(|definition| format!("\n{definition}")).collect()
    }
}
