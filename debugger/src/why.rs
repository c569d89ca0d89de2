//! Follows a bad value backwards to where it was made.

use std::collections::BTreeSet;

use anyhow::{bail, ensure};
use iced_x86::{FlowControl, Instruction, Mnemonic, Register};
use nix::sys::signal::Signal;
use retake_process::Result;
use retake_process::remote::{Registers, shadow_of};
use retake_program::PRESERVED;
use retake_trace::step::{End, Traps};
use retake_trace::timeline::{Arrival, BadAccess, Direction};

use crate::Session;
use crate::expression::Scope;
use crate::machine_code::{
    Holder, address_inputs, callee, function_around, instruction_at, is_copy, value_inputs, {self},
};
use crate::motion::{Calls, frame_address};
use crate::view::{levels, users_frame};

/// Bounds the time on a line that computes a lot.
const MOST_HOPS: usize = 48;
const RAX: usize = 0;
const RDX: usize = 1;
const RSI: usize = 4;
const RDI: usize = 5;

/// One part of an explanation.
pub struct Clue {
    /// `None` if it happened before the call.
    pub position: Option<i64>,
    pub text: String,
}

impl Session {
    /// Explains the crash, the latest event first.
    pub(crate) fn why_crash(&mut self) -> anyhow::Result<Vec<Clue>> {
        self.go_to(i64::MAX)?;
        let kind = self.outcome.crash().map(|crash| crash.report.kind.clone()).unwrap_or_default();
        let holders = match (self.timeline.end().clone(), self.timeline.bad_access) {
            (End::Sanitizer, Some(access)) if kind.contains("use-after") || kind == "double-free" => {
                return Ok(self.lifetime(access.address, &kind)?);
            }
            (End::Sanitizer, Some(access)) => self.arguments_behind(access),
            (End::Signal { signal: Signal::SIGSEGV | Signal::SIGBUS | Signal::SIGFPE, address }, _)
                if kind != "stack-overflow" =>
            {
                self.fault_inputs(address)?
            }
            _ => bail!("{}, which no one value explains; try `why EXPRESSION`", self.whole_ending()),
        };
        let mut clues = self.trace(holders)?;
        let block = self.outcome.crash().and_then(|crash| first_own(&crash.report.allocated));
        clues.extend(block.map(|frame| Clue { position: None, text: format!("the block was allocated in {frame}") }));
        Ok(clues)
    }

    /// Explains what the next instruction is about to compute.
    pub(crate) fn why_next_instruction(&mut self) -> anyhow::Result<Vec<Clue>> {
        let tracee = self.timeline.tracee();
        let holders = match instruction_at(tracee, tracee.registers.rip) {
            Some(instruction) if instruction.flow_control() == FlowControl::Next => {
                value_inputs(&instruction, tracee.registers)
            }
            _ => Vec::new(),
        };
        ensure!(!holders.is_empty(), "the value starts here; `why EXPRESSION` follows another");
        Ok(self.trace(holders)?)
    }

    /// The last write of a variable.
    pub(crate) fn why_value(&mut self, holder: Holder, name: &str) -> anyhow::Result<Vec<Clue>> {
        let clue = match self.last_write(holder)? {
            Some(_) => self.clue(holder, Some(name))?,
            None => Clue { position: None, text: format!("`{name}` has not changed since the call began") },
        };
        Ok(vec![clue])
    }

    /// ASan marks a block in its shadow when it is freed, and unmarks it when it is allocated.
    fn lifetime(&mut self, address: u64, kind: &str) -> Result<Vec<Clue>> {
        let report = self.outcome.crash().map(|crash| crash.report.clone()).unwrap_or_default();
        let deeds = if kind.starts_with("stack") {
            ["went out of scope", "came into scope"]
        } else {
            ["was freed", "was allocated"]
        };
        let shadow = shadow_of(address);
        let mut clues = Vec::new();
        for (deed, stack) in deeds.into_iter().zip([&report.freed, &report.allocated]) {
            let mark = Holder::Memory { address: shadow, length: 1 };
            let clue = if self.last_write(mark)?.is_some()
                || (self.enter_earlier()? && self.last_write(mark)?.is_some())
            {
                self.back_to_users_code()?;
                Clue {
                    position: Some(self.when()),
                    text: format!("the memory at {address:#x} {deed} in {}", self.place()),
                }
            } else {
                let place = first_own(stack).map(|frame| format!(", in {frame}")).unwrap_or_default();
                Clue { position: None, text: format!("the memory at {address:#x} {deed} before the call began{place}") }
            };
            clues.push(clue);
        }
        Ok(clues)
    }

    /// At a call of a check or of a library: the pointer that leads to the access, and a size that carries it too far.
    fn arguments_behind(&self, access: BadAccess) -> Vec<Holder> {
        let tracee = self.timeline.tracee();
        let space = self.timeline.space();
        let values = tracee.registers.general();
        let name = instruction_at(tracee, tracee.registers.rip)
            .and_then(|call| callee(tracee, &space, &call))
            .unwrap_or_default();
        if name.starts_with("__asan_report") {
            return vec![Holder::Register(RDI)];
        }
        let pointer = [RDI, RSI, RDX, 2, 8, 9]
            .into_iter()
            .min_by_key(|&number| access.address.wrapping_sub(values[number]))
            .unwrap_or(RDI);
        let size = (pointer != RDX && values[RDX] == access.size).then_some(RDX);
        size.into_iter().chain([pointer]).map(Holder::Register).collect()
    }

    fn fault_inputs(&mut self, address: u64) -> Result<Vec<Holder>> {
        let is_bad_jump = address == self.timeline.tracee().registers.rip
            && self.timeline.end() != &End::Signal { signal: Signal::SIGFPE, address };
        if is_bad_jump {
            self.timeline.step(Direction::Backwards, &Traps::default())?;
        }
        let tracee = self.timeline.tracee();
        let space = self.timeline.space();
        let Some(instruction) = instruction_at(tracee, tracee.registers.rip) else { return Ok(Vec::new()) };
        if users_frame(tracee, &space).is_some_and(|frame| frame.address != tracee.registers.rip) {
            self.back_to_users_code()?;
            return Ok(self.arguments_behind(BadAccess { address, size: u64::MAX }));
        }
        let mut values = value_inputs(&instruction, tracee.registers);
        Ok(match instruction.mnemonic() {
            Mnemonic::Div | Mnemonic::Idiv => {
                values.retain(|holder| !matches!(holder, Holder::Register(RAX | RDX)));
                values
            }
            _ if is_bad_jump || instruction.flow_control() == FlowControl::Return => values,
            _ => address_inputs(&instruction),
        })
    }

    /// Follows values through the arithmetic of this line, and beyond it through mere copies.
    fn trace(&mut self, holders: Vec<Holder>) -> Result<Vec<Clue>> {
        let here = self.timeline.position();
        let line_start = self.start_of_line(Calls::Enter)?;
        let mut pending: Vec<_> = holders.into_iter().map(|holder| (here, holder)).collect();
        let mut clues: Vec<Clue> = Vec::new();
        for _ in 0..MOST_HOPS {
            let Some((position, holder)) = pending.pop() else { break };
            self.timeline.seek(position)?;
            let Some(instruction) = self.last_write(holder)? else {
                self.timeline.seek(if matches!(holder, Holder::Memory { .. }) { position } else { 0 })?;
                let text = |name| format!("`{name}` was {} when the call began", self.value_in(holder));
                clues.extend(self.name_of(holder).map(|name| Clue { position: None, text: text(name) }));
                continue;
            };
            let tracee = self.timeline.tracee();
            let space = self.timeline.space();
            let inputs = value_inputs(&instruction, tracee.registers);
            let at = tracee.registers.rip;
            let body = space.module_at(at).and_then(|loaded| {
                let function = loaded.function_at(at)?;
                Some(function.entry()?..loaded.module.debug_info()?.line_table().after_prologue(function)?)
                    .map(|prologue| prologue.contains(&loaded.file_address(at)))
            });
            let is_spill =
                || matches!(instruction.memory_base(), Register::RSP | Register::RBP) && self.name_of(holder).is_none();
            let is_moved = is_copy(&instruction)
                && (matches!(holder, Holder::Register(_)) || instruction.mnemonic() == Mnemonic::Push || is_spill());
            match body {
                Some(in_prologue)
                    if in_prologue || (!inputs.is_empty() && (is_moved || tracee.position >= line_start)) =>
                {
                    pending.extend(inputs.into_iter().map(|input| (tracee.position, input)));
                }
                Some(_) if tracee.position >= line_start => {}
                _ => clues.push(self.clue(holder, None)?),
            }
        }
        clues.sort_by_key(|clue| std::cmp::Reverse(clue.position));
        clues.dedup_by(|later, earlier| later.text == earlier.text);
        Ok(clues)
    }

    /// Describes the write that the next instruction makes.
    fn clue(&mut self, holder: Holder, name: Option<&str>) -> Result<Clue> {
        let position = self.timeline.position();
        let before = self.value_in(holder);
        self.timeline.step(Direction::Forwards, &Traps::default())?;
        let after = self.value_in(holder);
        let found = self.name_of(holder);
        self.timeline.seek(position)?;
        self.back_to_users_code()?;
        let tracee = self.timeline.tracee();
        let space = self.timeline.space();
        let library = instruction_at(tracee, tracee.registers.rip).and_then(|call| callee(tracee, &space, &call));
        let by = library.filter(|_| tracee.position != position).map(|name| format!(" by {name}")).unwrap_or_default();
        let what = match (name.map(str::to_owned).or(found), holder) {
            (Some(name), Holder::Memory { .. }) if before != after => format!("`{name}` went from {before} to {after}"),
            (Some(name), _) => format!("`{name}` was set to {after}"),
            (None, Holder::Memory { address, .. }) if before == after => {
                format!("the value at {address:#x} was set to {after}")
            }
            (None, Holder::Memory { address, .. }) => {
                format!("the value at {address:#x} went from {before} to {after}")
            }
            (None, Holder::Register(number)) => {
                format!("the value {after} (in {}) was computed", Registers::NAMES[number])
            }
        };
        Ok(Clue { position: Some(self.when()), text: format!("{what}{by} in {}", self.place()) })
    }

    fn value_in(&self, holder: Holder) -> String {
        let tracee = self.timeline.tracee();
        let bytes = match holder {
            Holder::Register(number) => tracee.registers.general()[number].to_le_bytes().into(),
            Holder::Memory { address, length } => tracee.memory().read(address, length as usize),
        };
        let number = bytes.iter().rev().fold(0u64, |number, &byte| number << 8 | u64::from(byte));
        match bytes.len() {
            9.. => format!("\"{}\"", bytes.escape_ascii()),
            4 => (number as i32).to_string(),
            _ if (number as i64).unsigned_abs() < 1 << 24 => (number as i64).to_string(),
            _ => format!("{number:#x}"),
        }
    }

    fn name_of(&self, holder: Holder) -> Option<String> {
        let tracee = self.timeline.tracee();
        let space = self.timeline.space();
        let nearest = levels(tracee, &space)
            .filter(|level| level.frame.is_users())
            .take(if matches!(holder, Holder::Register(_)) { 1 } else { 4 });
        nearest.into_iter().find_map(|level| Scope::new(tracee, &space, Some(level)).name_of(holder))
    }

    /// Goes back to just before the instruction that last wrote there.
    fn last_write(&mut self, holder: Holder) -> Result<Option<Instruction>> {
        let is_found = match holder {
            Holder::Register(number) => self.last_register_write(number)?,
            Holder::Memory { address, length } => {
                let traps = Traps::on_writes(address, length);
                matches!(self.timeline.resume(Direction::Backwards, &traps, &|_, _| true)?, Arrival::Watch(_))
            }
        };
        let tracee = self.timeline.tracee();
        Ok(instruction_at(tracee, tracee.registers.rip).filter(|_| is_found))
    }

    /// No watchpoint sees a register, but the instructions of one function that can change it are few.
    fn last_register_write(&mut self, number: usize) -> Result<bool> {
        let space = self.timeline.space();
        let may_return_it = |found: &Instruction| {
            !PRESERVED.contains(&number) && (found.is_call_near() || found.is_call_near_indirect())
        };
        loop {
            let tracee = self.timeline.tracee();
            let function = function_around(tracee, &space, tracee.registers.rip).unwrap_or_default();
            let entry = function.first().map(Instruction::ip).filter(|&entry| entry != tracee.registers.rip);
            let own_frame = frame_address(tracee, &space);
            let arrival = match entry {
                None => self.timeline.step(Direction::Backwards, &Traps::default())?,
                Some(entry) => {
                    let writers = function
                        .iter()
                        .filter(|found| machine_code::writes_register(found, number) || may_return_it(found));
                    let addresses: BTreeSet<_> = writers.map(Instruction::ip).chain([entry]).collect();
                    self.run_to(
                        Direction::Backwards,
                        addresses,
                        &|tracee, space| frame_address(tracee, space) == own_frame,
                        false,
                    )?
                }
            };
            let tracee = self.timeline.tracee();
            match instruction_at(tracee, tracee.registers.rip).filter(|_| arrival == Arrival::Stepped) {
                None => return Ok(false),
                Some(found) if entry.is_some() && may_return_it(&found) => {
                    let stack = tracee.registers.rsp;
                    self.run_to(
                        Direction::Forwards,
                        [found.next_ip()].into(),
                        &|tracee, _| tracee.registers.rsp >= stack,
                        false,
                    )?;
                    self.timeline.step(Direction::Backwards, &Traps::default())?;
                }
                Some(found) if machine_code::writes_register(&found, number) => return Ok(true),
                Some(_) => {}
            }
        }
    }
}

fn first_own(stack: &[retake_dedup::Frame]) -> Option<&retake_dedup::Frame> {
    retake_dedup::Ignored::default().own(stack).next()
}
