//! Interception: where calls come from, and what becomes of the real ones.

use std::process::Stdio;

use crate::project::{COMPILERS, Project, RETAKE, source, wait_until};

#[test]
fn every_call_is_a_seed_and_the_real_calls_go_on_untouched() {
    let project = Project::with("calls/later_state", "clang");
    let finding = project.find("");
    project.retake(&["show", &finding]).says("call 7 of target from main").says("- value = 7").says("+ value = 555555");
    // Replays end at their call, so only the run that was fuzzed wrote a line.
    assert_eq!(project.read("result"), "10 calls, total 55\n");
}

#[test]
fn a_library_from_dlopen_is_hooked() {
    for compiler in COMPILERS {
        let project = Project::with("calls/dlopen", compiler);
        project.cc(compiler, &["-O1", "-shared", "-fPIC", &source("calls/opaque_library"), "-o", "plugin.so"]);
        project.find("-- ./program ./plugin.so");
    }
}

#[test]
fn forked_children_are_told_apart() {
    let project = Project::with("calls/forked", "gcc");
    let finding = project.find("");
    project.retake(&["show", &finding]).says("in process 1.2");
    assert!(project.read("result").lines().all(|line| line == "2 children"));
}

#[test]
fn threads_may_make_the_call_and_be_made_by_it() {
    for compiler in COMPILERS {
        Project::with("calls/threaded", compiler).find("");
    }
}

#[test]
fn a_script_may_run_the_program_several_times() {
    let project = Project::with("calls/from_stdin", "gcc");
    project
        .shell(r#"printf '#!/bin/sh\necho idle | ./program\necho armed | ./program\n' > run.sh; chmod +x run.sh"#)
        .exits(0);
    let finding = project.find("-- ./run.sh");
    project.retake(&["show", &finding]).says("in process 2");
}

#[test]
fn a_log_holds_the_input_that_was_read_and_only_named_variables() {
    for feed in ["echo armed |", "echo armed > input; <input"] {
        let project = Project::with("calls/from_stdin", "gcc");
        let fuzz = "SECRET=hunter2 NAMED=yes retake fuzz -f target --env NAMED --runs 100000 --stop-on-finding --json -- ./program";
        let finding = project.shell(&format!("{feed} {fuzz}")).finding();
        project.retake(&["replay", &finding]).exits(1);
        let log = project.read(&format!("{finding}/log.json"));
        assert!(log.contains(r#""stdin": "armed\n""#) && log.contains(r#""NAMED": "yes""#), "{log}");
        project.shell("grep -r hunter2 retake-out").exits(1);
    }
}

#[test]
fn no_process_or_temporary_file_outlives_a_signal() {
    for (signal, status) in [("INT", Some(0)), ("KILL", None)] {
        let project = Project::with("calls/never_ends", "gcc");
        let mut fuzzer = project
            .command(RETAKE)
            .args(["fuzz", "-f", "target", "--", "sh", "-c", "./program; true"])
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        wait_until("it fuzzes", || !project.names_in("retake-out/corpus").is_empty());
        assert!(project.processes() >= 4);
        project.shell(&format!("kill -{signal} {}", fuzzer.id())).exits(0);
        assert_eq!(fuzzer.wait().unwrap().code(), status);
        wait_until("all is gone", || project.processes() == 0 && project.names_in("tmp").is_empty());
    }
}

#[test]
fn a_terminal_gets_a_dashboard_and_a_pipe_plain_lines() {
    let project = Project::with("search/two_bugs", "gcc");
    project
        .shell("tmux -S tmux new-session -d -x 110 -y 30 'retake fuzz -f target --time 30s -- ./program; sleep 30'")
        .exits(0);
    let screen = || project.shell("tmux -S tmux capture-pane -p").stdout;
    wait_until("it shows all", || {
        let screen = screen();
        let (_, findings) = screen.split_once(" Findings ").unwrap_or_default();
        [" Coverage ", " Functions ", "target", "/s)"].iter().all(|text| screen.contains(text))
            && findings.contains("heap-buffer-overflow")
    });
    project.shell("tmux -S tmux send-keys C-c").exits(0);
    wait_until("only the summary is left", || screen().contains("Finished") && !screen().contains(" Coverage "));
    project.shell("tmux -S tmux kill-server");
    let plain = project.fuzz("--time 1500ms").says("Running").stderr;
    assert!(!plain.contains(['\x1b', '\r']), "{plain:?}");
}

#[test]
fn a_call_that_only_just_misses_the_clock_is_no_hang() {
    let project = Project::new();
    project.run("gcc", &["-g", &source("search/slow"), "-o", "program"]).exits(0);
    project.fuzz("--runs 10").exits(0).says("twice the time");
}
