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
    /// It is the transcript's call of this index. Its result is kept if that is needed.
    Calls { index: usize, result: Option<Kept> },
}

/// The variable that keeps the result of a call.
pub struct Kept {
    pub variable: Variable,
    pub declaration: String,
    /// Its name, if it is a pointer. Once a bug is mended the call may return NULL, and the test has then passed.
    pub checked: Option<String>,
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
            let kept = match &statement.role {
                Role::Defines(variable) | Role::Fills(variable) if needed.contains(variable) => None,
                Role::Calls { index, result } => {
                    let kept = result.as_ref().filter(|kept| needed.contains(&kept.variable));
                    let is_related = related && statement.uses.iter().any(|variable| needed.contains(variable));
                    if !(calls.contains(index) || kept.is_some() || is_related) {
                        continue;
                    }
                    calls.insert(*index);
                    kept
                }
                _ => continue,
            };
            needed.extend(&statement.uses);
            calls.extend(statement.after);
            gaps.extend(statement.gaps.iter().filter(|gap| !gaps.contains(*gap)).cloned().collect::<Vec<_>>());
            lines.extend(kept.and_then(|kept| kept.checked.as_ref()).map(|name| format!("if (!{name}) return 0;")));
            lines
                .push(kept.map_or(statement.text.clone(), |kept| format!("{} = {}", kept.declaration, statement.text)));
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
