//! The memory shared with snapshots: cases go in, results and coverage come out.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::path::PathBuf;

use memmap2::MmapRaw;
use retake_agent::protocol::{
    *, {self},
};
use retake_contract::{Action, Model, Mutant};
use retake_log::Bytes;
use retake_program::FileAddr;

use crate::Result;
use crate::apply::Encoder;
use crate::call::Ending;
use crate::remote::memory_file;

/// The controller's view of the memory that it shares with one job's snapshots.
pub struct Arena {
    pub(crate) file: File,
    map: MmapRaw,
    /// The case that is being encoded.
    ops: RefCell<Vec<u8>>,
    /// Where each module's breakpoint ids start, and how many it has.
    pub(crate) breakpoint_ids: RefCell<HashMap<PathBuf, std::ops::Range<u32>>>,
}

/// What one call did.
#[derive(Clone, Copy, Default)]
pub struct Execution(pub(crate) CaseResult);

impl Execution {
    /// How it has ended.
    pub fn ending(&self) -> Ending {
        Ending::from_code(self.0.ending)
    }

    /// Whether it has covered anything new.
    pub fn found_new_coverage(&self) -> bool {
        self.0.new_coverage != 0
    }

    /// Equal for calls that took the same edges about as often.
    pub fn path(&self) -> u32 {
        self.0.path
    }

    /// How many basic blocks it has run.
    pub fn blocks(&self) -> u64 {
        self.0.blocks
    }

    /// How much memory it has mapped.
    pub fn mapped_bytes(&self) -> u64 {
        u64::from(self.0.mapped_pages) * PAGE
    }

    /// Whether the clock has ended it, and not its count of blocks.
    pub fn ran_out_of_time(&self) -> bool {
        self.0.ending == ending::OUT_OF_TIME
    }

    /// Whether it was denied memory.
    pub fn ran_out_of_memory(&self) -> bool {
        [libc::SYS_mmap, libc::SYS_mremap, libc::SYS_brk].contains(&(i64::from(self.0.refused) - 1))
    }

    /// Whether it has ended in another public call than the edited one, or in the caller.
    pub fn is_elsewhere(&self) -> bool {
        self.0.is_elsewhere != 0
    }

    /// An estimate of its time that every machine agrees on, in blocks.
    pub fn cost(&self) -> u64 {
        const OVERHEAD: u64 = 1000;
        OVERHEAD + self.blocks() + self.mapped_bytes() / 16 + u64::from(self.0.heap_bytes) / 64
    }

    /// The low byte of the function's result, or the program's exit status.
    pub fn status(&self) -> u8 {
        self.0.status
    }

    /// Whether an index was outside its array, though ASan has not objected.
    pub fn has_bad_index(&self) -> bool {
        self.0.has_bad_index != 0
    }

    /// How many of its faults have happened.
    pub fn faults(&self) -> usize {
        self.0.faults.into()
    }

    /// Whether confinement has refused it something.
    pub fn was_refused(&self) -> bool {
        self.0.refused != 0
    }

    /// The first system call that confinement refused.
    pub fn refused(&self) -> Option<String> {
        self.0.refused.checked_sub(1).map(|number| crate::confine::rules::describe(number.into()))
    }
}

/// What a comparison's operands are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandKind {
    /// Little-endian integers.
    Integer,
    /// Floating-point numbers.
    Float,
    /// Memory or strings.
    Bytes,
}

/// Two values that a call compared and found different. Numbers are little-endian.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comparison {
    /// The instruction, if it has only this one comparison; else 0.
    pub site: u64,
    /// What its operands are.
    pub kind: OperandKind,
    /// Their bytes.
    pub operands: [Vec<u8>; 2],
}

impl From<protocol::Comparison> for Comparison {
    fn from(entry: protocol::Comparison) -> Self {
        let kind = match entry.kind {
            operand::INTEGER => OperandKind::Integer,
            operand::FLOAT => OperandKind::Float,
            _ => OperandKind::Bytes,
        };
        let operands =
            [0, 1].map(|side| entry.operands[side][..usize::from(entry.lengths[side]).min(OPERAND_BYTES)].to_vec());
        Self { site: entry.site, kind, operands }
    }
}

impl Arena {
    pub(crate) fn new() -> Result<Self> {
        let file = memory_file("retake-shared", &[])?;
        file.set_len(size_of::<protocol::Shared>() as u64)?;
        Ok(Self { map: MmapRaw::map_raw(&file)?, file, ops: RefCell::default(), breakpoint_ids: RefCell::default() })
    }

    pub(crate) fn shared(&self) -> &protocol::Shared {
        // SAFETY: the mapping is large enough and page-aligned. Every field is a cell of integers, for which any
        // bytes are valid, and agents write only while the controller waits for them.
        unsafe { &*self.map.as_ptr().cast() }
    }

    /// Stores case number `case`, after those before it. Returns false if there is no room, or if it does not fit.
    pub(crate) fn store(&self, case: usize, encoder: Encoder, model: &Model, mutant: &Mutant, more: &[Action]) -> bool {
        let mut ops = self.ops.borrow_mut();
        ops.clear();
        let mut fits = true;
        model.expand(mutant, &mut |action, _| fits &= encoder.encode(action, &mut ops).is_ok());
        fits && more.iter().all(|&action| encoder.encode(action, &mut ops).is_ok()) && self.store_ops(case, &ops)
    }

    pub(crate) fn store_ops(&self, case: usize, ops: &[u8]) -> bool {
        let batch = &self.shared().batch;
        let start = if case == 0 { 0 } else { batch.starts[case].get() as usize };
        let Some(room) = batch.ops.get(start..start + ops.len()).filter(|_| case < MAX_CASES) else { return false };
        // SAFETY: cells of bytes may be written through a shared reference, and `room` is as long as `ops`.
        unsafe { std::ptr::copy_nonoverlapping(ops.as_ptr(), room.as_ptr().cast_mut().cast(), ops.len()) };
        batch.starts[case].set(start as u32);
        batch.starts[case + 1].set((start + ops.len()) as u32);
        true
    }

    /// Memory that a harness's own mutator can use too, and its address in the target.
    pub fn mailbox(&self) -> (&[std::cell::Cell<u8>], u64) {
        (&self.shared().mailbox, protocol::SHARED_ADDRESS + std::mem::offset_of!(protocol::Shared, mailbox) as u64)
    }

    /// What a case of the last batch has done.
    pub fn execution(&self, case: usize) -> Execution {
        Execution(self.shared().batch.results[case].get())
    }

    /// The furthest offset to which an edited call has read its standard input.
    pub fn furthest_read(&self) -> u64 {
        self.shared().batch.furthest_read.get()
    }

    /// Edges, and blocks that only breakpoints see, reached by all calls so far.
    pub fn edges(&self) -> u64 {
        let seen = &self.shared().seen;
        u64::from(seen.edges.get()) + u64::from(seen.breakpoints.get())
    }

    /// How many edges one function's calls have taken.
    pub fn edges_in_map(&self, map: usize) -> u64 {
        self.shared().seen.edges_in_map[map].get().into()
    }

    /// In a run for coverage, the addresses of the module's lines that have been reached.
    pub fn reached_lines(&self, module: &retake_program::Module) -> Vec<FileAddr> {
        let ids = self.breakpoint_ids.borrow().get(&module.path).cloned().unwrap_or_default();
        let addresses = ids.zip(crate::call::instrument::breakpoint_addresses(module, &crate::launch::Purpose::Cover));
        addresses
            .filter(|&(id, _)| self.shared().seen.breakpoint_ids[id as usize].get() != 0)
            .map(|(_, address)| address)
            .collect()
    }

    /// The edges of the last call.
    pub fn last_edges(&self) -> Vec<u16> {
        let trace = &self.shared().trace;
        trace.touched.iter().take(trace.last_touched_count.get() as usize).map(|edge| edge.get()).collect()
    }

    /// Forgets the trace of a call whose process died before it could do so.
    pub(crate) fn clear_trace(&self) {
        let trace = &self.shared().trace;
        trace.touched_count.set(0);
        trace.hits.iter().for_each(|count| count.set(0));
    }

    /// Returns the comparisons of the calls that `run` makes.
    /// Unless `every_one` is wanted, a busy site gets only a few entries.
    pub fn log_comparisons(&self, every_one: bool, run: impl FnOnce() -> Result<()>) -> Result<Vec<Comparison>> {
        let protocol::Shared { trace, comparisons: log, .. } = self.shared();
        log.count.set(0);
        log.per_site.iter().for_each(|count| count.set(0));
        log.known.iter().for_each(|hash| hash.set(0));
        trace.log_comparisons.set(if every_one { logging::EVERY_ONE } else { logging::RATIONED });
        let outcome = run();
        trace.log_comparisons.set(logging::OFF);
        outcome.map(|()| log.entries.iter().take(log.count.get() as usize).map(|entry| entry.get().into()).collect())
    }

    /// In the first `cases` cases that `run` makes, notes the first comparison that fails at one of these sites.
    pub fn watch_sites<T>(&self, sites: &[u64], cases: usize, run: impl FnOnce() -> T) -> (T, Vec<Option<Comparison>>) {
        let protocol::Shared { trace, comparisons: log, .. } = self.shared();
        if sites.is_empty() {
            return (run(), Vec::new());
        }
        log.watched
            .iter()
            .zip(sites.iter().chain(std::iter::repeat(&0)))
            .for_each(|(watched, &site)| watched.set(site));
        let mismatches = || log.mismatches.iter().take(cases);
        mismatches().for_each(|first| first.update(|first| protocol::Comparison { site: 0, ..first }));
        trace.log_comparisons.set(logging::WATCHED);
        let outcome = run();
        trace.log_comparisons.set(logging::OFF);
        (outcome, mismatches().map(|first| (first.get().site != 0).then(|| first.get().into())).collect())
    }

    /// The paths that the calls which `run` makes look up.
    pub fn note_paths(&self, run: impl FnOnce() -> Result<()>) -> Result<BTreeSet<PathBuf>> {
        let LookedUp { is_noting, length, text, descriptors } = &self.shared().looked_up;
        descriptors.iter().for_each(|bits| bits.set(0));
        is_noting.set(1);
        let outcome = run();
        is_noting.set(0);
        let text: Vec<u8> = text.iter().take(length.take() as usize).map(|byte| byte.get()).collect();
        let paths = text.split(|&byte| byte == 0).filter(|path| !path.is_empty());
        outcome.map(|()| paths.map(|path| Bytes(path.into()).path().to_owned()).collect())
    }

    /// What the calls that `run` makes cover counts as seen, and is new no more. Other calls are only experiments.
    pub fn remembering<T>(&self, run: impl FnOnce() -> T) -> T {
        let flag = &self.shared().batch.remembers_coverage;
        flag.set(1);
        let outcome = run();
        flag.set(0);
        outcome
    }

    /// A digest of the operands of each comparing instruction, in the calls that `run` makes.
    pub fn sum_comparisons(&self, run: impl FnOnce() -> Result<()>) -> Result<Vec<u32>> {
        let protocol::Shared { trace, comparisons: log, .. } = self.shared();
        trace.log_comparisons.set(logging::SUMS);
        let outcome = run();
        trace.log_comparisons.set(logging::OFF);
        let sums = log.sums.iter().map(std::cell::Cell::take).collect();
        outcome.map(|()| sums)
    }
}
