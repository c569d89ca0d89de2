//! Hooks the chosen functions in each process and each library as they appear.

use std::collections::HashSet;
use std::os::unix::ffi::OsStringExt;
use std::rc::Rc;

use nix::unistd::Pid;
use retake_agent::protocol::*;
use retake_log::{Bytes, Start};
use retake_program::Obstacle;

use super::Run;
use crate::Result;
use crate::intercept::Target;
use crate::remote::{AddressSpace, Link, Loaded, patch};

/// They start the program that is meant.
const RUNNERS: [&str; 11] =
    ["sh", "dash", "bash", "env", "make", "gmake", "ctest", "cmake", "ninja", "timeout", "taskset"];

/// A program that has one of the functions.
pub struct Root {
    pub functions: HashSet<String>,
    /// How to start it on its own, if it is not what the user started.
    pub direct: Option<Start>,
}

impl Run {
    pub(super) fn install_hooks(&mut self, link: &Link, at_start: bool) -> Result<()> {
        let space = AddressSpace::read(link.pid, &self.shared.modules)?;
        let is_launched = space.modules.first().is_some_and(|program| self.launched.is(link.pid, &program.module));
        let is_whole = |program: &Loaded| {
            !program.module.is_installed() || (is_launched && !RUNNERS.contains(&&*program.module.file_name()))
        };
        if self.selection.is_named("main") && space.modules.first().is_some_and(is_whole) {
            self.shared.assume_functions(&space, true);
        }
        let mut found = HashSet::new();
        for loaded in space.modules.iter().filter(|loaded| !loaded.is_agent) {
            if !self.seen_modules.iter().any(|seen| Rc::ptr_eq(seen, &loaded.module)) {
                self.seen_modules.push(loaded.module.clone());
            }
            let mut entries = Vec::new();
            for target in self.targets_in(loaded) {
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
            self.note_root(link, &space, found, is_launched)?;
        }
        // The loader calls this empty function whenever libraries come or go.
        if at_start
            && may_come_later
            && let Some((loader, entry)) =
                space.modules.iter().find_map(|loaded| Some((loaded, loaded.symbol("_dl_debug_state")?)))
        {
            patch::hook(link, &space, loader, &[(entry, LOADER_HOOK)])?;
        }
        Ok(())
    }

    fn note_root(
        &mut self,
        link: &Link,
        space: &AddressSpace,
        functions: HashSet<String>,
        is_launched: bool,
    ) -> Result<()> {
        let lineage = space.agent_symbol("retake_lineage")?;
        let number = link.memory().value::<Lineage>(lineage).map_or(0, |lineage| lineage.root as usize);
        if let Some(root) = self.roots.get_mut(number.wrapping_sub(1)) {
            root.functions.extend(functions);
            return Ok(());
        }
        self.roots.push(Root { functions, direct: direct_start(link.pid, &self.start).filter(|_| !is_launched) });
        link.write(lineage, &(self.roots.len() as u32).to_le_bytes())?;
        self.input_to_give.as_ref().map_or(Ok(()), |path| redirect_input(link, path))
    }

    fn targets_in(&mut self, loaded: &Loaded) -> Vec<Target> {
        let module = &loaded.module;
        let selection = &self.selection;
        let is_named = selection.names.iter().any(|name| name == "main" || module.symbol(name).is_some());
        let is_open = !selection.patterns.is_empty() && !module.is_installed();
        let Some(debug) = (is_named || is_open).then(|| module.user_debug_info()).flatten() else { return Vec::new() };
        let mut targets = Vec::new();
        for (index, function) in debug.functions.iter().enumerate() {
            let is_named = selection.is_named(&function.name);
            if is_named || (is_open && selection.matches(&function.name)) {
                let needs_no_parameters = is_named && (function.name == "main" || self.shared.setting.has_faults());
                match function
                    .obstacle(module, debug)
                    .filter(|obstacle| !(*obstacle == Obstacle::NoParameters && needs_no_parameters))
                {
                    None => targets.push(Target { loaded: loaded.clone(), index }),
                    Some(obstacle) => _ = self.obstacles.insert(function.name.clone(), obstacle),
                }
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

/// A test that a runner has started may work without the runner, and then replays far sooner.
fn direct_start(pid: Pid, start: &Start) -> Option<Start> {
    let link = |name| Some(Bytes(std::fs::read_link(format!("/proc/{pid}/{name}")).ok()?.into_os_string().into_vec()));
    let line = std::fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    let arguments = line.strip_suffix(b"\0")?.split(|&byte| byte == 0).skip(1).map(|word| Bytes(word.into()));
    let has_placeholder = start.command.iter().any(|word| word.0.contains(&b'@'));
    Some(Start {
        command: std::iter::once(link("exe")?).chain(arguments).collect(),
        folder: link("cwd")?,
        ..start.clone()
    })
    .filter(|_| !has_placeholder)
}

fn redirect_input(link: &Link, path: &std::path::Path) -> Result<()> {
    const ACTION: &str = "open the recorded input";
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let text = link.syscall(ACTION, libc::SYS_mmap, &[0, 2 * PAGE, protection as u64, flags as u64, u64::MAX, 0])?;
    link.write(text, path.as_os_str().as_encoded_bytes())?;
    let file = link.syscall(ACTION, libc::SYS_open, &[text, libc::O_RDONLY as u64])?;
    link.syscall(ACTION, libc::SYS_dup2, &[file, 0])?;
    link.syscall(ACTION, libc::SYS_close, &[file])?;
    link.syscall(ACTION, libc::SYS_munmap, &[text, 2 * PAGE]).map(drop)
}
