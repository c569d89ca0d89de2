//! Lets the agent take the place of functions that would slow every call down.

use zerocopy::IntoBytes;

use crate::Result;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Link, patch};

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
