//! Fills in the callbacks with which compiled code tells of its blocks and its comparisons.

use std::mem::offset_of;

use retake_agent::protocol::*;

use super::replace;
use crate::Result;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Link, patch};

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
