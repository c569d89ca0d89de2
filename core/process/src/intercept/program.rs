//! One of the programs that a command starts, as logs name it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use procfs::process::Process;
use retake_agent::protocol::VARIABLE_NAME_BYTES;
use retake_log::{Bytes, Privacy, Start, is_ambient};

use crate::launch::{INPUT_PLACEHOLDER, SCRATCH_PLACEHOLDER, variables_of, words_of};
use crate::remote::{AddressSpace, Link};

/// A program that has one of the chosen functions. Its texts are as a log holds them.
pub struct Program {
    /// Its file, from the project's root.
    pub path: Bytes,
    /// The command that the user gave.
    pub start: Start,
    /// How to start it on its own, if a runner has started it.
    pub direct: Option<Start>,
    /// What must not be written down about it.
    pub privacy: Privacy,
    /// The names of the variables that it was started with.
    variables: BTreeSet<OsString>,
}

impl Program {
    pub(super) fn read(link: &Link, space: &AddressSpace, start: &Start, root: &Path, is_launched: bool) -> Self {
        let own = variables_of(link);
        let privacy_of = |variables: Vec<(OsString, OsString)>| {
            let is_recorded = |name: &OsStr| name.to_str().is_some_and(|name| start.environment.contains_key(name));
            let is_published = |value: &[u8]| {
                space.modules.iter().any(|loaded| loaded.is_users() && loaded.module.has_constant(value))
            };
            Privacy::new(root, variables.into_iter().filter(|(name, _)| !is_recorded(name)), is_published)
        };
        // The user's own command can hold only the user's own variables.
        let users = privacy_of(std::env::vars_os().collect());
        let privacy =
            if is_launched { users.clone() } else { privacy_of(std::env::vars_os().chain(own.clone()).collect()) };
        let direct = (!is_launched).then(|| direct_start(link, start, &own)).flatten();
        let file = Start { folder: Bytes::of(&space.modules[0].module.path), ..Start::default() };
        Self {
            path: users.conceal_start(&file).folder,
            start: users.conceal_start(start),
            direct: direct.map(|direct| privacy.conceal_start(&direct)),
            privacy,
            variables: own.into_iter().map(|(name, _)| name).collect(),
        }
    }

    /// The variables that a process of this program has asked for, each with whether it was started with it.
    pub(crate) fn variables_read(&self, link: &Link, space: &AddressSpace) -> Vec<(String, bool)> {
        let names =
            space.agent_symbol("retake_variables").map(|address| link.memory().read(address, VARIABLE_NAME_BYTES));
        let names = String::from_utf8_lossy(&names.unwrap_or_default()).into_owned();
        let wanted = names.split('\0').filter(|name| !name.is_empty() && !is_ambient(name));
        wanted.map(|name| (name.to_owned(), self.variables.contains(OsStr::new(name)))).collect()
    }
}

/// A test that a runner has started may work without the runner, and then replays far sooner.
fn direct_start(link: &Link, start: &Start, variables: &[(OsString, OsString)]) -> Option<Start> {
    let has_placeholder = |word: &Bytes| {
        [INPUT_PLACEHOLDER, SCRATCH_PLACEHOLDER].iter().any(|mark| word.path().to_string_lossy().contains(mark))
    };
    let process = Process::new(link.pid.as_raw()).ok().filter(|_| !start.command.iter().any(has_placeholder))?;
    let folder = process.cwd().ok()?;
    let mut direct = Start { folder: Bytes::of(&folder), ..start.clone() };
    let arguments = words_of(link, "cmdline").into_iter().skip(1).map(Bytes);
    direct.command = std::iter::once(Bytes::of(process.exe().ok()?)).chain(arguments).collect();
    // Runners tell their tests where libraries and data are. Anything else that they set may be a secret.
    let is_runners_path = |(name, value): &&(OsString, OsString)| {
        let is_path = |path: std::path::PathBuf| !path.as_os_str().is_empty() && folder.join(path).exists();
        std::env::var_os(name).as_ref() != Some(value) && std::env::split_paths(value).all(is_path)
    };
    let paths = variables
        .iter()
        .filter(is_runners_path)
        .filter_map(|(name, value)| Some((name.to_str()?.to_owned(), Bytes::of(value))));
    direct.environment.extend(paths.filter(|(name, _)| !is_ambient(name)));
    Some(direct)
}
