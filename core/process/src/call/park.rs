//! Turns a process that waits at a call into a snapshot: it maps retake's memory, connects the agent, and confines it.

use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;
use std::sync::Arc;

use nix::sys::signal::Signal;
use procfs::process::Process;
use retake_agent::protocol::{self, *};
use retake_log::{Check, Entry, Until};
use retake_program::code::may_read_result;
use retake_program::{Encoding, HARNESS_ENTRY, Type};
use zerocopy::IntoBytes;

use super::snapshot::Facts;
use super::{Job, Snapshot, faults, instrument};
use crate::apply::Arguments;
use crate::confine::filter::Profile;
use crate::confine::{self, EditedFile, Inheritance, Streams, Twins, View};
use crate::intercept::{Hook, PausedCall};
use crate::launch::{Purpose, hook};
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Adopted, Link, patch};
use crate::{Error, Result};

/// Parks a copy of the process.
pub(super) fn copy(call: &PausedCall, job: &Rc<Job>, output: [BorrowedFd; 2]) -> Result<Snapshot> {
    const ACTION: &str = "tie it to retake";
    let link = call.link.copy(&job.host.copies)?;
    let process = Adopted(link.pid);
    link.syscall(ACTION, libc::SYS_prctl, &[libc::PR_SET_PDEATHSIG as u64, libc::SIGKILL as u64])?;
    // A test runner may kill the whole group of a test that has ended.
    link.syscall(ACTION, libc::SYS_setpgid, &[0, 0])?;
    park(call, job, link, Some(process), Some(output))
}

/// Parks the process itself, for a tool that is watching it.
pub(super) fn take_over(call: &PausedCall, job: &Rc<Job>) -> Result<Snapshot> {
    park(call, job, call.link.try_clone()?, None, None)
}

fn park(
    call: &PausedCall,
    job: &Rc<Job>,
    link: Link,
    process: Option<Adopted>,
    output: Option<[BorrowedFd; 2]>,
) -> Result<Snapshot> {
    let host = &job.host;
    let original = Process::new(call.link.pid.as_raw()).and_then(|process| process.stat());
    let had_threads = original.map_err(|_| call.link.gone())?.num_threads > 1;
    let space = AddressSpace::read(link.pid, &job.modules)?;
    let arguments = call.arguments()?;
    host.assume_functions(&space, call.entry.function() == Entry::MAIN);

    map_areas(&link, job)?;
    let mut inheritance = Inheritance::read(&link)?;
    inheritance.give_back_read_ahead(&link, &space)?;
    confine::privatize_mappings(&link, &space)?;
    grow_stack(&link, &space)?;
    let kept_hooks = keep_hooks(call, &link, &space)?;
    let is_static = !space.modules[0].module.is_dynamic;
    let malloc = if is_static { 0 } else { space.allocator_symbol("malloc")? };
    if !is_static {
        warm_up(&link, &space, malloc)?;
        instrument::catch_endings(&link, &space)?;
    }
    if matches!(host.purpose, Purpose::Fuzz | Purpose::Replay | Purpose::Cover) {
        instrument::count_blocks(&link, &space)?;
    }
    if host.purpose == Purpose::Fuzz {
        instrument::log_comparisons(&link, &space)?;
    }
    // Faults hook the same functions, and keep code writable.
    let is_plain_search = host.purpose == Purpose::Fuzz && !is_static && !host.setting.has_faults();
    if is_plain_search {
        instrument::divert_wrappers(&link, &space)?;
        instrument::allow_removing_calls(&link, &space)?;
    }
    let needs_own_heap = match host.purpose {
        Purpose::Fuzz => host.setting.checks.contains(&Check::Leaks),
        Purpose::Replay => host.setting.checks.iter().any(|&check| check != Check::Bounds),
        _ => false,
    };
    if is_plain_search || (needs_own_heap && !is_static) {
        instrument::divert_allocator(&link, &space)?;
    }
    instrument::prepare_reports(&link, &space)?;
    if host.setting.checks.contains(&Check::Bounds) {
        instrument::catch_bad_indices(&link, &space)?;
    }
    // Whatever leaves code writable for breakpoints comes after whatever patches it.
    let exits = if host.setting.has_faults() { faults::install(&link, &space, &host.setting)? } else { Vec::new() };
    let constants = instrument::set_breakpoints(&link, &space, job, &call.target, &exits, &kept_hooks)?;
    describe_call(call, &link, &space, &arguments, malloc)?;
    keep_handlers(&link, &space)?;
    link.call(space.agent_symbol("retake_prepare")?, &[])?;

    let facts = Facts {
        entry: call.entry.clone(),
        program: call.program.clone(),
        sides: call.sides.clone(),
        callees: call.callees.clone(),
        had_threads,
        counts_blocks: call.target.loaded.module.counts_blocks(),
        is_public: call.is_public,
        constants,
        return_address: call.return_address,
        arguments,
        exits,
        inheritance,
    };
    let mut snapshot = Snapshot {
        target: call.target.clone(),
        space,
        facts: Arc::new(facts),
        link,
        views: Vec::new(),
        pinned: Vec::new(),
        streams: Vec::new(),
        edited_files: Vec::new(),
        _process: process,
        job: job.clone(),
    };
    snapshot.make_editable(host.setting.streams.clone(), output)?;
    if !is_static {
        stop_buffering(&snapshot.link, &snapshot.space)?;
    }
    let profile = if matches!(host.purpose, Purpose::Under(_)) { Profile::Watched } else { Profile::Forked };
    confine::restrict(&snapshot.link, &snapshot.space, &host.scratch(), profile)?;
    snapshot.space = AddressSpace::read(snapshot.link.pid, &job.modules)?;
    Ok(snapshot)
}

/// Takes out the hooks that edited runs have no use for. Returns the entries of the others, sorted.
fn keep_hooks(call: &PausedCall, link: &Link, space: &AddressSpace) -> Result<Vec<u64>> {
    let setting = &call.host.setting;
    let is_kept = |hook: &Hook| {
        hook.hooked.as_ref().is_some_and(|hooked| setting.keeps_hooks || setting.hooked.contains(&hooked.callee.name))
    };
    let mut kept = Vec::new();
    for loaded in &space.modules {
        let is_in_it = |hook: &&Hook| {
            Rc::ptr_eq(&loaded.module, &hook.target.loaded.module) && loaded.addresses == hook.target.loaded.addresses
        };
        let (stay, go): (Vec<_>, Vec<_>) = call.hooks.iter().filter(is_in_it).partition(|hook| is_kept(hook));
        patch::unhook(link, loaded, go.iter().map(|hook| hook.target.entry()))?;
        kept.extend(stay.iter().map(|hook| hook.target.entry()));
    }
    kept.sort_unstable();
    link.write_list(setup_field!(callees), &call.callees.0.iter().map(|hooked| hooked.raw).collect::<Vec<_>>())?;
    Ok(kept)
}

pub(super) fn privatize_files(
    link: &Link,
    job: &Job,
    inheritance: &Inheritance,
    output: Option<[BorrowedFd; 2]>,
    edited: &[EditedFile],
) -> Result<Twins> {
    let input: &[u64] = match (&job.host.input, job.host.reads_file) {
        (None, _) => &[],
        (Some(_), true) => &[INPUT_DESCRIPTOR],
        (Some(_), false) => &[INPUT_DESCRIPTOR, 0],
    };
    let mut twins = confine::privatize_files(link, inheritance, Streams { output, input, edited }, job.scratch())?;
    let input_file = job.host.input.as_ref().and_then(|path| path.canonicalize().ok());
    twins.views.extend(input_file.map(|path| View::of_descriptor(path, INPUT_DESCRIPTOR, false)));
    Ok(twins)
}

/// Whether the result is a number or a pointer that its caller reads. Any other is a copy that nothing uses.
fn has_useful_result(paused: &PausedCall, link: &Link, space: &AddressSpace) -> bool {
    let site = link.memory().word(paused.registers.general[Registers::RSP]).unwrap_or(0);
    matches!(
        paused.target.debug_info().types.plain(paused.target.function().result),
        Type::Pointer(_)
            | Type::Enum { .. }
            | Type::Base { encoding: Encoding::Signed | Encoding::Unsigned | Encoding::Bool, .. }
    ) && space.module_at(site).is_none_or(|loaded| may_read_result(&loaded.module, loaded.file_address(site)))
}

fn describe_call(
    paused: &PausedCall,
    link: &Link,
    space: &AddressSpace,
    arguments: &Arguments,
    malloc: u64,
) -> Result<()> {
    let setting = &paused.host.setting;
    let program = &space.modules[0];
    let (name, function) = (paused.entry.function(), paused.target.entry());
    let symbol = |name: &str| space.symbols(name).next().unwrap_or(0);
    let mut call = CallSetup {
        hook: if setting.hooks.contains_key(name) { hook::connect(link, space, name, function)? } else { 0 },
        until_exit: (setting.until == Until::Exit).into(),
        edits_input: paused.host.input.is_some().into(),
        static_code: program
            .module
            .own_code()
            .map(|code| program.placed_range(&code))
            .map_or([0; 2], |code| [code.start, code.end]),
        registers: paused.registers,
        function,
        malloc,
        operator_new: operator_new(space).unwrap_or(malloc),
        is_whole_program: (name == Entry::MAIN).into(),
        memset: space.symbols("__interceptor_memset").next().unwrap_or(symbol("memset")),
        own_hook: paused.callees.at(function).map_or(0, |hooked| hooked.raw.hook.into()),
        asan: AsanFunctions {
            locate: symbol("__asan_locate_address"),
            uses_fake_stack: symbol("__asan_option_detect_stack_use_after_return"),
            description: symbol("__asan_get_report_description"),
            address: symbol("__asan_get_report_address"),
            is_write: symbol("__asan_get_report_access_type"),
            access_size: symbol("__asan_get_report_access_size"),
            allocation_stack: symbol("__asan_get_alloc_stack"),
            free_stack: symbol("__asan_get_free_stack"),
        },
        rseq_offset: link.memory().value(symbol("__rseq_offset")).unwrap_or(RSEQ_IN_THREAD_BLOCK),
        stack_bytes: arguments.stack_bytes,
        free_stack_bytes: free_stack_bytes(space, paused.registers.general[Registers::RSP]),
        returns_number: has_useful_result(paused, link, space).into(),
        may_reject: (name == HARNESS_ENTRY).into(),
        has_avx2: is_x86_feature_detected!("avx2").into(),
        move_count: arguments.moves.len() as u64,
        moves: Default::default(),
    };
    call.moves[..arguments.moves.len()].copy_from_slice(&arguments.moves);
    link.write(setup_field!(call), call.as_bytes())?;
    link.write_list(setup_field!(arguments), &arguments.block)
}

/// The program's own, or else ASan's, or else that of the C++ library.
fn operator_new(space: &AddressSpace) -> Option<u64> {
    const NAME: &str = "_Znwm";
    let asans = || space.modules.iter().find(|loaded| loaded.symbol("__asan_init").is_some())?.symbol(NAME);
    space.modules[0].symbol(NAME).or_else(asans).or_else(|| space.symbols(NAME).next())
}

/// Only below the main stack is there surely nothing else. Each page that is filled slows the next runs.
fn free_stack_bytes(space: &AddressSpace, stack_pointer: u64) -> u64 {
    const FILLED: u64 = 16 << 10;
    if space.mapping_at(stack_pointer).is_some_and(|mapping| mapping.name.as_os_str() == "[stack]") {
        FILLED
    } else {
        0
    }
}

/// Where glibc 2.35 to 2.40 keep the area, for a stripped static program that does not say.
const RSEQ_IN_THREAD_BLOCK: i64 = 2336;

/// Tells the agent of the program's own handlers of faults. A sanitizer's would only write the report.
fn keep_handlers(link: &Link, space: &AddressSpace) -> Result<()> {
    use Signal::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    for signal in [SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV] {
        let slot = setup_field!(handlers) + signal as u64 * size_of::<SignalAction>() as u64;
        link.syscall("read a signal's handler", libc::SYS_rt_sigaction, &[signal as u64, 0, slot, 8])?;
        let handler: u64 = link.value(slot)?;
        if space.module_at(handler).is_none_or(|loaded| loaded.is_runtime_code(handler)) {
            link.write(slot, SignalAction::default().as_bytes())?;
        }
    }
    Ok(())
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
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE;
    map(link, SHARED_ADDRESS, AREA_END - SHARED_ADDRESS, flags, u64::MAX)?;
    allow_descriptors(link)?;
    link.request(command::PARK, &[SOCKET_DESCRIPTOR])?;
    map_arena(link, job)
}

/// retake's descriptors lie just below the usual limit, which the program may have lowered.
fn allow_descriptors(link: &Link) -> Result<()> {
    const ACTION: &str = "raise the limit on open files";
    const NEEDED: u64 = 1024;
    let arguments = [libc::RLIMIT_NOFILE.into(), setup_field!(scratch)];
    link.syscall(ACTION, libc::SYS_getrlimit, &arguments)?;
    let [soft, hard]: [u64; 2] = link.value(arguments[1])?;
    if hard < NEEDED {
        return Err(Error::TooFewDescriptors { allowed: hard, needed: NEEDED });
    }
    link.write(arguments[1], soft.max(NEEDED).as_bytes())?;
    link.syscall(ACTION, libc::SYS_setrlimit, &arguments).map(drop)
}

pub(super) fn map_arena(link: &Link, job: &Job) -> Result<()> {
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

/// Does once what every call would otherwise have to do first.
fn warm_up(link: &Link, space: &AddressSpace, malloc: u64) -> Result<()> {
    let free = space.module_at(malloc).and_then(|loaded| loaded.symbol("free"));
    // A program may wrap only the functions that allocate.
    let free = free.map_or_else(|| space.allocator_symbol("free"), Ok)?;
    if space.has_asan() {
        // One size from each of ASan's smallest classes. Every further class makes each fork slower.
        for size in (16..=64).step_by(16) {
            let block = link.call(malloc, &[size])?;
            link.call(free, &[block])?;
        }
        // Newer runtimes keep locals on a stack of their own, whose megabytes they map at its first use.
        let is_on = |option: u64| link.memory().value::<u32>(option).is_some_and(|value| value != 0);
        if space.symbols("__asan_option_detect_stack_use_after_return").any(is_on)
            && let Some(take_frame) = space.symbols("__asan_stack_malloc_0").next()
        {
            link.call(take_frame, &[32])?;
        }
    }
    Ok(())
}

/// This flushes what the program has buffered, so it must wait until the process has files of its own.
fn stop_buffering(link: &Link, space: &AddressSpace) -> Result<()> {
    // Unbuffered output needs no buffer, and a crash loses none of it. The program has its own copy of `stdout`
    // only if it names it.
    if let Some(stdout) = space.symbols("stdout").next().and_then(|address| link.memory().word(address)) {
        link.call(space.libc_symbol("setvbuf")?, &[stdout, 0, libc::_IONBF as u64, 0])?;
    }
    Ok(())
}
