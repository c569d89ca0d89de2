//! Puts one deed into words, with the names and types of the source.

use anyhow::Context;
use iced_x86::Instruction;
use retake_dedup::Frame;
use retake_process::Result;
use retake_process::remote::shadow_of;
use retake_trace::flow::Deed;
use retake_trace::step::Traps;
use retake_trace::timeline::{Arrival, Direction};

use super::neighbours::Probe;
use super::slice::{Link, Part};
use super::{Step, own_frames};
use crate::Session;
use crate::expression::{Scope, Shape, Style};
use crate::machine_code::{Holder, callee, instruction_at, result_holder, value_inputs};
use crate::view::levels;

impl Session {
    pub(super) fn next_instruction(&self) -> Option<Instruction> {
        instruction_at(self.timeline.tracee(), self.timeline.tracee().registers.rip)
    }

    fn step_here(&self, text: String) -> Step {
        let at = self.in_scope(self.users_level(), |scope| scope.level.as_ref().map(|level| level.source.clone()));
        Step { position: Some(self.when()), text, at: at.unwrap_or_default() }
    }

    /// Goes back to just before the instruction that last wrote there.
    pub(crate) fn last_write(&mut self, address: u64, length: u64) -> Result<bool> {
        let traps = Traps::on_writes(address, length);
        let arrival = self.run_across(Direction::Backwards, &traps, |own| {
            own.timeline.resume(Direction::Backwards, &traps, &|_, _| true)
        })?;
        Ok(matches!(arrival, Arrival::Watch(_)))
    }

    /// ASan marks a block in its shadow when it is freed, and unmarks it when it is allocated.
    pub(super) fn lifetime(&mut self, address: u64, kind: &str) -> Result<Vec<Step>> {
        let report = self.outcome.crash().map(|crash| crash.report.clone()).unwrap_or_default();
        let deeds = if kind.starts_with("stack") {
            ["went out of scope", "came into scope"]
        } else {
            ["was freed", "was allocated"]
        };
        let stacks = [&report.freed, &report.allocated];
        deeds.into_iter().zip(stacks).map(|(deed, stack)| self.last_marking(address, deed, stack)).collect()
    }

    /// Goes back to the last change of the address's shadow. `stack` is where the report says that it happened.
    fn last_marking(&mut self, address: u64, deed: &str, stack: &[Frame]) -> Result<Step> {
        if self.last_write(shadow_of(address), 1)? {
            self.back_to_users_code()?;
            let step = self.step_here(format!("the memory at {address:#x} {deed} in {}", self.place()));
            let lines: Vec<_> = own_frames(stack).filter_map(|frame| frame.line).collect();
            let fits_report = lines.is_empty() || step.at.line.is_some_and(|line| lines.contains(&line));
            // The run before a log's call lacks the calls that the log inserts first, so it may show another block.
            if fits_report || !self.is_before_call() {
                return Ok(step);
            }
        }
        let at = own_frames(stack).next().unwrap_or_default();
        let place = at.place().map(|place| format!(", at {place}")).unwrap_or_default();
        let text = format!("the memory at {address:#x} {deed} before the history begins{place}");
        Ok(Step { position: None, text, at })
    }

    pub(super) fn describe(&mut self, link: &Link) -> anyhow::Result<Step> {
        self.timeline.seek(link.position)?;
        let (tracee, space) = (self.timeline.tracee(), self.timeline.space());
        let instruction = self.next_instruction().context("the instruction cannot be read")?;
        let mut step = match link.node.deed {
            _ if link.part == Part::Check => self.check(&instruction),
            Deed::Allocated => self.step_here(format!("the block was allocated in {}", self.place())),
            Deed::Called => {
                let name = callee(tracee, &space, &instruction).unwrap_or_else(|| "a library".into());
                self.step_here(format!("it came from {name} in {}", self.place()))
            }
            _ => self.write_here(result_holder(&instruction, tracee.registers), None)?,
        };
        if link.turns > 1 {
            step.text += &format!(", the last of {} turns", link.turns);
        }
        Ok(step)
    }

    /// `None` unless the link's instruction sets a variable that is an integer.
    pub(super) fn probe(&mut self, link: &Link) -> Result<Option<Probe>> {
        self.timeline.seek(link.position)?;
        let Some(instruction) = self.next_instruction() else { return Ok(None) };
        let (holder, step) =
            (result_holder(&instruction, self.timeline.tracee().registers), self.step_here(String::new()));
        self.timeline.step(Direction::Forwards, &Traps::default())?;
        Ok(self.in_near_scopes(holder, |scope| {
            let name = scope.name_of(holder)?;
            let Shape::Scalar(ty) = scope.evaluate_text(&name).ok()?.ty.shape() else { return None };
            let (position, address) = (link.position, link.address);
            ty.is_integer().then(|| Probe { step: step.clone(), position, address, name, ty })
        }))
    }

    fn check(&self, comparison: &Instruction) -> Step {
        let show = |holder| match self.name_of(holder) {
            Some(name) => format!("`{name}` = {}", self.value_in(holder, Some(&name))),
            None => self.value_in(holder, None),
        };
        let mut holders = value_inputs(comparison, self.timeline.tracee().registers);
        holders.dedup();
        let constant = comparison.try_immediate(1).ok().map(|number| (number as i64).to_string());
        let operands: Vec<_> = holders.into_iter().map(show).chain(constant).collect();
        let verb = if operands.len() > 1 { "compared" } else { "tested" };
        self.step_here(format!("{} {verb} {}, and went on", self.place(), operands.join(" with ")))
    }

    /// Describes the write that the next instruction makes.
    pub(crate) fn write_here(&mut self, holder: Holder, name: Option<&str>) -> Result<Step> {
        let position = self.timeline.position();
        self.timeline.step(Direction::Forwards, &Traps::default())?;
        let found = self.name_of(holder);
        let after = self.value_in(holder, found.as_deref());
        self.timeline.seek(position)?;
        let before = self.value_in(holder, found.as_deref());
        let name = name.map(str::to_owned).or(found);
        let is_change = name.is_some() && before != after && self.has_had_value(holder, &before, &after)?;
        self.back_to_users_code()?;
        let (tracee, space) = (self.timeline.tracee(), self.timeline.space());
        let library = self.next_instruction().and_then(|call| callee(tracee, &space, &call));
        let by = library.filter(|_| tracee.position != position).map(|name| format!(" by {name}")).unwrap_or_default();
        let what = match (name, holder) {
            (Some(name), _) if is_change => format!("`{name}` went from {before} to {after}"),
            (Some(name), _) => format!("`{name}` was set to {after}"),
            (None, Holder::Memory { address, .. }) => format!("the value at {address:#x} was set to {after}"),
            (None, Holder::Register(_)) => format!("the value {after} was computed"),
        };
        Ok(self.step_here(format!("{what}{by} in {}", self.place())))
    }

    /// The first answer that one of the user's innermost levels gives.
    fn in_near_scopes<T>(&self, holder: Holder, look: impl Fn(&Scope) -> Option<T>) -> Option<T> {
        let (tracee, space) = (self.timeline.tracee(), self.timeline.space());
        let most = if matches!(holder, Holder::Register(_)) { 1 } else { 4 };
        let mut nearest = levels(tracee, &space).filter(|level| level.frame.is_users()).take(most);
        nearest.find_map(|level| look(&Scope::new(tracee, &space, Some(level))))
    }

    pub(super) fn name_of(&self, holder: Holder) -> Option<String> {
        self.in_near_scopes(holder, |scope| scope.name_of(holder))
    }

    /// In the type of the variable of that name, if that fills the holder.
    pub(super) fn value_in(&self, holder: Holder, name: Option<&str>) -> String {
        let tracee = self.timeline.tracee();
        let bytes = holder.bytes(tracee);
        let typed = self.in_near_scopes(holder, |scope| {
            let value = scope.evaluate_text(name?).ok().filter(|_| scope.name_of(holder).as_deref() == name)?;
            let is_number = matches!(value.ty.shape(), Shape::Scalar(_));
            scope.format(&value, Style::BRIEF).ok().filter(|_| is_number && value.ty.size() <= Some(bytes.len() as u64))
        });
        let number = bytes.iter().take(8).rev().fold(0u64, |number, &byte| number << 8 | u64::from(byte));
        typed.unwrap_or_else(|| match bytes.len() {
            // They may be text of the user's, and an explanation is saved with its finding.
            9.. => format!("{} bytes", bytes.len()),
            4 => (number as i32).to_string(),
            _ if (number as i64).unsigned_abs() < 1 << 24 => (number as i64).to_string(),
            _ => format!("{number:#x}"),
        })
    }
}
