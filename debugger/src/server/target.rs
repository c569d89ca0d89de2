//! Answers gdb's requests from the timeline.

use std::ops::Range;
use std::rc::Rc;

use gdbstub::common::{Pid, Signal};
use gdbstub::stub::SingleThreadStopReason as Stop;
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::reverse_exec::*;
use gdbstub::target::ext::base::singlethread::*;
use gdbstub::target::ext::breakpoints::{
    *, {self},
};
use gdbstub::target::ext::process_info::{ProcessInfo, ProcessInfoOps, ProcessInfoResponse};
use gdbstub::target::ext::{auxv, exec_file, monitor_cmd};
use gdbstub::target::{Target, TargetError, TargetResult};
use retake_log::harmless;
use retake_trace::step::{End, Traps, Watch, WatchKind};
use retake_trace::timeline::{Arrival, Direction};

use super::registers::{Linux64, Packed};
use crate::Session;

const KINDS: [(breakpoints::WatchKind, WatchKind); 3] = [
    (breakpoints::WatchKind::Write, WatchKind::Write),
    (breakpoints::WatchKind::Read, WatchKind::Read),
    (breakpoints::WatchKind::ReadWrite, WatchKind::Access),
];

pub enum Request {
    Continue(Direction),
    /// One instruction, and more while the program counter is in the range.
    Step(Direction, Range<u64>),
}

pub struct Server<'a> {
    pub session: &'a mut Session,
    pub traps: Traps,
    pub request: Request,
    /// Set by `monitor`: what the debugger's next step or continue does in place of itself.
    pub substitute: Option<Substitute>,
    /// Text for the debugger's console.
    pub console: String,
    has_shown_end: bool,
}

pub type Substitute = Box<dyn FnOnce(&mut Session, &Traps) -> retake_process::Result<Arrival>>;

impl<'a> Server<'a> {
    pub fn new(session: &'a mut Session) -> Self {
        let console = session.timeline.thread_notice().map(|notice| format!("retake: {notice}\n")).unwrap_or_default();
        Self {
            session,
            traps: Traps::default(),
            request: Request::Continue(Direction::Forwards),
            substitute: None,
            console,
            has_shown_end: false,
        }
    }

    /// Works on the request. `None` if there is more to do, once the debugger has been heard.
    pub fn carry_on(&mut self) -> Option<Stop<u64>> {
        let timeline = &mut self.session.timeline;
        let outcome = match (self.substitute.take(), &self.request) {
            (Some(substitute), _) => substitute(self.session, &self.traps)
                .map(|arrival| if arrival == Arrival::Breakpoint { Arrival::Stepped } else { arrival }),
            (None, Request::Continue(direction)) => timeline.resume(*direction, &self.traps, &|_, _| true),
            (None, Request::Step(direction, range)) => timeline.step(*direction, &self.traps).map(|arrival| {
                let at = timeline.tracee().registers.rip;
                let goes_on =
                    arrival == Arrival::Stepped && range.contains(&at) && !self.traps.breakpoints.contains(&at);
                if goes_on { Arrival::Interrupted } else { arrival }
            }),
        };
        self.console += &harmless(&String::from_utf8_lossy(&self.session.timeline.take_output()));
        let arrival = outcome.unwrap_or_else(|error| {
            self.console += &format!("retake: {error}\n");
            Arrival::End
        });
        let has_shown_end = std::mem::replace(&mut self.has_shown_end, arrival == Arrival::End);
        Some(match arrival {
            Arrival::Interrupted => return None,
            Arrival::Stepped => Stop::SignalWithThread { tid: (), signal: Signal::SIGTRAP },
            Arrival::Breakpoint => Stop::SwBreak(()),
            Arrival::Watch(watch) => {
                Stop::Watch { tid: (), kind: KINDS.iter().find(|pair| pair.1 == watch.kind)?.0, addr: watch.address }
            }
            Arrival::Start => Stop::ReplayLog { tid: None, pos: ReplayLogPosition::Begin },
            Arrival::End => {
                self.console += &format!("retake: the call {}\n", harmless(&self.session.ending()));
                match self.fatal_signal().filter(|_| !has_shown_end) {
                    Some(signal) => Stop::SignalWithThread { tid: (), signal },
                    None => Stop::ReplayLog { tid: None, pos: ReplayLogPosition::End },
                }
            }
        })
    }

    /// By gdb's numbers, which are not Linux's.
    fn fatal_signal(&self) -> Option<Signal> {
        use nix::sys::signal::Signal as Linux;
        Some(match self.session.timeline.end() {
            End::Signal { signal: Linux::SIGSEGV, .. } => Signal::SIGSEGV,
            End::Signal { signal: Linux::SIGBUS, .. } => Signal::SIGBUS,
            End::Signal { signal: Linux::SIGFPE, .. } => Signal::SIGFPE,
            End::Signal { signal: Linux::SIGILL, .. } => Signal::SIGILL,
            End::Signal { .. } | End::Sanitizer => Signal::SIGABRT,
            _ => return None,
        })
    }

    fn ask(&mut self, request: Request) -> anyhow::Result<()> {
        self.request = request;
        Ok(())
    }
}

fn copy_part(data: &[u8], offset: u64, length: usize, buffer: &mut [u8]) -> usize {
    let rest = data.get(offset as usize..).unwrap_or_default();
    let count = rest.len().min(length).min(buffer.len());
    buffer[..count].copy_from_slice(&rest[..count]);
    count
}

/// Declares the methods by which gdbstub learns that an extension is there.
macro_rules! supports {
    ($($method:ident: $operations:ty),* $(,)?) => {$(
        fn $method(&mut self) -> Option<$operations> {
            Some(self)
        }
    )*};
}

impl Target for Server<'_> {
    type Arch = Linux64;
    type Error = anyhow::Error;

    fn base_ops(&mut self) -> BaseOps<'_, Linux64, anyhow::Error> {
        BaseOps::SingleThread(self)
    }

    supports! {
        support_breakpoints: BreakpointsOps<'_, Self>,
        support_auxv: auxv::AuxvOps<'_, Self>,
        support_exec_file: exec_file::ExecFileOps<'_, Self>,
        support_monitor_cmd: monitor_cmd::MonitorCmdOps<'_, Self>,
        support_process_info: ProcessInfoOps<'_, Self>,
    }
}

impl SingleThreadBase for Server<'_> {
    fn read_registers(&mut self, packed: &mut Packed) -> TargetResult<(), Self> {
        let tracee = self.session.timeline.tracee();
        *packed = Packed::new(tracee.registers, &tracee.float_registers().map_err(|_| TargetError::NonFatal)?);
        Ok(())
    }

    fn write_registers(&mut self, packed: &Packed) -> TargetResult<(), Self> {
        let tracee = self.session.timeline.tracee();
        let mut registers = tracee.registers;
        let mut float = tracee.float_registers().map_err(|_| TargetError::NonFatal)?;
        packed.unpack(&mut registers, &mut float);
        self.session.timeline.write_registers(registers, float).map_err(|_| TargetError::NonFatal)
    }

    fn read_addrs(&mut self, address: u64, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        let bytes = self.session.timeline.tracee().memory().read(address, buffer.len());
        Some(copy_part(&bytes, 0, usize::MAX, buffer)).filter(|&count| count > 0).ok_or(TargetError::NonFatal)
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8]) -> TargetResult<(), Self> {
        if bytes.is_empty() {
            Ok(())
        } else {
            self.session.timeline.write_memory(address, bytes).map_err(|_| TargetError::NonFatal)
        }
    }

    supports!(support_resume: SingleThreadResumeOps<'_, Self>);
}

impl SingleThreadResume for Server<'_> {
    fn resume(&mut self, _: Option<Signal>) -> anyhow::Result<()> {
        self.ask(Request::Continue(Direction::Forwards))
    }

    supports! {
        support_single_step: SingleThreadSingleStepOps<'_, Self>,
        support_range_step: SingleThreadRangeSteppingOps<'_, Self>,
        support_reverse_step: ReverseStepOps<'_, (), Self>,
        support_reverse_cont: ReverseContOps<'_, (), Self>,
    }
}

impl SingleThreadSingleStep for Server<'_> {
    fn step(&mut self, _: Option<Signal>) -> anyhow::Result<()> {
        self.ask(Request::Step(Direction::Forwards, 0..0))
    }
}

impl SingleThreadRangeStepping for Server<'_> {
    fn resume_range_step(&mut self, start: u64, end: u64) -> anyhow::Result<()> {
        self.ask(Request::Step(Direction::Forwards, start..end))
    }
}

impl ReverseStep<()> for Server<'_> {
    fn reverse_step(&mut self, (): ()) -> anyhow::Result<()> {
        self.ask(Request::Step(Direction::Backwards, 0..0))
    }
}

impl ReverseCont<()> for Server<'_> {
    fn reverse_cont(&mut self) -> anyhow::Result<()> {
        self.ask(Request::Continue(Direction::Backwards))
    }
}

impl Breakpoints for Server<'_> {
    supports!(support_sw_breakpoint: SwBreakpointOps<'_, Self>, support_hw_watchpoint: HwWatchpointOps<'_, Self>);
}

impl SwBreakpoint for Server<'_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Rc::make_mut(&mut self.traps.breakpoints).insert(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Rc::make_mut(&mut self.traps.breakpoints).remove(&address);
        Ok(true)
    }
}

fn watch(address: u64, length: u64, kind: breakpoints::WatchKind) -> Watch {
    Watch { address, length, kind: KINDS.iter().find(|pair| pair.0 == kind).map_or(WatchKind::Access, |pair| pair.1) }
}

impl HwWatchpoint for Server<'_> {
    fn add_hw_watchpoint(
        &mut self,
        address: u64,
        length: u64,
        kind: breakpoints::WatchKind,
    ) -> TargetResult<bool, Self> {
        self.traps.watches.push(watch(address, length, kind));
        Ok(Watch::fit(&self.traps.watches) || self.traps.watches.pop().is_none())
    }

    fn remove_hw_watchpoint(
        &mut self,
        address: u64,
        length: u64,
        kind: breakpoints::WatchKind,
    ) -> TargetResult<bool, Self> {
        let index = self.traps.watches.iter().position(|&other| other == watch(address, length, kind));
        Ok(index.map(|index| self.traps.watches.remove(index)).is_some())
    }
}

impl auxv::Auxv for Server<'_> {
    fn get_auxv(&self, offset: u64, length: usize, buffer: &mut [u8]) -> TargetResult<usize, Self> {
        Ok(copy_part(
            &std::fs::read(format!("/proc/{}/auxv", self.session.timeline.tracee().process_id()))?,
            offset,
            length,
            buffer,
        ))
    }
}

impl exec_file::ExecFile for Server<'_> {
    fn get_exec_file(
        &self,
        _: Option<Pid>,
        offset: u64,
        length: usize,
        buffer: &mut [u8],
    ) -> TargetResult<usize, Self> {
        Ok(copy_part(self.session.program().as_os_str().as_encoded_bytes(), offset, length, buffer))
    }
}

impl ProcessInfo for Server<'_> {
    fn process_info(&self, write: &mut dyn FnMut(&ProcessInfoResponse)) -> anyhow::Result<()> {
        write(&ProcessInfoResponse::Pid(Pid::MIN));
        write(&ProcessInfoResponse::Triple("x86_64-pc-linux-gnu"));
        write(&ProcessInfoResponse::Endianness(gdbstub::common::Endianness::Little));
        write(&ProcessInfoResponse::PointerSize(8));
        Ok(())
    }
}
