//! An all-clear is true, and nothing is lost or leaked.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::project::{COMPILERS, Project, RETAKE, Ran, source};

/// Each script of `tests/promises` says in its first line what must hold, and exits with 0 if it does.
macro_rules! scripts {
    ($($name:ident),* $(,)?) => {$(
        #[test]
        fn $name() {
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/promises/", stringify!($name), ".sh");
            Project::new().run("bash", &[script]).exits(0);
        }
    )*};
}

scripts! {
    afl_resumed,
    append_then_overflow,
    baseline_new_bug,
buffered_output,
    corpus_after_other_build,
    corpus_after_other_selection,
    cov_own_run,
    cxx_name,
    dictionary_from_pipe,
    earlier_finding_counts,
    empty_buffer,
    few_descriptors,
    handled_fault,
    lines_move,
    many_calls,
    other_crash_without_runner,
    output_to_pipe_or_link,
    own_asan_options,
    own_pipe,
    probing_keeps_novelty,
    read_and_write,
    real_run_crashes,
    replay_after_earlier_call,
    replay_after_new_write,
    replay_in_other_checkout,
    replay_on_other_test,
    replay_without_asan,
    runner_kills_group,
    secret_argument,
    secret_from_runner,
    stdin_stored_once,
    suite_fails,
    time_up_before_start,
    two_callers_of_helper,
    two_checks,
    write_by_path,
}

#[test]
fn output_that_cannot_be_written_is_a_failure() {
    let project = Project::with("search/rooms", "gcc");
    let finding = project.find("");
    let (mut full, _reader) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(&[0; 512]).is_ok() {}
    for arguments in [&["export", &finding][..], &["replay", "--json", &finding], &["dedup", "retake-out"], &["man"]] {
        let stdout = OwnedFd::from(full.try_clone().unwrap());
        Ran::of(project.command(RETAKE).args(arguments).stdout(stdout)).exits(2).says("cannot write");
    }
}

#[test]
fn every_public_function_gets_runs_or_a_reason() {
    let project = Project::new();
    let numbers = || 0..600;
    let function = |number| {
        format!(
            "int f{number}(const char *p, unsigned long n) {{ return n && *p == 35 ? p[n - {}] : 0; }}\n",
            i32::from(number != 590)
        )
    };
    let others = "int unused(int n) { return n; } int nothing(void) { return 1; } int null(int *p) { return !p; }";
    project.write("library.c", numbers().map(function).collect::<String>() + others);
    let calls: String = numbers().map(|number| format!("f{number}(\"abc\", 3);\n")).collect();
    project.write("test.c", format!("#include \"library.c\"\nint main(void) {{ {calls} nothing(); null(0); }}"));
    project.cc("gcc", &["test.c", "-o", "program"]);
    let ran = project.search("--runs 400000");
    assert_eq!(ran.findings()[0]["fuzzed"], "f590");
    assert_eq!(ran.json()["functions"].as_array().unwrap().len(), 600);
    let skipped: Vec<_> = ran.json()["skipped"].as_array().unwrap().iter().map(|own| own["function"].clone()).collect();
    assert_eq!(skipped, ["nothing", "null", "unused"]);
    ran.says("no test calls it: unused");
}

#[test]
fn ordinary_calls_on_own_files_work() {
    let project = Project::with("isolation/ordinary_calls", "gcc");
    for isolation in ["rewind", "fork"] {
        project.find(&format!("--isolation {isolation} -o {isolation}"));
    }
}

#[test]
fn a_log_is_not_clean_once_an_argument_or_a_variable_that_it_needs_has_changed() {
    for compiler in COMPILERS {
        let project = Project::new();
        let build =
            |flags: &[&str]| project.cc(compiler, &[&[&source("calls/needs"), "-o", "program"], flags].concat());
        build(&[]);
        project.shell("FEATURE=1 retake fuzz -f target --seed 1 --runs 20000 -- ./program").exits(1);
        project.retake(&["replay", "retake-out"]).exits(2).says("FEATURE");
        build(&["-DMODE=0"]);
        project.shell("FEATURE=1 retake replay retake-out").exits(2).says("another `mode`");
        build(&["-DFIXED"]);
        project.shell("FEATURE=1 retake replay retake-out").exits(0);
    }
}

#[test]
fn a_test_that_starts_valgrind_is_told_so() {
    let project = Project::with("search/rooms", "gcc");
    project.shell("cp /bin/false valgrind").exits(0);
    project.write("run.sh", "./valgrind ./program");
    project.fuzz("--runs 10 -- sh run.sh").exits(2).says("Valgrind");
}

#[test]
fn a_finding_replays_where_the_runner_has_not_made_its_folder_yet() {
    let project = Project::with("search/rooms", "gcc");
    project.write("run.sh", "mkdir -p work; cd work; ../program");
    let finding = project.find("-- sh run.sh");
    project.shell("rmdir work").exits(0);
    project.retake(&["replay", &finding]).exits(1);
}
