//! Sets a snapshot up for faults, and translates between the agent's addresses and a log's names.

mod functions;
mod listing;

use std::collections::HashSet;

use functions::RULES;
pub use listing::{Point, points_in};
use retake_agent::protocol::{
    *, {self},
};
use retake_log::{Failure, Fault};
use retake_program::FileAddr;
use retake_program::error_exits;
use zerocopy::IntoBytes;

use crate::apply::subject_hash;
use crate::call::{Arena, Snapshot};
use crate::launch::Setting;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Cause, Link, Stop, patch};
use crate::{Error, Result};

/// An error exit as a log names it: the library, the function, and the exit's number in that.
pub type ExitName = (String, String, u32);

/// One arrival at something that can fail.
pub struct Visit {
    /// Equal for arrivals through the same call sites.
    pub site: u64,
    /// Whether it was made to fail.
    pub has_failed: bool,
    /// Whether the block that it allocated is unreachable at the end.
    pub has_leaked: bool,
    pub(crate) raw: protocol::Visit,
}

impl Visit {
    /// Its allocation as the place of a leak, with so many frames.
    pub fn as_leak(&self, frames: usize) -> Stop {
        Stop { cause: Cause::Leak, frames: self.raw.frames.into_iter().take(frames).collect() }
    }
}

/// Returns the error exits, sorted as the agent has them, with their addresses.
pub(crate) fn install(link: &Link, space: &AddressSpace, setting: &Setting) -> Result<Vec<(u64, ExitName)>> {
    let (mut owners, mut roots) = (Vec::new(), Vec::new());
    for (loaded, debug) in space.described() {
        let placed = |range: &std::ops::Range<FileAddr>, hash| Owner {
            start: loaded.placed(range.start),
            end: loaded.placed(range.end),
            hash,
        };
        owners.extend(debug.functions.iter().flat_map(|function| {
            function.ranges.iter().map(|range| placed(range, name_hash(function.name.as_bytes())))
        }));
        roots.extend(
            loaded
                .module
                .segments
                .iter()
                .filter(|segment| segment.writable)
                .map(|segment| placed(&segment.addresses, 0)),
        );
    }
    owners.sort_by_key(|owner| owner.start);
    link.write_list(setup_field!(faults.owners), &owners[..owners.len().min(MAX_OWNERS)])?;
    link.write_list(setup_field!(faults.roots), &roots[..roots.len().min(256)])?;
    if setting.fails_calls {
        let errno = link.call(space.libc_symbol("__errno_location")?, &[])?;
        link.write(setup_field!(faults), [errno, setting.finds_leaks.into()].as_bytes())?;
        hook_functions(link, space, setting)?;
    }
    if let Some(missing) =
        setting.exits_in.iter().find(|wanted| !space.described().any(|(loaded, _)| loaded.module.is_library(wanted)))
    {
        let loaded =
            space.described().skip(1).map(|(loaded, _)| loaded.module.library_name()).collect::<Vec<_>>().join(", ");
        return Err(Error::NoLibrary { wanted: missing.clone(), loaded });
    }
    let mut exits = Vec::new();
    for (loaded, debug) in
        space.described().filter(|(loaded, _)| setting.exits_in.iter().any(|wanted| loaded.module.is_library(wanted)))
    {
        let is_wanted = |name: &str, number: Option<u32>| {
            setting
                .only_exits
                .as_ref()
                .is_none_or(|only| only.iter().any(|exit| exit.0 == name && number.is_none_or(|n| n == exit.1)))
        };
        for function in debug.functions.iter().filter(|function| is_wanted(&function.name, None)) {
            for (number, exit) in (1..)
                .zip(error_exits(&loaded.module, debug, function))
                .filter(|(number, _)| is_wanted(&function.name, Some(*number)))
            {
                let branch = exit.branch;
                let [address, taken, not_taken, to_error] =
                    [branch.ip(), branch.near_branch_target(), branch.next_ip(), exit.to_error]
                        .map(|at| loaded.placed(FileAddr(at)));
                let condition = branch.condition_code() as u32 - 1;
                let original = loaded.module.bytes_at(FileAddr(branch.ip())).map_or(0, |bytes| bytes[0].into());
                let placed = ErrorExit {
                    address,
                    hash: subject_hash(&function.name, number),
                    taken,
                    not_taken,
                    to_error,
                    condition,
                    original,
                };
                exits.push((placed, (loaded.module.library_name(), function.name.clone(), number)));
            }
        }
        patch::open_code(link, loaded)?;
    }
    exits.sort_by_key(|(exit, _)| exit.address);
    exits.truncate(MAX_EXITS);
    link.write_list(setup_field!(faults.exits), &exits.iter().map(|(exit, _)| *exit).collect::<Vec<_>>())?;
    Ok(exits.into_iter().map(|(exit, name)| (exit.address, name)).collect())
}

/// The user's calls reach a sanitizer's function of the same name, if there is one, so every definition is hooked.
fn hook_functions(link: &Link, space: &AddressSpace, setting: &Setting) -> Result<()> {
    let mut hooked = HashSet::new();
    for loaded in space.modules.iter().filter(|loaded| !loaded.is_agent) {
        let mut entries = Vec::new();
        for (id, rule) in (FAULT_HOOK..).zip(RULES).filter(|(_, rule)| setting.finds_leaks || rule.heap != heap::FREE) {
            let definitions = rule
                .names
                .iter()
                .filter_map(|name| loaded.symbol(name))
                .filter(|&address| loaded.function_at(address).is_none());
            entries.extend(definitions.filter(|&address| hooked.insert(address)).map(|address| (address, id)));
        }
        patch::hook(link, space, loaded, &entries)?;
    }
    let describe = |rule: &functions::Rule| {
        let address = if rule.heap == heap::NOTHING { 0 } else { space.allocator_symbol(rule.names[0]).unwrap_or(0) };
        Failing {
            address,
            hash: subject_hash(rule.names[0], 0),
            result: rule.result as u64,
            stream: rule.stream,
            count: rule.count,
            heap: rule.heap,
        }
    };
    link.write_list(setup_field!(faults.failing), &RULES.iter().map(describe).collect::<Vec<_>>())
}

impl Arena {
    /// Returns what could have failed in the calls that `run` makes.
    pub fn note_visits(&self, is_wanted: bool, run: impl FnOnce() -> Result<()>) -> Result<Vec<Visit>> {
        let visits = &self.shared().visits;
        visits.count.set(0);
        visits.is_noting.set(is_wanted.into());
        let outcome = run();
        visits.is_noting.set(0);
        let read = |raw: protocol::Visit| Visit {
            site: raw.frames.into_iter().fold(raw.subject.into(), extend_key),
            has_failed: raw.has_failed != 0,
            has_leaked: raw.has_leaked != 0,
            raw,
        };
        outcome
            .map(|()| visits.entries.iter().take(visits.count.get() as usize).map(|entry| read(entry.get())).collect())
    }
}

impl Snapshot {
    /// The addresses of the branches that can be forced.
    pub fn error_exits(&self) -> impl Iterator<Item = u64> {
        self.facts.exits.iter().map(|(address, _)| *address)
    }

    /// The names of the functions that lead to it, innermost first.
    pub fn stack_of(&self, visit: &Visit) -> Vec<String> {
        visit
            .raw
            .frames
            .iter()
            .map_while(|&address| Some(self.space.module_at(address)?.function_at(address)?.name.clone()))
            .collect()
    }

    /// Each way in which that arrival could fail, the likeliest first.
    pub fn faults_at(&self, visit: &Visit) -> Vec<Fault> {
        let subject = visit.raw.subject as usize;
        let address = visit.raw.frames[0];
        let source = self.space.module_at(address).and_then(|loaded| loaded.frames_at(address).into_iter().next());
        let at = source.and_then(|source| source.place()).unwrap_or_default();
        let fault = |call: &str, how| Fault {
            call: call.into(),
            how,
            stack: self.stack_of(visit),
            occurrence: visit.raw.occurrence,
            at: at.clone(),
        };
        if let Some(rule) = RULES.get(subject) {
            let errors = rule.errors.iter().map(|error| Failure::Errno(format!("{error:?}")));
            return errors
                .chain((rule.count != 0).then_some(Failure::Short))
                .map(|how| fault(rule.names[0], how))
                .collect();
        }
        let exit = self.facts.exits.get(subject.wrapping_sub(MAX_FAILING));
        exit.map(|(_, (library, function, number))| {
            fault(function, Failure::Exit { library: library.clone(), number: *number })
        })
        .into_iter()
        .collect()
    }
}
