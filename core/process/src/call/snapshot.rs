//! A process parked at the entry of a call, from which mutated calls start.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;

use retake_agent::protocol::{
    *, {self},
};
use retake_log::{CallId, Edit, FORMAT_VERSION, Log, Start, Until};
use retake_program::code::Constants;
use zerocopy::IntoBytes;

use crate::apply::Arguments;
use crate::call::{Job, faults, instrument};
use crate::intercept::{PausedCall, Target};
use crate::launch::{Purpose, Setting, hook};
use crate::remote::areas::{SOCKET_DESCRIPTOR, setup_field};
use crate::remote::{AddressSpace, Adopted, Link, Memory, Modules, patch};
use crate::{Error, Result, confine};

pub struct Snapshot {
    pub id: CallId,
    pub target: Target,
    pub space: AddressSpace,
    pub facts: Arc<Facts>,
    pub link: Link,
    pub(crate) _process: Option<Adopted>,
    pub(crate) shared: Rc<Job>,
}

/// What all copies of a snapshot have in common.
pub struct Facts {
    /// Whether the program had other threads. They do not run during mutated calls.
    pub had_threads: bool,
    /// Whether the function's module counts its blocks, as `retake cc` builds do.
    pub counts_blocks: bool,
    pub is_public: bool,
    /// How to start the program on its own, if a runner has started it.
    pub direct: Option<Start>,
    /// From code that has no comparison callbacks.
    pub constants: Constants,
    pub(crate) return_address: u64,
    pub(crate) arguments: Arguments,
    pub(crate) exits: Vec<(u64, faults::ExitName)>,
}

impl std::ops::Deref for Snapshot {
    type Target = Facts;
    fn deref(&self) -> &Facts {
        &self.facts
    }
}

impl PausedCall {
    /// Parks a copy of the process, with its output discarded. The original can then go on.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let null = File::options().write(true).open("/dev/null")?;
        self.copy(Some([null.as_fd(), null.as_fd()]))
    }

    pub(crate) fn copy(&self, output: Option<[BorrowedFd; 2]>) -> Result<Snapshot> {
        let link = self.link.copy(&self.shared.copies)?;
        let process = Adopted(link.pid);
        link.syscall("tie it to retake", libc::SYS_prctl, &[libc::PR_SET_PDEATHSIG as u64, libc::SIGKILL as u64])?;
        self.park(link, Some(process), output)
    }

    /// Parks the process itself, for a tool that is watching it.
    pub(crate) fn take_over(self) -> Result<Snapshot> {
        self.park(self.link.try_clone()?, None, None)
    }

    fn park(&self, link: Link, process: Option<Adopted>, output: Option<[BorrowedFd; 2]>) -> Result<Snapshot> {
        let shared = self.shared.clone();
        let had_threads = std::fs::read_dir(format!("/proc/{}/task", self.link.pid))?.count() > 1;
        let space = AddressSpace::read(link.pid, &shared.modules)?;
        let types = &self.target.debug_info().types;
        let function = self.target.function();
        let arguments = Arguments::gather(types, function, &self.registers, link.memory())?;
        let setting = &shared.setting;
        shared.assume_functions(&space, function.name == "main");
        map_areas(&link, &shared)?;
        confine::privatize(&link, &space, &shared, output)?;
        grow_stack(&link, &space)?;
        for loaded in &space.modules {
            let hooks = self
                .hooks
                .iter()
                .filter(|hook| Rc::ptr_eq(&loaded.module, &hook.loaded.module) && loaded.bias == hook.loaded.bias);
            patch::unhook(&link, loaded, hooks.map(Target::entry))?;
        }
        let is_static = !space.modules[0].module.is_dynamic;
        let malloc =
            if is_static { 0 } else { find_in_allocator(&space, "malloc").ok_or(Error::MissingSymbol("malloc"))? };
        if !is_static {
            warm_up(&link, &space, malloc)?;
            instrument::catch_endings(&link, &space)?;
        }
        if matches!(shared.purpose, Purpose::Fuzz | Purpose::Replay | Purpose::Cover) {
            instrument::count_blocks(&link, &space)?;
        }
        if shared.purpose == Purpose::Fuzz {
            instrument::log_comparisons(&link, &space)?;
        }
        // Whatever leaves code writable for breakpoints comes after whatever patches it.
        let exits = if setting.has_faults() { faults::install(&link, &space, setting)? } else { Vec::new() };
        let constants = instrument::set_breakpoints(&link, &space, &shared, &self.target, &exits)?;
        self.describe_call(&link, &space, &arguments, malloc)?;
        link.call(space.agent_symbol("retake_prepare")?, &[])?;
        confine::restrict(&link, &space, &shared)?;
        let counts_blocks = self.target.loaded.module.hooks.is_some();
        let is_public = self.is_public;
        let direct = self.direct.clone();
        let facts = Facts {
            had_threads,
            counts_blocks,
            is_public,
            direct,
            constants,
            return_address: self.return_address,
            arguments,
            exits,
        };
        let space = AddressSpace::read(link.pid, &shared.modules)?;
        Ok(Snapshot {
            id: self.id.clone(),
            target: self.target.clone(),
            space,
            facts: Arc::new(facts),
            link,
            _process: process,
            shared,
        })
    }

    fn describe_call(&self, link: &Link, space: &AddressSpace, arguments: &Arguments, malloc: u64) -> Result<()> {
        let setting = &self.shared.setting;
        let program = &space.modules[0];
        let mut call = CallSetup {
            hook: if setting.hooks.contains_key(&self.id.function) {
                hook::connect(link, space, &self.id.function, self.target.entry())?
            } else {
                0
            },
            until_exit: (setting.until == Until::Exit).into(),
            edits_input: self.shared.input.is_some().into(),
            static_code: program
                .module
                .own_code()
                .map_or([0; 2], |code| [code.start, code.end].map(|end| end.wrapping_add(program.bias))),
            registers: self.registers,
            function: self.target.entry(),
            malloc,
            asan_description: space.symbols("__asan_get_report_description").next().unwrap_or(0),
            stack_bytes: arguments.stack_bytes,
            has_avx2: is_x86_feature_detected!("avx2").into(),
            move_count: arguments.moves.len() as u64,
            moves: Default::default(),
        };
        call.moves[..arguments.moves.len()].copy_from_slice(&arguments.moves);
        link.write(setup_field!(call), call.as_bytes())?;
        link.write_list(setup_field!(arguments), &arguments.block)
    }
}

impl Snapshot {
    pub fn memory(&self) -> Memory {
        self.link.memory()
    }

    /// Chooses the map of coverage in which its calls are counted, before any worker is made.
    pub fn use_map(&self, map: usize) -> Result<()> {
        self.link.write(setup_field!(map), (map as u64).as_bytes())
    }

    /// `addresses` are sorted.
    pub fn set_probes(&self, addresses: &[u64]) -> Result<()> {
        self.link.write_list(setup_field!(probes), &addresses[..addresses.len().min(MAX_PROBES)])
    }

    /// Every module that its thread has read.
    pub fn modules(&self) -> &Modules {
        &self.shared.modules
    }

    pub fn setting(&self) -> &Setting {
        &self.shared.setting
    }

    pub fn process_id(&self) -> u32 {
        self.link.pid.as_raw() as u32
    }

    pub fn log(&self, start: &Start, timeout_ms: u64, edits: Vec<Edit>) -> Log {
        Log {
            version: FORMAT_VERSION,
            start: start.clone(),
            call: self.id.clone(),
            signature: self.target.signature(),
            parameters: self.target.function().parameters.iter().map(|parameter| parameter.name.clone()).collect(),
            timeout_ms,
            until: self.shared.setting.until,
            internal: !self.is_public,
            hook: self.shared.setting.hooks.get(&self.id.function).cloned(),
            leak: Vec::new(),
            edits,
        }
    }
}

fn map(link: &Link, address: u64, size: u64, flags: i32, descriptor: u64) -> Result<()> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = flags | libc::MAP_NORESERVE;
    link.syscall(
        "map retake's memory",
        libc::SYS_mmap,
        &[address, size, protection as u64, flags as u64, descriptor, 0],
    )
    .map(drop)
}

fn map_areas(link: &Link, job: &Job) -> Result<()> {
    map(
        link,
        SHARED_ADDRESS,
        AREA_END - SHARED_ADDRESS,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE,
        u64::MAX,
    )?;
    link.request(command::PARK, &[SOCKET_DESCRIPTOR])?;
    map_arena(link, job)
}

pub(crate) fn map_arena(link: &Link, job: &Job) -> Result<()> {
    let descriptor = link.give_parked(job.arena.file.as_fd())?;
    map(link, SHARED_ADDRESS, size_of::<protocol::Shared>() as u64, libc::MAP_SHARED | libc::MAP_FIXED, descriptor)?;
    link.syscall("map retake's memory", libc::SYS_close, &[descriptor]).map(drop)
}

/// Pages that the stack grows into during a call would not be rewound, so it grows to its limit now.
fn grow_stack(link: &Link, space: &AddressSpace) -> Result<()> {
    const LARGEST: u64 = 64 << 20;
    let Some(stack) = space.mappings.iter().find(|mapping| mapping.name.as_os_str() == "[stack]") else {
        return Ok(());
    };
    let limit = confine::lower_limit(link, libc::RLIMIT_STACK, LARGEST.max(stack.size()))?;
    let lowest = stack.addresses.end - limit / PAGE * PAGE;
    if lowest < stack.addresses.start {
        // Any system call that writes there will do; it fails harmlessly if the kernel keeps a gap.
        _ = link.syscall("grow the stack", libc::SYS_getrandom, &[lowest, 1, 0]);
    }
    Ok(())
}

/// The `malloc` or the like that the program's own calls reach: ASan's or another replacement, else the C library's.
pub(crate) fn find_in_allocator(space: &AddressSpace, name: &'static str) -> Option<u64> {
    let libc = space.libc_symbol(name).ok()?;
    let is_loader =
        |address: u64| space.module_at(address).is_some_and(|loaded| loaded.symbol("_dl_debug_state").is_some());
    Some(space.symbols(name).find(|&address| address != libc && !is_loader(address)).unwrap_or(libc))
}

/// Does once what every call would otherwise have to do first.
fn warm_up(link: &Link, space: &AddressSpace, malloc: u64) -> Result<()> {
    let free = space.module_at(malloc).and_then(|loaded| loaded.symbol("free")).ok_or(Error::MissingSymbol("free"))?;
    if space.has_asan() {
        // One size from each of ASan's smallest classes. Every further class makes each fork slower.
        for size in (16..=64).step_by(16) {
            let block = link.call(malloc, &[size])?;
            link.call(free, &[block])?;
        }
    }
    // Unbuffered output needs no buffer, and a crash loses none of it. The program has its own copy of `stdout`
    // only if it names it.
    if let Some(stdout) = space.symbols("stdout").next().and_then(|address| link.memory().word(address)) {
        link.call(space.libc_symbol("setvbuf")?, &[stdout, 0, libc::_IONBF as u64, 0])?;
    }
    Ok(())
}
