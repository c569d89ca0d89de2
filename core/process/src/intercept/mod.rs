//! A running program, with every process that it starts, and the calls that they make of the chosen functions.

mod install;
pub(crate) mod missing;
mod selection;
mod target;

use std::collections::HashMap;
use std::process::ExitStatus;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use retake_agent::protocol::*;
use retake_log::{CallId, Start};
use retake_program::{Function, Module, Obstacle};
pub use selection::Selection;
pub use target::Target;
use zerocopy::FromBytes;

use crate::call::{Arena, Common, Job};
use crate::launch::{Group, Input, Launch, Launched, Purpose};
use crate::remote::{AddressSpace, Link, Listener, Modules};
use crate::{Error, Result};

pub struct Run {
    launched: Launched,
    events: Listener,
    selection: Selection,
    start: Start,
    /// A hook's id is its index here, plus one.
    hooks: Rc<Vec<Target>>,
    /// By the identity of the module, and the entry.
    hook_ids: HashMap<(usize, u64), u64>,
    spaces: HashMap<Pid, Rc<AddressSpace>>,
    roots: Vec<install::Root>,
    /// For explaining why a function was not found.
    seen_modules: Vec<Rc<Module>>,
    obstacles: HashMap<String, Obstacle>,
    /// Beneath a tool the program inherits the terminal, so its recorded input is put in place from inside.
    input_to_give: Option<std::path::PathBuf>,
    /// When one of its processes was last answered.
    pub last_heard: Instant,
    pub shared: Rc<Job>,
}

pub enum Event {
    Call(Box<PausedCall>),
    Ended(ExitStatus),
    /// Nothing happened in the time given.
    Quiet,
}

/// A thread that waits at the entry of a function.
pub struct PausedCall {
    pub id: CallId,
    pub target: Target,
    pub return_address: u64,
    /// How many calls this call site has made, this one included.
    pub site_count: u64,
    pub(crate) link: Link,
    pub(crate) registers: Registers,
    pub(crate) hooks: Rc<Vec<Target>>,
    pub(crate) direct: Option<Start>,
    /// Whether code outside the library has called one of its external functions.
    pub is_public: bool,
    pub(crate) shared: Rc<Job>,
}

/// A library and its test are often one program, so the test is known by its `main`, or by its file's name.
fn is_public(target: &Target, space: &AddressSpace, return_address: u64) -> bool {
    let is_test =
        |function: &Function| function.file.as_deref().is_some_and(|file| file.to_lowercase().contains("test"));
    let Some(loaded) = space.module_at(return_address) else { return false };
    let is_outside = |caller: &Function| {
        let is_driver = loaded
            .symbol("main")
            .and_then(|main| loaded.function_at(main))
            .is_some_and(|main| (main.unit, &main.file) == (caller.unit, &caller.file));
        is_driver || is_test(caller)
    };
    // A test and its framework are no part of what is tested, unless they are all that there is.
    let has_library = || {
        space
            .described()
            .flat_map(|(_, debug)| &debug.functions)
            .any(|other| other.external && other.file.is_some() && !is_test(other))
    };
    let is_beside_main = target
        .loaded
        .symbol("main")
        .and_then(|main| target.loaded.function_at(main))
        .is_some_and(|main| main.file == target.function().file);
    let is_self_test = is_beside_main && target.function().name.starts_with("test_");
    let is_helper = is_self_test || (is_test(target.function()) && (!is_beside_main || has_library()));
    let is_callback = is_beside_main && loaded.addresses != target.loaded.addresses;
    target.function().external
        && !is_helper
        && !is_callback
        && ((loaded.addresses != target.loaded.addresses && !loaded.module.is_runtime())
            || loaded.function_at(return_address - 1).is_some_and(is_outside))
}

impl PausedCall {
    /// Ends the process, for when only edited runs are wanted.
    pub fn abandon(self) {
        _ = nix::sys::signal::kill(self.link.pid, nix::sys::signal::SIGKILL);
    }

    /// Whether it is made by the program that the user named, and not by one that this has started.
    pub fn is_in_launched(&self) -> bool {
        self.direct.is_none()
    }

    /// Lets the real call go on. Its call site reports again when its count reaches `next_report`.
    pub fn resume(self, next_report: u64) {
        // A process that has died meanwhile needs no answer.
        _ = self.link.send(command::RESUME, &[next_report]);
    }
}

impl Run {
    pub fn start(launch: &Launch, selection: &Selection, modules: &Modules) -> Result<Self> {
        let group = Group::new()?;
        let name = format!("{:0>7}-{}", std::process::id(), group.folder().file_name().unwrap_or_default().display());
        let events = Listener::bind(name.as_bytes(), group.id())?;
        let copies = Listener::bind(&[name.as_bytes(), &[COPY_SUFFIX]].concat(), group.id())?;
        let mut input_to_give = None;
        if let (Purpose::Under(_), Input::Recorded(bytes)) = (&launch.purpose, &launch.input) {
            std::fs::write(input_to_give.insert(group.folder().join("stdin")), bytes)?;
        }
        let launched = launch.spawn(&group, &name, modules)?;
        let common = Common {
            copies: Arc::new(Mutex::new(copies)),
            purpose: launch.purpose.clone(),
            setting: launch.setting.clone(),
            folder: group.folder().into(),
            input: launch.input_path(&group),
            reads_file: launch.reads_file(),
        };
        let shared = Job::owning(common, 0, modules.clone(), Some(group))?;
        Ok(Self {
            launched,
            events,
            selection: selection.clone(),
            start: launch.start.clone(),
            hooks: Rc::default(),
            hook_ids: HashMap::new(),
            spaces: HashMap::new(),
            roots: Vec::new(),
            seen_modules: Vec::new(),
            obstacles: HashMap::new(),
            input_to_give,
            last_heard: Instant::now(),
            shared,
        })
    }

    /// Every module that some process has loaded.
    pub fn modules(&self) -> &[Rc<Module>] {
        &self.seen_modules
    }

    pub fn arena(&self) -> &Arena {
        &self.shared.arena
    }

    /// The standard input that the program or an edited call has read so far.
    pub fn input(&self) -> Result<Vec<u8>> {
        self.launched.input.consumed(self.arena().furthest_read())
    }

    /// The end of what the program has written to standard output and to standard error.
    pub fn output(&self) -> [Vec<u8>; 2] {
        self.launched.output.as_ref().map(|tails| tails.each_ref().map(|tail| tail.contents())).unwrap_or_default()
    }

    pub fn next_event(&mut self, timeout: Duration) -> Result<Event> {
        /// How soon the end of the program is noticed.
        const SLICE: Duration = Duration::from_millis(2);
        let deadline = Instant::now() + timeout;
        loop {
            let ending = self.launched.ending()?;
            let wait = if ending.is_some() { Duration::ZERO } else { SLICE.min(timeout) };
            match (self.events.accept(wait)?, ending) {
                (Some((link, message)), _) => match self.handle(link, &message) {
                    Ok(Some(call)) => return Ok(Event::Call(call)),
                    // A process of the program's may be killed at any moment.
                    Ok(None) | Err(Error::Gone) => self.last_heard = Instant::now(),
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
        let target = self.hooks.get((hook as usize).wrapping_sub(1)).ok_or(Error::Gone)?.clone();
        let space = self.space_with(link.pid, return_address)?;
        let function = target.function().name.clone();
        let caller = if target.function().name == "main" { "_start".into() } else { space.caller_name(return_address) };
        let sites = link.memory().read(space.agent_symbol("retake_sites")?, MAX_CALL_SITES * size_of::<CallSite>());
        let other_sites = sites
            .chunks(size_of::<CallSite>())
            .filter_map(|bytes| CallSite::read_from_bytes(bytes).ok())
            .filter(|site| {
                site.hook != 0
                    && (site.hook, site.return_address) != (hook, return_address)
                    && self
                        .hooks
                        .get((site.hook as usize).wrapping_sub(1))
                        .is_some_and(|other| other.function().name == function)
                    && space.caller_name(site.return_address) == caller
            });
        let ordinal = site_count + other_sites.map(|site| site.count).sum::<u64>();
        let lineage: Lineage = link.memory().value(space.agent_symbol("retake_lineage")?).ok_or(Error::Gone)?;
        let roots = self.roots.get(..lineage.root as usize).ok_or(Error::Gone)?;
        let root = roots.iter().filter(|root| root.functions.contains(&function)).count() as u32;
        let process = [root].into_iter().chain(lineage.steps.into_iter().take(lineage.depth as usize)).collect();
        Ok(Some(Box::new(PausedCall {
            id: CallId { function, caller, ordinal, process },
            registers: link.memory().value(registers).ok_or(Error::Gone)?,
            hooks: self.hooks.clone(),
            direct: roots.last().and_then(|root| root.direct.clone()),
            is_public: self.selection.is_named(&target.function().name) || is_public(&target, &space, return_address),
            shared: self.shared.clone(),
            target,
            return_address,
            site_count,
            link,
        })))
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
        let space = Rc::new(AddressSpace::read(pid, &self.shared.modules)?);
        self.spaces.insert(pid, space.clone());
        Ok(space)
    }

    /// Waits for the tool that the program runs beneath, and lets every further call go on.
    pub fn finish(&mut self) -> Result<ExitStatus> {
        loop {
            match self.next_event(Duration::from_secs(1))? {
                Event::Call(call) => call.resume(u64::MAX),
                Event::Ended(_) => return self.launched.wait(),
                Event::Quiet => {}
            }
        }
    }
}
