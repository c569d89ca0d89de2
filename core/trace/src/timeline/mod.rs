//! A log's call as a stretch of time, in which a debugger moves both ways. A position is a count of instructions.

mod checkpoints;
mod following;
mod history;
mod neighbour;
mod search;
mod threads;
mod what_if;

use std::collections::BTreeSet;
use std::ops::RangeBounds;
use std::rc::Rc;

use checkpoints::Checkpoints;
use history::{Context, History};
pub use neighbour::Neighbour;
use retake_process::Result;
use retake_process::call::{SingleCall, Snapshot};
use retake_process::intercept::RealRun;
use retake_process::remote::stack::frames;
use retake_process::remote::{AddressSpace, SignalInfo};
use retake_program::{FileAddr, Storage, Variable, code};
use what_if::WhatIf;

use crate::step::{Branch, Effect, End, Event, Halt, Stepper, Tracee, Traps, Watch};
use crate::whole::Recording;

/// Instrumented code runs about this many instructions in a millisecond.
const INSTRUCTIONS_PER_MILLISECOND: u64 = 2_000_000;

/// Decides whether a breakpoint that has been reached counts.
pub type Filter<'a> = &'a dyn Fn(&Tracee, &AddressSpace) -> bool;

/// A way through time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Towards the end.
    Forwards,
    /// Towards the start.
    Backwards,
}

/// Why a move has ended where it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// It has gone as far as it was asked to.
    Stepped,
    /// The next instruction has a breakpoint.
    Breakpoint,
    /// Going forwards, just after the access; going backwards, just before it.
    Watch(Watch),
    /// Nothing is earlier.
    Start,
    /// Nothing is later.
    End,
    /// The user has stopped it.
    Interrupted,
}

/// The access that ASan objects to.
#[derive(Clone, Copy)]
pub struct BadAccess {
    /// Its first forbidden byte.
    pub address: u64,
    /// In bytes.
    pub size: u64,
}

/// A recorded run, and a process that stands somewhere in it.
pub struct Timeline {
    recorded: History,
    /// The runs that follow from changes to memory or registers, each branching from the one before.
    what_ifs: Vec<WhatIf>,

    /// If the run ends in an error of ASan's.
    pub bad_access: Option<BadAccess>,
    /// Asked now and then during a long move.
    pub go_on: Box<dyn FnMut() -> bool>,
    /// So many instructions of the call come before position 0.
    pub prologue: u64,
    space: Rc<AddressSpace>,
    hang_limit: u64,
    stepper: Stepper,
    /// The thread that runs at this position, while the tracee shows another.
    running: Option<u32>,
    /// What came with the signal that ends a whole run.
    last_signal: Option<SignalInfo>,
    _run: Option<RealRun>,
}

impl Timeline {
    /// Records the whole call, and stands at its entry. One that is known to hang is recorded up to its timeout.
    pub fn open(
        call: SingleCall,
        run: RealRun,
        timeout_ms: u64,
        hangs: bool,
        mut go_on: Box<dyn FnMut() -> bool>,
    ) -> Result<Self> {
        let (mut stepper, entry) = Stepper::start(call)?;
        let mut space = Rc::new(stepper.address_space(&entry)?);
        let (recorder, prologue) = with_parameters_in_place(&mut stepper, entry, &space)?;
        let hang_limit = timeout_ms.saturating_mul(INSTRUCTIONS_PER_MILLISECOND);
        let limit = if hangs { hang_limit } else { u64::MAX };
        let mut recorded = History::record(&mut stepper, recorder, limit, &mut space, &mut go_on)?;
        let bad_access = end_in_users_code(
            &mut recorded,
            &mut Context { stepper: &mut stepper, space: &space, go_on: &mut || true },
        )?;
        let hang_limit = hang_limit.max(recorded.length);
        Ok(Self { bad_access, go_on, hang_limit, prologue, _run: Some(run), ..Self::new(recorded, stepper, space) })
    }

    fn new(recorded: History, stepper: Stepper, space: Rc<AddressSpace>) -> Self {
        Self {
            hang_limit: recorded.length,
            recorded,
            what_ifs: Vec::new(),
            bad_access: None,
            go_on: Box::new(|| true),
            prologue: 0,
            space,
            stepper,
            running: None,
            last_signal: None,
            _run: None,
        }
    }

    /// Stands at the first instruction of a whole run.
    pub fn of(recording: Recording, go_on: Box<dyn FnMut() -> bool>) -> Result<Self> {
        /// A changed run that is still going after some seconds is taken to hang.
        const LEAST_HANG_LIMIT: u64 = 5000 * INSTRUCTIONS_PER_MILLISECOND;
        let Recording { mut stepper, origin, effects, space, length, end, signal, .. } = recording;
        let mut recorded = History::of(Checkpoints::new(origin), effects, length, end)?;
        let context = &mut Context { stepper: &mut stepper, space: &space, go_on: &mut || true };
        let bad_access = if recorded.end == End::Sanitizer { end_in_users_code(&mut recorded, context)? } else { None };
        let (last_signal, hang_limit) =
            (matches!(recorded.end, End::Signal { .. }).then_some(signal), length.max(LEAST_HANG_LIMIT));
        Ok(Self { bad_access, go_on, hang_limit, last_signal, ..Self::new(recorded, stepper, Rc::new(space)) })
    }

    /// What the world outside does at each position in a range, in order.
    pub fn effects(&self, positions: impl RangeBounds<u64>) -> impl DoubleEndedIterator<Item = (u64, &Effect)> {
        self.history().effects.range(positions).map(|(&position, effect)| (position, effect))
    }

    /// The signal that ends the run, at its end; before that, the last for which a handler has run.
    pub fn signal(&self) -> Option<SignalInfo> {
        let handled =
            |(_, effect): (u64, &Effect)| if let Event::Signal(signal) = &effect.event { Some(**signal) } else { None };
        match self.end() {
            End::Signal { signal, address } if self.position() == self.length() => {
                self.last_signal.filter(|_| !self.is_changed()).or_else(|| {
                    let mut info = SignalInfo::new(*signal as i32, 1);
                    info.0[2] = *address;
                    Some(info)
                })
            }
            _ => self.effects(..self.position()).rev().find_map(handled),
        }
    }

    fn history(&self) -> &History {
        self.what_ifs.last().and_then(WhatIf::history).unwrap_or(&self.recorded)
    }

    fn parts(&mut self) -> (&mut History, Context<'_>) {
        let history = self.what_ifs.iter_mut().rev().find_map(WhatIf::history_mut).unwrap_or(&mut self.recorded);
        (history, Context { stepper: &mut self.stepper, space: &self.space, go_on: &mut self.go_on })
    }

    /// The process at the present position.
    pub fn tracee(&self) -> &Tracee {
        self.what_ifs.last().map_or(&self.recorded.current, WhatIf::tracee)
    }

    /// The present position.
    pub fn position(&self) -> u64 {
        self.tracee().position
    }

    /// The last position.
    pub fn length(&self) -> u64 {
        self.history().length
    }

    /// What happens there.
    pub fn end(&self) -> &End {
        &self.history().end
    }

    /// What the process has mapped by the end.
    pub fn space(&self) -> Rc<AddressSpace> {
        self.space.clone()
    }

    /// The state that a log's call starts from. `None` for a whole run.
    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.stepper.snapshot()
    }

    /// What differs from a real run because only the calling thread runs.
    pub fn thread_notice(&self) -> Option<&'static str> {
        let refused = self
            .stepper
            .refused_thread
            .then_some("the call tries to start a thread, which fails here: only the calling thread runs");
        refused.or(self
            .snapshot()
            .is_some_and(|snapshot| snapshot.had_threads)
            .then_some("the program has other threads, but only the calling one runs"))
    }

    /// What the call has written since this was last asked. Going over a stretch again writes nothing.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.parts().0.output)
    }

    /// The result of a function of the C library or a sanitizer at this moment, which leaves no trace.
    pub fn ask(&mut self, function: &str, arguments: &[u64]) -> Option<u64> {
        let function = self.space.symbols(function).next()?;
        self.parts().0.current.ask(function, arguments).ok()
    }

    /// Makes a move, once more after the current process has died.
    fn moving(
        &mut self,
        direction: Direction,
        make: impl Fn(&mut History, &mut Context) -> Result<Arrival>,
    ) -> Result<Arrival> {
        self.show_running_thread()?;
        self.settle_what_ifs(direction)?;
        let (history, mut context) = self.parts();
        let before = history.current.position;
        let arrival = make(history, &mut context).or_else(|_| {
            history.current.position = before;
            history.recover(&mut context)?;
            make(history, &mut context)
        })?;
        history.collect_output(before);
        if arrival == Arrival::Start && self.what_ifs.pop().is_some() {
            return self.moving(direction, make);
        }
        Ok(arrival)
    }

    /// Moves by one instruction.
    pub fn step(&mut self, direction: Direction, traps: &Traps) -> Result<Arrival> {
        self.moving(direction, |history, context| match direction {
            Direction::Backwards => history.step_back(context, traps),
            Direction::Forwards if history.current.position == history.length => Ok(Arrival::End),
            Direction::Forwards => Ok(if let Some(Halt::Watch(watch)) = history.step(context, traps)? {
                Arrival::Watch(watch)
            } else {
                Arrival::Stepped
            }),
        })
    }

    /// Moves to the next trap that counts, or as far as it can.
    pub fn resume(&mut self, direction: Direction, traps: &Traps, filter: Filter) -> Result<Arrival> {
        self.moving(direction, |history, context| {
            if direction == Direction::Backwards {
                return history.go_back(context, traps, filter);
            }
            if traps.breakpoints.is_empty() && traps.watches.is_empty() {
                return history.seek(context, history.length).map(|()| Arrival::End);
            }
            loop {
                match history.advance(context, history.length, traps)? {
                    Some(Halt::Watch(watch)) => return Ok(Arrival::Watch(watch)),
                    Some(Halt::Breakpoint) if history.is_at_breakpoint(context, traps, filter) => {
                        return Ok(Arrival::Breakpoint);
                    }
                    Some(Halt::Breakpoint) if (context.go_on)() => {}
                    Some(Halt::Limit) => return Ok(Arrival::End),
                    _ => return Ok(Arrival::Interrupted),
                }
            }
        })
    }

    /// Goes to a position of the recorded run, and drops any changes.
    pub fn seek(&mut self, position: u64) -> Result<()> {
        self.show_running_thread()?;
        self.what_ifs.clear();
        self.moving(Direction::Forwards, |history, context| history.seek(context, position).map(|()| Arrival::Stepped))
            .map(drop)
    }

    /// Goes on by at most `count` instructions, and returns the outcomes of the marked branches among them.
    pub fn follow_branches(&mut self, count: u64) -> Result<Vec<Branch>> {
        self.show_running_thread()?;
        let (history, mut context) = self.parts();
        context.stepper.take_branches();
        history.advance(&mut context, history.current.position + count, &Traps::default())?;
        Ok(context.stepper.take_branches())
    }

    /// Chooses the branches that `follow_branches` tells of.
    pub fn mark_branches(&mut self, addresses: BTreeSet<u64>) {
        self.stepper.mark_branches(addresses);
    }
}

/// Unoptimised code shows its parameters only once its prologue has stored them, so its history starts there.
/// Returns with how many instructions that leaves out.
fn with_parameters_in_place(stepper: &mut Stepper, mut entry: Tracee, space: &AddressSpace) -> Result<(Tracee, u64)> {
    const LONGEST_PROLOGUE: u64 = 100_000;
    let Some(target) = stepper.snapshot().map(|snapshot| snapshot.target.clone()) else { return Ok((entry, 0)) };
    let debug = target.debug_info();
    let function = target.function();
    let variables = frames(&entry, space)
        .next()
        .map(|frame| debug.variables_at(function, target.loaded.file_address(frame.address), &frame));
    let is_unstored = |variable: &Variable| {
        variable.is_parameter
            && (variable.storage == Storage::Gone
                || (variable.has_one_place && !matches!(variable.storage, Storage::Register(_))))
    };
    let body =
        debug.line_table().prologue_end(function).filter(|_| variables.iter().flatten().flatten().any(is_unstored));
    let traps = Traps::at(body.map(|body| target.loaded.placed(body)));
    if body.is_none() {
        return Ok((entry, 0));
    }
    let mut ahead = entry.fork()?;
    loop {
        match stepper.run(&mut ahead, LONGEST_PROLOGUE, &traps)? {
            Halt::Outside if stepper.perform(&mut ahead)?.is_ok() => {}
            Halt::Breakpoint => {
                let prologue = std::mem::take(&mut ahead.position);
                return Ok((ahead, prologue));
            }
            _ => return Ok((entry, 0)),
        }
    }
}

/// A sanitizer's error, `exit` and `longjmp` are noticed deep in a runtime. The history should end at the user's
/// call of that runtime, which for ASan is the check of the faulting access.
fn end_in_users_code(history: &mut History, context: &mut Context) -> Result<Option<BadAccess>> {
    if !matches!(history.end, End::Sanitizer | End::Exited | End::Jumped) {
        return Ok(None);
    }
    history.seek(context, history.length)?;
    let mut ask = |name| history.current.ask(context.space.symbols(name).next()?, &[]).ok();
    let address = (history.end == End::Sanitizer)
        .then(|| ask("__asan_get_report_address"))
        .flatten()
        .filter(|&address| address != 0);
    let bad_access =
        address.map(|address| BadAccess { address, size: ask("__asan_get_report_access_size").unwrap_or(1) });
    let users = frames(&history.current, context.space).skip(1).find(|frame| frame.is_users());
    let call = users.and_then(|frame| {
        let loaded = frame.loaded?;
        let address = loaded.file_address(frame.address);
        let call = code::instructions(&loaded.module, loaded.function_at(frame.address)?)
            .find(|found| FileAddr(found.next_ip()) == address + 1)?;
        Some(loaded.placed(FileAddr(call.ip())))
    });
    let traps = Traps::at(call);
    let thread = history.current.thread;
    if call.is_some() && history.go_back(context, &traps, &|tracee, _| tracee.thread == thread)? == Arrival::Breakpoint
    {
        history.length = history.current.position;
    }
    history.seek(context, history.start())?;
    Ok(bad_access)
}
