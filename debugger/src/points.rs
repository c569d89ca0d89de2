//! The REPL's breakpoints and watchpoints.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use retake_process::remote::{AddressSpace, Loaded};
use retake_program::{DebugInfo, FileAddr, near_names};
use retake_trace::step::{Tracee, Traps, Watch};

use crate::expression::{Expression, Scope};
use crate::view::levels;

type Show = Rc<dyn Fn(&Tracee, &AddressSpace) -> String>;

pub enum Trigger {
    Code {
        addresses: Vec<u64>,
        condition: Option<Expression>,
    },
    /// With the means to show the value.
    Memory {
        watch: Watch,
        show: Show,
    },
}

pub struct Point {
    pub text: String,
    pub trigger: Trigger,
}

#[derive(Default)]
pub struct Points {
    pub by_number: BTreeMap<u32, Point>,
    last_number: u32,
}

impl Points {
    pub fn add(&mut self, point: Point) -> anyhow::Result<u32> {
        if let Trigger::Memory { watch, .. } = &point.trigger {
            let all = [self.traps([]).watches, vec![*watch]].concat();
            ensure!(
                Watch::fit(&all),
                "the processor watches at most four aligned words; watch one member, or delete a watchpoint"
            );
        }
        self.last_number += 1;
        self.by_number.insert(self.last_number, point);
        Ok(self.last_number)
    }

    pub fn traps(&self, more: impl IntoIterator<Item = u64>) -> Traps {
        let mut breakpoints = BTreeSet::from_iter(more);
        let mut watches = Vec::new();
        for point in self.by_number.values() {
            match &point.trigger {
                Trigger::Code { addresses, .. } => breakpoints.extend(addresses),
                Trigger::Memory { watch, .. } => watches.push(*watch),
            }
        }
        Traps { breakpoints: Rc::new(breakpoints), watches }
    }

    /// The breakpoint that the tracee is at. A condition that cannot be evaluated counts as true.
    pub fn reached(&self, tracee: &Tracee, space: &AddressSpace) -> Option<u32> {
        let holds = |condition: &Expression| {
            let scope = Scope { tracee, space, level: levels(tracee, space).next() };
            scope.evaluate(condition).and_then(|value| scope.is_true(&value)).unwrap_or(true)
        };
        self.by_number.iter().find_map(|(&number, point)| match &point.trigger {
            Trigger::Code { addresses, condition } if addresses.contains(&tracee.registers.rip) => {
                condition.as_ref().is_none_or(holds).then_some(number)
            }
            _ => None,
        })
    }
}

pub fn described(space: &AddressSpace) -> impl Iterator<Item = (&Loaded, &DebugInfo)> {
    space.modules.iter().filter_map(|loaded| Some((loaded, loaded.module.user_debug_info()?)))
}

pub fn function_addresses(space: &AddressSpace, name: &str) -> anyhow::Result<Vec<u64>> {
    let mut addresses = Vec::new();
    for (loaded, debug) in described(space) {
        let bodies = debug
            .functions
            .iter()
            .filter(|function| function.name == name)
            .filter_map(|f| debug.line_table().after_prologue(f));
        addresses.extend(bodies.map(|address| loaded.placed(address)));
    }
    if addresses.is_empty() {
        addresses.extend(space.symbols(name).next());
    }
    if addresses.is_empty() {
        let names = described(space)
            .flat_map(|(_, debug)| &debug.functions)
            .filter(|f| f.entry().is_some())
            .map(|function| function.name.as_str());
        bail!("no function `{name}`{}", suggestion(name, names));
    }
    Ok(addresses)
}

pub fn suggestion<'a>(wanted: &str, names: impl Iterator<Item = &'a str>) -> String {
    near_names(wanted, names).first().map(|near| format!("; did you mean `{near}`?")).unwrap_or_default()
}

/// In each function, the first statement of that line or of the next line that has code.
pub fn line_addresses(space: &AddressSpace, file: &str, line: u32) -> anyhow::Result<Vec<u64>> {
    ensure!(
        described(space).any(|(_, debug)| !debug.line_table().files_named(Path::new(file)).is_empty()),
        "no source file `{file}` in the debug info"
    );
    let found = described(space).filter_map(|(loaded, debug)| {
        Some((debug.line_table().statements_from(Path::new(file), line)?, loaded, debug))
    });
    let ((_, mut addresses), loaded, debug) = found
        .min_by_key(|((line, _), ..)| *line)
        .with_context(|| format!("`{file}` has no code at or after line {line}"))?;
    addresses.dedup_by_key(|address| debug.function_at(*address).map(|function| function.entry()));
    let past_prologue = |address: FileAddr| {
        debug
            .function_at(address)
            .filter(|function| function.entry() == Some(address))
            .and_then(|function| debug.line_table().after_prologue(function))
    };
    Ok(addresses.into_iter().map(|address| loaded.placed(past_prologue(address).unwrap_or(address))).collect())
}
