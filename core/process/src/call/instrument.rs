//! Connects a snapshot's code to the agent: how calls end, what they cover, and what they compare.

use std::mem::offset_of;

use retake_agent::protocol::*;
use retake_program::FileAddr;
use retake_program::Module;
use retake_program::code::{Constants, JUMP_BYTES};
use zerocopy::IntoBytes;

use crate::Result;
use crate::apply::parameter_type;
use crate::call::Job;
use crate::call::faults::ExitName;
use crate::intercept::Target;
use crate::launch::Purpose;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Link, Loaded, patch};

/// Replaces every definition of `name`. Each is a function of a runtime that is padded to 16 bytes at least.
fn replace(link: &Link, space: &AddressSpace, name: &str, agent_function: &'static str) -> Result<()> {
    let jump = patch::far_jump(space.agent_symbol(agent_function)?);
    space.symbols(name).try_for_each(|address| patch::write_code(link, address, &jump))
}

pub fn catch_endings(link: &Link, space: &AddressSpace) -> Result<()> {
    replace(link, space, "__asan_on_error", "retake_asan_error")?;
    replace(link, space, "__ubsan_on_report", "retake_ubsan_error")?;
    for set_callback in space.symbols("__sanitizer_set_death_callback") {
        link.call(set_callback, &[space.agent_symbol("retake_sanitizer_dies")?])?;
    }
    let exit = space.libc_symbol("exit")?;
    patch::write_code(link, exit, &patch::far_jump(space.agent_symbol("retake_exit")?))?;
    // `_longjmp` and `siglongjmp` are other names of the first.
    let jumps = ["longjmp", "__longjmp_chk"].into_iter().filter_map(|name| space.libc_symbol(name).ok());
    let entries: Vec<_> = jumps.map(|entry| (entry, LONGJMP_HOOK)).collect();
    space.module_at(exit).map_or(Ok(()), |libc| patch::hook(link, space, libc, &entries))
}

/// A newer ASan lists the modules before it reports an error, which takes more memory than most calls may map, and a
/// millisecond. So it does that now, once for all calls.
pub fn prepare_reports(link: &Link, space: &AddressSpace) -> Result<()> {
    let is_newer = space.symbols("___interceptor_malloc").next().is_some();
    let look_up = space.symbols("__sanitizer_get_module_and_offset_for_pc").next().filter(|_| is_newer);
    // No module has the address 0, so it writes no result.
    look_up.map_or(Ok(()), |look_up| link.call(look_up, &[0; 4]).map(drop))
}

pub fn catch_bad_indices(link: &Link, space: &AddressSpace) -> Result<()> {
    replace(link, space, "__retake_out_of_bounds", "retake_out_of_bounds")
}

/// Lets the agent allocate in ASan's place, if every block of the program's comes from ASan.
pub fn divert_allocator(link: &Link, space: &AddressSpace) -> Result<()> {
    /// In the order of `Allocator`.
    const FUNCTIONS: [(&str, &str); 6] = [
        ("malloc", "retake_malloc"),
        ("calloc", "retake_calloc"),
        ("realloc", "retake_realloc"),
        ("strdup", "retake_strdup"),
        ("malloc_usable_size", "retake_malloc_usable_size"),
        ("free", "retake_free"),
    ];
    /// Those that follow there.
    const OPERATORS: [(&str, &str); 6] = [
        ("_Znwm", "retake_new"),
        ("_Znam", "retake_new_array"),
        ("_ZdlPv", "retake_delete"),
        ("_ZdaPv", "retake_delete_array"),
        ("_ZdlPvm", "retake_delete_sized"),
        ("_ZdaPvm", "retake_delete_array_sized"),
    ];
    let malloc = space.allocator_symbol("malloc")?;
    let Some(asan) = space.module_at(malloc).filter(|loaded| loaded.is_runtime_code(malloc) && space.has_asan()) else {
        return Ok(());
    };
    let mut entries = Vec::new();
    for (name, own) in FUNCTIONS {
        // Newer runtimes have the first name for the function itself.
        let entry =
            ["___interceptor_", "__interceptor_"].iter().find_map(|start| asan.symbol(&format!("{start}{name}")));
        let Some(entry) = entry.filter(|&entry| !patch::is_hooked(link, asan, entry)) else { return Ok(()) };
        entries.push([entry, space.agent_symbol(own)?]);
    }
    let operator = |(name, own): (&str, &'static str)| {
        let entry = asan.symbol(name).filter(|&entry| !patch::is_hooked(link, asan, entry))?;
        // The program may have replaced it.
        let is_asans = asan.function_at(entry).is_none() || asan.is_runtime_code(entry);
        is_asans.then_some([entry, space.agent_symbol(own).ok()?])
    };
    entries.extend(OPERATORS.into_iter().map(operator).collect::<Option<Vec<_>>>().unwrap_or_default());
    let switch = link.call(space.agent_symbol("retake_heap_switch")?, &[])?;
    link.write(setup_field!(allocator), patch::divert(link, space, asan, switch, &entries)?.as_bytes())
}

/// Lets a worker's agent answer the commonest system calls with no trap.
pub fn divert_wrappers(link: &Link, space: &AddressSpace) -> Result<()> {
    let mut entries = Vec::new();
    for (name, own) in [("read", "retake_read"), ("sigaltstack", "retake_sigaltstack")] {
        entries.push([space.libc_symbol(name)?, space.agent_symbol(own)?]);
    }
    let Some(libc) = space.module_at(entries[0][0]) else { return Ok(()) };
    entries.retain(|&[entry, _]| !patch::is_hooked(link, libc, entry));
    let switch = link.call(space.agent_symbol("retake_worker_switch")?, &[])?;
    patch::divert(link, space, libc, switch, &entries).map(drop)
}

/// Lets the agent take the calls of idle callbacks out of the code.
pub fn allow_removing_calls(link: &Link, space: &AddressSpace) -> Result<()> {
    let counting = space.modules.iter().filter(|loaded| loaded.module.counts_blocks());
    let segments = counting.flat_map(|loaded| {
        let code = loaded.module.segments.iter().filter(|segment| segment.executable);
        code.map(|segment| loaded.placed_range(&segment.addresses))
    });
    let protection = (libc::PROT_READ | libc::PROT_EXEC) as u64;
    let regions = segments.map(|code| Region { start: code.start / PAGE * PAGE, end: code.end, protection });
    link.write_list(setup_field!(counting_code), &regions.take(MAX_COUNTING_CODE).collect::<Vec<_>>())
}

fn hook_sections(space: &AddressSpace) -> impl Iterator<Item = u64> {
    space.modules.iter().filter_map(|loaded| Some(loaded.placed(loaded.module.hooks?)))
}

/// Makes the block hook return at once.
pub fn count_no_blocks(link: &Link, space: &AddressSpace) -> Result<()> {
    const RET: u8 = 0xc3;
    hook_sections(space).try_for_each(|hooks| patch::write_code(link, hooks + HookSlot::Block.offset(), &[RET]))
}

pub fn count_blocks(link: &Link, space: &AddressSpace) -> Result<()> {
    let install = space.agent_symbol("retake_install_block_hook")?;
    hook_sections(space).try_for_each(|hooks| {
        let slot = hooks + HookSlot::Block.offset()..hooks + HookSlot::Compare1.offset();
        patch::while_writable(link, slot.clone(), || link.call(install, &[slot.start]).map(drop))
    })
}

pub fn log_comparisons(link: &Link, space: &AddressSpace) -> Result<()> {
    const CALLBACKS: [(HookSlot, &str); 7] = [
        (HookSlot::Compare1, "retake_compare1"),
        (HookSlot::Compare2, "retake_compare2"),
        (HookSlot::Compare4, "retake_compare4"),
        (HookSlot::Compare8, "retake_compare8"),
        (HookSlot::CompareFloat, "retake_compare_float"),
        (HookSlot::CompareDouble, "retake_compare_double"),
        (HookSlot::Switch, "retake_switch"),
    ];
    const INTERCEPTORS: [(&str, &str); 8] = [
        ("memcmp", "retake_memcmp"),
        ("memmem", "retake_memmem"),
        ("strcmp", "retake_strcmp"),
        ("strcasecmp", "retake_strcmp"),
        ("strstr", "retake_strcmp"),
        ("strcasestr", "retake_strcmp"),
        ("strncmp", "retake_strncmp"),
        ("strncasecmp", "retake_strncmp"),
    ];
    // Almost no call logs, so each callback starts with `mov al, [flag]; test al, al; jnz on`.
    let flag = SHARED_ADDRESS + offset_of!(Shared, trace.log_comparisons) as u64;
    let idle = patch::far_jump(space.agent_symbol("retake_idle_call")?);
    let unless_logging = [&[0xa0][..], &flag.to_le_bytes(), &[0x84, 0xc0, 0x75, idle.len() as u8], &idle].concat();
    let mut code = Vec::new();
    for (slot, callback) in CALLBACKS {
        code.resize((slot.offset() - HookSlot::Compare1.offset()) as usize, 0xcc);
        code.extend(&unless_logging);
        code.extend(patch::far_jump(space.agent_symbol(callback)?));
    }
    hook_sections(space).try_for_each(|hooks| patch::write_code(link, hooks + HookSlot::Compare1.offset(), &code))?;
    // The callbacks for entering and leaving a function never do anything, unless the program has its own.
    let nothing = [&unless_logging[..], &[0xc3]].concat();
    for entry in space.symbols("__cyg_profile_func_enter") {
        if link
            .memory()
            .read(entry, nothing.len())
            .split_first()
            .is_some_and(|(&first, padding)| first == 0xc3 && padding.iter().all(|&byte| byte == 0xcc))
        {
            patch::write_code(link, entry, &nothing)?;
        }
    }
    if !space.has_asan() {
        return log_plain_string_functions(link, space);
    }
    INTERCEPTORS
        .iter()
        .try_for_each(|(name, callback)| replace(link, space, &format!("__sanitizer_weak_hook_{name}"), callback))
}

/// Without ASan's interceptors, the user's modules call the agent's string functions in place of the C library's.
fn log_plain_string_functions(link: &Link, space: &AddressSpace) -> Result<()> {
    const FUNCTIONS: [(&str, &str); 7] = [
        ("memcmp", "retake_plain_memcmp"),
        ("strcmp", "retake_plain_strcmp"),
        ("strcasecmp", "retake_plain_strcasecmp"),
        ("strstr", "retake_plain_strstr"),
        ("strncmp", "retake_plain_strncmp"),
        ("strncasecmp", "retake_plain_strncasecmp"),
        ("bcmp", "retake_plain_memcmp"),
    ];
    for loaded in space.modules.iter().filter(|loaded| !loaded.is_agent && !loaded.module.is_runtime()) {
        for (slot, name) in loaded.module.imports() {
            let Some(index) = FUNCTIONS.iter().position(|(known, _)| known == name) else { continue };
            let slot = loaded.placed(*slot);
            link.write(setup_field!(string_functions) + 8 * (index as u64 % 6), &link.memory().read(slot, 8))?;
            patch::protect(link, &(slot..slot + 8), libc::PROT_READ | libc::PROT_WRITE)?;
            link.write(slot, &space.agent_symbol(FUNCTIONS[index].1)?.to_le_bytes())?;
        }
    }
    Ok(())
}

/// The addresses that get one-shot breakpoints: lines for a coverage report, else the blocks of code that does not
/// count its own.
pub(crate) fn breakpoint_addresses(module: &Module, purpose: &Purpose) -> Vec<FileAddr> {
    if *purpose == Purpose::Cover { module.line_starts() } else { module.survey().blocks.clone() }
}

/// Returns the constants of the code whose comparisons cannot be watched.
pub fn set_breakpoints(
    link: &Link,
    space: &AddressSpace,
    job: &Job,
    target: &Target,
    exits: &[(u64, ExitName)],
    hooks: &[u64],
) -> Result<Constants> {
    let is_wanted = |loaded: &&Loaded| {
        let is_chosen = loaded.addresses == target.loaded.addresses
            || (job.host.input.is_some() && space.is_part_of_program(loaded))
            || job.host.setting.exits_in.iter().any(|name| loaded.module.is_library(name));
        match job.host.purpose {
            Purpose::Fuzz => !loaded.module.counts_blocks() && (is_chosen || loaded.is_users()),
            Purpose::Cover => is_chosen || loaded.is_users(),
            _ => false,
        }
    };
    let mut breakpoints = Vec::new();
    let mut constants = Constants::default();
    let (types, function) = (&target.debug_info().types, target.function());
    let is_wide = |index| parameter_type(types, function, index).is_some_and(|ty| ty.is_integer() && ty.bytes > 8);
    // No callback tells of a comparison of 128 bits.
    if (0..function.parameters.len()).any(is_wide) {
        constants.add(&target.loaded.module, function);
    }
    let arena = &job.arena;
    for loaded in space.modules.iter().filter(is_wanted) {
        let survey = loaded.module.survey();
        let blocks = breakpoint_addresses(&loaded.module, &job.host.purpose);
        let mut known = arena.breakpoint_ids.borrow_mut();
        let next = known.values().map(|ids| ids.end).max().unwrap_or(0);
        let ids = next..(next as usize + blocks.len()).min(MAX_BREAKPOINTS) as u32;
        let ids = known.entry(loaded.module.path.clone()).or_insert(ids).clone();
        for (id, &block) in ids.zip(&blocks) {
            let original = loaded.module.bytes_at(block).and_then(|bytes| bytes.first());
            breakpoints.extend(original.map(|&byte| Breakpoint {
                address: loaded.placed(block),
                id,
                original: byte.into(),
            }));
        }
        patch::open_code(link, loaded)?;
        constants.numbers.extend(&survey.constants.numbers);
        constants.strings.extend(survey.constants.strings.iter().cloned());
    }
    breakpoints.retain(|breakpoint| exits.binary_search_by_key(&breakpoint.address, |exit| exit.0).is_err());
    // A hook's jump has taken the place of the function's first instructions.
    breakpoints.retain_mut(|breakpoint| {
        let entry = hooks[..hooks.partition_point(|&entry| entry <= breakpoint.address)].last();
        if entry == Some(&breakpoint.address) {
            breakpoint.original = patch::NEAR_JUMP.into();
        }
        entry.is_none_or(|entry| !(entry + 1..entry + JUMP_BYTES).contains(&breakpoint.address))
    });
    breakpoints.sort_by_key(|breakpoint| breakpoint.address);
    breakpoints.truncate(MAX_BREAKPOINTS);
    link.write_list(setup_field!(breakpoints), &breakpoints)?;
    Ok(constants)
}
