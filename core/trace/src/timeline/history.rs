//! One recorded run from some state to its end, and a process that can be put at any position in it.

use std::collections::HashMap;
use std::rc::Rc;

use retake_process::remote::AddressSpace;
use retake_process::{Error, Result};

use super::checkpoints::Checkpoints;
use crate::step::{Effect, End, Halt, Stepper, Tracee, Traps, Undo};

/// Some milliseconds of instructions: a fork is cheap beside that, and Ctrl-C is noticed at once.
pub const SLICE: u64 = 32 << 20;
const MAX_RECORD_BYTES: usize = 1 << 30;

/// What every move needs.
pub struct Context<'a> {
    pub stepper: &'a mut Stepper,
    pub space: &'a AddressSpace,
    pub go_on: &'a mut dyn FnMut() -> bool,
}

pub struct History {
    pub current: Tracee,
    pub length: u64,
    pub end: End,
    /// What the call has written, up to the furthest position that has been visited, and not yet handed out.
    pub output: Vec<u8>,
    pub(super) checkpoints: Checkpoints,
    effects: HashMap<u64, Effect>,
    /// The latest instructions before `current`, last on top.
    pub(super) undo: Vec<Undo>,
}

impl History {
    /// Runs `recorder` to the end, as the only process that makes real system calls. Libraries that it loads are
    /// added to `space`.
    pub fn record(
        stepper: &mut Stepper,
        mut recorder: Tracee,
        limit: u64,
        space: &mut Rc<AddressSpace>,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<Self> {
        let mut checkpoints = Checkpoints::new(recorder.fork()?);
        let current = recorder.fork()?;
        let mut effects = HashMap::new();
        let mut size = 0;
        let mut pause = recorder.position + SLICE;
        let end = loop {
            match stepper.run(&mut recorder, pause.min(limit), &Traps::default())? {
                Halt::End(end) => break end,
                _ if recorder.position >= limit => break End::Hung,
                _ if !go_on() => break End::Cut("recording was interrupted"),
                _ if size > MAX_RECORD_BYTES => break End::Cut("its system calls fill over 1 GiB"),
                Halt::Outside => match stepper.perform(&mut recorder)? {
                    Ok(effect) => {
                        if effect.changes_code {
                            *space = Rc::new(stepper.address_space(&recorder)?);
                        }
                        size += effect.size();
                        effects.insert(recorder.position - 1, effect);
                    }
                    Err(end) => break end,
                },
                _ => {
                    checkpoints.add(&mut recorder)?;
                    pause = recorder.position + SLICE;
                }
            }
        };
        // The processor faults at a jump to an impossible address, and not after it.
        let is_impossible = (recorder.registers.rip as i64) << 16 >> 16 != recorder.registers.rip as i64;
        let length = (recorder.position - u64::from(is_impossible && recorder.position > 0)).max(current.position);
        Ok(Self { current, length, end, output: Vec::new(), checkpoints, effects, undo: Vec::new() })
    }

    pub fn start(&self) -> u64 {
        self.checkpoints.start()
    }

    /// Goes forwards to `limit` or to a trap. `None` if it was interrupted.
    pub fn advance(&mut self, context: &mut Context, limit: u64, traps: &Traps) -> Result<Option<Halt>> {
        let limit = limit.min(self.length);
        if self.current.position < limit {
            self.undo.clear();
        }
        loop {
            let pause = self.checkpoints.at_or_before(self.current.position).position + SLICE;
            let pause = pause.max(self.current.position + 1);
            match context.stepper.run(&mut self.current, pause.min(limit), traps)? {
                Halt::Outside => {
                    let effect = self.effects.get(&self.current.position).ok_or(Error::Diverged)?;
                    effect.repeat(&mut self.current)?;
                    match effect.hits(&traps.watches) {
                        Some(watch) => return Ok(Some(Halt::Watch(watch))),
                        None if traps.breakpoints.contains(&self.current.registers.rip) => {
                            return Ok(Some(Halt::Breakpoint));
                        }
                        None => {}
                    }
                }
                Halt::End(_) => return Err(Error::Diverged),
                Halt::Limit if self.current.position < limit => self.checkpoints.add(&mut self.current)?,
                halt => return Ok(Some(halt)),
            }
            if !(context.go_on)() {
                return Ok(None);
            }
        }
    }

    pub fn seek(&mut self, context: &mut Context, position: u64) -> Result<()> {
        /// Running this far takes about as long as a fork.
        const FORK_COST: u64 = 2 << 20;
        /// One who has come here is likely to go back a little next.
        const MARGIN: u64 = 1 << 18;
        let position = position.clamp(self.start(), self.length);
        if let Some(count) =
            self.current.position.checked_sub(position).filter(|&count| count <= self.undo.len() as u64)
        {
            let kept = self.undo.len() - count as usize;
            return self.undo.drain(kept..).rev().try_for_each(|undo| undo.apply(&mut self.current));
        }
        let checkpoint = self.checkpoints.at_or_before(position);
        if self.current.position > position || self.current.position + FORK_COST < checkpoint.position {
            self.current = checkpoint.fork()?;
            self.undo.clear();
        }
        let context = &mut Context { stepper: context.stepper, space: context.space, go_on: &mut || true };
        if position - self.current.position > FORK_COST {
            self.advance(context, position - MARGIN, &Traps::default())?;
            self.checkpoints.add(&mut self.current)?;
        }
        self.advance(context, position, &Traps::default()).map(drop)
    }

    /// Starts again from a checkpoint, in case the current process has been killed.
    pub fn recover(&mut self, context: &mut Context) -> Result<()> {
        let position = self.current.position;
        self.current = self.checkpoints.at_or_before(position).fork()?;
        self.undo.clear();
        self.seek(context, position)
    }

    /// One instruction forwards, in a way that can be undone.
    pub fn step(&mut self, context: &mut Context, traps: &Traps) -> Result<Option<Halt>> {
        const MOST_UNDONE: usize = 4096;
        let undo = context.stepper.prepare_undo(&self.current)?;
        let mut earlier = std::mem::take(&mut self.undo);
        let is_recorded = self.effects.contains_key(&self.current.position);
        let halt = self.advance(context, self.current.position + 1, traps)?;
        if let Some(undo) = undo.filter(|_| !is_recorded) {
            earlier.drain(..if earlier.len() < MOST_UNDONE { 0 } else { MOST_UNDONE / 2 });
            earlier.push(undo);
            self.undo = earlier;
        }
        Ok(halt)
    }

    /// Moves the output of everything before the current position to `output`.
    pub fn collect_output(&mut self, since: u64) {
        let new = since..self.current.position;
        let mut passed: Vec<_> = match new.end.saturating_sub(new.start) {
            count if count < self.effects.len() as u64 => {
                new.filter(|position| self.effects.contains_key(position)).collect()
            }
            _ => self.effects.keys().copied().filter(|position| new.contains(position)).collect(),
        };
        passed.sort_unstable();
        for position in passed {
            self.output.extend(
                self.effects.get_mut(&position).map(|effect| std::mem::take(&mut effect.output)).unwrap_or_default(),
            );
        }
    }
}
