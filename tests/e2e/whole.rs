//! Debugging a command's whole run.

use crate::project::{COMPILERS, Project, Ran, line_of, source};

pub fn built(name: &str, command: &str) -> Project {
    let project = Project::new();
    project.shell(&format!("{command} -pthread {} -o program", source(&format!("whole/{name}")))).exits(0);
    project.write("bad", "ab{");
    project
}

pub fn line(name: &str, comment: &str) -> usize {
    line_of(&format!("whole/{name}"), &format!("/* {comment} */"))
}

fn at(name: &str, comment: &str) -> String {
    format!("{name}.c:{}", line(name, comment))
}

fn debug(project: &Project, arguments: &str, commands: &str) -> Ran {
    project.write("commands", commands.replace("; ", "\n"));
    project.shell(&format!("retake debug {arguments} < commands 2>&1")).exits(0)
}

fn gdb(project: &Project, arguments: &str, commands: &str) -> Ran {
    let commands: String = commands.split("; ").map(|command| format!(" --ex '{command}'")).collect();
    project.shell(&format!("retake gdb --gdb=-nx --gdb=-batch {commands} {arguments} 2>&1")).exits(0)
}

#[test]
fn timers_shared_memory_sockets_and_children_behave_as_in_a_plain_run() {
    for command in ["gcc -g", "gcc -O2 -static -s", "RETAKE_CC=clang retake cc -O1"] {
        let ran = debug(&built("outside", command), "-- ./program", "c; rc; c");
        let ran = ran.says_in_order(&["all is well", "status 0", "status 0", "first instruction", "status 0"]);
        assert_eq!(ran.stdout.matches("all is well").count(), 1);
    }
}

#[test]
fn the_systems_own_programs_give_their_usual_output() {
    let project = Project::new();
    project.shell("seq 200000 | rev > lines; sort lines > wanted").exits(0);
    debug(&project, "-- sort --parallel=4 -S 50M -o sorted lines", "c; rc")
        .says_in_order(&["status 0", "status 0", "Start of"]);
    assert_eq!(project.read("sorted"), project.read("wanted"));
    debug(&project, "--stdin lines -- wc -l", "next").says_in_order(&["200000", "no debug info"]);
    debug(&project, "--timeout 200ms -- sleep 100", "c").says("hangs");
    project.retake(&["debug", "--", "./nothing"]).exits(2).says("no program");
    project.retake(&["debug"]).exits(2).says("name a log, or a command");
}

#[test]
fn the_repl_has_gdbs_commands_and_answers_questions_over_all_time() {
    for compiler in COMPILERS {
        let project = built("tally", &format!("RETAKE_CC={compiler} retake cc -O0"));
        let commands = format!(
            "tbreak down if levels == 0; c; bt; breakpoints; b tally.c:{} ; condition 2 turn == 2999990 && tally.counts[0] == 0; c; \
             p sum; p depth; p $1 + $; p errno; disable 2; display turn; until; until; undisplay; ptype tally; nexti; \
             watch pad; rc; delete; c; bt full; writes tally->total; calls count; goto 0",
            line("tally", "sums")
        );
        debug(&project, "-- ./program bad", &commands).says_in_order(&[
            "heap-buffer-overflow",
            "down (levels=0)",
            "repeat the levels above",
            "#101 main",
            "no breakpoints",
            "sum = 4499968500055",
            "depth = 140",
            "= 4499968500195",
            "errno = 9",
            "turn = 2999990",
            "int *counts;",
            "Watchpoint 3: pad",
            "pad[3000] = 1",
            &at("tally", "counts"),
            "slot = 26",
            "tally->total = 3 in count",
            "letter=98) = 1, from main",
            "letter=123), which does not return",
            "3 calls",
        ]);
    }
}

#[test]
fn gdb_has_thread_locals_system_calls_bookmarks_and_retakes_questions() {
    let project = built("tally", "retake cc -O0");
    let commands = format!(
        "hbreak main; c; catch syscall getppid; c; c; delete; b tally.c:{} if turn == 2999990; c; p depth; p errno; delete; \
         bookmark; next; next; p turn; goto-bookmark 1; p turn; watch pad; rc; delete; info proc mappings; p/x $ftag; c; calls count; why",
        line("tally", "sums")
    );
    let ran = gdb(&project, "-- ./program bad", &commands).says_in_order(&[
        "Breakpoint 1, main",
        "call to syscall getppid",
        "returned from syscall getppid",
        "= 140",
        "= 9",
        "= 2999991",
        "= 2999990",
        "pad[3000] = 1",
        "[stack]",
        "= 0xffff",
        "SIGABRT",
        "3 calls",
        "slot",
    ]);
    assert!(!ran.stdout.contains("warning") && !ran.stdout.contains("memfd:retake"), "{}", ran.stdout);
}

#[test]
fn a_schedule_that_crashes_is_found_saved_and_debugged() {
    let project = built("race", "gcc -g");
    debug(&project, "-- ./program", "").says("joined").says("status 0");
    debug(
        &project,
        "--try-schedules -- ./program",
        "c; threads; watch shared; rc; p own; thread 1; p own; thread apply all bt",
    )
    .says_in_order(&[
        "Saved",
        "SEGV",
        "* 2   reader",
        "Now in thread 3",
        &at("race", "clears"),
        "own = 2",
        "own = 7",
        "Thread 2",
        "reader (",
    ]);
    let log = project.names_in("").into_iter().find(|name| name.starts_with("schedule-")).unwrap();
    assert!(!project.read(&log).contains(project.path("").to_str().unwrap()));
    project.retake(&["replay", &log]).exits(1).says(&at("race", "reads"));
    gdb(&project, &log, "c; p $_siginfo.si_signo; thread apply all p own; watch shared; rc").says_in_order(&[
        "Thread 2 received signal SIGSEGV",
        "= 11",
        "= 1\n",
        "= 7\n",
        "Thread 3 hit Hardware watchpoint",
    ]);
    // Other instruction counts make the seed another schedule, but the bug is still there.
    project.shell(&format!("gcc -g -O1 -pthread {} -o program", source("whole/race"))).exits(0);
    project.retake(&["replay", &log]).exits(1);
    project.shell(&format!("gcc -g -DFIXED -pthread {} -o program", source("whole/race"))).exits(0);
    project.retake(&["replay", &log]).exits(0);
}

#[test]
fn the_process_that_crashes_is_opened_behind_a_script_and_from_a_bucket() {
    let project = built("tally", "retake cc -O1");
    let ran = debug(&project, "-- sh -c 'echo first; ./program bad; echo last'", "c");
    ran.says_in_order(&["first", "last", "a second time", "End of history", &at("tally", "counts")]);
    project.shell("mkdir crashes; cp bad crashes/one").exits(0);
    for program in ["./program @@", "./program"] {
        let ran = project.shell(&format!("echo c | retake dedup crashes --debug crashes/one -- {program}")).exits(1);
        ran.says_in_order(&["End of history", &at("tally", "counts")]);
    }
}

#[test]
fn a_logs_history_reaches_back_before_its_call() {
    for compiler in COMPILERS {
        let project = Project::new();
        project.cc(compiler, &["-O0", &source("whole/stale"), "-o", "program"]);
        let log = project.log_with("which", 1);
        let commands = "c; rc; when; watch slots[1]; rc; when; delete; c; writes slots; b target; goto -50; c";
        debug(&project, &log, commands).says_in_order(&[
            "the call's entry",
            "Position 0",
            &at("stale", "allocates"),
            "Position -",
            "End of history",
            "2 writes",
            "target (which=1)",
        ]);
        gdb(&project, &log, "c; watch slots[1]; rc; delete; c").says_in_order(&[
            "SIGABRT",
            &at("stale", "allocates"),
            "SIGABRT",
        ]);
    }
}
