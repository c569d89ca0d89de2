//! What all observed calls say together: who writes which member, which lengths are proven, and what tests pass.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use retake_log::Number;

use super::{Role, SeenCall};

/// So many of the numbers that tests pass for one value are kept.
const MOST_NUMBERS: usize = 64;

/// Whether the library has been seen to change a type of struct, and at which offsets its callers have.
#[derive(Clone, Default)]
struct Writes {
    by_library: bool,
    /// By the function that has got the struct next.
    by_caller: HashMap<String, BTreeSet<usize>>,
}

/// What all observed calls say together. Values are named by their function and their path.
#[derive(Clone, Default)]
pub struct Knowledge {
    writes: HashMap<String, Writes>,
    /// For each function, those that tests call next on the same object.
    successors: HashMap<String, HashSet<String>>,
    /// The functions that have been the first to get some object.
    starters: HashSet<String>,
    numbers: HashMap<(String, String), BTreeSet<Number>>,
    /// Buffers, each with the length that an experiment has proven, if it is no string.
    proven: HashSet<(String, String, Option<String>)>,
}

fn differences<'a>(before: &'a [u8], after: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    (0..before.len().min(after.len())).filter(|&offset| before[offset] != after[offset])
}

impl Knowledge {
    /// Takes in the calls of an unedited run.
    pub fn learn_from(&mut self, journal: &[SeenCall]) {
        let mut last_uses = HashMap::new();
        for call in journal {
            for (argument, name) in call.objects() {
                let writes = self.writes.entry(name.into()).or_default();
                writes.by_library |= differences(&argument.before, &argument.after).next().is_some();
                let Some((function, left)) =
                    last_uses.insert((argument.word, name), (&call.callee.name, &argument.after))
                else {
                    continue;
                };
                // Where most of it has changed, or been cleared, another object has taken its place.
                let changed: Vec<_> = differences(left, &argument.before).collect();
                if 2 * changed.len() <= left.iter().filter(|&&byte| byte != 0).count().max(left.len() / 2) {
                    writes
                        .by_caller
                        .entry(call.callee.name.clone())
                        .or_default()
                        .extend(changed.into_iter().filter(|&offset| argument.before[offset] != 0));
                    self.successors.entry(function.clone()).or_default().insert(call.callee.name.clone());
                }
            }
            for (argument, role) in call.roles() {
                if let Some(number) = role.integer(argument.word) {
                    self.note_number(&call.callee.name, &call.callee.parameters[argument.parameter].0, number);
                }
            }
        }
    }

    /// Notes that a function sets up a struct of the caller's, whose type has these names.
    pub fn note_starter(&mut self, function: &str, names: &[String]) {
        self.starters.insert(function.into());
        names.iter().for_each(|name| self.writes.entry(name.clone()).or_default().by_library = true);
    }

    /// Notes that a test passes this number.
    pub fn note_number(&mut self, function: &str, path: &str, number: Number) {
        let numbers = self.numbers.entry((function.into(), path.into())).or_default();
        if numbers.len() < MOST_NUMBERS {
            numbers.insert(number);
        }
    }

    /// The numbers that tests pass there.
    pub fn numbers(&self, function: &str, path: &str) -> impl Iterator<Item = Number> + use<'_> {
        self.numbers.get(&(function.into(), path.into())).into_iter().flatten().copied()
    }

    pub(crate) fn note_proven(&mut self, function: &str, buffer: String, length: Option<String>) {
        self.proven.insert((function.into(), buffer, length));
    }

    pub(crate) fn is_proven(&self, function: &str, buffer: String, length: Option<String>) -> bool {
        self.proven.contains(&(function.into(), buffer, length))
    }

    /// Whether an experiment has shown that this is the length of some buffer.
    pub(crate) fn is_proven_length(&self, function: &str, length: &str) -> bool {
        self.proven.iter().any(|(own, _, proven)| own == function && proven.as_deref() == Some(length))
    }

    /// Whether the library changes structs of this type.
    pub(crate) fn library_writes(&self, names: &[String]) -> bool {
        names.iter().filter_map(|name| self.writes.get(name)).any(|writes| writes.by_library)
    }

    /// Whether callers set this member between calls. What changes before a struct is set up is only reuse of its memory.
    pub(crate) fn caller_writes(&self, names: &[String], member: Range<usize>) -> bool {
        names
            .iter()
            .filter_map(|name| self.writes.get(name))
            .flat_map(|writes| &writes.by_caller)
            .any(|(next, offsets)| !self.is_starter(next) && offsets.range(member.clone()).next().is_some())
    }

    /// Whether tests go on using an object after this function has had it, other than by setting it up anew.
    pub fn leaves_object_alive(&self, function: &str) -> bool {
        self.successors.get(function).is_some_and(|next| next.iter().any(|next| !self.starters.contains(next)))
    }

    /// Whether some test calls `next` on an object right after `function`.
    pub(crate) fn is_followed_by(&self, function: &str, next: &str) -> bool {
        self.successors.get(function).is_some_and(|successors| successors.contains(next))
    }

    /// Whether the function sets a struct of the caller's up.
    pub fn is_starter(&self, function: &str) -> bool {
        self.starters.contains(function)
    }
}

impl SeenCall {
    /// Whether it has changed what this parameter points to.
    pub fn has_written(&self, parameter: usize) -> bool {
        let own = self.roles().find(|(argument, role)| argument.parameter == parameter && Role::is_pointer(role));
        own.is_some_and(|(argument, _)| differences(&argument.before, &argument.after).next().is_some())
    }
}
