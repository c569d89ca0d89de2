//! The real gdb, lldb and strace.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::project::{COMPILERS, Project, Ran, wait_until};
use crate::repl::{at, ledger};

fn gdb(project: &Project, kind: i64, commands: &str) -> Ran {
    let commands: String = commands.split("; ").map(|command| format!(" -ex '{command}'")).collect();
    project.shell(&format!("retake gdb {} -- -nx -batch {commands} 2>&1", project.log_with("kind", kind))).exits(0)
}

#[test]
fn gdb_goes_to_the_faulting_access_and_back_to_its_cause() {
    for compiler in COMPILERS {
        let project = ledger(compiler, "-O0");
        let ran = gdb(
            &project,
            3,
            "c; bt; watch slot; rc; reverse-finish; reverse-next; reverse-next; delete; rwatch total; rc; delete; b add; rc; reverse-step; delete; rc; c; c; monitor report",
        );
        let ran = ran.says_in_order(&[
            "halfway",
            "heap-buffer-overflow",
            "SIGABRT",
            &at("stores"),
            "main ()",
            "Old value = 4",
            &at("overshoots"),
            &at("closes"),
            "/* prints */",
            "Value = 3",
            "add (amount=3)",
            "No more reverse-execution history",
            "SIGABRT",
            "No more reverse-execution history",
            "WRITE of size 4",
        ]);
        assert_eq!(ran.stdout.matches("\nhalfway").count(), 1);
    }
}

#[test]
fn calls_and_assignments_in_gdb_leave_the_history_as_it_was() {
    let commands = "b close_account; c; p twice(21); call add(100); p total; p (int)strlen(\"four\"); next; p total; \
                    set var kind = 0; c; monitor restart; stepi; c; p kind; c; monitor errno; monitor edits";
    gdb(&ledger("gcc", "-O0"), 1, commands).says_in_order(&[
        "= 42",
        "= 106",
        "= 4\n",
        "= 6\n",
        "has returned",
        "close_account (",
        "= 1\n",
        "SIGSEGV",
        "errno = ",
        "kind = 1",
    ]);
}

#[test]
fn gdb_connects_through_a_pipe_and_is_heard_during_a_long_move() {
    let project = ledger("gcc", "-O0");
    let log = project.log_with("kind", 5);
    project.write("slow.json", project.read(&log).replace("\"timeout_ms\": 100", "\"timeout_ms\": 1000"));
    let script = [
        "target remote | retake serve --stdio slow.json",
        "b close_account",
        "c",
        "shell touch started",
        "watch sink if sink < 0",
        "c",
        "p kind",
    ];
    let mut command = project.command("gdb");
    let child = command
        .args(["-nx", "-batch", "program"])
        .args(script.iter().flat_map(|line| ["-ex", line]))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("gdb is attached", || project.path("started").exists());
    std::thread::sleep(std::time::Duration::from_millis(500));
    project.run("kill", &["-INT", &child.id().to_string()]);
    let output = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(output.contains("= 5"), "{output}");
}

/// Returns once the server has said where it listens.
fn serve(project: &Project, options: &[&str]) -> std::process::Child {
    let said = std::fs::File::create(project.path("said")).unwrap();
    let server = project
        .command("retake")
        .args(["serve", &project.log_with("kind", 1)])
        .args(options)
        .stderr(said)
        .spawn()
        .unwrap();
    wait_until("it listens", || project.read("said").contains("lldb"));
    server
}

#[test]
fn the_printed_lldb_command_attaches_and_goes_both_ways() {
    let project = ledger("clang", "-O0");
    for options in [&["--listen", "0"][..], &[]] {
        let mut server = serve(&project, options);
        let said = project.read("said");
        assert!(options.is_empty() || said.contains("127.0.0.1:"), "{said}");
        let commands = [
            "b add",
            "c",
            "br del 1",
            "next",
            "p amount",
            "c",
            "bt",
            "process plugin packet monitor reverse-next",
            "stepi",
            "process plugin packet monitor reverse-next",
            "stepi",
            "kill",
        ];
        // After a crash, lldb goes on with the commands that were given with -k.
        let flags = std::iter::repeat_n("-o", 6).chain(std::iter::repeat("-k"));
        let commands: String = flags.zip(commands).map(|(flag, command)| format!(" {flag} '{command}'")).collect();
        let lldb = said.lines().last().unwrap().trim();
        project.shell(&format!("{lldb} -b -x {commands} 2>&1")).says_in_order(&[
            "add(amount=1)",
            "$0 = 1",
            "SIGSEGV",
            &at("stores"),
            "main",
            "stepi",
            &at("closes"),
        ]);
        assert!(server.wait().unwrap().success());
    }
}

#[test]
fn a_named_socket_is_private_and_removed() {
    let project = ledger("gcc", "-O0");
    let mut server = serve(&project, &["--socket", "socket"]);
    assert_eq!(project.path("socket").metadata().unwrap().permissions().mode() & 0o077, 0);
    project.run("gdb", &["-nx", "-batch", "-ex", "target remote socket", "-ex", "p kind"]).says("= 1");
    assert!(server.wait().unwrap().success() && !project.path("socket").exists());
    project
        .retake(&["serve", &project.log_with("kind", 1), "--socket", "program"])
        .exits(2)
        .says("cannot listen on program");
}

#[test]
fn a_replay_runs_beneath_gdb_and_strace() {
    let project = ledger("gcc", "-O0");
    let log = project.log_with("kind", 1);
    project.retake(&["replay", &log, "--under", "strace -f -o trace"]).exits(1).says("SEGV");
    assert!(project.read("trace").contains("halfway"));
    let gdb = "gdb -nx -batch -ex 'b close_account' -ex run -ex c -ex c --args";
    project.retake(&["replay", &log, "--under", gdb]).exits(1).says_in_order(&["kind=1", "SIGSEGV", &at("stores")]);
}

/// Where rr works, this opens its replay, which ends at once for want of input.
#[test]
fn rr_records_or_its_refusal_is_passed_on() {
    let project = ledger("gcc", "-O0");
    let alone = project.run("rr", &["record", "-o", "trace", "true"]);
    let ran = project.retake(&["rr", &project.log_with("kind", 1)]);
    match alone.stderr.lines().find(|line| !line.is_empty()).filter(|_| alone.status != 0) {
        Some(refusal) => ran.exits(2).says(refusal.rsplit("] ").next().unwrap()).says("`retake gdb "),
        None => ran.says("Recorded"),
    };
}
