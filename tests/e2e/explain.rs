//! `retake explain`

use serde_json::Value;

use crate::project::{COMPILERS, Project, line_of};
use crate::whole::{built, line};

fn explain(project: &Project, kind: &str) -> Value {
    project.write("input", b"abc\x10\0def");
    project.retake(&["explain", "--json", "--stdin", "input", "--", "./program", kind]).exits(1).json()
}

#[track_caller]
fn suspects(explanation: &Value, name: &str, comment: &str) {
    let place = format!("{name}.c:{}", line(name, comment));
    let top = &explanation["suspects"].as_array().unwrap()[..];
    assert!(
        top.iter().take(3).any(|suspect| suspect["at"].as_str().unwrap().ends_with(&place)),
        "no {place} in {explanation:#}"
    );
}

#[test]
fn each_kind_of_crash_has_its_cause_among_the_first_suspects() {
    for compiler in COMPILERS {
        let project = built("causes", &format!("RETAKE_CC={compiler} retake cc -O0"));
        let overflow = explain(&project, "fill");
        suspects(&overflow, "causes", "widens");
        assert!(overflow["chain"][0]["says"].as_str().unwrap().contains("the last of 64 turns"), "{overflow:#}");
        assert!(overflow["check"]["at"].as_str().unwrap().ends_with(&line("causes", "loops").to_string()));

        let lookup = explain(&project, "look");
        suspects(&lookup, "causes", "gathers");
        assert_eq!(
            lookup["bytes"],
            serde_json::json!([{"source": "standard input", "offset": 3, "length": 2, "edited": false}])
        );
        assert_eq!(explain(&project, "assert")["conditions"][0]["says"], "left < 0");

        assert!(explain(&project, "wipe")["chain"][0]["says"].as_str().unwrap().contains("from 0 to 4294967295"));
        suspects(&explain(&project, "assert"), "causes", "subtracts");
        assert!(explain(&project, "recurse")["says"].as_str().unwrap().contains("odd calls even"));
        project
            .retake(&["explain", "--stdin", "input", "--", "./program", "none"])
            .exits(0)
            .says("no crash to explain");
    }
}

#[test]
fn a_hang_is_traced_to_what_fails_to_change() {
    let project = built("causes", "gcc -g");
    project.write("input", "abcdefgh");
    let ran = project.retake(&["explain", "--timeout", "300ms", "--stdin", "input", "--", "./program", "hang"]);
    ran.exits(1).says("hangs").says("`sink` was set to 0 in wait_for");
}

#[test]
fn the_time_for_translating_a_program_does_not_make_it_hang() {
    let project = Project::new();
    // The recorder looks at its clock at system calls.
    let stretch = "if (sink++ & 1) sink += 2;\n".repeat(200) + "getppid();\n";
    let main = format!("int main(int count) {{ {} while (count > 1); }}", stretch.repeat(50));
    project.write("long.c", format!("#include <unistd.h>\nvolatile int sink;\n{main}\n"));
    project.shell("gcc -g -w long.c -o long").exits(0);
    project.retake(&["explain", "--timeout", "300ms", "--", "./long"]).exits(0);
    project.retake(&["explain", "--timeout", "300ms", "--", "./long", "spin"]).exits(1).says("hangs");
}

#[test]
fn a_block_that_is_freed_before_a_logs_call_is_found() {
    let project = built("stale", "retake cc -O0");
    let explanation = project.retake(&["explain", "--json", &project.log_with("which", 1)]).exits(1).json();
    suspects(&explanation, "stale", "frees");
    assert!(explanation["chain"][0]["position"].as_i64().unwrap() < 0, "{explanation:#}");
}

#[test]
fn without_debug_info_it_says_so() {
    let project = built("causes", "gcc -s");
    assert!(explain(&project, "assert")["unknown"][0].as_str().unwrap().contains("no debug info"));
}

#[test]
fn a_value_is_followed_however_long_ago_it_was_made() {
    suspects(&explain(&built("causes", "retake cc -O0"), "old"), "causes", "prepares");
}

#[test]
fn findings_carry_their_explanation_and_those_of_one_cause_are_shown_together() {
    let project = Project::new();
    project.cc("gcc", &["-O0", &crate::project::source("debug/one_cause"), "-o", "program"]);
    let cause = format!("one_cause.c:{}", line_of("debug/one_cause", "shrinks"));
    let ran = project.fuzz("--runs 20000").exits(1).says(&format!("{cause} probably also causes"));
    let findings = ran.findings();
    assert_eq!(findings.len(), 2);
    let folder = findings[0]["path"].as_str().unwrap();
    assert!(project.read(&format!("{folder}/explanation.txt")).contains(&cause));
    project.retake(&["dedup", "--html", "page.html", folder]).exits(1);
    assert!(project.read("page.html").contains("it decides the size of the block"));
}

#[test]
fn diverge_passes_over_a_branch_that_has_no_bearing_on_the_crash() {
    let project = Project::new();
    project.write(
        "pick.c",
        "int table[4], seen;\nint target(int n) {\n if (n == 1)\n  seen = 1;\n int index = 0;\n if (n > 5)\n  index = 4;\n \
         return table[index];\n}\nint main(void) { return target(1); }\n",
    );
    project.cc("gcc", &["-O0", "pick.c", "-o", "program"]);
    project.shell(&format!("echo diverge | retake debug {}", project.log_with("n", 9))).says("goes to pick.c:7");
}

#[test]
fn an_earlier_value_is_told_only_if_the_variable_has_held_it() {
    for compiler in COMPILERS {
        let project = built("leftover", &format!("{compiler} -g -fsanitize=address"));
        project.retake(&["explain", "--", "./program"]).exits(1).says("`index` was set to 4");
        project.retake(&["explain", "--", "./program", "early"]).exits(1).says("`index` went from 1073741824 to 4");
    }
}

#[test]
fn a_block_of_an_inserted_call_is_not_taken_for_an_earlier_one() {
    let library = "#include <stdlib.h>\n#include \"note.h\"\nstruct note { char *tag, *first; };\n\
        struct note *note_new(void) { struct note *n = calloc(1, sizeof *n); n->first = malloc(40); return n; }\n\
        int note_tag(struct note *n, const char *text) { if (!n->tag) n->tag = calloc(40, 1); return *text; }\n\
        int note_show(struct note *n, int bold) { char *tag = n->tag; n->tag = 0; free(tag); return tag ? *tag : !bold; }\n";
    let project = Project::new();
    project.write("note.c", library);
    project.write(
        "note.h",
        "struct note *note_new(void);\nint note_tag(struct note *, const char *);\nint note_show(struct note *, int);\n",
    );
    project.write("test.c", "#include \"note.h\"\nint main(void) { return note_show(note_new(), 1); }\n");
    project.build_sources("gcc", "");
    project.search("--runs 100000 --stop-on-finding").exits(1);
    let ran = project.retake(&["explain", "retake-out"]).exits(1);
    ran.says_in_order(&["was freed in note_show", "was allocated before the history begins, at note.c:5"]);
}
