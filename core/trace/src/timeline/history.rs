//! One recorded run from some state to its end, and a process that can be put at any position in it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use retake_process::remote::AddressSpace;
use retake_process::{Error, Result};

use super::checkpoints::Checkpoints;
use crate::step::{Effect, End, Halt, Stepper, Tracee, Traps, Undo};

/// Some milliseconds of instructions: a fork is cheap beside that, and Ctrl-C is noticed at once.
pub const SLICE: u64 = 32 << 20;
/// So many effects take as long to repeat.
const EFFECTS_PER_SLICE: u64 = 512;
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
    pub has_threads: bool,
    /// What the call has written, up to the furthest position that has been visited, and not yet handed out.
    pub output: Vec<u8>,
    pub(super) checkpoints: Checkpoints,
    pub(super) effects: BTreeMap<u64, Effect>,
    /// The positions of the effects that no instruction announces.
    surprises: BTreeSet<u64>,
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
        let mut effects = BTreeMap::new();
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
                        if effect.adds_code {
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
        Self::of(checkpoints, effects, recorder.position.saturating_sub(is_impossible.into()), end)
    }

    /// It stands at its first checkpoint.
    pub fn of(mut checkpoints: Checkpoints, effects: BTreeMap<u64, Effect>, length: u64, end: End) -> Result<Self> {
        let current = checkpoints.at_or_before(0).fork()?;
        let surprises =
            effects.iter().filter(|(_, effect)| !effect.event.is_announced()).map(|(&position, _)| position).collect();
        let length = length.max(current.position);
        let has_threads = effects.values().any(|effect| effect.born.is_some());
        Ok(Self {
            current,
            length,
            end,
            has_threads,
            output: Vec::new(),
            checkpoints,
            effects,
            surprises,
            undo: Vec::new(),
        })
    }

    /// Whether something else comes before the instruction at which it stands.
    pub fn is_interrupted(&self) -> bool {
        self.effects.get(&self.current.position).is_some_and(|effect| effect.event.interrupts())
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
        let mut repeated = 0u64..;
        loop {
            let here = self.current.position;
            let pause = (self.checkpoints.at_or_before(here).position + SLICE).max(here + 1);
            let surprise = self.surprises.range(here..).next().copied().unwrap_or(u64::MAX);
            let halt = if surprise == here && here < limit {
                Halt::Outside
            } else {
                context.stepper.run(&mut self.current, pause.min(limit).min(surprise), traps)?
            };
            match halt {
                Halt::Outside => {
                    let effect = self.effects.get(&self.current.position).ok_or(Error::Diverged)?;
                    effect.repeat(&mut self.current)?;
                    if repeated.next().is_some_and(|count| count % EFFECTS_PER_SLICE == EFFECTS_PER_SLICE - 1) {
                        self.checkpoints.add(&mut self.current)?;
                    }
                    match effect.hits(&traps.watches) {
                        Some(watch) => return Ok(Some(Halt::Watch(watch))),
                        None if traps.breakpoints.contains(&self.current.registers.rip) => {
                            return Ok(Some(Halt::Breakpoint));
                        }
                        None => {}
                    }
                }
                Halt::End(_) => return Err(Error::Diverged),
                Halt::Limit if self.current.position >= limit => return Ok(Some(Halt::Limit)),
                Halt::Limit if self.current.position >= pause => self.checkpoints.add(&mut self.current)?,
                Halt::Limit => {}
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
        let passed = self.effects.range_mut(since.min(self.current.position)..self.current.position);
        self.output.extend(passed.flat_map(|(_, effect)| std::mem::take(&mut effect.output)));
    }
}
