//! Hooks the chosen functions in each process and each library as they appear.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use retake_agent::protocol::*;
use retake_contract::Side;
use retake_log::Entry;
use retake_program::Obstacle;

use super::callees::reader_shape;
use super::{Hook, Hooked, Program, RealRun, SideMap, Started, Target};
use crate::Result;
use crate::launch::restart_with_asan_options;
use crate::remote::{AddressSpace, Link, Loaded, patch};
use retake_program::code;

/// They start the program that is meant.
const RUNNERS: [&str; 11] =
    ["sh", "dash", "bash", "env", "make", "gmake", "ctest", "cmake", "ninja", "timeout", "taskset"];

/// Why a function is hooked.
#[derive(Clone, Copy)]
struct Why {
    /// Its calls are reported.
    is_chosen: bool,
    /// Edited runs must see its calls.
    is_public: bool,
    is_reader: bool,
    is_declared: bool,
}

impl RealRun {
    pub(super) fn install_hooks(&mut self, link: &Link, at_start: bool) -> Result<()> {
        let space = AddressSpace::read(link.pid, &self.cache)?;
        let Some(program) = space.modules.first() else { return Ok(()) };
        self.has_started_valgrind |= program.module.file_name().starts_with("valgrind");
        if at_start && space.has_asan() && restart_with_asan_options(link, &self.host.purpose)? {
            return Ok(());
        }
        let is_launched = self.launched.is(link.pid, &program.module);
        let is_meant =
            !program.module.is_installed() || (is_launched && !RUNNERS.contains(&&*program.module.file_name()));
        if self.selection.is_named(Entry::MAIN) && is_meant {
            self.host.assume_functions(&space, true);
        }
        // A suite may start one program thousands of times.
        let layout =
            space.modules.iter().map(|loaded| (Rc::as_ptr(&loaded.module) as usize, loaded.addresses.start)).collect();
        let sides =
            self.sides.entry(layout).or_insert_with(|| Arc::new(SideMap::of(&space, &self.selection.sides))).clone();
        let mut wanted = Vec::new();
        for loaded in space.modules.iter().filter(|loaded| !loaded.is_agent) {
            if !self.seen_modules.iter().any(|seen| Rc::ptr_eq(seen, &loaded.module)) {
                self.seen_modules.push(loaded.module.clone());
            }
            wanted.push((loaded, self.targets_in(loaded, &sides)));
        }
        let chosen = wanted.iter().flat_map(|(_, targets)| targets).filter(|(_, why)| why.is_chosen);
        let found: HashSet<_> = chosen.map(|(target, _)| target.function().name.clone()).collect();
        let mut callees = Vec::new();
        for (loaded, targets) in wanted.into_iter().filter(|_| !found.is_empty()) {
            let mut entries = Vec::new();
            for (target, why) in targets {
                let entry = target.entry();
                let id = self.hook_id(target, why);
                callees.extend(self.hooks[(id & !READER_HOOK) as usize - 1].hooked.clone());
                if at_start || !patch::is_hooked(link, loaded, entry) {
                    entries.push((entry, id));
                }
            }
            patch::hook(link, &space, loaded, &entries)?;
        }
        let may_come_later =
            !self.selection.patterns.is_empty() || self.selection.names.iter().any(|name| !found.contains(name));
        if !found.is_empty() {
            let started = self.started_as(link, &space, is_launched)?;
            started.functions.extend(found);
            started.sides = sides;
            Arc::make_mut(&mut started.callees).add(callees.into_iter());
        }
        // The loader calls this empty function whenever libraries come or go.
        if at_start && may_come_later {
            patch::hook_runtime(link, &space, "_dl_debug_state", LOADER_HOOK)?;
        }
        Ok(())
    }

    /// The record of the process's program, which is made at its first word.
    fn started_as(&mut self, link: &Link, space: &AddressSpace, is_launched: bool) -> Result<&mut Started> {
        let lineage = space.agent_symbol("retake_lineage")?;
        let mut number = link.value::<Lineage>(lineage)?.root as usize;
        if !(1..=self.started.len()).contains(&number) {
            let program = Arc::new(Program::read(link, space, &self.start, &self.root, is_launched));
            self.started.push(Started {
                program,
                functions: HashSet::new(),
                sides: Arc::default(),
                callees: Arc::default(),
            });
            number = self.started.len();
            link.write(lineage, &(number as u32).to_le_bytes())?;
            link.write(space.agent_symbol("retake_tells")?, &[self.host.setting.tells.into()])?;
            patch::hook_runtime(link, space, "getenv", GETENV_HOOK)?;
            self.input_to_give.as_ref().map_or(Ok(()), |path| redirect_input(link, path))?;
        }
        Ok(&mut self.started[number - 1])
    }

    fn targets_in(&mut self, loaded: &Loaded, sides: &SideMap) -> Vec<(Target, Why)> {
        let module = &loaded.module;
        let selection = &self.selection;
        // C++ names are not in the symbols as they are written, so the user's own modules are always read.
        let may_have_one = loaded.is_users()
            || selection.names.iter().any(|name| name == Entry::MAIN || module.symbol(name).is_some());
        let Some(debug) = may_have_one.then(|| module.user_debug_info()).flatten() else { return Vec::new() };
        let mut targets = Vec::new();
        for (index, function) in debug.functions.iter().enumerate() {
            let is_named = selection.is_named(&function.name);
            let standing = function.entry().and_then(|entry| sides.at(loaded.placed(entry)));
            let is_librarys = standing.is_some_and(|standing| standing.side == Side::Library);
            let is_offered = standing.is_some_and(|standing| standing.is_offered);
            let is_declared = standing.is_some_and(|standing| standing.is_declared);
            let is_chosen = is_named || (is_librarys && selection.wants(function));
            let is_watched = selection.watches_others || selection.watched.contains(&function.name);
            let is_reader = is_watched
                && !is_chosen
                && !is_librarys
                && standing.is_some()
                && reader_shape(&debug.types, function).is_some();
            let is_public = is_named
                || (is_offered && (is_chosen || is_watched))
                || (!is_reader && selection.watched.contains(&function.name));
            if !(is_chosen || is_public || is_reader) {
                continue;
            }
            let needs_no_parameters = is_named && (function.name == Entry::MAIN || self.host.setting.has_faults());
            let obstacle = function
                .obstacle(module, debug)
                .filter(|obstacle| !(*obstacle == Obstacle::NoParameters && needs_no_parameters));
            if is_chosen && is_offered && function.external && (is_declared || !sides.has_declarations) {
                self.offered.insert(function.name.clone(), obstacle.clone());
            }
            if let Some(obstacle) = obstacle.clone().filter(|_| is_chosen) {
                self.obstacles.insert(function.name.clone(), obstacle);
            }
            let why = Why { is_chosen: is_chosen && obstacle.is_none(), is_public, is_reader, is_declared };
            if obstacle.is_none()
                || (obstacle == Some(Obstacle::NoParameters)
                    && is_public
                    && is_watched
                    && code::has_room_for_jump(module, function))
            {
                targets.push((Target { loaded: loaded.clone(), index }, why));
            }
        }
        targets
    }

    fn hook_id(&mut self, target: Target, why: Why) -> u64 {
        let key = (Rc::as_ptr(&target.loaded.module) as usize, target.entry());
        *self.hook_ids.entry(key).or_insert_with(|| {
            let id = (self.hooks.len() as u64 + 1) | if why.is_reader { READER_HOOK } else { 0 };
            let hooked = (why.is_public || why.is_reader)
                .then(|| Hooked::of(&target, id, why.is_declared))
                .flatten()
                .map(Arc::new);
            Rc::make_mut(&mut self.hooks).push(Hook { target, is_chosen: why.is_chosen, hooked });
            id
        })
    }
}

fn redirect_input(link: &Link, path: &Path) -> Result<()> {
    const ACTION: &str = "open the recorded input";
    let text = link.map_memory(2 * PAGE)?;
    link.write(text, path.as_os_str().as_encoded_bytes())?;
    let file = link.syscall(ACTION, libc::SYS_open, &[text, libc::O_RDONLY as u64])?;
    link.syscall(ACTION, libc::SYS_dup2, &[file, 0])?;
    link.syscall(ACTION, libc::SYS_close, &[file])?;
    link.syscall(ACTION, libc::SYS_munmap, &[text, 2 * PAGE]).map(drop)
}
