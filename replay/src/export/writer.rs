//! Turns a transcript into a script. Each of the caller's objects becomes a heap block, and what has changed in it since
//! the library last had it becomes assignments. What the library has made is only ever got from its own functions.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use retake_log::{Log, Stream};
use retake_process::call::transcript::{Object, ToldCall, Unnamed, each_pointer};
use retake_program::{Type, TypeId, Types};

use super::files::Files;
use super::functions::{Functions, mentions};
use super::script::{Kept, Role, Script, Statement, Variable};
use super::text::UNINITIALISED;

/// Choices that only a trial can settle.
#[derive(Clone, Copy, Default)]
pub struct Style {
    /// Whether blocks that look like outputs get their contents too.
    pub fills_outputs: bool,
    /// Whether the test's source is included, so that its callbacks can be named.
    pub has_test_source: bool,
}

impl Style {
    /// The plainest first.
    pub fn all() -> impl Iterator<Item = Self> {
        let choices = [(false, false), (true, false), (true, true)].into_iter();
        choices.map(|(fills_outputs, has_test_source)| Self { fills_outputs, has_test_source })
    }
}

/// A variable that holds a pointer.
#[derive(Clone)]
pub struct Pointer {
    pub variable: Variable,
    pub name: String,
    pub address: u64,
    /// The type that it points to, as it is spelt without `const`.
    pub element: String,
    pub is_const: bool,
}

/// One of the caller's objects.
pub struct Block {
    pub pointer: Pointer,
    /// What the program has in it so far.
    pub bytes: Vec<u8>,
}

pub struct Writer<'a> {
    pub log: &'a Log,
    pub style: Style,
    pub script: Script,
    pub functions: Functions<'a>,
    pub files: Files,
    /// The call that is being written.
    pub call: &'a ToldCall,
    /// By their ends.
    pub blocks: BTreeMap<u64, Block>,
    /// For each such end, the lowest address that any call has been passed.
    starts: HashMap<u64, u64>,
    /// What the library has handed out, by the addresses.
    pub handles: HashMap<u64, Pointer>,
    /// The open files, by their descriptors.
    pub streams: HashMap<u32, (Variable, String)>,
    names: HashSet<String>,
    /// For the statement that is being written.
    pub uses: Vec<Variable>,
    pub gaps: Vec<String>,
}

/// How a type is spelt with no qualifier, for telling whether a cast is needed.
pub fn spelling(types: &Types, ty: TypeId) -> String {
    types.name(types.unqualified(ty))
}

impl<'a> Writer<'a> {
    /// `calls` is not empty.
    pub fn write(
        log: &'a Log,
        calls: &'a [Rc<ToldCall>],
        functions: Functions<'a>,
        files: Files,
        style: Style,
    ) -> Self {
        let mut starts = HashMap::new();
        for (&end, object) in calls.iter().flat_map(|call| &call.dump.objects) {
            starts
                .entry(end)
                .and_modify(|start: &mut u64| *start = object.address.min(*start))
                .or_insert(object.address);
        }
        let reserved = [
            "main", "exit", "free", "read", "write", "index", "time", "log", "stdin", "stdout", "bool", "new", "y0",
            "y1",
        ];
        let names =
            calls.iter().map(|call| call.target.function().name.clone()).chain(reserved.map(String::from)).collect();
        let (script, blocks, handles, streams, uses, gaps) = Default::default();
        let mut writer = Self {
            log,
            style,
            script,
            functions,
            files,
            call: &calls[0],
            blocks,
            starts,
            handles,
            streams,
            names,
            uses,
            gaps,
        };
        let own = calls.iter().rposition(|call| call.is_own);
        let is_left_out = |call: &ToldCall| call.is_own && log.skips_own_call();
        for (index, call) in calls.iter().enumerate().filter(|(_, call)| !is_left_out(call)) {
            writer.call = call;
            writer.files.edited_descriptors =
                own.filter(|&own| index <= own).map(|own| edited_descriptors(log, &calls[own])).unwrap_or_default();
            writer.write_call(index);
            writer.note_what_it_has_written(index);
        }
        writer
    }

    pub fn types(&self) -> &'a Types {
        &self.call.target.debug_info().types
    }

    /// A new variable, named after the last name in `place`.
    pub fn variable(&mut self, place: &str) -> (Variable, String) {
        let mut words = place.rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let word = words.find(|word| word.starts_with(|first: char| !first.is_ascii_digit())).unwrap_or("block");
        let is_free = |name: &String| !self.names.contains(name) && self.types().named(name).is_none();
        let name = Some(word.to_owned())
            .filter(is_free)
            .or_else(|| (2..10).map(|number| format!("{word}_{number}")).find(is_free));
        let name = name.unwrap_or_else(|| format!("{word}_{}", self.names.len()));
        self.names.insert(name.clone());
        (self.names.len(), name)
    }

    /// Adds a statement that uses only these variables, whatever other is being written.
    pub fn add(&mut self, role: Role, text: String, uses: Vec<Variable>) {
        self.script.statements.push(Statement { role, text, uses, after: None, gaps: Vec::new() });
    }

    /// Ends the statement that is being written.
    pub fn finish(&mut self, role: Role, text: String) {
        let (uses, gaps) = (std::mem::take(&mut self.uses), std::mem::take(&mut self.gaps));
        self.script.statements.push(Statement { role, text, uses, after: None, gaps });
    }

    fn handle(&mut self, place: &str, address: u64, element: TypeId) -> Kept {
        let types = self.types();
        let (variable, name) = self.variable(place);
        self.functions.declare(types, element, false);
        let kept =
            Kept { variable, declaration: pointer_declaration(types, element, &name), checked: Some(name.clone()) };
        self.handles.insert(
            address,
            Pointer { variable, name, address, element: spelling(types, element), is_const: types.is_const(element) },
        );
        kept
    }

    fn write_call(&mut self, index: usize) {
        let (call, types) = (self.call, self.types());
        let function = call.target.function();
        self.functions.add(&call.target);
        let names = self.name_objects();
        for (end, object) in &call.dump.objects {
            if self.is_block(object) {
                self.fill_block(*end, object, names.get(end).map_or("block", String::as_str));
            }
        }
        // A struct that is passed by value takes statements of its own.
        let values: Vec<_> = function
            .parameters
            .iter()
            .zip(&call.arguments)
            .map(|(parameter, bytes)| self.struct_argument(parameter, bytes))
            .collect();
        let mut arguments = Vec::new();
        for (index, value) in values.into_iter().enumerate() {
            self.uses.extend(value.as_ref().map(|(variable, _)| *variable));
            arguments.push(value.map_or_else(|| self.argument(index), |(_, name)| name));
        }
        for unnamed in &call.tail {
            arguments.push(match *unnamed {
                Unnamed::Float(value) => super::text::float_literal(value),
                Unnamed::Word(word)
                    if call.dump.object_at(word).is_some() || call.dump.pointees.contains_key(&word) =>
                {
                    self.pointer("...", Types::VOID, word)
                }
                Unnamed::Word(word) => format!("{}L", word as i64),
            });
        }
        let returned = types.pointee(function.result).zip(call.result.filter(|&address| address != 0));
        let name = returned
            .and_then(|(element, _)| types.names_of(element).next())
            .unwrap_or("result")
            .trim_end_matches("_t")
            .to_lowercase();
        // A pointer to a struct's first member must not take the place of the one to the struct.
        let is_new = |&(element, address): &(TypeId, u64)| {
            !call.arguments.iter().any(|bytes| bytes[..] == address.to_le_bytes()) || types.record(element).is_some()
        };
        let result = returned.filter(is_new).map(|(element, address)| self.handle(&name, address, element));
        self.finish(Role::Calls { index, result }, format!("{}({});", function.name, arguments.join(", ")));
    }

    /// For each object of the call, by its end, the first pointer that leads to it.
    fn name_objects(&self) -> HashMap<u64, String> {
        let (call, types) = (self.call, self.types());
        let mut names = HashMap::new();
        let mut note = |access: &str, address: u64, _| {
            if let Some((end, _)) = call.dump.object_at(address) {
                names.entry(end).or_insert_with(|| access.to_owned());
            }
        };
        for (parameter, bytes) in call.target.function().parameters.iter().zip(&call.arguments) {
            each_pointer(types, parameter.ty, bytes, &parameter.name, &mut note);
        }
        call.dump.objects.values().for_each(|object| each_pointer(types, object.element, &object.bytes, "", &mut note));
        names
    }

    /// Whether an object needs a block of its own. A string that is a literal, or names a file, stands where it is used.
    pub fn is_block(&self, object: &Object) -> bool {
        let is_handed_out = self.handles.contains_key(&object.address)
            && object.changed.is_none()
            && self.types().is_text(object.element);
        !is_handed_out && self.as_literal(object).is_none()
    }

    /// The block for an object, which is declared if it is new.
    pub fn block(&mut self, end: u64, object: &Object, place: &str) -> Pointer {
        if let Some(block) = self.blocks.get(&end) {
            return block.pointer.clone();
        }
        let (types, address) = (self.types(), self.starts[&end]);
        let size = (end - address) as usize;
        let pointer = self.handles.get(&address).filter(|handle| !handle.is_const).cloned().unwrap_or_else(|| {
            let element = types.unqualified(object.element);
            let (variable, name) = self.variable(place);
            self.functions.declare(types, element, true);
            let bytes = if types.record(element).is_some() && types.size(element) == Some(size as u64) {
                format!("sizeof *{name}")
            } else {
                size.to_string()
            };
            self.add(
                Role::Defines(variable),
                format!("{} = retake_block({bytes});", pointer_declaration(types, element, &name)),
                Vec::new(),
            );
            Pointer { variable, name, address, element: spelling(types, element), is_const: false }
        });
        let first = if self.handles.contains_key(&address) { UNINITIALISED } else { 0 };
        self.blocks.insert(end, Block { pointer: pointer.clone(), bytes: vec![first; size] });
        pointer
    }

    /// Whether what an object holds is left over from something else, and must not be written down.
    fn is_stale(&self, object: &Object, is_new: bool, name: &str) -> bool {
        let (call, types) = (self.call, self.types());
        let is_named = |edit: &retake_log::ValueEdit| mentions(edit.path.as_str(), name.trim_start_matches('.'));
        let is_edited = call.is_inserted || (call.is_own && self.log.value_edits().any(is_named));
        let may_be_output = object.changed.is_some()
            || (call.result.is_none()
                && types.record(object.element).is_none()
                && !types.holds_pointer(object.element)
                && !types.is_const(object.element));
        let is_string = types.is_text(object.element)
            && object.bytes.iter().position(|&byte| byte == 0).is_some_and(|length| object.bytes[..length].is_ascii());
        !is_edited
            && ((object.has_stale_address && !is_string)
                || ((is_new || types.record(object.element).is_none()) && may_be_output && !self.style.fills_outputs))
    }

    fn fill_block(&mut self, end: u64, object: &'a Object, name: &str) {
        let types = self.types();
        let is_new = self.blocks.get(&end).is_none_or(|block| block.bytes.iter().all(|&byte| byte == 0));
        let pointer = self.block(end, object, name);
        let offset = (object.address - pointer.address) as usize;
        let Some(block) = self.blocks.get_mut(&end) else { return };
        let before = block.bytes[offset..].to_vec();
        block.bytes[offset..].copy_from_slice(&object.bytes);
        if before == object.bytes || self.is_stale(object, is_new, name) {
            return;
        }
        let base = self.view(&pointer, object);
        let size = types.size(object.element).unwrap_or(1).max(1) as usize;
        if size == 1 && types.record(object.element).is_none() {
            let length = if object.has_stale_address && types.is_text(object.element) {
                object.bytes.iter().position(|&byte| byte == 0).map(|end| end + 1)
            } else {
                None
            };
            return self.copy_bytes(
                pointer.variable,
                &base,
                &object.bytes[..length.unwrap_or(object.bytes.len())],
                &before,
            );
        }
        for index in 0..object.count {
            let place = if object.count == 1 && types.record(object.element).is_some() {
                format!("{base}->")
            } else {
                format!("{base}[{index}]")
            };
            self.assign(
                pointer.variable,
                &place,
                object.element,
                None,
                [&object.bytes[index * size..], &before[index * size..]],
                0,
            );
        }
    }

    /// An expression for the object, in its own type.
    fn view(&mut self, pointer: &Pointer, object: &Object) -> String {
        let types = self.types();
        let (name, cast) = (&pointer.name, pointer_declaration(types, types.unqualified(object.element), ""));
        self.functions.declare(types, object.element, true);
        match object.address - pointer.address {
            0 if pointer.element == spelling(types, object.element) => name.clone(),
            0 => format!("(({cast}){name})"),
            offset => format!("(({cast})((char *){name} + {offset}))"),
        }
    }

    /// A pointer that the call has stored in the caller's memory can be picked up from there.
    fn note_what_it_has_written(&mut self, index: usize) {
        let (call, types) = (self.call, self.types());
        for (end, object) in &call.dump.objects {
            let (Some(after), Some(block)) = (&object.changed, self.blocks.get_mut(end)) else { continue };
            block.bytes[(object.address - block.pointer.address) as usize..].copy_from_slice(after);
            let pointer = block.pointer.clone();
            let (base, size) = (self.view(&pointer, object), types.size(object.element).unwrap_or(1).max(1) as usize);
            let mut stored = Vec::new();
            for element in (0..object.count).filter(|_| types.holds_pointer(object.element)) {
                each_pointer(
                    types,
                    object.element,
                    &after[element * size..],
                    &format!("{base}[{element}]"),
                    &mut |access, address, ty| stored.push((access.to_owned(), address, ty)),
                );
            }
            let was_there = |address: u64| object.bytes.as_chunks().0.contains(&address.to_le_bytes());
            for (access, address, ty) in stored.into_iter().filter(|&(_, address, ty)| {
                !was_there(address)
                    && call.dump.object_at(address).is_none()
                    && !matches!(types.plain(ty), Type::Function { .. })
            }) {
                let Kept { variable, declaration, .. } = self.handle(&access, address, ty);
                let text = format!("{declaration} = {access};");
                self.script.statements.push(Statement {
                    role: Role::Defines(variable),
                    text,
                    uses: vec![pointer.variable],
                    after: Some(index),
                    gaps: Vec::new(),
                });
            }
        }
    }
}

/// `char *name`
pub fn pointer_declaration(types: &Types, element: TypeId, name: &str) -> String {
    let binds_tighter = matches!(types.layers(element).next(), Some(Type::Array { .. } | Type::Function { .. }));
    types.source_declaration(element, &if binds_tighter { format!("(*{name})") } else { format!("*{name}") })
}

/// What the files hold that the log edits by their descriptors.
fn edited_descriptors(log: &Log, own: &ToldCall) -> HashMap<u32, Rc<[u8]>> {
    let contents = |stream: &Stream| match stream {
        Stream::Descriptor(number) | Stream::Mapping(number) => {
            Some((*number, own.dump.descriptors.get(number)?.contents.clone()))
        }
        _ => None,
    };
    log.stream_edits().filter_map(|edit| contents(&edit.stream)).collect()
}
