//! The breakpoints and watchpoints of the REPL and of an editor.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, bail, ensure};
use retake_process::remote::{AddressSpace, Loaded};
use retake_program::{DebugInfo, FileAddr, Storage, near_names};
use retake_trace::step::{Guard, Tracee, Traps, Watch, WatchKind};

use crate::expression::{Expression, Scope, Value};
use crate::view::{levels, sources_at};

pub enum Trigger {
    Code(Vec<u64>),
    /// With what lies there.
    Memory(Watch, Value),
}

/// When a breakpoint counts.
pub struct Condition {
    pub text: String,
    expression: Expression,
    /// For the addresses at which the program can work it out itself.
    guards: BTreeMap<u64, Guard>,
}

pub struct Point {
    /// Its place, or what it watches.
    pub text: String,
    pub trigger: Trigger,
    pub condition: Option<Condition>,
    pub is_enabled: bool,
    /// Whether its first stop deletes it.
    pub is_temporary: bool,
}

#[derive(Default)]
pub struct Points {
    pub by_number: BTreeMap<u32, Point>,
    last_number: u32,
}

impl Point {
    fn new(text: String, trigger: Trigger) -> Self {
        Self { text, trigger, condition: None, is_enabled: true, is_temporary: false }
    }

    pub fn at(space: &AddressSpace, addresses: Vec<u64>) -> Self {
        let source = sources_at(space, addresses[0]).swap_remove(0);
        let parts = [source.function.clone(), Some(source.place().unwrap_or_else(|| format!("{:#x}", addresses[0])))];
        Self::new(parts.into_iter().flatten().collect::<Vec<_>>().join(" at "), Trigger::Code(addresses))
    }

    /// It stays on the memory that the value is in now, like gdb's `watch -l`.
    pub fn on(text: &str, value: Value, kind: WatchKind) -> anyhow::Result<Self> {
        Ok(Self::new(text.to_owned(), Trigger::Memory(watch_of(text, &value, kind)?, value)))
    }

    /// An empty text removes the condition.
    pub fn set_condition(&mut self, scope: &Scope, text: &str) -> anyhow::Result<()> {
        let expression = (!text.is_empty()).then(|| scope.parse(text)).transpose()?;
        let addresses = if let Trigger::Code(addresses) = &self.trigger { &addresses[..] } else { &[] };
        self.condition = expression.map(|expression| {
            let guards = addresses.iter().filter_map(|&address| Some((address, scope.guard(&expression, address)?)));
            Condition { text: text.to_owned(), guards: guards.collect(), expression }
        });
        Ok(())
    }

    /// A condition that cannot be evaluated counts as true.
    pub fn holds(&self, tracee: &Tracee, space: &AddressSpace) -> bool {
        self.condition.as_ref().is_none_or(|condition| {
            let scope = Scope::new(tracee, space, levels(tracee, space).next());
            scope.evaluate(&condition.expression).and_then(|value| scope.is_true(&value)).unwrap_or(true)
        })
    }
}

impl fmt::Display for Point {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)?;
        self.condition.iter().try_for_each(|condition| write!(formatter, " if {}", condition.text))
    }
}

pub fn watch_of(text: &str, value: &Value, kind: WatchKind) -> anyhow::Result<Watch> {
    if matches!(value.storage, Storage::Register(_)) {
        bail!("`{text}` is in a register here; `why {text}` finds its last write, and -O0 keeps it in memory");
    }
    let bytes = value.bits.map(|bits| u64::from(bits.shift + bits.width).div_ceil(8)).or(value.ty.size());
    Ok(Watch {
        address: value.address()?,
        length: bytes.filter(|&bytes| bytes > 0).context("its size is unknown")?,
        kind,
    })
}

impl Points {
    pub fn add(&mut self, point: Point) -> u32 {
        self.last_number += 1;
        self.by_number.insert(self.last_number, point);
        self.last_number
    }

    fn enabled(&self) -> impl Iterator<Item = (u32, &Point)> {
        self.by_number.iter().filter(|(_, point)| point.is_enabled).map(|(&number, point)| (number, point))
    }

    pub fn traps(&self, more: impl IntoIterator<Item = u64>) -> Traps {
        let mut breakpoints = BTreeSet::from_iter(more);
        let (mut watches, mut guards) = (Vec::new(), BTreeMap::new());
        for (_, point) in self.enabled() {
            match &point.trigger {
                Trigger::Code(addresses) => addresses.iter().for_each(|&address| {
                    let guard = point.condition.as_ref().and_then(|condition| condition.guards.get(&address));
                    _ = match (breakpoints.insert(address), guard) {
                        (true, Some(guard)) => guards.insert(address, guard.clone()),
                        _ => guards.remove(&address),
                    };
                }),
                Trigger::Memory(watch, _) => watches.push(*watch),
            }
        }
        Traps { breakpoints: Rc::new(breakpoints), watches, guards: Rc::new(guards) }
    }

    /// The watchpoints that have this watch.
    pub fn watching(&self, hit: Watch) -> impl Iterator<Item = (u32, &Point, &Value)> {
        self.enabled().filter_map(move |(number, point)| match &point.trigger {
            Trigger::Memory(watch, value) if *watch == hit => Some((number, point, value)),
            _ => None,
        })
    }

    /// The breakpoint that the tracee is at.
    pub fn reached(&self, tracee: &Tracee, space: &AddressSpace) -> Option<u32> {
        let is_here =
            |point: &Point| matches!(&point.trigger, Trigger::Code(all) if all.contains(&tracee.registers.rip));
        self.enabled().find(|(_, point)| is_here(point) && point.holds(tracee, space)).map(|(number, _)| number)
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
