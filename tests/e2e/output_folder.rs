//! What becomes of an output folder: minimising, resuming, coverage, and mishaps.

use std::process::Stdio;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::project::{Project, RETAKE, line_of, source, wait_until};

fn edits(project: &Project, log: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(&project.read(log)).unwrap()["edits"].as_array().unwrap().clone()
}

#[test]
fn a_finding_has_the_fewest_and_nearest_edits() {
    let project = Project::with("many/padded", "clang");
    let finding = project.find("");
    let shown = project.retake(&["show", &finding]).says("+ level = 1001").says("\"!\"").stdout;
    assert!(!shown.contains("+ unused"), "{shown}");
}

#[test]
fn minimize_shrinks_any_log_and_keeps_the_original() {
    let project = Project::with("many/padded", "gcc");
    let log = format!("{}/log.json", project.find(""));
    let smallest = edits(&project, &log);
    let mut padded = serde_json::from_str::<Value>(&project.read(&log)).unwrap();
    let own = padded["edits"].as_array_mut().unwrap();
    own.retain(|edit| edit["path"] != "level");
    own.extend([json!({"path": "level", "set": 900000}), json!({"path": "unused", "set": -5})]);
    project.write("padded.json", padded.to_string());
    project.retake(&["minimize", "padded.json"]).exits(0);
    assert_eq!(edits(&project, "padded.json"), smallest);
    assert_eq!(project.read("padded.json.orig"), padded.to_string());
    project.retake(&["minimize", &project.log_with("level", 4)]).exits(2).says("runs clean");
}

#[test]
fn a_run_resumes_after_a_rebuild_and_prunes_only_what_its_own_build_made() {
    let project = Project::with("search/rooms", "gcc");
    project.fuzz("--runs 300000").exits(1);
    // The same logs again, with a field that changes their names but not their coverage.
    project.shell(r#"cd retake-out/corpus; for log in *; do sed 's/"timeout_ms": 1000/"timeout_ms": 999/' $log > copy-$log; done"#).exits(0);
    let before = project.names_in("retake-out/corpus").len();
    project.shell("mv program first").exits(0);
    project.cc("clang", &["-O0", &source("search/rooms"), "-o", "program"]);
    let resumed = project.fuzz("--runs 1").exits(1);
    let on_other_build = project.names_in("retake-out/corpus").len();
    assert!(on_other_build >= before);
    project.shell("mv program second; mv first program").exits(0);
    project.fuzz("--runs 1").exits(1);
    assert!(project.names_in("retake-out/corpus").len() <= on_other_build - before / 2 + 1);
    project.shell("mv second program").exits(0);
    assert!(resumed.json()["edges"].as_u64() > project.fuzz("--runs 1 -o fresh").json()["edges"].as_u64());
}

#[test]
fn cov_tells_what_only_fuzzing_has_reached() {
    let project = Project::new();
    project.cc("gcc", &["-O0", &source("search/rooms"), "-o", "program"]);
    project.fuzz("--runs 300000").exits(1);
    let total = project.retake(&["cov", "--json"]).exits(0).json()["total"].clone();
    assert!(
        total["only_by_fuzzing"].as_u64() >= Some(4) && total["reached"].as_u64() < total["lines"].as_u64(),
        "{total}"
    );
    let lcov = project.read("retake-out/coverage.info");
    let line = |text| line_of("search/rooms", text);
    assert!(
        lcov.contains(&format!("DA:{},1\n", line("sink = 42"))) && lcov.contains(&format!("DA:{},0\n", line("BUG()"))),
        "{lcov}"
    );
    assert!(project.read("retake-out/coverage.html").contains("size &gt;= 5"));
    project.retake(&["cov", "tmp"]).exits(2).says("no corpus");
}

fn start(project: &Project) -> std::process::Child {
    let arguments = ["fuzz", "-f", "target", "--time", "2s", "--", "./program"];
    project.command(RETAKE).args(arguments).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn sigkill_at_any_moment_loses_no_finding_and_leaves_no_process() {
    let project = Project::with("search/two_bugs", "gcc");
    let mut random = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
    let mut known = Vec::new();
    for round in 1..=12 {
        let mut fuzzer = start(&project);
        std::thread::sleep(Duration::from_millis(random.random_range(0..80 * round)));
        fuzzer.kill().unwrap();
        fuzzer.wait().unwrap();
        wait_until("all is gone", || project.processes() == 0);
        let now = project.names_in("retake-out/findings");
        assert!(known.iter().all(|name| now.contains(name)), "{known:?} became {now:?}");
        known = now;
    }
    assert_eq!(project.fuzz("--runs 300000").findings().len(), 2);
    project.retake(&["replay", "retake-out"]).exits(1);
    project.retake(&["replay", "retake-out/corpus"]).exits(0);
}

#[test]
fn two_runs_may_share_a_folder() {
    let project = Project::with("search/two_bugs", "clang");
    let mut other = start(&project);
    assert_eq!(project.fuzz("--runs 300000").findings().len(), 2);
    assert!(other.wait().unwrap().code() <= Some(1));
    let results = project.retake(&["replay", "--json", "retake-out"]).exits(1).json()["results"].clone();
    assert_eq!(results.as_array().unwrap().len(), 2);
    wait_until("all is gone", || project.processes() == 0);
}

#[test]
fn a_full_disk_costs_no_finding() {
    let project = Project::with("search/two_bugs", "gcc");
    project.run("gcc", &["-shared", "-fPIC", &source("isolation/full_disk"), "-o", "full.so"]).exits(0);
    let ran = project
        .shell("LD_PRELOAD=$PWD/full.so retake fuzz -f target --runs 300000 -- ./program")
        .exits(2)
        .says("No space left")
        .says("Rescued");
    let rescued = ran.stderr.split_whitespace().find(|word| word.contains("retake-crash-")).unwrap();
    project.retake(&["replay", rescued]).exits(1);
    wait_until("all is gone", || project.processes() == 0);
    assert_eq!(project.fuzz("--runs 300000").findings().len(), 2);
}
