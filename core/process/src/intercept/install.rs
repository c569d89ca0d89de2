//! Hooks the chosen functions in each process and each library as they appear.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use retake_agent::protocol::*;
use retake_contract::Side;
use retake_log::Entry;
use retake_program::Obstacle;

use super::{Program, RealRun, SideMap, Started, Target};
use crate::Result;
use crate::launch::restart_with_asan_options;
use crate::remote::{AddressSpace, Link, Loaded, patch};

/// They start the program that is meant.
const RUNNERS: [&str; 11] =
    ["sh", "dash", "bash", "env", "make", "gmake", "ctest", "cmake", "ninja", "timeout", "taskset"];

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
        let sides = SideMap::of(&space, &self.selection.sides);
        let mut found = HashSet::new();
        for loaded in space.modules.iter().filter(|loaded| !loaded.is_agent) {
            if !self.seen_modules.iter().any(|seen| Rc::ptr_eq(seen, &loaded.module)) {
                self.seen_modules.push(loaded.module.clone());
            }
            let mut entries = Vec::new();
            for target in self.targets_in(loaded, &sides) {
                found.insert(target.function().name.clone());
                if at_start || !patch::is_hooked(link, loaded, target.entry()) {
                    entries.push((target.entry(), self.hook_id(target)));
                }
            }
            patch::hook(link, &space, loaded, &entries)?;
        }
        let may_come_later =
            !self.selection.patterns.is_empty() || self.selection.names.iter().any(|name| !found.contains(name));
        if !found.is_empty() {
            self.note_started(link, &space, found, sides, is_launched)?;
        }
        // The loader calls this empty function whenever libraries come or go.
        if at_start && may_come_later {
            patch::hook_runtime(link, &space, "_dl_debug_state", LOADER_HOOK)?;
        }
        Ok(())
    }

    fn note_started(
        &mut self,
        link: &Link,
        space: &AddressSpace,
        functions: HashSet<String>,
        sides: SideMap,
        is_launched: bool,
    ) -> Result<()> {
        let lineage = space.agent_symbol("retake_lineage")?;
        let number = link.value::<Lineage>(lineage)?.root as usize;
        if let Some(started) = self.started.get_mut(number.wrapping_sub(1)) {
            started.functions.extend(functions);
            started.sides = Arc::new(sides);
            return Ok(());
        }
        let program = Arc::new(Program::read(link, space, &self.start, &self.root, is_launched));
        self.started.push(Started { program, functions, sides: Arc::new(sides) });
        link.write(lineage, &(self.started.len() as u32).to_le_bytes())?;
        patch::hook_runtime(link, space, "getenv", GETENV_HOOK)?;
        self.input_to_give.as_ref().map_or(Ok(()), |path| redirect_input(link, path))
    }

    fn targets_in(&mut self, loaded: &Loaded, sides: &SideMap) -> Vec<Target> {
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
            let is_wanted = is_named || (is_librarys && selection.wants(function));
            if !is_wanted {
                continue;
            }
            let needs_no_parameters = is_named && (function.name == Entry::MAIN || self.host.setting.has_faults());
            let obstacle = function
                .obstacle(module, debug)
                .filter(|obstacle| !(*obstacle == Obstacle::NoParameters && needs_no_parameters));
            if standing.is_some_and(|standing| standing.is_offered) && function.external {
                self.offered.insert(function.name.clone(), obstacle.clone());
            }
            match obstacle {
                None => targets.push(Target { loaded: loaded.clone(), index }),
                Some(obstacle) => _ = self.obstacles.insert(function.name.clone(), obstacle),
            }
        }
        targets
    }

    fn hook_id(&mut self, target: Target) -> u64 {
        *self.hook_ids.entry((Rc::as_ptr(&target.loaded.module) as usize, target.entry())).or_insert_with(|| {
            Rc::make_mut(&mut self.hooks).push(target);
            self.hooks.len() as u64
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
