//! Finds out what is covered in code that has no callbacks, by breakpoints that each fire once.

use retake_agent::protocol::{Breakpoint, MAX_BREAKPOINTS};
use retake_program::code::{Constants, JUMP_BYTES};
use retake_program::{FileAddr, Module};

use crate::Result;
use crate::apply::parameter_type;
use crate::call::Job;
use crate::call::faults::ExitName;
use crate::intercept::Target;
use crate::launch::Purpose;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Link, Loaded, patch};

/// The addresses that get one-shot breakpoints: lines for a coverage report, else the blocks of code that does not
/// count its own.
pub fn breakpoint_addresses(module: &Module, purpose: &Purpose) -> Vec<FileAddr> {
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
