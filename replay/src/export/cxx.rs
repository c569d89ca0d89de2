//! Turns a transcript of C++ calls into a script. Objects come from their constructors and from earlier results, and
//! containers from their elements. Nothing is ever destroyed, unless the test has done so by a call.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use retake_log::Log;
use retake_process::apply::{parameter_type, scalar_type};
use retake_process::call::transcript::ToldCall;
use retake_program::{Class, Contents, Spelling, Type, TypeId, bare_name};

use super::files::Files;
use super::functions::mentions;
use super::helpers::helpers;
use super::project::Project;
use super::script::{Kept, Role, Script, Statement, Variable};
use super::source::{Draft, Plan, Program};
use super::text::{includes, number_literal, string_literal};

const HELPERS: &str = r#"
static inline char *retake_copy(const char *data, size_t size)
{
    return (char *)memcpy(size ? malloc(size) : (char *)malloc(8) + 8, data, size);
}

/* A short string has room to spare, in which AddressSanitizer would not see a read past its end. */
template <class T> static T *retake_without_room(T *text)
{
    ASAN_POISON_MEMORY_REGION(text->data() + text->size() + 1, (text->capacity() - text->size()) * sizeof *text->data());
    return text;
}

/* Of what a function returns, as a pointer or by reference. */
template <class T> static void *retake_address(T *pointer) { return (void *)pointer; }
template <class T> static void *retake_address(T &object) { return (void *)&object; }
"#;

/// `None` for a function with C's linkage.
pub fn spelling_of(call: &ToldCall) -> Option<Spelling> {
    let symbol = call.target.loaded.module.symbol_at(call.target.function().entry()?)?;
    Spelling::of(symbol.name.split('.').next()?)
}

pub struct CxxWriter {
    script: Script,
    files: Files,
    /// Those of the functions that are called, without their scopes.
    names: BTreeSet<String>,
    /// By their addresses.
    objects: HashMap<u64, Variable>,
    /// For the statement that is being written.
    uses: Vec<Variable>,
    gaps: Vec<String>,
}

fn address_in(argument: &[u8]) -> Option<u64> {
    argument.first_chunk().copied().map(u64::from_le_bytes)
}

/// From an address to the end of its object.
fn bytes_at(call: &ToldCall, address: u64) -> Option<&[u8]> {
    let (_, object) = call.dump.object_at(address)?;
    object.bytes.get((address - object.address) as usize..)
}

fn copy(bytes: &[u8]) -> String {
    format!("retake_copy({}, {})", string_literal(bytes), bytes.len())
}

/// An expression for a standard container, whose type is spelt `class`.
fn container(call: &ToldCall, class: &str, ty: TypeId, bytes: &[u8]) -> Option<String> {
    let types = &call.target.debug_info().types;
    let Contents { element, start, is_inside, count } = Contents::of(types, ty, bytes)?;
    let length = count.checked_mul(scalar_type(types, element, None)?.bytes as u64)?;
    let from_first = if is_inside { bytes.get(start as usize..) } else { bytes_at(call, start) };
    let elements = from_first.unwrap_or_default().get(..length as usize)?;
    let data = format!("({class}::value_type *){}", copy(elements));
    Some(match types.record(ty)?.class {
        Class::Vector => format!("[&] {{ auto *first = {data}; return {class}(first, first + {count}); }}()"),
        _ => format!("{class}({data}, {count})"),
    })
}

impl CxxWriter {
    pub fn write(log: &Log, calls: &[Rc<ToldCall>], files: Files) -> Self {
        let (script, names, objects, uses, gaps) = Default::default();
        let mut writer = Self { script, files, names, objects, uses, gaps };
        for (index, call) in calls.iter().enumerate().filter(|(_, call)| !(call.is_own && log.skips_own_call())) {
            writer.write_call(index, call, call.result.is_none() && index + 1 < calls.len());
        }
        writer
    }

    /// A new variable for the object at an address, and its declaration.
    fn declare(&mut self, address: u64) -> (Variable, String) {
        let variable = self.script.statements.len() + 1;
        self.objects.insert(address, variable);
        (variable, format!("void *object_{variable}"))
    }

    fn define(&mut self, address: u64, value: &str) {
        let (variable, declaration) = self.declare(address);
        let (role, text) = (Role::Defines(variable), format!("{declaration} = {value};"));
        self.script.statements.push(Statement { role, text, uses: Vec::new(), after: None, gaps: Vec::new() });
    }

    /// A pointer to what lies at an address, whose type is spelt `class`.
    fn pointer(&mut self, call: &ToldCall, place: &str, class: &str, ty: TypeId, address: u64) -> String {
        let (types, bytes) = (&call.target.debug_info().types, bytes_at(call, address));
        let name = bytes.and_then(|bytes| bytes.split(|&byte| byte == 0).next());
        let is_class = types.record(ty).is_some_and(|record| record.class != Class::Plain) || types.holds_pointer(ty);
        if address == 0 {
            return "nullptr".into();
        } else if let Some(name) = name.filter(|name| call.dump.files.contains_key(*name)) {
            return string_literal(&self.files.path_for(name, call, place));
        } else if let Some(value) = bytes.and_then(|bytes| container(call, class, ty, bytes)) {
            let is_fixed = types.is_const(ty)
                && types.record(ty).is_some_and(|record| matches!(record.class, Class::String | Class::PackedString));
            return if is_fixed { format!("retake_without_room(new {value})") } else { format!("new auto({value})") };
        } else if let Some(bytes) = bytes.filter(|_| !is_class) {
            return copy(bytes);
        }
        if !self.objects.contains_key(&address) && types.record(ty).is_some() {
            // Its constructor is the compiler's own, or the test has it inline.
            self.define(address, &format!("new {class}()"));
        }
        self.use_object(address).unwrap_or_else(|| {
            self.gaps.push(format!("what `{place}` points to cannot be rebuilt, so it is null"));
            "nullptr".into()
        })
    }

    /// The variable for the object at an address, which the statement then needs.
    fn use_object(&mut self, address: u64) -> Option<String> {
        let variable = *self.objects.get(&address)?;
        self.uses.push(variable);
        Some(format!("object_{variable}"))
    }

    fn argument(&mut self, call: &ToldCall, index: usize, spelt: &str) -> String {
        let (types, function) = (&call.target.debug_info().types, call.target.function());
        let (parameter, bytes) = (&function.parameters[index], &call.arguments[index]);
        if let Some(scalar) = parameter_type(types, function, index) {
            let number = scalar.decode(bytes);
            let literal = if scalar.is_integer() { number.to_string() } else { number_literal(&scalar, number) };
            return format!(
                "({spelt}){literal}{}",
                if number > i64::MAX.into() && scalar.is_integer() { "u" } else { "" }
            );
        }
        let target = spelt.strip_suffix('*').unwrap_or(spelt.trim_end_matches('&'));
        let class = target.trim_end_matches(" const");
        let Some((ty, address)) = types.pointee(parameter.ty).zip(address_in(bytes)) else {
            return container(call, class, parameter.ty, bytes)
                .unwrap_or_else(|| format!("*({class} *){}", copy(bytes)));
        };
        if matches!(types.plain(ty), Type::Function { .. }) {
            self.gaps.push(format!("the callback `{}` is left out", parameter.name));
            return "nullptr".into();
        }
        let pointer = format!("({target} *){}", self.pointer(call, &parameter.name, class, ty, address));
        match spelt {
            _ if spelt.ends_with('*') => pointer,
            _ if spelt.ends_with('&') && !spelt.ends_with("&&") => format!("*{pointer}"),
            _ => format!("std::move(*{pointer})"),
        }
    }

    fn write_call(&mut self, index: usize, call: &ToldCall, throws: bool) {
        let (types, function) = (&call.target.debug_info().types, call.target.function());
        let spelling = spelling_of(call).unwrap_or_else(|| Spelling {
            name: function.name.clone(),
            parameters: function.parameters.iter().map(|parameter| types.name(parameter.ty)).collect(),
            is_const: false,
        });
        let (class, name) = spelling.scope_and_name();
        let this = function.parameters.first().filter(|first| first.name == "this");
        let this = this.and_then(|this| types.pointee(this.ty).zip(address_in(&call.arguments[0])));
        // The compiler may pass more to a constructor, before those that the source has.
        let named = spelling.parameters.iter().filter(|spelt| *spelt != "...");
        let first = function.parameters.len().saturating_sub(named.count());
        let arguments = (first..function.parameters.len()).zip(&spelling.parameters);
        let arguments =
            arguments.map(|(index, spelt)| self.argument(call, index, spelt)).collect::<Vec<_>>().join(", ");
        self.names.insert(bare_name(if name.starts_with("operator") || this.is_some() { class } else { name }).into());

        let (mut made, mut text) = match this {
            Some((_, address)) if bare_name(name) == bare_name(class) => {
                (Some(address), format!("new {class}({arguments})"))
            }
            Some((ty, address)) => {
                // One that a constructor has made is never copied, whatever its members are.
                let object = self.use_object(address).unwrap_or_else(|| self.pointer(call, "this", class, ty, address));
                let constant = spelling.is_const.then_some("const ");
                (None, format!("(({}{class} *){object})->{name}({arguments})", constant.unwrap_or_default()))
            }
            None => (None, format!("{}({arguments})", spelling.name)),
        };
        let returns_object = types.pointee(function.result).is_some_and(|ty| types.record(ty).is_some());
        if let Some(address @ 1..) = call.result.filter(|_| function.has_result_address || returns_object) {
            text = format!("{}({text})", if returns_object { "retake_address" } else { "new auto" });
            made = Some(address);
        }
        let result = made.filter(|_| !throws).map(|address| self.declare(address));
        let result = result.map(|(variable, declaration)| Kept { variable, declaration, checked: None });
        let text = if throws { format!("try {{ {text}; }} catch (...) {{}}") } else { format!("{text};") };
        let (uses, gaps) = (std::mem::take(&mut self.uses), std::mem::take(&mut self.gaps));
        self.script.statements.push(Statement { role: Role::Calls { index, result }, text, uses, after: None, gaps });
    }
}

impl Draft for CxxWriter {
    fn script(&self) -> &Script {
        &self.script
    }

    fn assemble(&self, project: &Project, plan: &Plan) -> Option<Program> {
        let excerpt = self.script.excerpt(&plan.calls, false, None);
        let body = self.files.statements(&excerpt.text) + &excerpt.text;
        let used: Vec<_> = self.names.iter().map(String::as_str).filter(|name| mentions(&body, name)).collect();
        let text = format!(
            "{}{}#include <sanitizer/asan_interface.h>\n#include <utility>\n\n{}\nextern \"C\" {{\n{}}}\n{HELPERS}\nint main()\n{{\n{body}    return 0;\n}}",
            plan.pragmas(),
            includes(),
            project.includes_for(&used).filter(|_| plan.has_headers)?,
            helpers(&body)
        );
        Some(Program { text, included: BTreeSet::new(), gaps: excerpt.gaps, runs_before_main: false })
    }
}
