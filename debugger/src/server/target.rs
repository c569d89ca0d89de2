//! Answers gdb's requests from the timeline.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::rc::Rc;

use gdbstub::common::{Pid, Signal, Tid};
use gdbstub::target::ext::base::BaseOps;
use gdbstub::target::ext::base::multithread::*;
use gdbstub::target::ext::base::reverse_exec::*;
use gdbstub::target::ext::breakpoints::{self, *};
use gdbstub::target::ext::catch_syscalls::{CatchSyscalls, CatchSyscallsOps, SyscallNumbers};
use gdbstub::target::ext::process_info::{ProcessInfo, ProcessInfoOps, ProcessInfoResponse};
use gdbstub::target::ext::{auxv, exec_file, host_io, monitor_cmd};
use gdbstub::target::{Target, TargetError, TargetResult};
use retake_trace::step::{Traps, Watch, WatchKind};
use retake_trace::timeline::Direction;

use super::moves::{Request, Substitute, tid};
use super::registers::{Linux64, Packed};
use crate::Session;

pub const KINDS: [(breakpoints::WatchKind, WatchKind); 3] = [
    (breakpoints::WatchKind::Write, WatchKind::Write),
    (breakpoints::WatchKind::Read, WatchKind::Read),
    (breakpoints::WatchKind::ReadWrite, WatchKind::Access),
];

pub struct Server<'a> {
    pub session: &'a mut Session,
    pub traps: Traps,
    /// Those of the breakpoints that the debugger takes to be the processor's.
    pub hardware_breakpoints: BTreeSet<u64>,
    /// With no numbers, all are caught.
    pub caught_syscalls: Option<Vec<u64>>,
    pub request: Request,
    /// Whether the request is for one thread alone.
    pub holds_others: bool,
    /// Set by `monitor`: what the debugger's next step or continue does in place of itself.
    pub substitute: Option<Substitute>,
    /// Text for the debugger's console.
    pub console: String,
    pub has_shown_end: bool,
    pub bookmarks: Vec<i64>,
    /// Those that the debugger has opened.
    pub files: BTreeMap<u32, File>,
}

impl<'a> Server<'a> {
    pub fn new(session: &'a mut Session) -> Self {
        let console = session.notices.iter().map(|notice| format!("retake: {notice}\n")).collect();
        let (traps, hardware_breakpoints, caught_syscalls, holds_others, substitute, has_shown_end, bookmarks, files) =
            Default::default();
        let request = Request::Continue(Direction::Forwards);
        Self {
            session,
            traps,
            hardware_breakpoints,
            caught_syscalls,
            request,
            holds_others,
            substitute,
            console,
            has_shown_end,
            bookmarks,
            files,
        }
    }

    fn ask(&mut self, request: Request) -> anyhow::Result<()> {
        self.request = request;
        Ok(())
    }

    fn ask_step(&mut self, direction: Direction, thread: Tid, range: std::ops::Range<u64>) -> anyhow::Result<()> {
        let tracee = self.session.timeline.tracee();
        let thread = Some(thread.get() as u32).filter(|thread| tracee.threads().contains(thread));
        self.ask(Request::Step(direction, thread.unwrap_or(tracee.thread), range))
    }

    fn show(&mut self, thread: Tid) -> TargetResult<(), Self> {
        let is_shown = self.session.timeline.show_thread(thread.get() as u32).unwrap_or(false);
        if is_shown { Ok(()) } else { Err(TargetError::NonFatal) }
    }
}

pub fn copy_part(data: &[u8], offset: u64, length: usize, buffer: &mut [u8]) -> usize {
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

pub(super) use supports;

impl Target for Server<'_> {
    type Arch = Linux64;
    type Error = anyhow::Error;

    fn base_ops(&mut self) -> BaseOps<'_, Linux64, anyhow::Error> {
        BaseOps::MultiThread(self)
    }

    supports! {
        support_breakpoints: BreakpointsOps<'_, Self>,
        support_catch_syscalls: CatchSyscallsOps<'_, Self>,
        support_auxv: auxv::AuxvOps<'_, Self>,
        support_exec_file: exec_file::ExecFileOps<'_, Self>,
        support_host_io: host_io::HostIoOps<'_, Self>,
        support_monitor_cmd: monitor_cmd::MonitorCmdOps<'_, Self>,
        support_process_info: ProcessInfoOps<'_, Self>,
    }
}

impl MultiThreadBase for Server<'_> {
    fn read_registers(&mut self, packed: &mut Packed, thread: Tid) -> TargetResult<(), Self> {
        let context =
            self.session.timeline.tracee().context_of(thread.get() as u32).map_err(|_| TargetError::NonFatal)?;
        *packed = Packed::new(context.registers, &context.extended_state);
        Ok(())
    }

    fn write_registers(&mut self, packed: &Packed, thread: Tid) -> TargetResult<(), Self> {
        self.show(thread)?;
        let tracee = self.session.timeline.tracee();
        let mut registers = tracee.registers;
        let mut float = tracee.float_registers().map_err(|_| TargetError::NonFatal)?;
        packed.unpack(&mut registers, &mut float);
        self.session.timeline.write_registers(registers, float).map_err(|_| TargetError::NonFatal)
    }

    fn read_addrs(&mut self, address: u64, buffer: &mut [u8], _: Tid) -> TargetResult<usize, Self> {
        let bytes = self.session.timeline.tracee().memory().read(address, buffer.len());
        Some(copy_part(&bytes, 0, usize::MAX, buffer)).filter(|&count| count > 0).ok_or(TargetError::NonFatal)
    }

    fn write_addrs(&mut self, address: u64, bytes: &[u8], thread: Tid) -> TargetResult<(), Self> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.show(thread)?;
        self.session.timeline.write_memory(address, bytes).map_err(|_| TargetError::NonFatal)
    }

    fn list_active_threads(&mut self, list: &mut dyn FnMut(Tid)) -> anyhow::Result<()> {
        self.session.timeline.tracee().threads().into_iter().map(tid).for_each(list);
        Ok(())
    }

    supports!(support_resume: MultiThreadResumeOps<'_, Self>);
}

impl MultiThreadResume for Server<'_> {
    fn resume(&mut self) -> anyhow::Result<()> {
        Ok(())
    }

    fn clear_resume_actions(&mut self) -> anyhow::Result<()> {
        self.holds_others = false;
        self.ask(Request::Continue(Direction::Forwards))
    }

    fn set_resume_action_continue(&mut self, _: Tid, _: Option<Signal>) -> anyhow::Result<()> {
        Ok(())
    }

    supports! {
        support_single_step: MultiThreadSingleStepOps<'_, Self>,
        support_range_step: MultiThreadRangeSteppingOps<'_, Self>,
        support_reverse_step: ReverseStepOps<'_, Tid, Self>,
        support_reverse_cont: ReverseContOps<'_, Tid, Self>,
        support_scheduler_locking: MultiThreadSchedulerLockingOps<'_, Self>,
    }
}

impl MultiThreadSchedulerLocking for Server<'_> {
    fn set_resume_action_scheduler_lock(&mut self) -> anyhow::Result<()> {
        self.holds_others = true;
        Ok(())
    }
}

impl MultiThreadSingleStep for Server<'_> {
    fn set_resume_action_step(&mut self, thread: Tid, _: Option<Signal>) -> anyhow::Result<()> {
        self.ask_step(Direction::Forwards, thread, 0..0)
    }
}

impl MultiThreadRangeStepping for Server<'_> {
    fn set_resume_action_range_step(&mut self, thread: Tid, start: u64, end: u64) -> anyhow::Result<()> {
        self.ask_step(Direction::Forwards, thread, start..end)
    }
}

impl ReverseStep<Tid> for Server<'_> {
    fn reverse_step(&mut self, thread: Tid) -> anyhow::Result<()> {
        self.ask_step(Direction::Backwards, thread, 0..0)
    }
}

impl ReverseCont<Tid> for Server<'_> {
    fn reverse_cont(&mut self) -> anyhow::Result<()> {
        self.ask(Request::Continue(Direction::Backwards))
    }
}

impl CatchSyscalls for Server<'_> {
    fn enable_catch_syscalls(&mut self, numbers: Option<SyscallNumbers<'_, u64>>) -> TargetResult<(), Self> {
        self.caught_syscalls = Some(numbers.into_iter().flatten().collect());
        Ok(())
    }

    fn disable_catch_syscalls(&mut self) -> TargetResult<(), Self> {
        self.caught_syscalls = None;
        Ok(())
    }
}

impl Breakpoints for Server<'_> {
    supports! {
        support_sw_breakpoint: SwBreakpointOps<'_, Self>,
        support_hw_breakpoint: HwBreakpointOps<'_, Self>,
        support_hw_watchpoint: HwWatchpointOps<'_, Self>,
    }
}

impl SwBreakpoint for Server<'_> {
    fn add_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Rc::make_mut(&mut self.traps.breakpoints).insert(address);
        Ok(true)
    }

    fn remove_sw_breakpoint(&mut self, address: u64, _: usize) -> TargetResult<bool, Self> {
        Rc::make_mut(&mut self.traps.breakpoints).remove(&address);
        Rc::make_mut(&mut self.traps.guards).remove(&address);
        Ok(true)
    }
}

impl HwBreakpoint for Server<'_> {
    fn add_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.hardware_breakpoints.insert(address);
        self.add_sw_breakpoint(address, kind)
    }

    fn remove_hw_breakpoint(&mut self, address: u64, kind: usize) -> TargetResult<bool, Self> {
        self.hardware_breakpoints.remove(&address);
        self.remove_sw_breakpoint(address, kind)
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
        Ok(true)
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
