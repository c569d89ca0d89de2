//! Carries out the debugger's steps and continues, and tells it why each has ended.

use std::num::NonZeroUsize;
use std::ops::Range;

use gdbstub::common::{Signal, Tid};
use gdbstub::stub::MultiThreadStopReason as Stop;
use gdbstub::target::ext::base::reverse_exec::ReplayLogPosition;
use gdbstub::target::ext::catch_syscalls::CatchSyscallPosition;
use retake_log::harmless;
use retake_process::Result;
use retake_trace::step::{End, Event, Traps};
use retake_trace::timeline::{Arrival, Direction};

use super::target::{KINDS, Server};
use crate::Session;

pub enum Request {
    Continue(Direction),
    /// One instruction of a thread, and more while the program counter is in the range.
    Step(Direction, u32, Range<u64>),
}

pub type Substitute = Box<dyn FnOnce(&mut Session, &Traps) -> Result<Arrival>>;

/// A system call's position, its number, and which side of it that is.
type Catch = (u64, i64, CatchSyscallPosition);

pub fn tid(thread: u32) -> Tid {
    NonZeroUsize::new(thread as usize).unwrap_or(NonZeroUsize::MIN)
}

impl Server<'_> {
    pub fn stopped_by(&self, signal: Signal) -> Stop<u64> {
        Stop::SignalWithThread { tid: tid(self.session.timeline.tracee().thread), signal }
    }

    /// The nearest entry or return of a system call that the debugger catches.
    fn next_catch(&self, direction: Direction) -> Option<Catch> {
        let (timeline, caught) = (&self.session.timeline, self.caught_syscalls.as_ref()?);
        let sides = |(position, effect): (u64, &retake_trace::step::Effect)| match effect.event {
            Event::Syscall(number) if caught.is_empty() || caught.contains(&(number as u64)) => Some([
                (position, number, CatchSyscallPosition::Entry),
                (position + 1, number, CatchSyscallPosition::Return),
            ]),
            _ => None,
        };
        let here = timeline.position();
        match direction {
            Direction::Forwards => timeline.effects(here..).filter_map(sides).flatten().find(|side| side.0 > here),
            Direction::Backwards => timeline.effects(..here).filter_map(sides).flatten().rfind(|side| side.0 < here),
        }
    }

    fn run(&mut self, direction: Direction, catch: Option<Catch>) -> Result<Arrival> {
        let (traps, timeline) = (&self.traps, &mut self.session.timeline);
        match (catch, direction) {
            (None, _) => self
                .session
                .run_across(direction, traps, |session| session.timeline.resume(direction, traps, &|_, _| true)),
            (Some((position, ..)), Direction::Forwards) => timeline.advance_to(position, traps),
            (Some((position, ..)), Direction::Backwards) => match timeline.resume(direction, traps, &|_, _| true)? {
                _ if timeline.position() < position => timeline.seek(position).map(|()| Arrival::Stepped),
                arrival => Ok(arrival),
            },
        }
    }

    fn step(&mut self, direction: Direction, thread: u32, range: Range<u64>) -> Result<Arrival> {
        // A debugger that has held the other threads would not believe their stops.
        let traps = &Traps {
            watches: self.traps.watches.clone(),
            ..if self.holds_others { Traps::default() } else { self.traps.clone() }
        };
        let arrival =
            self.session.step_across(|session| session.timeline.step_thread(thread, direction, traps, &|_, _| true))?;
        let at = self.session.timeline.tracee().registers.rip;
        let goes_on = arrival == Arrival::Stepped && range.contains(&at) && !self.traps.breakpoints.contains(&at);
        Ok(if goes_on { Arrival::Interrupted } else { arrival })
    }

    /// Works on the request. `None` if there is more to do, once the debugger has been heard.
    pub fn carry_on(&mut self) -> Option<Stop<u64>> {
        let (mut catch, mut stepped) = (None, None);
        if let Request::Step(_, thread, _) = self.request {
            stepped = Some(thread);
        }
        let outcome = match (self.substitute.take(), &self.request) {
            (Some(substitute), _) => substitute(self.session, &self.traps)
                .map(|arrival| if arrival == Arrival::Breakpoint { Arrival::Stepped } else { arrival }),
            (None, &Request::Continue(direction)) => {
                catch = self.next_catch(direction);
                self.run(direction, catch)
            }
            (None, Request::Step(direction, thread, range)) => self.step(*direction, *thread, range.clone()),
        };
        self.console += &harmless(&String::from_utf8_lossy(&self.session.timeline.take_output()));
        let arrival = outcome.unwrap_or_else(|error| {
            self.console += &format!("retake: {error}\n");
            Arrival::End
        });
        let has_shown_end = std::mem::replace(&mut self.has_shown_end, arrival == Arrival::End);
        let tracee = self.session.timeline.tracee();
        let (thread, at) = (tid(tracee.thread), tracee.registers.rip);
        Some(match arrival {
            Arrival::Interrupted => return None,
            Arrival::Stepped => match catch {
                Some((_, number, position)) => {
                    Stop::CatchSyscall { tid: Some(thread), number: number as u64, position }
                }
                None if stepped.is_some_and(|stepped| tid(stepped) != thread) => self.stopped_by(Signal::SIGZERO),
                None => self.stopped_by(Signal::SIGTRAP),
            },
            Arrival::Breakpoint if self.hardware_breakpoints.contains(&at) => Stop::HwBreak(thread),
            Arrival::Breakpoint => Stop::SwBreak(thread),
            Arrival::Watch(watch) => Stop::Watch {
                tid: thread,
                kind: KINDS.iter().find(|pair| pair.1 == watch.kind)?.0,
                addr: watch.address,
            },
            Arrival::Start => {
                self.console += &format!("retake: {}\n", harmless(&self.session.beginning()));
                Stop::ReplayLog { tid: Some(thread), pos: ReplayLogPosition::Begin }
            }
            Arrival::End => {
                self.console += &format!("retake: {}\n", harmless(&self.session.whole_ending()));
                match self.fatal_signal().filter(|_| !has_shown_end) {
                    Some(signal) => self.stopped_by(signal),
                    None => Stop::ReplayLog { tid: Some(thread), pos: ReplayLogPosition::End },
                }
            }
        })
    }

    /// By gdb's numbers, which are not Linux's.
    fn fatal_signal(&self) -> Option<Signal> {
        match self.session.timeline.end() {
            End::Signal { signal, .. } => {
                (0..=u8::MAX).map(Signal).find(|own| own.to_string().split(' ').next() == Some(signal.as_str()))
            }
            End::Sanitizer => Some(Signal::SIGABRT),
            _ => None,
        }
    }
}
