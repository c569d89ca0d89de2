//! The public calls of one run.

use std::fmt;
use std::sync::Arc;

use retake_log::{Number, ScalarType};

/// A function that the library offers, as far as calls of it are concerned.
#[derive(Clone, Debug)]
pub struct Callee {
    /// Its name.
    pub name: String,
    /// Each with its name.
    pub parameters: Vec<(String, Role)>,
    /// `None` if it returns nothing.
    pub result: Option<Role>,
    /// Whether retake can make a call of it: it is not variadic, and takes only numbers and pointers.
    pub is_callable: bool,
    /// Whether callers can see a declaration of it.
    pub is_declared: bool,
}

/// What kind of value a parameter or a result is.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// An integer, an enumerator or a float.
    Number(ScalarType),
    /// A pointer to a struct of this name.
    Object(String),
    /// A pointer to anything else but a function.
    Data {
        /// The size of what it points to; 0 if that has no type.
        element_bytes: usize,
        /// Whether that is `const`.
        is_const: bool,
        /// Whether it is a `char`.
        is_text: bool,
    },
    /// A function pointer, or a struct by value.
    Other,
}

/// Who has made a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MadeBy {
    /// The test, after the edited call.
    Caller,
    /// The library, to which a callback of the test's has returned.
    Library,
    /// It is the edited call.
    Edited,
    /// The mutant's call edit at this index.
    Inserted(usize),
}

/// One public call.
#[derive(Clone, Debug)]
pub struct SeenCall {
    /// Its function.
    pub callee: Arc<Callee>,
    /// Who has made it.
    pub made_by: MadeBy,
    /// Where it returns to.
    pub site: u64,
    /// Those that travel in the registers for integers and pointers.
    pub arguments: Vec<SeenArgument>,
    /// `None` if it has not returned.
    pub result: Option<u64>,
    /// Whether it has freed one of the structs that it was passed.
    pub has_freed_object: bool,
    /// Whether the address that the run was asked to watch had been freed before it.
    pub watched_was_freed: bool,
}

/// One argument of a call.
#[derive(Clone, Debug)]
pub struct SeenArgument {
    /// The index of its parameter.
    pub parameter: usize,
    /// Its register.
    pub word: u64,
    /// The start of what it points to, when the call began and when it returned.
    pub before: Vec<u8>,
    /// See `before`.
    pub after: Vec<u8>,
}

impl Callee {
    /// Whether it takes one object and gives nothing back, as functions do that tear an object down.
    pub fn may_be_teardown(&self) -> bool {
        self.result.is_none() && matches!(self.parameters[..], [(_, Role::Object(_))])
    }
}

impl Role {
    /// Whether it is an address.
    pub fn is_pointer(&self) -> bool {
        matches!(self, Self::Object(_) | Self::Data { .. })
    }

    /// The integer that a register holds, if it is one.
    pub fn integer(&self, word: u64) -> Option<Number> {
        match self {
            Self::Number(ty) if ty.kind != retake_log::ScalarKind::Float => Some(ty.wrap(word.into())),
            _ => None,
        }
    }
}

impl SeenCall {
    /// Each argument with its role.
    pub fn roles(&self) -> impl Iterator<Item = (&SeenArgument, &Role)> {
        self.arguments.iter().map(|argument| (argument, &self.callee.parameters[argument.parameter].1))
    }

    /// The structs that it is passed, each with the name of its type.
    pub fn objects(&self) -> impl Iterator<Item = (&SeenArgument, &str)> {
        self.roles().filter_map(|(argument, role)| match role {
            Role::Object(name) if argument.word != 0 => Some((argument, name.as_str())),
            _ => None,
        })
    }

    /// Every address that it is passed or returns.
    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        let passed = self.roles().filter(|(_, role)| role.is_pointer()).map(|(argument, _)| argument.word);
        let returned = self.result.filter(|_| self.callee.result.as_ref().is_some_and(Role::is_pointer));
        passed.chain(returned).filter(|&address| address != 0)
    }

    /// The sign of its result, by which callers mostly tell failure. `None` if it has left by a jump.
    pub fn outcome(&self) -> Option<Number> {
        let word = self.result?;
        Some(match &self.callee.result {
            Some(role) if role.is_pointer() => (word != 0).into(),
            role => role.as_ref().and_then(|role| role.integer(word)).unwrap_or(0).signum(),
        })
    }
}

/// `table_set_padding(table, 22)  // inserted`. Pointers are shown by their parameters' names.
impl fmt::Display for SeenCall {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let shown = |(index, (name, role)): (usize, &(String, Role))| {
            let word = self.arguments.iter().find(|argument| argument.parameter == index).map(|argument| argument.word);
            match word.and_then(|word| role.integer(word)) {
                Some(number) => number.to_string(),
                None if word == Some(0) && role.is_pointer() => "NULL".into(),
                None => name.clone(),
            }
        };
        let arguments: Vec<_> = self.callee.parameters.iter().enumerate().map(shown).collect();
        let note = match self.made_by {
            MadeBy::Edited => "  // the log's call",
            MadeBy::Inserted(_) => "  // inserted",
            MadeBy::Caller | MadeBy::Library => "",
        };
        write!(formatter, "{}({}){note}", self.callee.name, arguments.join(", "))
    }
}
