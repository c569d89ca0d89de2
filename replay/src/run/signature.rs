//! Names the bug of a stopped call by `dedup`'s rules, without waiting for a sanitizer's report.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use retake_dedup::{Access, Frame, Ignored, Report, is_same_bug};
use retake_process::call::QUICK_FRAMES;
use retake_process::remote::{self, AddressSpace, Cause, Stop};

use super::report::resolve;

/// A recursive parser crashes with ever new stacks, which must not fill the memory.
const MOST_REMEMBERED: usize = 1 << 14;

/// Equal for stops that `dedup` would give one id.
#[derive(Clone, Debug)]
pub struct Signature {
    id: Arc<str>,
    report: Arc<Report>,
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Signature {}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.id.hash(hasher);
    }
}

impl Signature {
    /// As much of a report as is known without one.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// Whether a fresh process has crashed in the same way. Its heap is laid out differently, so one bad access may
    /// meet another kind of memory there; and where a loop or a recursion is stopped is chance.
    pub fn is_confirmed_by(&self, replayed: &Self) -> bool {
        let (one, other) = (&*self.report, &*replayed.report);
        let place = |report| Ignored::default().own(report).next().cloned();
        let is_endless = one.kind == other.kind && matches!(one.kind.as_str(), Report::HANG | Report::STACK_OVERFLOW);
        let is_same_access =
            one.access.is_some() && one.access == other.access && place(&one.stack) == place(&other.stack);
        is_endless || is_same_access || is_same_bug(one, other)
    }
}

/// Gives the stops of one address space their signatures, and remembers them: most crashes have been seen before.
#[derive(Default)]
pub struct Signatures {
    by_stop: HashMap<u64, Signature>,
    frames: HashMap<u64, Vec<Frame>>,
}

fn kind_and_access(cause: &Cause) -> (&str, Option<remote::Access>) {
    match cause {
        Cause::Asan(bad) => (&bad.kind, bad.access),
        Cause::Ubsan => (Report::UNDEFINED, None),
        Cause::Leak => (Report::LEAK, None),
        Cause::Uninitialised { .. } => (Report::UNINITIALISED, None),
        Cause::OutOfBounds { .. } => (Report::OUT_OF_BOUNDS, None),
        Cause::Signal { signal, access, .. } => (&signal.as_str()[3..], *access),
        Cause::StackOverflow { .. } => (Report::STACK_OVERFLOW, None),
        Cause::OutOfBlocks | Cause::OutOfTime => (Report::HANG, None),
    }
}

impl Signatures {
    /// The stop must be of a process with this address space.
    pub fn of(&mut self, stop: &Stop, space: &AddressSpace) -> Signature {
        let (kind, access) = kind_and_access(&stop.cause);
        let frames = &stop.frames[..stop.frames.len().min(QUICK_FRAMES)];
        let (allocated, freed, owner) = match &stop.cause {
            Cause::Asan(bad) => (&bad.allocated[..], &bad.freed[..], bad.frame_owner.as_slice()),
            Cause::Uninitialised { allocated } => (&allocated[..], &[][..], &[][..]),
            _ => Default::default(),
        };
        let mut hasher = DefaultHasher::new();
        (kind, access, frames, allocated, freed, owner).hash(&mut hasher);
        if let Some(known) = self.by_stop.get(&hasher.finish()) {
            return known.clone();
        }
        let access = access.map(|access| match access {
            remote::Access::Read => Access::Read,
            remote::Access::Write => Access::Write,
            remote::Access::Execute => Access::Execute,
        });
        let [stack, allocated, freed, other] =
            [frames, allocated, freed, owner].map(|addresses| self.stack(addresses, space));
        let report = Report { kind: kind.into(), access, stack, allocated, freed, other, ..Report::default() };
        let identity = report.identity(&Ignored::default());
        // Without lines, each instruction of a loop would pass for a place of its own.
        let function = |frame: &Frame| frame.plain_function().and_then(|name| Some(name.split('+').next()?.to_owned()));
        let id = if stop.is_hang() {
            format!("hang {:?}", identity.frames.first().and_then(function))
        } else {
            identity.exact_id()
        };
        let signature = Signature { id: id.into(), report: Arc::new(report) };
        if self.by_stop.len() >= MOST_REMEMBERED {
            self.by_stop.clear();
        }
        self.by_stop.insert(hasher.finish(), signature.clone());
        signature
    }

    fn stack(&mut self, addresses: &[u64], space: &AddressSpace) -> Vec<Frame> {
        let describe = |address: u64| {
            let loaded = space.module_at(address).filter(|loaded| !loaded.is_agent);
            let place = Frame {
                module: loaded.map(|loaded| loaded.module.path.display().to_string()),
                offset: loaded.map(|loaded| loaded.file_address(address).0),
                never_returns: loaded.is_some_and(|loaded| loaded.never_returns(address)),
                ..Frame::default()
            };
            let sources = resolve(space, address, true).0.into_iter();
            sources
                .map(|source| Frame {
                    function: source.function,
                    file: source.file,
                    line: source.line,
                    ..place.clone()
                })
                .collect()
        };
        addresses
            .iter()
            .flat_map(|&address| self.frames.entry(address).or_insert_with(|| describe(address)).clone())
            .collect()
    }
}
