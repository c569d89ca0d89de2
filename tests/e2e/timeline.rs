//! The timeline itself: wherever a walk leads, the process is as a straight run left it there.

use std::collections::BTreeMap;
use std::rc::Rc;

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use retake_log::{Bytes, Log, Start};
use retake_replay::{ReplayOptions, WholeRun};
use retake_trace::step::{End, Traps, Watch, WatchKind};
use retake_trace::timeline::{Arrival, Direction, Timeline};

use crate::project::{Project, source};

/// The registers, and a hash of the stack and of the program's data.
fn state(timeline: &Timeline, stack: u64) -> String {
    let tracee = timeline.tracee();
    let space = timeline.space();
    let data = space.symbols("state").next().unwrap();
    let bytes = [
        tracee.memory().read(stack - (32 << 10), 32 << 10),
        tracee.memory().read(data, 512),
        tracee.float_registers().unwrap()[32..416].to_vec(),
    ];
    let hash =
        std::hash::BuildHasher::hash_one(&std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::default(), bytes);
    format!(
        "{:x?} {:x} {hash:x} {} of {:?}",
        tracee.registers.general(),
        tracee.registers.eflags,
        tracee.thread,
        tracee.threads()
    )
}

fn walk_call(project: &Project, seed: u64) {
    let log = Log::read(&project.path(&project.log_with("rounds", 3))).unwrap();
    let timeline = retake_replay::record(&log, &ReplayOptions::default(), Box::new(|| true)).unwrap().timeline;
    assert_eq!(*timeline.end(), End::Returned);
    walk(timeline, seed, b"round 0\nround 1\nround 2\n");
}

fn walk(mut timeline: Timeline, seed: u64, output: &[u8]) {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(seed);
    let stack = timeline.tracee().registers.rsp;
    let length = timeline.length();
    let space = timeline.space();
    let none = Traps::default();
    let watch = Watch { address: space.symbols("state").next().unwrap(), length: 16, kind: WatchKind::Write };
    let traps = Traps {
        breakpoints: Rc::new(space.symbols("on_signal").chain(space.symbols("munmap")).collect()),
        watches: vec![watch],
        ..Traps::default()
    };

    // The straight run notes a few stretches instruction by instruction, and both sides of every trap.
    let mut straight = BTreeMap::new();
    let mut starts: Vec<u64> = (0..12).map(|_| random.random_range(0..length)).collect();
    let mut stops = Vec::new();
    while let arrival @ (Arrival::Breakpoint | Arrival::Watch(_)) =
        timeline.resume(Direction::Forwards, &traps, &|_, _| true).unwrap()
    {
        stops.push(timeline.position() - u64::from(arrival != Arrival::Breakpoint));
    }
    assert!(stops.len() >= 10, "{stops:?}");
    assert_eq!(timeline.take_output(), output);
    starts.extend(stops.iter().map(|stop| stop.saturating_sub(20)));
    starts.sort();
    timeline.seek(0).unwrap();
    for start in starts {
        timeline.seek(start.max(timeline.position())).unwrap();
        for _ in 0..60 {
            straight.insert(timeline.position(), state(&timeline, stack));
            timeline.step(Direction::Forwards, &none).unwrap();
        }
    }

    let known: Vec<u64> = straight.keys().copied().collect();
    let mut compared = 0;
    for _ in 0..150 {
        let before = timeline.position();
        let direction = [Direction::Forwards, Direction::Backwards][random.random_range(0..2)];
        match random.random_range(0..4) {
            0 => timeline.seek(known[random.random_range(0..known.len())]).unwrap(),
            1 => {
                timeline.resume(Direction::Backwards, &traps, &|_, _| true).unwrap();
                assert_eq!(
                    timeline.position(),
                    stops.iter().copied().rfind(|&stop| stop < before).unwrap_or(0),
                    "seed {seed}"
                );
            }
            _ => (0..random.random_range(1..20)).for_each(|_| _ = timeline.step(direction, &none).unwrap()),
        }
        if let Some(expected) = straight.get(&timeline.position()) {
            assert_eq!(state(&timeline, stack), *expected, "seed {seed}, from {before} to {}", timeline.position());
            compared += 1;
        }
    }
    assert!(compared > 75);
    assert_eq!(timeline.take_output(), b"", "output is not repeated");
}

#[test]
fn any_walk_lands_on_the_state_of_a_straight_run() {
    walk_call(&Project::with("debug/busy", "gcc"), 1);
    walk_call(&Project::with("debug/busy", "clang"), 2);
}

#[test]
fn it_walks_a_binary_that_retake_did_not_build() {
    let project = Project::new();
    project
        .run(
            "gcc",
            &[
                "-g",
                "-O2",
                "-fno-inline",
                "-fno-optimize-sibling-calls",
                "-no-pie",
                &source("debug/busy"),
                "-o",
                "program",
            ],
        )
        .exits(0);
    walk_call(&project, 3);
}

#[test]
fn it_walks_through_threads_and_signals() {
    let project = crate::whole::built("crowd", "gcc -g -O1");
    for schedule in 0..3 {
        let start =
            Start { command: vec![Bytes::of("./program")], folder: Bytes::of(project.path("")), ..Start::default() };
        let run = WholeRun { start, schedule, timeout: None, input: None, output: None };
        let recorded = run.record(&ReplayOptions::default(), Box::new(|| true)).unwrap();
        assert_eq!((recorded.status, recorded.timeline.has_threads()), (Some(0), true));
        walk(recorded.timeline, schedule, b"");
    }
}
