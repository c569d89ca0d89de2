//! Finds the files and callbacks from which a call reads, and makes them editable.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use procfs::process::Process;
use retake_agent::protocol::{LookedUp, MAX_STREAMS, StreamSetup, returns};
use retake_contract::observed::SeenCall;
use retake_contract::{Action, Model, Mutant, Oracle};
use retake_log::{Bytes, Returns, Stream, ValuePath};

use super::{Executor, Experiments, Isolation, Limits, Snapshot, park};
use crate::confine::{EditedFile, show_views};
use crate::remote::areas::setup_field;
use crate::{ApplyError, Result};

/// A larger stream would make every run slow.
const MAX_STREAM_BYTES: usize = 1 << 20;

/// A stream that a call reads.
pub struct ReadStream {
    /// How a log names it.
    pub stream: Stream,
    /// What it holds, with all that is private written over.
    pub contents: Vec<u8>,
}

/// What a read callback has delivered, and what it returns. `None` if it has only taken data, or keeps to no rule.
fn delivered<'a>(
    calls: impl Iterator<Item = &'a SeenCall> + Clone,
    buffer: usize,
    factors: usize,
) -> Option<(Vec<u8>, Returns)> {
    let image = |call: &'a SeenCall| call.arguments.get(buffer);
    let first = calls
        .clone()
        .find(|call| image(call).is_some_and(|image| image.before != image.after && !image.after.is_empty()))?;
    let result =
        |call: &SeenCall| Some(call.callee.result.as_ref().and_then(|role| role.integer(call.result?)).unwrap_or(0));
    let item_bytes = |call: &SeenCall| if factors == 2 { call.arguments[buffer + 1].word as u32 as usize } else { 1 };
    let counts = result(first)? > 0
        && result(first)? as usize * item_bytes(first) <= image(first)?.after.len()
        && (result(first)? > 1 || image(first)?.after.len() == item_bytes(first));
    let mut contents = Vec::new();
    for call in calls {
        let length = if counts { result(call)?.max(0) as usize * item_bytes(call) } else { usize::MAX };
        contents.extend(image(call)?.after.iter().take(length));
    }
    let returns = match () {
        _ if !counts => Returns::Fixed(result(first)? as i64),
        _ if factors == 2 => Returns::Items,
        _ => Returns::Bytes,
    };
    Some((contents, returns))
}

impl Snapshot {
    /// The file that the text of an argument names.
    fn path_in(&self, argument: &ValuePath) -> Option<PathBuf> {
        let passed = self.passed();
        let at = passed
            .locate(argument, &[])
            .ok()
            .filter(|at| passed.types().pointee(at.ty).is_some_and(|ty| passed.types().is_text(ty)))?;
        let text = passed.read(&[&at.place.offsets[..], &[0]].concat(), libc::PATH_MAX as usize);
        let name = Bytes(text.split(|&byte| byte == 0).next()?.into());
        Some(resolved(&Process::new(self.link.pid.as_raw()).ok()?.cwd().ok()?.join(name.path())))
    }

    /// `None` for a callback, and for a stream that this call does not have.
    fn file_of(&self, stream: &Stream) -> Option<EditedFile> {
        match stream {
            Stream::Descriptor(number) | Stream::Mapping(number) => {
                self.inheritance.edited(u64::from(*number), matches!(stream, Stream::Mapping(_)))
            }
            Stream::File { path, named_by } => {
                let named = named_by.as_ref().and_then(|argument| self.path_in(argument));
                let path = named.unwrap_or_else(|| resolved(&self.program.privacy.absolute(path.path())));
                let pinned = self.pinned.iter().find_map(|view| view.stands_for(&path));
                let contents = std::fs::read(pinned.unwrap_or(&path)).unwrap_or_default();
                Some(EditedFile { descriptor: None, path: Some(path), contents: contents.into(), start: 0 })
            }
            Stream::Input | Stream::Callback { .. } => None,
        }
    }

    /// Lets later cases give these streams other contents. No worker must be running.
    pub fn edit_streams(&mut self, streams: Vec<Stream>) -> Result<()> {
        let null = super::snapshot::discard()?;
        if streams.is_empty() { Ok(()) } else { self.make_editable(streams, Some([null.as_fd(); 2])) }
    }

    pub(super) fn make_editable(&mut self, streams: Vec<Stream>, output: Option<[BorrowedFd; 2]>) -> Result<()> {
        let mut files = Vec::new();
        for stream in &streams {
            let file = self.file_of(stream);
            let is_hooked = matches!(stream, Stream::Callback { function, .. } if self.callees.named(function).is_some_and(|hooked| hooked.is_reader()));
            if (file.is_none() && !is_hooked) || streams.len() > MAX_STREAMS {
                return Err(ApplyError::StreamGone(stream.to_string()).into());
            }
            files.extend(file);
        }
        (self.streams, self.edited_files) = (streams, files);
        self.install_files(output)
    }

    /// Gives the process twins of its files, and tells the agent where its streams are.
    pub(super) fn install_files(&mut self, output: Option<[BorrowedFd; 2]>) -> Result<()> {
        let twins = park::privatize_files(&self.link, &self.job, &self.inheritance, output, &self.edited_files)?;
        self.views = twins.views;
        let mut files = twins.edited.into_iter().zip(&self.edited_files);
        let describe = |stream: &Stream| match stream {
            Stream::Callback { function, returns } => {
                let (returns, result) = match *returns {
                    Returns::Bytes => (returns::BYTES, 0),
                    Returns::Items => (returns::ITEMS, 0),
                    Returns::Fixed(result) => (returns::FIXED, result as u64),
                };
                StreamSetup {
                    hook: self.callees.named(function).map_or(0, |hooked| hooked.raw.hook.into()),
                    returns,
                    result,
                    ..StreamSetup::default()
                }
            }
            _ => files.next().map_or(StreamSetup::default(), |(descriptor, file)| StreamSetup {
                descriptor,
                start: file.start,
                ..StreamSetup::default()
            }),
        };
        self.link.write_list(setup_field!(streams), &self.streams.iter().map(describe).collect::<Vec<_>>())?;
        show_views(&self.link, &[&self.views[..], &self.pinned].concat())
    }

    /// The streams that the run which was just noted has read, with what they hold.
    fn streams_read(&self, paths: impl Iterator<Item = PathBuf>) -> Vec<(Stream, Vec<u8>)> {
        let noted = self.job.arena.shared().looked_up.descriptors.iter().map(|bits| bits.get());
        let descriptors = (0..).zip(noted).filter(|&(_, bits)| bits != 0);
        let descriptors = descriptors.map(|(number, bits)| {
            if bits & LookedUp::MAPPED != 0 { Stream::Mapping(number) } else { Stream::Descriptor(number) }
        });
        let privacy = &self.program.privacy;
        let files =
            paths.filter(|path| self.pinned.iter().any(|view| view.stands_for(path).is_some())).filter_map(|path| {
                let mut parameters = self.arguments.places.iter().map(|place| &place.path);
                let named_by = parameters.find(|argument| self.path_in(argument).as_ref() == Some(&path)).cloned();
                let mut path = Bytes::of(privacy.relative(&path));
                (!privacy.mask(&mut path.0) || named_by.is_some()).then_some(Stream::File { path, named_by })
            });
        let with_contents =
            |stream: Stream| self.file_of(&stream).map(|file| (stream, file.contents[file.start as usize..].to_vec()));
        descriptors.chain(files).filter_map(with_contents).collect()
    }
}

/// With no link among its folders, as the agent compares paths. The file itself may be gone.
fn resolved(path: &Path) -> PathBuf {
    let in_real_folder = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_real_folder).unwrap_or(path.into())
}

impl Executor {
    /// Finds the streams that the unedited call reads, and makes them editable. `following` is a mutant that only
    /// follows the test, whose later calls may ask a callback for more.
    pub fn find_streams(&mut self, limits: &Limits, following: Option<(&Mutant, &Limits)>) -> Result<Vec<ReadStream>> {
        let (job, model, go_on) = (self.job(), &Model::default(), &mut || true);
        // Only a worker sees each read.
        let isolation = std::mem::replace(&mut self.isolation, Isolation::Rewind);
        self.store(0, model, &Mutant::default());
        let paths = job.noting_calls(0, || job.arena.note_paths(|| self.run(0..1, limits, go_on).map(drop)))?;
        if isolation == Isolation::Fork {
            self.set_isolation(isolation);
        }
        let usual_path = job.arena.execution(0).path();
        let mut found = self.snapshot.streams_read(paths.into_iter());
        let mut journal = self.snapshot.journal();
        let mut readers: Vec<_> = journal.callbacks.iter().map(|(_, call)| call.callee.name.clone()).collect();
        readers.sort();
        readers.dedup();
        // A callback that reads a file is edited there.
        if found.is_empty() && !readers.is_empty() {
            if let Some((_, limits)) = following.filter(|(mutant, _)| self.store(0, model, mutant)) {
                job.noting_calls(0, || self.run(0..1, limits, go_on))?;
                journal = self.snapshot.journal();
            }
            for hooked in readers.iter().filter_map(|name| self.snapshot.callees.named(name)) {
                let calls = journal
                    .callbacks
                    .iter()
                    .map(|(_, call)| call)
                    .filter(|call| call.callee.name == hooked.callee.name);
                let stream = |(contents, returns)| {
                    (Stream::Callback { function: hooked.callee.name.clone(), returns }, contents)
                };
                found.extend(delivered(calls, hooked.raw.buffer.into(), hooked.raw.factors.into()).map(stream));
            }
        }
        found.retain(|(_, contents)| (1..=MAX_STREAM_BYTES).contains(&contents.len()));
        found.truncate(MAX_STREAMS);
        if found.is_empty() {
            return Ok(Vec::new());
        }
        self.rest();
        self.snapshot.edit_streams(found.iter().map(|(stream, _)| stream.clone()).collect())?;
        // A file that was only looked up, or written over, makes no difference. An answer in a callback's place must not.
        let mut experiments = Experiments::new(self, *limits, 0, go_on);
        found.retain(|(stream, contents)| {
            let mut run = |bytes: &[u8]| experiments.run(model, &Mutant::default(), &[Action::Stream(stream, bytes)]);
            run(contents).is_some_and(|run| run.crash.is_none())
                && run(&[]).is_some_and(|run| run.path != usual_path || usual_path == 0)
        });
        let privacy = &self.snapshot.program.privacy;
        found.iter_mut().for_each(|(_, contents)| _ = privacy.mask(contents));
        Ok(found.into_iter().map(|(stream, contents)| ReadStream { stream, contents }).collect())
    }
}
