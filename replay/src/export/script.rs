//! The statements of an exported program, with what each needs, so that calls can be left out.

use std::collections::BTreeSet;
use std::fmt::Write;

/// The index of a variable.
pub type Variable = usize;

/// What a statement is for.
pub enum Role {
    /// It declares a variable.
    Defines(Variable),
    /// It writes to what a variable points to.
    Fills(Variable),
    /// It is the transcript's call of this index. Its result is kept in the variable, with this declaration, if needed.
    Calls { index: usize, result: Option<(Variable, String)> },
}

pub struct Statement {
    pub role: Role,
    pub text: String,
    pub uses: Vec<Variable>,
    /// The call after which alone it makes sense.
    pub after: Option<usize>,
    /// What it lacks.
    pub gaps: Vec<String>,
}

#[derive(Default)]
pub struct Script {
    pub statements: Vec<Statement>,
}

/// Part of a script.
pub struct Excerpt {
    pub text: String,
    pub calls: BTreeSet<usize>,
    pub gaps: Vec<String>,
}

impl Statement {
    fn is_call(&self) -> bool {
        matches!(self.role, Role::Calls { .. })
    }
}

impl Script {
    /// Among the statements that prepare one call, up to `last`, a block may be filled after it has been pointed to.
    fn add_what_leads_from(&self, needed: &mut BTreeSet<Variable>, last: usize) {
        let preparing = || self.statements[..=last].iter().rev().take_while(|statement| !statement.is_call());
        let mut known = 0;
        while known < needed.len() {
            known = needed.len();
            for statement in preparing() {
                if matches!(statement.role, Role::Fills(variable) if needed.contains(&variable)) {
                    needed.extend(&statement.uses);
                }
            }
        }
    }

    /// These calls with all that they need. With `related`, also each earlier call that shares a variable with them.
    /// `extra` is a statement to put right before the first call from an index on.
    pub fn excerpt(&self, wanted: &BTreeSet<usize>, related: bool, extra: Option<(usize, String)>) -> Excerpt {
        let extra = extra.and_then(|(from, text)| Some((*wanted.range(from..).next()?, text)));
        let (mut calls, mut needed, mut lines, mut gaps) =
            (wanted.clone(), BTreeSet::<Variable>::new(), Vec::new(), Vec::new());
        for (number, statement) in self.statements.iter().enumerate().rev() {
            if self.statements.get(number + 1).is_some_and(Statement::is_call) {
                self.add_what_leads_from(&mut needed, number);
            }
            let declaration = match &statement.role {
                Role::Defines(variable) | Role::Fills(variable) if needed.contains(variable) => None,
                Role::Calls { index, result } => {
                    let declaration = result.as_ref().filter(|(variable, _)| needed.contains(variable));
                    let is_related = related && statement.uses.iter().any(|variable| needed.contains(variable));
                    if !(calls.contains(index) || declaration.is_some() || is_related) {
                        continue;
                    }
                    calls.insert(*index);
                    declaration.map(|(_, declaration)| declaration)
                }
                _ => continue,
            };
            needed.extend(&statement.uses);
            calls.extend(statement.after);
            gaps.extend(statement.gaps.iter().filter(|gap| !gaps.contains(*gap)).cloned().collect::<Vec<_>>());
            lines.push(
                declaration.map_or(statement.text.clone(), |declaration| format!("{declaration} = {}", statement.text)),
            );
            lines.extend(
                extra
                    .iter()
                    .filter(|(call, _)| matches!(statement.role, Role::Calls { index, .. } if index == *call))
                    .map(|(_, text)| text.clone()),
            );
        }
        let mut text = String::new();
        lines.iter().rev().for_each(|line| _ = writeln!(text, "    {line}"));
        Excerpt { text, calls, gaps }
    }
}
