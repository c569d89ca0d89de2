//! Throwaway runs that start from a position with something changed.

use retake_process::Result;

use super::Timeline;
use crate::step::outside::ending;
use crate::step::remapping::changes_mappings;
use crate::step::{Effect, End, Event, Halt, Tracee, Traps};

/// A changed run's system call is looked for among so many of the recorded ones.
const MOST_SKIPPED: usize = 4096;

/// A copy of the process that goes its own way. It gets the recorded answers for as long as it asks the same.
pub struct Neighbour<'a> {
    /// It may be changed.
    pub tracee: Tracee,
    timeline: &'a mut Timeline,
    /// The position of the first recorded effect that it has not used.
    unused: u64,
}

impl Timeline {
    /// One that stands where the timeline does.
    pub fn neighbour(&mut self) -> Result<Neighbour<'_>> {
        let tracee = self.parts().0.current.fork()?;
        Ok(Neighbour { unused: tracee.position, tracee, timeline: self })
    }
}

impl Neighbour<'_> {
    /// Goes on to a position, a breakpoint or its end.
    pub fn run(&mut self, limit: u64, traps: &Traps) -> Result<Halt> {
        loop {
            match self.timeline.stepper.run(&mut self.tracee, limit, traps)? {
                Halt::Outside => {
                    if let Some(end) = self.go_outside()? {
                        return Ok(Halt::End(end));
                    }
                }
                halt => return Ok(halt),
            }
        }
    }

    fn go_outside(&mut self) -> Result<Option<End>> {
        let (timeline, tracee) = (&mut *self.timeline, &mut self.tracee);
        let (number, arguments) = (tracee.registers.rax as i64, tracee.registers.arguments_of_syscall());
        let is_syscall = tracee.memory().read(tracee.registers.rip, 2) == [0x0f, 0x05];
        if !is_syscall || (changes_mappings(number) && arguments[4] as i32 == -1) {
            return Ok(timeline.stepper.perform(tracee)?.err());
        }
        let is_same = |effect: &Effect| {
            let is_only_a_number = effect.writes.is_empty() && effect.mapping.is_none();
            effect.event == Event::Syscall(number)
                && (is_only_a_number || effect.registers.arguments_of_syscall()[..3] == arguments[..3])
        };
        let recorded = timeline.effects(self.unused..).take(MOST_SKIPPED).find(|(_, effect)| is_same(effect));
        match recorded {
            _ if let Some(end) = ending(tracee, number, arguments) => return Ok(Some(end)),
            _ if number == libc::SYS_write => tracee.end_syscall(arguments[2]),
            // `abort` signals the process that these name.
            _ if number == libc::SYS_getpid || number == libc::SYS_gettid => {
                tracee.end_syscall(tracee.pid.as_raw() as u64)
            }
            Some((position, effect)) => {
                self.unused = position + 1;
                effect.repeat_on_memory(tracee)?;
                tracee.end_syscall(effect.registers.rax);
            }
            None if number == libc::SYS_rt_sigprocmask => tracee.end_syscall(0),
            None => return Ok(Some(End::Cut("it asks the system for something else than the recorded run"))),
        }
        Ok(None)
    }
}
