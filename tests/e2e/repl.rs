//! `retake debug`, from a script and in a terminal.

use crate::project::{COMPILERS, Project, Ran, line_of, source, wait_until};

pub fn ledger(compiler: &str, level: &str) -> Project {
    let project = Project::new();
    project.cc(compiler, &[level, &source("debug/ledger"), "-o", "program"]);
    project
}

/// `ledger.c:12`, for the line that ends with this comment.
pub fn at(comment: &str) -> String {
    format!("ledger.c:{}", line_of("debug/ledger", &format!("/* {comment} */")))
}

fn debug(project: &Project, kind: i64, commands: &str) -> Ran {
    project.write("commands", commands.replace("; ", "\n"));
    project.shell(&format!("retake debug {} < commands 2>&1", project.log_with("kind", kind))).exits(0)
}

#[test]
fn why_leads_from_each_kind_of_crash_to_its_cause() {
    for (compiler, level) in [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O1")] {
        let project = ledger(compiler, level);
        debug(&project, 1, "why").says_in_order(&["SEGV", "to 0 in close_account", &at("clears")]);
        debug(&project, 2, "why; why").says_in_order(&[
            "was freed",
            &at("frees"),
            "was allocated",
            &at("allocates"),
            &at("frees"),
            &at("allocates"),
        ]);
        debug(&project, 3, "why").says_in_order(&["`slot` went from 0 to 4", &at("overshoots")]);
        debug(&project, 4, "why").says_in_order(&["`divisor` went from 1 to 0", &at("zeroes")]);
        debug(&project, 0, "c; why total; why total; why").says_in_order(&["from 3 to 6", &at("adds"), "from 1 to 3"]);
    }
}

#[test]
fn it_moves_by_lines_both_ways() {
    for compiler in COMPILERS {
        let ran = debug(
            &ledger(compiler, "-O0"),
            2,
            "b add if amount == 2; c; p total; d; rf; s; rs; s; fin; c; rn; rn; p total; n; watch total; rc; rc; rc; rc",
        );
        ran.says_in_order(&[
            "Breakpoint 1\nadd (amount=2)",
            "total = 1",
            "target (",
            &at("calls"),
            "add (amount=2)",
            &at("calls"),
            "halfway",
            "End of history",
            &at("stores"),
            &at("stores"),
            &at("closes"),
            "total = 6",
            &at("stores"),
            "from 3 to 6",
            "from 1 to 3",
            "from 0 to 1",
            "Start of history",
        ]);
    }
}

#[test]
fn it_shows_values_by_their_types_and_survives_mistakes() {
    let commands = "b close_account; c; p *account; p/x account->balance[1] + 255; p (char *)account + 1; p &account->state; up; args; bt; x/2xb account; regs rip; disas; l; \
                    prnt 1; p acount; p *(int *)8; p 1/0; p ((; frame 99; watch *account@9; p sizeof(struct account) * 2 - 1";
    debug(&ledger("gcc", "-O0"), 0, commands).says_in_order(&[
        "{name = \"savings\", balance = 0x",
        "state = OPEN, flags = 5}",
        "= 0xff",
        "\"avings\"",
        "(enum {...} *) 0x",
        "kind = 0",
        "#2  main",
        "0x73 0x61",
        "rip",
        "=> 0x",
        "/* closes */",
        "did you mean `print`?",
        "did you mean `account`?",
        "no memory at 0x8",
        "division by zero",
        "is missing",
        "no level 99",
        "Watchpoint 2",
        "= 47",
    ]);
}

#[test]
fn edits_can_be_changed_compared_and_saved() {
    for compiler in COMPILERS {
        let project = ledger(compiler, "-O0");
        let ran = debug(
            &project,
            1,
            "diverge; edits off 1; diverge; edits set kind 2; edits set nothing 1; edits save new.json; edits save new.json",
        );
        ran.says_in_order(&[
            &format!("the edited call goes to {}", at("clears")),
            &at("decides"),
            "has returned",
            "same branches",
            "heap-use-after-free",
            "no parameter `nothing`",
            "Saved",
            "cannot write",
        ]);
        project.retake(&["replay", "new.json"]).exits(1).says("heap-use-after-free");
    }
}

#[test]
fn a_hang_ends_at_its_timeout() {
    debug(&ledger("gcc", "-O0"), 5, "c; rn; p kind").says_in_order(&["hangs", "close_account", "kind = 5"]);
}

#[test]
fn in_a_terminal_it_completes_remembers_and_pages_through_a_folder() {
    let project = ledger("gcc", "-O0");
    project.fuzz("--runs 3000 --timeout 50ms").exits(1);
    let tmux = |arguments: &[&str]| project.run("tmux", &[&["-S", "tmux"], arguments].concat());
    let start = "XDG_STATE_HOME=$PWD timeout --foreground 100 retake debug retake-out; echo left with $?; sleep 5";
    tmux(&["new-session", "-d", "-x", "200", "-y", "600", start]).exits(0);
    let shows = |keys: &[&str], text: &str| {
        tmux(&[&["send-keys"], keys].concat());
        wait_until(text, || tmux(&["capture-pane", "-p"]).stdout.contains(text));
    };
    shows(&[], "1  EXPLOITABLE");
    shows(&["report 1", "Enter", "Enter"], "ERROR: ");
    shows(&["open 1", "Enter"], "Stopped at its entry");
    shows(&["brea", "Tab", " close_a", "Tab", "Enter"], "Breakpoint 1 in close_account");
    shows(&["c", "Enter", "p accou", "Tab", "->na", "Tab", "Enter"], "account->name = \"");
    shows(&["half a line", "C-c"], "half a line");
    shows(&["Up", "C-a", "C-d", "whatis", "Enter"], "char [8]");
    shows(&["C-d"], "left with 0");
    tmux(&["kill-server"]);
    assert!(project.read("retake/history").contains("open 1"));
}

#[test]
fn a_length_follows_a_buffer_that_the_log_had_left_alone() {
    let project = Project::with("contracts/length", "gcc");
    project.write("log.json", project.read(&project.log_with("len", 4)).replace("\"len\"", "\"data[0]\""));
    let ran = project.shell("printf 'edits set data \"a\"\\nprint len\\ncontinue' | retake debug log.json 2>&1");
    ran.exits(0).says_in_order(&["= 1", "has returned"]);
}

#[test]
fn a_capacity_follows_its_buffer_without_inventing_a_crash() {
    let project = Project::new();
    project.write(
        "test.c",
        "#include <string.h>\n\
         int target(char *text, size_t room, int mode) { memset(text + strlen(text), 0, room - strlen(text)); return mode; }\n\
         int main(void) { char text[32] = \"abc\"; return target(text, sizeof text, 0); }\n",
    );
    project.build_sources("gcc", "");
    let log = project.log_with("mode", 1);
    let ran = project.shell(&format!("printf 'edits set text \"abcdefghijkl\"\\ncontinue' | retake debug {log} 2>&1"));
    assert!(!ran.exits(0).says_in_order(&["abcdefghijkl", "has returned"]).stdout.contains("crashes"));
}
