//! Which lines a corpus reaches, and which of them the program's own run does not.

mod frontier;
mod output;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use frontier::Branch;
pub use output::Counts;
use retake_contract::{Model, Mutant, common_folder};
use retake_log::{Entry, Log, Stream, Until};
use retake_process::call::{Executor, Isolation, Job, Limits, Snapshot};
use retake_process::intercept::{Event, RealRun, Selection};
use retake_process::launch::{Launch, Purpose, Setting};
use retake_program::FileAddr;
use retake_program::Module;
use retake_trace::plain::reached_lines;

use crate::{Error, ReplayOptions, launch_of, located};

/// A server never ends by itself.
const LONGEST_OWN_RUN: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Never,
    OnlyByFuzzing,
    ByProgram,
}

/// What fuzzing one public function has brought.
#[derive(Clone, Copy, Default)]
pub struct Gain {
    /// How many logs of the corpus edit its calls.
    pub logs: usize,
    /// The lines that those are the first to reach.
    pub lines: usize,
}

/// Which lines have been reached, and how.
#[derive(Default)]
pub struct Coverage {
    /// Each public function.
    pub functions: BTreeMap<String, Gain>,
    outlines: BTreeMap<String, frontier::Outline>,
    library_files: BTreeSet<PathBuf>,
    /// The builds whose lines are known.
    known_modules: HashSet<PathBuf>,
    /// Each line that has code.
    pub files: BTreeMap<PathBuf, BTreeMap<u32, Reach>>,
    /// Logs whose call is gone, or whose edits no longer fit.
    pub unused_logs: usize,
    /// The projects' roots, and the files that were compiled.
    roots: Vec<PathBuf>,
    units: BTreeSet<PathBuf>,
}

impl Coverage {
    /// Runs each command for real, and then once more for the logs of its calls.
    pub fn measure(logs: Vec<Log>, options: &ReplayOptions, go_on: &mut dyn FnMut() -> bool) -> Result<Self, Error> {
        let mut coverage = Self::default();
        let mut commands = HashSet::new();
        for logs in groups(logs) {
            let mut inputs: Vec<&Log> = logs.iter().collect();
            inputs.sort_by_cached_key(|log| format!("{:?}", log.start.stdin));
            inputs.dedup_by(|one, other| one.start.stdin == other.start.stdin);
            let fullest = inputs.into_iter().max_by_key(|log| stdin_length(log)).expect("a group has a log");
            let faults = logs.iter().flat_map(|log| &log.edits).filter(|edit| edit.fault().is_some());
            let (all_faults, root) =
                located(&Log { edits: faults.cloned().collect(), ..fullest.clone() }, options.program.as_deref())?;
            let mut launch = launch_of(&all_faults, root, Purpose::Cover)?;
            let until = if fullest.until == Until::Exit { Until::Exit } else { Until::Return };
            launch.setting = Setting { until, keeps_hooks: true, ..launch.setting };
            if commands.insert(command_of(fullest)) {
                let deadline = Instant::now() + LONGEST_OWN_RUN;
                let own = reached_lines(&launch, &all_faults.stdin()?, &options.modules, &mut || {
                    go_on() && Instant::now() < deadline
                })?;
                own.values().for_each(|(module, reached)| {
                    coverage.add(module, Reach::ByProgram, |line| reached.contains(&line))
                });
            }
            coverage.run_logs(&launch, &logs, options, go_on)?;
            coverage.roots.push(launch.root);
        }
        coverage.keep_only_project();
        Ok(coverage)
    }

    fn run_logs(
        &mut self,
        launch: &Launch,
        logs: &[Log],
        options: &ReplayOptions,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Result<(), Error> {
        let mut waiting = HashMap::<&Entry, Vec<&Log>>::new();
        logs.iter().for_each(|log| waiting.entry(&log.call).or_default().push(log));
        let mut selection = Selection::of_logs(logs.iter());
        selection.watches_others = true;
        let mut run = RealRun::start(launch, &selection, &options.modules)?;
        let job = Job::new(run.host.clone(), options.modules.clone())?;
        let deadline = Instant::now() + LONGEST_OWN_RUN;
        while !waiting.is_empty() {
            let paused = match run.next_event(Duration::from_millis(20))? {
                _ if !go_on() => return Err(Error::Interrupted),
                Event::Call(paused) => paused,
                Event::Quiet if Instant::now() < deadline => continue,
                Event::Quiet | Event::Told(_) | Event::Ended(_) => break,
            };
            if let Some(own) = waiting.remove(&paused.entry) {
                self.unused_logs += run_at(Snapshot::take(&paused, &job)?, &own, go_on)?;
                let modules = paused.space.modules.iter().filter(|loaded| loaded.is_users());
                let lines = modules
                    .map(|loaded| self.add_fuzzed(&loaded.module, job.arena.reached_lines(&loaded.module)))
                    .sum::<usize>();
                let gain = self.functions.entry(paused.entry.function().into()).or_default();
                (gain.logs, gain.lines) = (gain.logs + own.len(), gain.lines + lines);
                let public = (0..paused.callees.count()).filter_map(|index| paused.callees.public_at(index));
                public
                    .filter(|callee| callee.is_declared)
                    .for_each(|callee| _ = self.functions.entry(callee.name.clone()).or_default());
                self.library_files.extend(paused.sides.library_files.iter().cloned());
            }
            let is_later = |entry: &&Entry| {
                entry.call().zip(paused.entry.call()).is_some_and(|(wanted, now)| {
                    (&wanted.function, &wanted.caller) == (&now.function, &now.caller) && wanted.ordinal > now.ordinal
                })
            };
            let next_report = if waiting.keys().any(is_later) { 0 } else { u64::MAX };
            paused.resume(next_report);
        }
        self.unused_logs += waiting.values().map(Vec::len).sum::<usize>();
        Ok(())
    }

    /// Returns how many of the lines at these addresses are new.
    fn add_fuzzed(&mut self, module: &Module, reached: Vec<FileAddr>) -> usize {
        if !self.known_modules.contains(&module.path) {
            self.add(module, Reach::Never, |_| false);
        }
        let Some(table) = module.debug_info().map(|debug| debug.line_table()) else { return 0 };
        let mut new = 0;
        for address in reached {
            let rows = table.rows[table.rows.partition_point(|row| row.addresses.start < address)..].iter();
            for row in rows.take_while(|row| row.addresses.start == address).filter(|row| row.is_statement) {
                if let Some(reach @ Reach::Never) =
                    self.files.get_mut(&table.files[row.file]).and_then(|lines| lines.get_mut(&row.line))
                {
                    *reach = Reach::OnlyByFuzzing;
                    new += 1;
                }
            }
        }
        new
    }

    fn add(&mut self, module: &Module, reach: Reach, is_reached: impl Fn(FileAddr) -> bool) {
        let Some(table) = module.debug_info().map(|debug| debug.line_table()) else { return };
        self.known_modules.insert(module.path.clone());
        frontier::outline(module, &mut self.outlines);
        self.units.extend(module.debug_info().iter().flat_map(|debug| &debug.units).map(|unit| unit.path.clone()));
        let mut by_file = vec![Vec::new(); table.files.len()];
        table.rows.iter().filter(|row| row.is_statement && row.line != 0).for_each(|row| by_file[row.file].push(row));
        for (path, rows) in table.files.iter().zip(by_file).filter(|(_, rows)| !rows.is_empty()) {
            let lines = self.files.entry(path.clone()).or_default();
            for row in rows {
                let line = lines.entry(row.line).or_insert(Reach::Never);
                *line = (*line).max(if is_reached(row.addresses.start) { reach } else { Reach::Never });
            }
        }
    }

    /// The system's headers have inline functions too. A build may lie outside its sources, so the folder that those
    /// share counts as well.
    fn keep_only_project(&mut self) {
        let compiled = || self.units.iter().filter(|path| self.files.contains_key(*path)).map(PathBuf::as_path);
        let shared = Some(common_folder(compiled())).filter(|folder| folder.parent().is_some());
        let beside = compiled().filter_map(|path| path.parent().map(Path::to_owned));
        let folders: BTreeSet<_> = self.roots.iter().cloned().chain(shared).chain(beside).collect();
        // A file that only includes others has no lines of its own, by which its folder would be known.
        let is_source = |path: &Path| path.extension().is_some_and(|ending| ending == "c");
        self.files.retain(|path, _| is_source(path) || folders.iter().any(|folder| path.starts_with(folder)));
    }
}

/// What decides the program's own run.
fn command_of(log: &Log) -> String {
    format!("{:?}", (&log.start.command, &log.start.folder, &log.start.environment))
}

fn stdin_length(log: &Log) -> usize {
    log.stdin().map_or(0, |bytes| bytes.len())
}

/// One run of a program serves all logs that need the same of it.
fn groups(logs: Vec<Log>) -> impl Iterator<Item = Vec<Log>> {
    let mut groups = BTreeMap::<String, Vec<Log>>::new();
    for log in logs {
        let hook = log.hook.as_ref().map(|hook| (hook, log.call.function()));
        let setting = (&log.start.input_name, log.until == Until::Exit, hook, log.call.call().is_some());
        groups.entry(format!("{} {setting:?}", command_of(&log))).or_default().push(log);
    }
    groups.into_values()
}

/// Returns how many of the logs no longer fit.
fn run_at(mut snapshot: Snapshot, logs: &[&Log], go_on: &mut dyn FnMut() -> bool) -> Result<usize, Error> {
    /// Starting a worker costs about as much as so many forks.
    const FORKS_PER_WORKER: usize = 6;
    const LEAST_MEMORY: u64 = 32 << 20;
    let mut streams: Vec<Stream> = Vec::new();
    for edit in logs.iter().flat_map(|log| log.stream_edits()).filter(|edit| edit.stream != Stream::Input) {
        if !streams.contains(&edit.stream) {
            streams.push(edit.stream.clone());
        }
    }
    // The logs of a stream that is gone then do not fit.
    _ = snapshot.edit_streams(streams);
    let mut executor =
        Executor::new(snapshot, if logs.len() > FORKS_PER_WORKER { Isolation::Rewind } else { Isolation::Fork });
    let job = executor.job();
    let full = Limits::for_timeout(Duration::from_millis(logs[0].timeout_ms), true);
    // As in the search, a log that asks for far more memory than the test does is refused it, which is much faster.
    executor.store(0, &Model::default(), &Mutant::default());
    executor.run(0..1, &full, go_on)?;
    let limits = Limits {
        memory_bytes: LEAST_MEMORY
            + retake_process::call::LARGEST_MAPPING_SHARE * job.arena.execution(0).mapped_bytes(),
        ..full
    };
    let mut misfits = 0;
    for log in logs {
        match executor.store_log(log) {
            Ok(()) => _ = job.arena.remembering(|| executor.run(0..1, &limits, go_on))?,
            Err(_) => misfits += 1,
        }
    }
    Ok(misfits)
}
