//! Chooses the few frames that name a report's bug, and hashes them into a bucket id.

use std::collections::BTreeMap;

use crate::helpers::{is_aborting, is_accessor, is_wrapper_of};
use crate::{Access, Frame, Ignored, Report};

/// One frame would put together all bugs that crash in a shared helper; three would split a bug by the routes to it.
const FRAMES: usize = 2;
/// Wrappers around `malloc` and `free` do not count towards those, up to this many.
const MOST_WRAPPERS: usize = 3;
const ALLOCATING: &[&str] = &["alloc", "dup", "new"];
const FREEING: &[&str] = &["free", "alloc", "release", "unref", "decref", "destroy", "delete", "~"];
/// A harness or a test's `main` tells how the code was entered, not where it is wrong.
const ENTRY_POINTS: &[&str] = &["main", "LLVMFuzzerTestOneInput"];

/// What makes two reports the same crash.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    /// Kinds that one bug can show as are one class.
    pub class: String,
    /// Which of the report's stacks the frames come from.
    pub basis: &'static str,
    /// The frames that name the bug, innermost first.
    pub frames: Vec<Frame>,
    /// A variable, where that names the bug better than any frame.
    pub object: Option<String>,
    /// See `distant_owner`. It is part of the id only where it tells two buckets apart.
    pub owner: Option<String>,
    /// Something else that tells bugs with these frames apart. It too is part of the id only where it does.
    pub distinction: Option<String>,
    /// Whether the report lacks the part that would name its bug, and stands on its first stack instead.
    pub is_partial: bool,
    /// For each of the frames, the end of its path below the folder that the whole stack shares. Like the functions'
    /// names, these are no part of the id, which must be the same in every checkout, but they can tell two buckets apart.
    pub folders: Vec<Option<String>>,
}

/// Where a frame is, in terms that no compiler, address or checkout changes.
pub(crate) fn site(frame: &Frame) -> String {
    match (frame.file_name(), frame.line, frame.plain_function()) {
        (Some(file), Some(line), _) => format!("{file}:{line}"),
        (.., Some(function)) => function,
        _ => frame.to_string(),
    }
    .to_lowercase()
}

/// Where a frame is, in terms that also survive edits to its file.
pub(crate) fn loose_site(frame: &Frame) -> String {
    frame.plain_function().or(frame.file_name().map(str::to_owned)).unwrap_or_else(|| frame.to_string()).to_lowercase()
}

/// The user's frames, with direct recursion folded, and without the entry point unless nothing else is there.
pub(crate) fn telling<'a>(stack: &'a [Frame], ignored: &Ignored) -> impl Iterator<Item = &'a Frame> {
    let mut last = None;
    ignored.own(stack).enumerate().filter_map(move |(depth, frame)| {
        let function = frame.plain_function();
        let is_entry = depth > 0
            && function
                .as_deref()
                .is_some_and(|name| ENTRY_POINTS.iter().any(|entry| entry.eq_ignore_ascii_case(name)));
        let is_repeat = function.is_some() && std::mem::replace(&mut last, function) == last;
        // Two calls of one helper from `main` are still two places.
        (!is_repeat && (!is_entry || depth == 1)).then_some(frame)
    })
}

fn top(stack: &[Frame], ignored: &Ignored, wrappers: &[&str], least: usize) -> Vec<Frame> {
    let is_wrapper = |frame: &&Frame| wrappers.iter().any(|word| loose_site(frame).contains(word));
    let count = least.max(1 + telling(stack, ignored).take(MOST_WRAPPERS).take_while(is_wrapper).count());
    let mut frames: Vec<_> = telling(stack, ignored).take(count).cloned().collect();
    if frames.len() > 1 && frames.last().and_then(Frame::plain_function).as_deref() == Some("LLVMFuzzerTestOneInput") {
        frames.pop();
    }
    frames
}

/// The functions that a stack goes through again and again, each as its first frame.
fn cycle(stack: &[Frame], ignored: &Ignored) -> Vec<Frame> {
    let mut seen: BTreeMap<String, (usize, &Frame)> = BTreeMap::new();
    ignored.own(stack).for_each(|frame| seen.entry(loose_site(frame)).or_insert((0, frame)).0 += 1);
    let most = seen.values().map(|&(count, _)| count).max().unwrap_or(0);
    // A function that only the last turns of the recursion passed through is not part of it.
    let repeated = seen.into_values().filter(|&(count, _)| count > 1 && 4 * count >= most);
    repeated.map(|(_, frame)| Frame { function: frame.function.clone(), ..Frame::default() }).collect()
}

/// What UBSan complains of, without the values and types of this one time.
fn complaint(headline: &str) -> String {
    let words = headline
        .split(' ')
        .skip(2)
        .take_while(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b':'));
    words.take(2).collect::<Vec<_>>().join(" ").trim_end_matches(':').to_lowercase()
}

impl Report {
    fn class(&self) -> String {
        match (self.kind.as_str(), self.access) {
            (_, Some(Access::Execute)) => "bad jump".into(),
            // How far an index is out decides whether it meets a red zone, another object, or no memory at all.
            (_, Some(Access::Write)) if self.is_overrun() || self.is_fault() => "bad write".into(),
            _ if self.is_overrun() || self.is_fault() => "bad read".into(),
            ("heap-use-after-free" | "double-free", _) => "use after free".into(),
            (Self::UNDEFINED, _) => format!("undefined {}", complaint(&self.headline)),
            (kind, _) => kind.to_lowercase(),
        }
    }

    /// What names its bug. This is retake's one definition of "the same crash", with `is_same_bug`.
    pub fn identity(&self, ignored: &Ignored) -> Identity {
        let identity = self.choose_frames(ignored);
        let paths: Vec<_> =
            self.stacks().flat_map(|(_, stack)| ignored.own(stack)).filter_map(|frame| frame.file.as_deref()).collect();
        let folders = identity.frames.iter().map(|frame| folder_below_shared(frame.file.as_deref()?, &paths)).collect();
        Identity { folders, ..identity }
    }

    fn choose_frames(&self, ignored: &Ignored) -> Identity {
        let on = |basis, frames| Identity {
            class: self.class(),
            basis,
            frames,
            object: None,
            owner: None,
            distinction: None,
            is_partial: false,
            folders: Vec::new(),
        };
        let crash = on("stack", top(&self.stack, ignored, &[], FRAMES));
        let or_partial = |better: Identity| {
            if better.frames.is_empty() && better.object.is_none() {
                Identity { is_partial: true, ..crash.clone() }
            } else {
                better
            }
        };
        let by_other = |basis, stack: &[Frame], wrappers| {
            let frames = top(stack, ignored, wrappers, FRAMES);
            or_partial(Identity { is_partial: was_cut(stack, &frames), ..on(basis, frames) })
        };
        let variable = self.variable.as_ref();
        match self.kind.as_str() {
            // One early free shows at every later use.
            "heap-use-after-free" | "double-free" => by_other("freed at", &self.freed, FREEING),
            Report::UNINITIALISED => by_other("allocated at", &self.allocated, ALLOCATING),
            "alloc-dealloc-mismatch" => or_partial(on("allocated at", top(&self.allocated, ignored, &["alloc"], 1))),
            Self::LEAK | "allocation-size-too-big" | "out-of-memory" => {
                on("stack", top(&self.stack, ignored, ALLOCATING, FRAMES))
            }
            "stack-use-after-return" => {
                let declared = variable
                    .zip(self.other.first())
                    .map(|(variable, frame)| format!("{} in {}", variable.name, frame.file_name().unwrap_or("?")));
                let frames = variable.into_iter().flat_map(|variable| {
                    self.other.first().map(|frame| Frame { line: variable.line, ..frame.clone() })
                });
                or_partial(Identity { object: declared, ..on("in the frame of", frames.collect()) })
            }
            Self::STACK_OVERFLOW => or_partial(on("recursion", cycle(&self.stack, ignored))),
            "data-race" if variable.is_some() => {
                Identity { object: variable.map(|variable| variable.name.clone()), ..on("variable", Vec::new()) }
            }
            "data-race" => {
                let mut pair: Vec<_> =
                    [&self.stack, &self.other].into_iter().flat_map(|stack| top(stack, ignored, &[], 1)).collect();
                pair.sort_by_key(site);
                Identity { is_partial: pair.len() < 2, ..on("racing accesses", pair) }
            }
            // Every failed check goes through the same helpers, so it takes the frame after them to tell which it was.
            _ if self.is_abort() => {
                let helpers = telling(&self.stack, ignored)
                    .take(MOST_WRAPPERS + 1)
                    .take_while(|frame| is_aborting(frame))
                    .count();
                let frames = top(&self.stack, ignored, &[], FRAMES.max(helpers + 1));
                // That frame may be a check that many callers rely on, just as the top one of any other crash.
                let caller = ignored.own(&self.stack).nth(helpers + 1).filter(|_| helpers > 0);
                let distinction = caller.map(|caller| caller.to_string());
                Identity { is_partial: was_cut(&self.stack, &frames), distinction, ..on("stack", frames) }
            }
            // Which line of a loop was running is chance.
            Self::HANG => on(
                "stack",
                top(&self.stack, ignored, &[], 1).into_iter().map(|frame| Frame { line: None, ..frame }).collect(),
            ),
            _ => {
                let lacks_owner = match self.kind.as_str() {
                    "heap-buffer-overflow" => was_cut(&self.allocated, &top(&self.allocated, ignored, ALLOCATING, 1)),
                    "stack-buffer-overflow" => self.other.is_empty(),
                    _ => false,
                };
                let owner = self.distant_owner(ignored);
                Identity {
                    is_partial: was_cut(&self.stack, &crash.frames) || (lacks_owner && owner.is_none()),
                    owner,
                    distinction: callers_beyond_accessors(self, ignored),
                    ..crash
                }
            }
        }
    }

    /// The function that has made the overrun buffer.
    fn owner(&self, ignored: &Ignored) -> Option<String> {
        let stack = if self.allocated.is_empty() { &self.other } else { &self.allocated };
        top(stack, ignored, ALLOCATING, 1).pop().filter(|_| self.is_overrun()).map(|frame| loose_site(&frame))
    }

    /// The function that made the overrun buffer and passed it down through helpers. The size is its mistake as
    /// likely as theirs, so two such functions that also enter the helpers apart are two buckets.
    fn distant_owner(&self, ignored: &Ignored) -> Option<String> {
        const HELPERS: usize = 4;
        let owner = self.owner(ignored)?;
        let depth = telling(&self.stack, ignored).take(HELPERS + 1).position(|frame| loose_site(frame) == owner)?;
        (depth >= FRAMES).then_some(owner)
    }
}

/// Accessors at the top of a stack do not count towards the frames that name a bug. Returns the functions that take
/// their place, unless the overrun buffer is known to come from one before those.
fn callers_beyond_accessors(report: &Report, ignored: &Ignored) -> Option<String> {
    let frames: Vec<_> = telling(&report.stack, ignored).take(FRAMES + MOST_WRAPPERS).collect();
    let wraps = |depth: usize| frames.get(depth + 1).is_some_and(|outer| is_wrapper_of(outer, frames[depth]));
    let is_small = |&depth: &usize| is_accessor(frames[depth]) || wraps(depth) || (depth > 0 && wraps(depth - 1));
    let accessors = (0..frames.len()).take_while(is_small).count();
    let owner = report.owner(ignored);
    let count = frames.iter().position(|frame| Some(loose_site(frame)) == owner).map_or(usize::MAX, |depth| depth + 1);
    let callers = frames.get(FRAMES..count.min(accessors + FRAMES).min(frames.len()))?;
    Some(Vec::from_iter(callers.iter().filter_map(|frame| frame.plain_function())).join(" < "))
        .filter(|text| !text.is_empty())
}

/// The name of a file's own folder, unless all of `paths` are in it or below it. What is shared is where the checkout
/// happens to lie, and says nothing.
fn folder_below_shared(file: &str, paths: &[&str]) -> Option<String> {
    let (folder, _) = file.rsplit_once(['/', '\\'])?;
    let is_shared =
        paths.iter().all(|path| path.strip_prefix(folder).is_some_and(|rest| rest.starts_with(['/', '\\'])));
    let (above, name) = folder.rsplit_once(['/', '\\']).unwrap_or(("", folder));
    // A harness that lies outside the checkout would make the checkout's own name count.
    let is_inside = paths.iter().any(|path| !path.starts_with(folder) && path.starts_with(above));
    (!is_shared && is_inside && !matches!(name, "." | "..")).then(|| name.to_lowercase())
}

/// Whether a stack ends too soon to be sure of the frames that were taken from its top.
fn was_cut(stack: &[Frame], taken: &[Frame]) -> bool {
    let ends_there = |last: &Frame| {
        taken.last().is_none_or(|taken| taken == last) && last.plain_function().as_deref() != Some("main")
    };
    // In retake's own reports the stack ends at the fuzzed function, which may be a helper that others call.
    let before_marker = || stack.iter().position(Frame::is_marker).and_then(|marker| stack[..marker].last());
    taken.len() < FRAMES && before_marker().or(stack.last()).is_none_or(ends_there)
}

impl Identity {
    fn hash(&self, place: fn(&Frame) -> String) -> String {
        let mut hasher = blake3::Hasher::new();
        for part in [self.class.clone(), self.basis.to_owned()]
            .into_iter()
            .chain(self.frames.iter().map(place))
            .chain(self.object.clone())
        {
            hasher.update(part.as_bytes()).update(b"\n");
        }
        hasher.finalize().to_hex()[..12].to_owned()
    }

    /// A short digest, which is a bucket's name.
    pub fn id(&self) -> String {
        self.hash(site)
    }

    /// The owner and the distinction in words, if there is either.
    pub(crate) fn details(&self) -> Option<String> {
        let owner = self.owner.iter().map(|owner| format!("a buffer of {owner}"));
        Some(Vec::from_iter(self.distinction.iter().cloned().chain(owner)).join(", ")).filter(|text| !text.is_empty())
    }

    /// The id with those in it.
    pub(crate) fn distinct_id(&self) -> String {
        let parts = Vec::from_iter(self.owner.iter().chain(&self.distinction).map(String::as_str));
        if parts.is_empty() { self.id() } else { Self { object: Some(parts.join(" ")), ..self.clone() }.id() }
    }

    /// Whether two with one id are still different places: files of one name in different folders.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        fn differ<T: PartialEq>(one: Option<T>, other: Option<T>) -> bool {
            one.zip(other).is_some_and(|(one, other)| one != other)
        }
        // C++ names are spelt in too many ways to count as evidence.
        let name = |frame: &Frame| {
            frame.function.as_ref().filter(|name| !name.contains([':', '(', '<'])).map(|_| loose_site(frame))
        };
        self.frames.iter().zip(&other.frames).any(|(one, other)| differ(name(one), name(other)))
            || self.folders.iter().zip(&other.folders).any(|(one, other)| differ(one.as_ref(), other.as_ref()))
    }

    /// An id that takes in all that is known of the bug, for where the plain one is taken by another.
    pub fn exact_id(&self) -> String {
        let details = self.frames.iter().map(loose_site).chain(self.folders.iter().flatten().cloned());
        Self { object: Some(details.chain([self.distinct_id()]).collect::<Vec<_>>().join(" ")), ..self.clone() }.id()
    }

    /// An id that stays when an edit moves the lines, and so may cover more than one bug.
    pub fn loose_id(&self) -> String {
        self.hash(loose_site)
    }
}

/// `use after free, freed at: drop conf.c:12 < reload conf.c:40`
impl std::fmt::Display for Identity {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let parts: Vec<_> = self.frames.iter().map(Frame::to_string).chain(self.object.clone()).collect();
        write!(formatter, "{}, {}: {}", self.class, self.basis, parts.join(" < "))
    }
}
