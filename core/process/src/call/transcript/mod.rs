//! Writes down each public call of a run, the real ones and then the edited ones, with all that its arguments lead to.

mod dump;
mod files;
mod tail;

use std::collections::{HashMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

pub use dump::{Dump, Object, Pointee, each_pointer};
pub use files::OpenFile;
use nix::unistd::Pid;
use procfs::process::Process;
use retake_agent::protocol::{Registers, command, event, made_by};
use retake_contract::Side;
pub use tail::Unnamed;

use super::read::Surroundings;
use crate::Result;
use crate::apply::Arguments;
use crate::intercept::{Program, Target, Told};
use crate::remote::AddressSpace;

/// Beyond either limit, the earliest calls are forgotten.
const MOST_CALLS: usize = 20_000;
const MOST_BYTES: usize = 256 << 20;

/// One public call.
#[derive(Clone)]
pub struct ToldCall {
    /// Its function.
    pub target: Target,
    /// What its process had mapped.
    pub space: Rc<AddressSpace>,
    /// Where in its caller it returns to.
    pub site: u64,
    /// Whether it is the log's own call, and whether an edit has inserted it.
    pub is_own: bool,
    /// See `is_own`.
    pub is_inserted: bool,
    /// The bytes of each parameter.
    pub arguments: Vec<Vec<u8>>,
    /// The arguments that follow those.
    pub tail: Vec<Unnamed>,
    /// What they lead to.
    pub dump: Dump,
    /// `None` if it has not returned.
    pub result: Option<u64>,
}

struct Written {
    program: Arc<Program>,
    space: Rc<AddressSpace>,
    calls: VecDeque<Rc<ToldCall>>,
    bytes: usize,
}

/// The calls of each process of a run.
#[derive(Default)]
pub struct Transcript {
    processes: HashMap<Pid, Written>,
    /// The descriptors whose files are copied at the log's own call, whether or not they are its arguments.
    pub edited_descriptors: Vec<u32>,
}

impl Transcript {
    /// Those that one process has made, or the processes that it is a fork of.
    pub fn calls_of(&self, process: Pid) -> Vec<Rc<ToldCall>> {
        self.processes.get(&process).map_or(Vec::new(), |written| written.calls.iter().cloned().collect())
    }

    /// Gives a copy of a process the calls that the original has made.
    pub fn inherit(&mut self, original: Pid, copy: Pid) {
        if let Some(Written { program, space, calls, bytes }) = self.processes.get(&original) {
            let own = Written { program: program.clone(), space: space.clone(), calls: calls.clone(), bytes: *bytes };
            self.processes.insert(copy, own);
        }
    }

    /// Notes the event, and lets the process go on.
    pub fn hear(&mut self, told: &Told) -> Result<()> {
        let pid = told.link.pid;
        if !self.processes.contains_key(&pid)
            && let Ok(status) = Process::new(pid.as_raw()).and_then(|process| process.stat())
        {
            self.inherit(Pid::from_raw(status.ppid), pid);
        }
        if self.processes.get(&pid).is_none_or(|written| !Arc::ptr_eq(&written.program, &told.program)) {
            let space = Rc::new(AddressSpace::read(pid, &told.cache)?);
            self.processes
                .insert(pid, Written { program: told.program.clone(), space, calls: VecDeque::new(), bytes: 0 });
        }
        let Some(written) = self.processes.get_mut(&pid) else { return Ok(()) };
        let answer = match told.message.kind {
            event::ENTERED => written.enter(told, &self.edited_descriptors)?,
            _ => written.leave(told),
        };
        told.link.send(command::RESUME, &[answer.unwrap_or(u64::MAX)])
    }
}

impl Written {
    /// Returns the size of the call's arguments on the stack, if its return is wanted.
    fn enter(&mut self, told: &Told, edited_descriptors: &[u32]) -> Result<Option<u64>> {
        let [hook, registers, stack_arguments, made_by, ..] = told.message.words;
        let (link, memory) = (&told.link, told.link.memory());
        let mut registers: Registers = link.value(registers)?;
        let site: u64 = link.value(registers.general[Registers::RSP])?;
        let is_wanted = made_by != u64::from(made_by::CALLER) || told.sides.side_at(site - 1) != Some(Side::Library);
        let Some(hooked) = told.callees.by_hook(hook as u32).filter(|_| is_wanted) else { return Ok(None) };
        registers.general[Registers::RSP] = stack_arguments - 8;
        if self.space.module_at(hooked.entry).is_none() {
            self.space = Rc::new(AddressSpace::read(link.pid, &told.cache)?);
        }
        let Some(target) = Target::at(&self.space, hooked.entry) else { return Ok(None) };

        let (types, function) = (&target.debug_info().types, target.function());
        let gathered = Arguments::gather(types, function, &registers, memory)?;
        let bytes = |(parameter, place): (&retake_program::Parameter, &retake_contract::Place)| {
            let size = types.size(parameter.ty).unwrap_or(0).max(8) as usize;
            gathered.block[place.offsets[0] as usize..].iter().take(size).copied().collect()
        };
        let mut call = ToldCall {
            arguments: function.parameters.iter().zip(&gathered.places).map(bytes).collect(),
            tail: tail::unnamed_arguments(&target, &self.space, site, &registers, memory),
            target,
            space: self.space.clone(),
            site,
            is_own: made_by == u64::from(made_by::EDITED),
            is_inserted: made_by > u64::from(made_by::EDITED),
            dump: Dump::default(),
            result: None,
        };
        // The heap grows all the time, but reading the mappings for each call would be slow.
        for is_fresh in [false, true] {
            if is_fresh {
                self.space = Rc::new(AddressSpace::read(link.pid, &told.cache)?);
            }
            let around = Surroundings { link, space: &self.space, sides: &told.sides, return_address: site };
            call.dump = Dump::take(&call, around, &told.program.privacy, &self.calls);
            if !call.dump.pointees.values().any(|pointee| matches!(pointee, Pointee::Nothing)) {
                break;
            }
        }
        files::add_files(&mut call, link.pid, edited_descriptors, &told.program.privacy);

        self.bytes += call.dump.size();
        self.calls.push_back(Rc::new(call));
        while self.calls.len() > MOST_CALLS || (self.bytes > MOST_BYTES && self.calls.len() > 1) {
            self.bytes -= self.calls.pop_front().map_or(0, |oldest| oldest.dump.size());
        }
        Ok(Some(hooked.raw.stack_bytes.into()))
    }

    fn leave(&mut self, told: &Told) -> Option<u64> {
        let call = Rc::make_mut(self.calls.back_mut().filter(|call| call.result.is_none())?);
        call.result = Some(told.message.words[0]);
        call.dump.look_again(told.link.memory(), &told.program.privacy);
        None
    }
}
