//! Changes to memory and registers. Each starts a run of its own, so that the recorded one stays as it was.

use retake_process::Result;
use retake_process::remote::stack::RED_ZONE;
use retake_process::remote::{FloatRegisters, Registers};

use super::history::{Context, History};
use super::{Direction, Timeline, end_in_users_code};
use crate::step::Tracee;

/// Each has checkpoints, so older ones are merged away.
const MOST_WHAT_IFS: usize = 6;

enum State {
    /// Changes are still coming.
    Changing(Tracee),
    Recorded(History),
}

pub struct WhatIf {
    state: State,
    /// The registers from which it branched.
    branched_from: Registers,
    /// Whether a variable was assigned, and not just a function's call set up.
    assigns: bool,
}

impl WhatIf {
    pub fn history(&self) -> Option<&History> {
        if let State::Recorded(history) = &self.state { Some(history) } else { None }
    }

    pub fn history_mut(&mut self) -> Option<&mut History> {
        if let State::Recorded(history) = &mut self.state { Some(history) } else { None }
    }

    pub fn tracee(&self) -> &Tracee {
        match &self.state {
            State::Changing(tracee) | State::Recorded(History { current: tracee, .. }) => tracee,
        }
    }
}

impl Timeline {
    /// Whether the present run is another than the recorded one.
    pub fn is_changed(&self) -> bool {
        !self.what_ifs.is_empty()
    }

    fn change(&mut self, assigns: bool, make: impl FnOnce(&mut Tracee) -> Result<()>) -> Result<()> {
        if self.what_ifs.last().is_none_or(|last| last.history().is_some()) {
            let tracee = self.parts().0.current.fork()?;
            self.show_running_thread()?;
            self.what_ifs.push(WhatIf {
                branched_from: tracee.registers,
                state: State::Changing(tracee),
                assigns: false,
            });
        }
        if self.what_ifs.len() > MOST_WHAT_IFS {
            let WhatIf { branched_from, assigns, .. } = self.what_ifs.remove(0);
            self.what_ifs[0].branched_from = branched_from;
            self.what_ifs[0].assigns = assigns || self.what_ifs[0].assigns;
        }
        match self.what_ifs.last_mut() {
            Some(WhatIf { state: State::Changing(tracee), assigns: any, .. }) => {
                make(tracee).inspect(|()| *any |= assigns)
            }
            _ => unreachable!("one was added above"),
        }
    }

    /// Branches off a run in which memory is changed here.
    pub fn write_memory(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        const LARGEST_FRAME: u64 = 1 << 20;
        let stack = self
            .what_ifs
            .last()
            .map_or(self.tracee().registers, |last| last.branched_from)
            .rsp
            .max(self.tracee().registers.rsp);
        let is_below_stack = (stack.saturating_sub(LARGEST_FRAME)..stack.saturating_sub(RED_ZONE)).contains(&address);
        // For a string argument, a debugger calls `malloc` and fills in the block.
        let fills_result =
            self.what_ifs.len() > 1 && self.what_ifs.last().is_some_and(|last| last.branched_from.rax == address);
        self.change(!is_below_stack && !fills_result, |tracee| tracee.write(address, bytes))
    }

    /// The same for registers.
    pub fn write_registers(&mut self, registers: Registers, float: FloatRegisters) -> Result<()> {
        let float_before = self.tracee().float_registers()?;
        if (registers, float) == (self.tracee().registers, float_before) {
            return Ok(());
        }
        self.change(false, |tracee| {
            tracee.registers = registers;
            tracee.set_float_registers(float)
        })
    }

    /// Before a move: forgets the functions that a debugger has called, and records what other changes lead to.
    pub(super) fn settle_what_ifs(&mut self, direction: Direction) -> Result<()> {
        let registers = self.tracee().registers;
        let is_restored = |(index, what_if): (usize, &WhatIf)| {
            let has_called = what_if.history().is_some();
            let must_stay =
                direction == Direction::Forwards && self.what_ifs[index..].iter().any(|later| later.assigns);
            has_called && what_if.branched_from == registers && !must_stay
        };
        if self.what_ifs.last().is_some_and(|last| last.history().is_none())
            && let Some(first) = self.what_ifs.iter().enumerate().position(is_restored)
        {
            self.what_ifs.truncate(first);
        }
        match self.what_ifs.pop() {
            Some(WhatIf { state: State::Changing(_), .. }) if direction == Direction::Backwards => {}
            Some(WhatIf { state: State::Changing(recorder), branched_from, assigns }) => {
                let limit = recorder.position.saturating_add(self.hang_limit);
                let mut history =
                    History::record(&mut self.stepper, recorder, limit, &mut self.space, &mut self.go_on)?;
                end_in_users_code(
                    &mut history,
                    &mut Context { stepper: &mut self.stepper, space: &self.space, go_on: &mut || true },
                )?;
                self.what_ifs.push(WhatIf { state: State::Recorded(history), branched_from, assigns });
            }
            other => self.what_ifs.extend(other),
        }
        Ok(())
    }
}
