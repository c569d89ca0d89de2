//! The real run of a command, with every process that it starts, and the calls that they make of the chosen functions.

mod callees;
mod host;
mod install;
mod missing;
mod program;
mod selection;
mod sides;
mod target;
mod told;
mod witness;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use callees::{Callees, Hooked};
pub use host::Host;
pub use missing::FailedRun;
use nix::unistd::Pid;
pub use program::Program;
use retake_agent::protocol::*;
use retake_contract::Side;
use retake_contract::observed::{Callee, Role};
use retake_log::{CallId, Entry, Start};
use retake_program::{Module, Obstacle};
pub use selection::Selection;
pub use sides::SideMap;
pub use target::Target;
pub use told::Told;
use zerocopy::FromBytes;

use crate::launch::{Group, Input, Launch, Launched, Purpose};
use crate::remote::{AddressSpace, Link, Listener, Memory, Modules};
use crate::{Error, Result};

/// A command as it really runs. Nothing in it is edited or confined.
pub struct RealRun {
    launched: Launched,
    events: Listener,
    selection: Selection,
    start: Start,
    root: PathBuf,
    cache: Modules,
    /// A hook's id is its index here, plus one.
    hooks: Rc<Vec<Hook>>,
    /// The functions that are not chosen, and of which a call has been reported all the same.
    scouted: HashSet<String>,
    /// By the identity of the module, and the entry.
    hook_ids: HashMap<(usize, u64), u64>,
    spaces: HashMap<Pid, Rc<AddressSpace>>,
    /// By the identity and the address of each module.
    sides: HashMap<Vec<(usize, u64)>, Arc<SideMap>>,
    started: Vec<Started>,
    /// For explaining why a function was not found.
    seen_modules: Vec<Rc<Module>>,
    obstacles: HashMap<String, Obstacle>,
    /// The chosen functions that the library offers to its callers.
    offered: BTreeMap<String, Option<Obstacle>>,
    has_started_valgrind: bool,
    /// Beneath a tool the program inherits the terminal, so its recorded input is put in place from inside.
    input_to_give: Option<PathBuf>,
    /// When one of its processes was last answered.
    pub last_heard: Instant,
    /// What outlives it.
    pub host: Arc<Host>,
}

/// A function whose entry has been patched.
#[derive(Clone)]
pub(crate) struct Hook {
    pub target: Target,
    is_chosen: bool,
    /// Set if it stays hooked in snapshots.
    pub hooked: Option<Arc<Hooked>>,
}

/// A program that has started, and has one of the functions.
struct Started {
    program: Arc<Program>,
    functions: HashSet<String>,
    sides: Arc<SideMap>,
    callees: Arc<Callees>,
}

/// What a real run has done.
pub enum Event {
    /// It waits at a call.
    Call(Box<PausedCall>),
    /// It tells of a public call, and waits.
    Told(Box<Told>),
    /// It is over.
    Ended(ExitStatus),
    /// Nothing happened in the time given.
    Quiet,
}

/// A thread that waits at the entry of a function.
pub struct PausedCall {
    /// How a log names it.
    pub entry: Entry,
    /// The function.
    pub target: Target,
    /// Where in its caller it returns to.
    pub return_address: u64,
    /// How many calls this call site has made, this one included.
    pub site_count: u64,
    /// Whether it goes from a caller into what the library offers, or the user has named its function.
    pub is_public: bool,
    /// Whether it is reported only for what it shows of a struct that a chosen function takes.
    pub is_scout: bool,
    /// The program's public functions.
    pub callees: Arc<Callees>,
    /// The program that makes it.
    pub program: Arc<Program>,
    /// That program's sides.
    pub sides: Arc<SideMap>,
    /// What its process has mapped.
    pub space: Rc<AddressSpace>,
    pub(crate) link: Link,
    pub(crate) registers: Registers,
    pub(crate) hooks: Rc<Vec<Hook>>,
    pub(crate) host: Arc<Host>,
    pub(crate) cache: Modules,
}

impl PausedCall {
    /// Ends the process, for when only edited runs are wanted.
    pub fn abandon(self) {
        _ = nix::sys::signal::kill(self.link.pid, nix::sys::signal::SIGKILL);
    }

    /// Whether it is made by the program that the user named, and not by one that this has started.
    pub fn is_in_launched(&self) -> bool {
        self.program.direct.is_none()
    }

    /// Its process.
    pub fn process(&self) -> Pid {
        self.link.pid
    }

    /// How long its process has been on a processor.
    pub fn time_run(&self) -> Duration {
        let stat = procfs::process::Process::new(self.link.pid.as_raw()).and_then(|process| process.stat());
        Duration::from_millis(stat.map_or(0, |stat| 1000 * (stat.utime + stat.stime) / procfs::ticks_per_second()))
    }

    /// Its process's memory.
    pub fn memory(&self) -> Memory {
        self.link.memory()
    }

    /// Lets the real call go on. Its call site reports again when its count reaches `next_report`.
    pub fn resume(self, next_report: u64) {
        // A process that has died meanwhile needs no answer.
        _ = self.link.send(command::RESUME, &[next_report]);
    }
}

impl RealRun {
    /// Starts the command.
    pub fn start(launch: &Launch, selection: &Selection, cache: &Modules) -> Result<Self> {
        let group = Group::new()?;
        let name = group.socket_name();
        let events = Listener::bind(name.as_bytes(), group.id())?;
        let copies = Listener::bind(&[name.as_bytes(), &[COPY_SUFFIX]].concat(), group.id())?;
        let mut input_to_give = None;
        if let (Purpose::Under(_), Input::Recorded(bytes)) = (&launch.purpose, &launch.input) {
            std::fs::write(input_to_give.insert(group.folder().join("stdin")), bytes)?;
        }
        let launched = launch.spawn(&group, &name, cache)?;
        let host = Host {
            copies: Mutex::new(copies),

            purpose: launch.purpose.clone(),
            setting: launch.setting.clone(),
            input: launch.input_path(&group),
            reads_file: launch.reads_file(),
            group,
        };
        Ok(Self {
            launched,
            events,
            selection: selection.clone(),
            start: launch.start.clone(),
            root: launch.root.clone(),
            cache: cache.clone(),
            hooks: Rc::default(),
            scouted: HashSet::new(),
            hook_ids: HashMap::new(),
            spaces: HashMap::new(),
            sides: HashMap::new(),
            started: Vec::new(),
            seen_modules: Vec::new(),
            obstacles: HashMap::new(),
            offered: BTreeMap::new(),
            has_started_valgrind: false,
            input_to_give,
            last_heard: Instant::now(),
            host: Arc::new(host),
        })
    }

    /// Whether one of its processes is computing, while more want a processor than there are.
    pub fn lacks_processor(&self) -> bool {
        let is_running = |pid: &Pid| {
            procfs::process::Process::new(pid.as_raw())
                .and_then(|process| process.stat())
                .is_ok_and(|stat| stat.state == 'R')
        };
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        <procfs::LoadAverage as procfs::Current>::current().is_ok_and(|load| load.cur as usize > processors)
            && self.spaces.keys().any(is_running)
    }

    /// Every module that some process has loaded.
    pub fn modules(&self) -> &[Rc<Module>] {
        &self.seen_modules
    }

    /// The chosen functions that the library offers to its callers, each with why it cannot be fuzzed, if so.
    pub fn offered(&self) -> &BTreeMap<String, Option<Obstacle>> {
        &self.offered
    }

    /// Whether the command is a script or a test runner, and not the program that has the functions.
    pub fn has_runner(&self) -> bool {
        self.started.iter().any(|started| started.program.direct.is_some())
    }

    /// The standard input that the program has read so far, or its copies, which have come to the offset `furthest`.
    pub fn input(&self, furthest: u64) -> Result<Vec<u8>> {
        self.launched.input.consumed(furthest)
    }

    /// How long `input` would be.
    pub fn input_length(&self, furthest: u64) -> Result<usize> {
        self.launched.input.consumed_length(furthest)
    }

    /// The end of what the program has written to standard output and to standard error.
    pub fn output(&self) -> [Vec<u8>; 2] {
        self.launched.output.as_ref().map(|tails| tails.each_ref().map(|tail| tail.contents())).unwrap_or_default()
    }

    /// Serves the run's processes until one of them comes to a call, or all have ended.
    pub fn next_event(&mut self, timeout: Duration) -> Result<Event> {
        /// How soon the end of the program is noticed.
        const SLICE: Duration = Duration::from_millis(2);
        let deadline = Instant::now() + timeout;
        loop {
            let ending = self.launched.ending()?;
            let wait = if ending.is_some() { Duration::ZERO } else { SLICE.min(timeout) };
            match (self.events.accept(wait)?, ending) {
                (Some((link, message)), _) if matches!(message.kind, event::ENTERED | event::LEFT) => {
                    return Ok(Event::Told(Box::new(self.told(link, message)?)));
                }
                (Some((link, message)), _) => match self.handle(link, &message) {
                    Ok(Some(call)) => return Ok(Event::Call(call)),
                    // A process of the program's may be killed at any moment, or run wild.
                    Ok(None) | Err(Error::Gone(_) | Error::Overwritten) => self.last_heard = Instant::now(),
                    Err(error) => return Err(error),
                },
                (None, Some(status)) => return Ok(Event::Ended(status)),
                (None, None) => {}
            }
            if Instant::now() >= deadline {
                return Ok(Event::Quiet);
            }
        }
    }

    fn handle(&mut self, link: Link, message: &Message) -> Result<Option<Box<PausedCall>>> {
        let [hook, registers, return_address, site_count, ..] = message.words;
        if message.kind == event::STARTED || hook == LOADER_HOOK {
            self.spaces.remove(&link.pid);
            self.install_hooks(&link, message.kind == event::STARTED)?;
            return Ok(None);
        }
        let Hook { target, is_chosen, hooked } =
            self.hooks.get((hook as usize).wrapping_sub(1)).ok_or(Error::Overwritten)?.clone();
        if !is_chosen && !hooked.is_some_and(|hooked| self.is_worth_scouting(&hooked.callee)) {
            link.send(command::RESUME, &[u64::MAX])?;
            return Ok(None);
        }
        let space = self.space_with(link.pid, return_address)?;
        let function = target.function().name.clone();

        let lineage: Lineage = link.value(space.agent_symbol("retake_lineage")?)?;
        let so_far = self.started.get(..lineage.root as usize).ok_or(Error::Overwritten)?;
        let started = so_far.last().ok_or(Error::Overwritten)?;
        let number = so_far.iter().filter(|other| other.functions.contains(&function)).count() as u32;
        let process = [number].into_iter().chain(lineage.steps.into_iter().take(lineage.depth as usize)).collect();
        let is_from_outside = match started.sides.side_at(return_address - 1) {
            Some(side) => side == Side::Caller,
            None => space.module_at(return_address).is_some_and(|loaded| {
                let is_template = loaded.is_users() && loaded.function_at(return_address).is_some();
                !loaded.module.is_runtime() && !is_template
            }),
        };
        let is_offered = started.sides.at(target.entry()).is_some_and(|standing| standing.is_offered);
        let is_public = self.selection.is_named(&function) || (is_from_outside && is_offered);
        if !is_chosen && is_public {
            self.scouted.insert(function.clone());
        }
        let entry = if function == Entry::MAIN && self.selection.whole_program {
            Entry::Program { process }
        } else {
            let caller = if function == Entry::MAIN { "_start".into() } else { space.caller_name(return_address) };
            let ordinal =
                site_count + self.calls_from_other_sites(&link, &space, (hook, return_address), &function, &caller)?;
            Entry::Call(CallId { function, caller, ordinal, process })
        };
        Ok(Some(Box::new(PausedCall {
            entry,
            target,
            return_address,
            site_count,
            is_public,
            is_scout: !is_chosen,
            callees: started.callees.clone(),
            program: started.program.clone(),
            sides: started.sides.clone(),
            space,
            registers: link.value(registers)?,
            link,
            hooks: self.hooks.clone(),
            host: self.host.clone(),
            cache: self.cache.clone(),
        })))
    }

    /// Whether a call of a function that is not chosen may show who writes to a struct that a chosen one takes.
    fn is_worth_scouting(&self, callee: &Callee) -> bool {
        const MOST_SCOUTS: usize = 16;
        let chosen = || {
            self.hooks
                .iter()
                .filter(|hook| hook.is_chosen)
                .filter_map(|hook| hook.hooked.as_ref())
                .flat_map(|hooked| &hooked.callee.parameters)
        };
        let is_shared = |role: &Role| matches!(role, Role::Object(_)) && chosen().any(|(_, own)| own == role);
        self.selection.scouts
            && self.scouted.len() < MOST_SCOUTS
            && !self.scouted.contains(&callee.name)
            && callee.parameters.iter().any(|(_, role)| is_shared(role))
    }

    /// How often `caller` has called `function` from elsewhere than `own`, a hook's id and a return address.
    fn calls_from_other_sites(
        &self,
        link: &Link,
        space: &AddressSpace,
        own: (u64, u64),
        function: &str,
        caller: &str,
    ) -> Result<u64> {
        let bytes = link.memory().read(space.agent_symbol("retake_sites")?, MAX_CALL_SITES * size_of::<CallSite>());
        let sites = bytes.chunks(size_of::<CallSite>()).filter_map(|bytes| CallSite::read_from_bytes(bytes).ok());
        let is_counted = |site: &CallSite| {
            let target = self.hooks.get((site.hook as usize).wrapping_sub(1));
            (site.hook, site.return_address) != own
                && target.is_some_and(|hook| hook.target.function().name == function)
                && space.caller_name(site.return_address) == caller
        };
        Ok(sites.filter(is_counted).map(|site| site.count).sum())
    }

    /// The process's address space, read again only if a library has appeared at `address`.
    fn space_with(&mut self, pid: Pid, address: u64) -> Result<Rc<AddressSpace>> {
        /// A forking server makes processes without end.
        const MOST_KEPT: usize = 64;
        if let Some(space) = self.spaces.get(&pid).filter(|space| space.module_at(address).is_some()) {
            return Ok(space.clone());
        }
        if self.spaces.len() >= MOST_KEPT {
            self.spaces.clear();
        }
        let space = Rc::new(AddressSpace::read(pid, &self.cache)?);
        self.spaces.insert(pid, space.clone());
        Ok(space)
    }

    /// Waits for the tool that the program runs beneath, and lets every further call go on.
    pub fn finish(&mut self) -> Result<ExitStatus> {
        loop {
            match self.next_event(Duration::from_secs(1))? {
                Event::Call(call) => call.resume(u64::MAX),
                Event::Ended(_) => return self.launched.wait(),
                Event::Quiet | Event::Told(_) => {}
            }
        }
    }
}
