//! A running program, with every process that it starts, and the calls that they make of the chosen functions.

pub(crate) mod missing;

use std::collections::HashMap;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::unistd::Pid;
use retake_agent::protocol::*;
use retake_log::CallId;
use retake_program::{Module, Obstacle};

use crate::group::Group;
use crate::launch::Launched;
use crate::link::{Link, Listener};
use crate::memory::Plain;
use crate::{AddressSpace, Arena, Error, Input, Launch, Loaded, Modules, Purpose, Result, Target, patch};

/// What the snapshots of one run share. They may outlive the program.
pub(crate) struct Shared {
    pub arena: Arena,
    pub copies: Listener,
    pub modules: Modules,
    pub purpose: Purpose,
    pub group: Group,
}

pub struct Run {
    launched: Launched,
    events: Listener,
    functions: Vec<String>,
    /// A hook's id is its index here, plus one.
    hooks: Vec<Target>,
    spaces: HashMap<Pid, Rc<AddressSpace>>,
    roots: u32,
    /// For explaining why a function was not found.
    seen_modules: Vec<Rc<Module>>,
    obstacles: HashMap<String, Obstacle>,
    /// Beneath a tool the program inherits the terminal, so its recorded input is put in place from inside.
    input_to_give: Option<std::path::PathBuf>,
    pub(crate) shared: Rc<Shared>,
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
    pub(crate) hooks: Vec<Target>,
    pub(crate) shared: Rc<Shared>,
}

impl PausedCall {
    /// Lets the real call go on. Its call site reports again when its count reaches `next_report`.
    pub fn resume(self, next_report: u64) {
        // A process that has died meanwhile needs no answer.
        _ = self.link.send(command::RESUME, &[next_report]);
    }
}

impl Run {
    pub fn start(launch: &Launch, functions: &[String], modules: &Modules) -> Result<Self> {
        let group = Group::new()?;
        let name = format!("{:0>7}-{}", std::process::id(), group.folder().file_name().unwrap_or_default().display());
        let events = Listener::bind(name.as_bytes(), group.id())?;
        let copies = Listener::bind(&[name.as_bytes(), &[COPY_SUFFIX]].concat(), group.id())?;
        let mut input_to_give = None;
        if let (Purpose::Under(_), Input::Recorded(bytes)) = (&launch.purpose, &launch.input) {
            std::fs::write(input_to_give.insert(group.folder().join("stdin")), bytes)?;
        }
        let launched = launch.spawn(&group, &name, modules)?;
        let shared =
            Shared { arena: Arena::new()?, copies, modules: modules.clone(), purpose: launch.purpose.clone(), group };
        Ok(Self {
            launched,
            events,
            functions: functions.to_vec(),
            hooks: Vec::new(),
            spaces: HashMap::new(),
            roots: 0,
            seen_modules: Vec::new(),
            obstacles: HashMap::new(),
            input_to_give,
            shared: Rc::new(shared),
        })
    }

    pub fn arena(&self) -> &Arena {
        &self.shared.arena
    }

    /// The standard input that the program has read so far.
    pub fn input(&self) -> Result<Vec<u8>> {
        self.launched.input.consumed()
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
                    Ok(None) | Err(Error::Gone) => {}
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
        let (function, caller) = (target.function().name.clone(), space.caller_name(return_address));
        let sites = link.memory().read(space.agent_symbol("retake_sites")?, MAX_CALL_SITES * size_of::<CallSite>());
        let other_sites = sites.chunks(size_of::<CallSite>()).filter_map(CallSite::from_bytes).filter(|site| {
            (site.hook, site.return_address) != (hook, return_address)
                && self
                    .hooks
                    .get((site.hook as usize).wrapping_sub(1))
                    .is_some_and(|other| other.function().name == function)
                && space.caller_name(site.return_address) == caller
        });
        let ordinal = site_count + other_sites.map(|site| site.count).sum::<u64>();
        let lineage: Lineage = link.memory().value(space.agent_symbol("retake_lineage")?).ok_or(Error::Gone)?;
        let process =
            [lineage.root].into_iter().chain(lineage.steps.into_iter().take(lineage.depth as usize)).collect();
        Ok(Some(Box::new(PausedCall {
            id: CallId { function, caller, ordinal, process },
            registers: link.memory().value(registers).ok_or(Error::Gone)?,
            hooks: self.hooks.clone(),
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

    fn install_hooks(&mut self, link: &Link, at_start: bool) -> Result<()> {
        let space = AddressSpace::read(link.pid, &self.shared.modules)?;
        let mut found = Vec::new();
        for loaded in space.modules.iter().filter(|loaded| !loaded.is_agent) {
            if !self.seen_modules.iter().any(|seen| Rc::ptr_eq(seen, &loaded.module)) {
                self.seen_modules.push(loaded.module.clone());
            }
            let mut entries = Vec::new();
            for target in self.targets_in(loaded) {
                found.push(target.function().name.clone());
                if !patch::is_hooked(link, loaded, target.entry()) {
                    entries.push((target.entry(), self.hook_id(target)));
                }
            }
            patch::hook(link, &space, loaded, &entries)?;
        }
        let lineage = space.agent_symbol("retake_lineage")?;
        if !found.is_empty() && link.memory().value::<Lineage>(lineage).is_some_and(|lineage| lineage.root == 0) {
            self.roots += 1;
            link.write(lineage, &self.roots.to_le_bytes())?;
            if let Some(path) = &self.input_to_give {
                redirect_input(link, path)?;
            }
        }
        // The loader calls this empty function whenever libraries come or go.
        if at_start
            && self.functions.iter().any(|function| !found.contains(function))
            && let Some((loader, entry)) =
                space.modules.iter().find_map(|loaded| Some((loaded, loaded.symbol("_dl_debug_state")?)))
        {
            patch::hook(link, &space, loader, &[(entry, LOADER_HOOK)])?;
        }
        Ok(())
    }

    fn targets_in(&mut self, loaded: &Loaded) -> Vec<Target> {
        let module = &loaded.module;
        let is_named = self.functions.iter().any(|function| module.symbol(function).is_some());
        let Some(debug) = is_named.then(|| module.user_debug_info()).flatten() else { return Vec::new() };
        let mut targets = Vec::new();
        for (index, function) in debug.functions.iter().enumerate().filter(|(_, f)| self.functions.contains(&f.name)) {
            match function.obstacle(module, debug) {
                None => targets.push(Target { loaded: loaded.clone(), index }),
                Some(obstacle) => _ = self.obstacles.insert(function.name.clone(), obstacle),
            }
        }
        targets
    }

    fn hook_id(&mut self, target: Target) -> u64 {
        let same =
            |other: &Target| other.entry() == target.entry() && Rc::ptr_eq(&other.loaded.module, &target.loaded.module);
        let index = self.hooks.iter().position(same).unwrap_or(self.hooks.len());
        if index == self.hooks.len() {
            self.hooks.push(target);
        }
        index as u64 + 1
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

fn redirect_input(link: &Link, path: &std::path::Path) -> Result<()> {
    const ACTION: &str = "open the recorded input";
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    let text = link.syscall(ACTION, libc::SYS_mmap, &[0, 2 * PAGE, protection as u64, flags as u64, u64::MAX, 0])?;
    link.write(text, path.as_os_str().as_encoded_bytes())?;
    let file = link.syscall(ACTION, libc::SYS_open, &[text, libc::O_RDONLY as u64])?;
    link.syscall(ACTION, libc::SYS_dup2, &[file, 0])?;
    link.syscall(ACTION, libc::SYS_close, &[file])?;
    link.syscall(ACTION, libc::SYS_munmap, &[text, 2 * PAGE]).map(drop)
}
