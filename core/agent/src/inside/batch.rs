//! The three ways to run cases. The controller calls these functions by name.

use core::sync::atomic::Ordering::Relaxed;

use crate::protocol::*;
use crate::state::{Mode, current_case, private, setup, shared, update_result};
use crate::{
    breakpoints, call, checks, coverage, faults, files, handlers, heap, idle_calls, mappings, pages, probes, signals,
    stop, streams, sys,
};

/// Readies a parked snapshot, before it is confined.
#[unsafe(no_mangle)]
extern "C" fn retake_prepare() {
    call::prepare();
    mappings::prepare();
    signals::install();
    handlers::prepare();
    stop::warm_unwinder();
    breakpoints::arm();
    faults::prepare();
}

/// Turns a copy of a snapshot into a rewinding worker. Returns 0 if the kernel refuses.
#[unsafe(no_mangle)]
extern "C" fn retake_start_rewinding() -> u64 {
    private().mode.set(Mode::Rewind);
    private().is_worker.set(true);
    pages::protect_all().into()
}

#[unsafe(no_mangle)]
extern "C" fn retake_run_rewinding() {
    idle_calls::prepare_for(shared().batch.end.load(Relaxed).saturating_sub(shared().batch.next.load(Relaxed)));
    run_batch(|may_use_own_heap| {
        run_case(may_use_own_heap);
        mappings::undo();
        files::undo();
        signals::undo();
        pages::restore();
    });
    streams::put_files_back();
}

#[unsafe(no_mangle)]
extern "C" fn retake_run_forking() {
    run_batch(run_in_fork);
}

fn run_in_fork(may_use_own_heap: bool) {
    let child = sys::fork();
    if child == 0 {
        sys::die_with_parent();
        sys::call(sys::CLOSE, [private().socket.get()]);
        probes::arm();
        run_case(may_use_own_heap);
        sys::exit(0);
    }
    if child > 0 {
        shared().batch.child.store(child as u32, Relaxed);
        sys::wait(child);
        shared().batch.child.store(0, Relaxed);
    }
    files::undo();
}

#[unsafe(no_mangle)]
extern "C" fn retake_run_once() {
    let check = checks::wanted_by(0);
    if check != 0 && check != check::BOUNDS {
        checks::carry_out(check, || run_isolated(0, &run_in_fork));
        heap::begin(shared().batch.results[0].take().ran_twice == 0);
    } else {
        checks::carry_out(check, CaseResult::default);
    }
    private().mode.set(Mode::Once);
    coverage::begin();
    call::run();
}

/// Runs it a second time if only ASan's allocator can tell what has happened.
fn run_isolated(case: usize, run: &impl Fn(bool)) -> CaseResult {
    let (batch, result) = (&shared().batch, &shared().batch.results[case]);
    let left_scratch = result.take().left_scratch;
    batch.serial.store(batch.serial.load(Relaxed) + 1, Relaxed);
    run(true);
    if result.get().ending == ending::NEEDS_MALLOC {
        result.take();
        run(false);
        result.update(|result| CaseResult { ran_twice: 1, ..result });
    }
    if private().result.take().left_scratch | left_scratch != 0 {
        result.update(|result| CaseResult { left_scratch: 1, ..result });
    }
    result.get()
}

/// Stops after any case that needs the controller, so that cases always finish in order.
fn run_batch(run: impl Fn(bool)) {
    let batch = &shared().batch;
    while batch.next.load(Relaxed) < batch.end.load(Relaxed) {
        let case = current_case();
        batch.results[case].take();
        breakpoints::remove_seen();
        checks::carry_out(checks::wanted_by(case), || run_isolated(case, &run));
        batch.next.store(case as u32 + 1, Relaxed);
        let result = batch.results[case].get();
        if result.left_scratch != 0 || !(ending::RETURNED..=ending::OUT_OF_BOUNDS).contains(&result.ending) {
            return;
        }
    }
}

fn run_case(may_use_own_heap: bool) {
    heap::begin(may_use_own_heap);
    coverage::begin();
    call::run();
    heap::note_use();
    // A crash must not use up the novelty of its path: the next call to survive it belongs in the corpus.
    let survived = matches!(private().result.get().ending, ending::RETURNED | ending::EXITED);
    let is_rejected = setup().call.may_reject != 0 && private().result.get().status == u8::MAX;
    let remember = survived && !is_rejected && shared().batch.remembers_coverage.get() != 0;
    let (new_edges, path) = coverage::collect(remember);
    let new_blocks = breakpoints::collect(remember);
    update_result(|result| {
        result.new_coverage = u8::from(new_edges | new_blocks);
        result.path = path;
    });
    shared().batch.results[current_case()].set(private().result.get());
}
