//! Completes commands, functions, variables and members.

use rustyline::completion::Completer;

use super::Repl;
use super::commands::{self, Takes};
use crate::expression::Scope;
use crate::points::described;

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// `before` is the expression up to the word that is being typed.
fn names_in(scope: &Scope, before: &str) -> anyhow::Result<Vec<String>> {
    if let Some(owner) = before.strip_suffix("->").or_else(|| before.strip_suffix('.')) {
        let owner = &owner[owner.trim_end_matches(|letter| is_in_name(letter) || "->.[]".contains(letter)).len()..];
        let whole = scope.holder_of_members(scope.evaluate_text(owner)?)?;
        return Ok(scope.members(&whole, 0).into_iter().map(|(name, _)| name).collect());
    }
    let globals = described(scope.space).flat_map(|(_, debug)| &debug.globals).map(|global| global.name.clone());
    Ok(scope.variables().into_iter().map(|(variable, _)| variable.name).chain(globals).collect())
}

impl Completer for Repl {
    type Candidate = String;

    fn complete(&self, line: &str, cursor: usize, _: &rustyline::Context) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..cursor];
        let (word, _) = commands::split(typed.trim_start());
        let takes = if word == typed.trim_start() {
            Takes::Command
        } else {
            commands::find(word).map_or(Takes::Other, |command| command.takes)
        };
        let before = typed.trim_end_matches(|letter| is_in_name(letter) || (letter == '-' && takes == Takes::Command));
        let functions = |scope: &Scope| {
            Ok(described(scope.space).flat_map(|(_, debug)| &debug.functions).map(|f| f.name.clone()).collect())
        };
        let mut names = match takes {
            Takes::Command => commands::all().map(|command| command.names[0].to_owned()).collect(),
            Takes::Words(words) => words.iter().map(|&word| word.to_owned()).collect(),
            Takes::Place if !before.contains(" if ") => self.in_scope(functions).unwrap_or_default(),
            Takes::Place | Takes::Expression => self.in_scope(|scope| names_in(scope, before)).unwrap_or_default(),
            Takes::Other => Vec::new(),
        };
        names.retain(|name| name.starts_with(&typed[before.len()..]) && !name.contains(char::is_control));
        names.sort();
        names.dedup();
        Ok((before.len(), names))
    }
}

impl rustyline::hint::Hinter for Repl {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Repl {}

impl rustyline::validate::Validator for Repl {}

impl rustyline::Helper for Repl {}
