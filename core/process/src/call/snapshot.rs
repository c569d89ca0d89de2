//! A process parked at the entry of a call, from which edited calls start.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use retake_agent::protocol::MAX_PROBES;
use retake_contract::{Model, Mutant, Steering};
use retake_log::{Entry, Log, Stream, Until, ValuePath, Witness};
use retake_program::code::Constants;
use zerocopy::IntoBytes;

use super::faults::ExitName;
use super::{Job, park};
use crate::apply::{Arguments, Encoder, Passed};
use crate::confine::{EditedFile, Inheritance, View, show_views};
use crate::intercept::{Callees, PausedCall, Program, SideMap, Target};
use crate::launch::Setting;
use crate::remote::areas::setup_field;
use crate::remote::{AddressSpace, Adopted, Link, Memory, Modules};
use crate::{ApplyError, Error, Result};

/// A confined copy of a process, parked at the entry of a call.
pub struct Snapshot {
    /// The function.
    pub target: Target,
    /// What it has mapped.
    pub space: AddressSpace,
    /// What it has in common with its copies in other threads.
    pub facts: Arc<Facts>,
    /// Its agent.
    pub link: Link,
    /// The paths that lead to its twins of open files, and those that are kept as they were at the call.
    pub(super) views: Vec<View>,
    pub(super) pinned: Vec<View>,
    pub(super) streams: Vec<Stream>,
    /// Those of the streams that are files.
    pub(super) edited_files: Vec<EditedFile>,
    pub(super) _process: Option<Adopted>,
    pub(super) job: Rc<Job>,
}

/// What all copies of a snapshot have in common.
pub struct Facts {
    /// How a log names the call.
    pub entry: Entry,
    /// The program that makes it.
    pub program: Arc<Program>,
    /// That program's sides.
    pub sides: Arc<SideMap>,
    /// That program's public functions.
    pub callees: Arc<Callees>,
    /// Whether the program had other threads. They do not run during edited calls.
    pub had_threads: bool,
    /// Whether the function's module counts its blocks, as `retake cc` builds do.
    pub counts_blocks: bool,
    /// See [`PausedCall::is_public`].
    pub is_public: bool,
    /// From code that has no comparison callbacks.
    pub constants: Constants,
    /// Where in its caller the call returns to.
    pub return_address: u64,
    pub(crate) arguments: Arguments,
    pub(crate) exits: Vec<(u64, ExitName)>,
    pub(super) inheritance: Inheritance,
}

impl std::ops::Deref for Snapshot {
    type Target = Facts;

    fn deref(&self) -> &Facts {
        &self.facts
    }
}

/// A copy of a snapshot on its way to another thread.
pub struct Handoff {
    link: Link,
    process: Adopted,
    function: u64,
    facts: Arc<Facts>,
    pinned: Vec<View>,
    streams: Vec<Stream>,
    edited_files: Vec<EditedFile>,
}

pub(super) fn discard() -> Result<File> {
    Ok(File::options().write(true).open("/dev/null")?)
}

impl Snapshot {
    /// Parks a copy of the process, with its output discarded. The original can then go on.
    pub fn take(call: &PausedCall, job: &Rc<Job>) -> Result<Self> {
        let null = discard()?;
        park::copy(call, job, [null.as_fd(); 2])
    }

    /// For a thread that needs only one.
    pub fn take_alone(call: &PausedCall) -> Result<Self> {
        Self::take(call, &Job::new(call.host.clone(), call.cache.clone())?)
    }

    /// Lets another thread run the call too, without running the program again.
    pub fn hand_off(&self) -> Result<Handoff> {
        let link = self.link.copy(&self.job.host.copies)?;
        let (facts, pinned) = (self.facts.clone(), self.pinned.clone());
        Ok(Handoff {
            process: Adopted(link.pid),
            link,
            function: self.target.entry(),
            facts,
            pinned,
            streams: self.streams.clone(),
            edited_files: self.edited_files.clone(),
        })
    }

    /// The other end of `hand_off`.
    pub fn adopt(
        Handoff { link, process, function, facts, pinned, streams, edited_files }: Handoff,
        job: &Rc<Job>,
    ) -> Result<Self> {
        let space = AddressSpace::read(link.pid, &job.modules)?;
        let null = discard()?;
        job.host.assume_functions(&space, facts.entry.function() == Entry::MAIN);
        park::map_arena(&link, job)?;
        let target = Target::at(&space, function).ok_or(Error::Replaced)?;
        let mut snapshot = Self {
            target,
            space,
            facts,
            link,
            views: Vec::new(),
            pinned,
            streams,
            edited_files,
            _process: Some(process),
            job: job.clone(),
        };
        snapshot.install_files(Some([null.as_fd(); 2])).map(|()| snapshot)
    }

    /// Keeps these files as they are now for all later calls. The real run must still be waiting.
    pub fn pin_files<'a>(&mut self, paths: impl Iterator<Item = &'a Path>) -> Result<()> {
        self.pinned.extend(paths.filter_map(|path| View::pin(path, self.job.host.folder())));
        show_views(&self.link, &[&self.views[..], &self.pinned].concat())
    }

    /// Its memory, which is that of the call's entry.
    pub fn memory(&self) -> Memory {
        self.link.memory()
    }

    /// Its arguments, to be found by their paths.
    pub fn passed(&self) -> Passed<'_> {
        Passed { target: &self.target, arguments: &self.arguments, memory: self.memory() }
    }

    /// An error if a rule of retake.toml names a value that the function does not have.
    pub fn check_rules(&self, steering: &Steering) -> Result<()> {
        for rule in &steering.values {
            for path in std::iter::once(&rule.pattern).chain(&rule.length) {
                let problem = match self.passed().locate(&ValuePath::parameter(&path.replace("[*]", "[0]")), &[]) {
                    Ok(_) => continue,
                    Err(ApplyError::PathGone { path, owner, part, near }) => {
                        let hint = near.map(|near| format!(" (did you mean `{near}`?)")).unwrap_or_default();
                        format!("`{path}` is unknown: `{owner}` has no {part}{hint}")
                    }
                    Err(other) => other.to_string(),
                };
                return Err(Error::Steering(format!("{}: {problem}", rule.origin)));
            }
        }
        Ok(())
    }

    /// What turns actions into its operations.
    pub(crate) fn encoder(&self) -> Encoder<'_> {
        Encoder { parameters: &self.arguments.places, callees: &self.callees, streams: &self.streams }
    }

    /// Chooses the map of coverage in which its calls are counted, before any worker is made.
    pub fn use_map(&self, map: usize) -> Result<()> {
        self.link.write(setup_field!(map), (map as u64).as_bytes())
    }

    /// `addresses` are sorted.
    pub fn set_probes(&self, addresses: &[u64]) -> Result<()> {
        self.link.write_list(setup_field!(probes), &addresses[..addresses.len().min(MAX_PROBES)])
    }

    /// Every module that its thread has read.
    pub fn modules(&self) -> &Modules {
        &self.job.modules
    }

    /// What it is set up for.
    pub fn setting(&self) -> &Setting {
        &self.job.host.setting
    }

    /// The variables that it has asked for so far, each with whether it was started with it.
    pub fn variables_read(&self) -> Vec<(String, bool)> {
        self.program.variables_read(&self.link, &self.space)
    }

    /// The log of this call with these edits, but with no standard input yet.
    pub fn log(&self, timeout_ms: u64, model: &Model, mutant: &Mutant, witness: Witness) -> Log {
        let mut log = Log {
            start: self.program.start.clone(),
            call: self.entry.clone(),
            signature: self.target.signature(),
            parameters: self.target.function().parameters.iter().map(|parameter| parameter.name.clone()).collect(),
            timeout_ms,
            until: if mutant.follow > 0 { Until::Calls(mutant.follow) } else { self.setting().until },
            check: mutant.check,
            internal: !self.is_public,
            hook: self.setting().hooks.get(self.entry.function()).cloned(),
            edits: model.edits(mutant),
            witness,
            ..Log::default()
        };
        self.program.privacy.conceal_edits(&mut log);
        log
    }
}
