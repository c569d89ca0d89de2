//! `--all`, patterns, test runners, `--until exit`, jobs and shards.

use crate::project::{COMPILERS, Project, source};

fn records(compiler: &str) -> Project {
    let project = Project::new();
    project.cc(compiler, &["-O1", &source("many/records"), &source("many/test_records"), "-o", "program"]);
    project
}

fn names(list: &serde_json::Value, key: &str) -> Vec<String> {
    let mut names: Vec<_> = list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().into()).collect();
    names.sort();
    names
}

#[test]
fn all_lists_an_internal_crash_as_a_lead_and_counts_the_public_bug_once() {
    for compiler in COMPILERS {
        let ran = records(compiler).search("--all --runs 200000").exits(1);
        let findings = ran.findings();
        assert_eq!((&findings[0]["function"], &findings[0]["internal"]), (&"record_parse".into(), &false.into()));
        assert_eq!((findings.len(), names(&ran.json()["leads"], "fuzzed")), (1, vec!["weight".to_owned()]));
        let table = &ran.json()["functions"];
        assert_eq!(names(table, "name"), ["record_checksum", "record_parse", "record_parse_trimmed", "weight"]);
        assert!(
            table
                .as_array()
                .unwrap()
                .iter()
                .all(|row| row["executions"].as_u64() > Some(0) && row["edges"].as_u64() > Some(0))
        );
    }
}

#[test]
fn patterns_and_public_narrow_the_choice() {
    let project = records("gcc");
    let fuzzed = |options| names(&project.search(options).json()["functions"], "name");
    assert_eq!(fuzzed("-f record_p* --runs 5000"), ["record_parse", "record_parse_trimmed"]);
    assert_eq!(fuzzed("--all --public --runs 5000"), ["record_checksum", "record_parse", "record_parse_trimmed"]);
    project.search("-f nothing_* --runs 100").exits(2).says("nothing_*");
}

#[test]
fn a_test_runner_is_followed_and_the_finding_needs_it_no_more() {
    let sources = format!("{} {}", source("many/records"), source("many/test_records"));
    let project = Project::new();
    project.write("Makefile", format!("check: program\n\t./program\nprogram:\n\t$(CC) -O1 {sources} -o $@\n"));
    project.write("CMakeLists.txt", format!("cmake_minimum_required(VERSION 3.10)\nproject(records C)\nenable_testing()\nadd_executable(records {sources})\nadd_test(records records)\n"));
    project.shell("export CC='retake cc'; make program; cmake -S . -B build; cmake --build build").exits(0);
    for (runner, out) in [("make check", "by-make"), ("ctest --test-dir build", "by-ctest")] {
        let finding = project.search(&format!("--all --public --runs 200000 -o {out} -- {runner}")).finding();
        let log: serde_json::Value = serde_json::from_str(&project.read(&format!("{finding}/log.json"))).unwrap();
        assert_eq!(log["start"]["command"].as_array().unwrap().len(), 1, "{log}");
        project.retake(&["replay", &finding]).exits(1);
        // The next run still knows it, without finding it again.
        assert_eq!(project.search(&format!("--all --public --runs 1 -o {out} -- {runner}")).finding(), finding);
    }
}

#[test]
fn until_exit_finds_damage_that_shows_in_the_caller() {
    for compiler in COMPILERS {
        let project = Project::with("many/later_damage", compiler);
        project.fuzz("--runs 20000").exits(0);
        project.write("result", "");
        let finding = project.find("--until exit -o later");
        project.retake(&["show", &finding]).says("double-free").says("+ kind = 77");
        assert_eq!(project.read("result"), "ran\n");
    }
}

#[test]
fn jobs_share_one_corpus_and_one_budget() {
    let project = records("clang");
    let ran = project.search("--all --public --runs 100000 -j 3");
    ran.finding();
    assert_eq!((&ran.json()["executions"], &ran.json()["jobs"]), (&100000.into(), &3.into()));
}

#[test]
fn shards_split_the_functions_and_their_folders_merge() {
    let project = records("gcc");
    project.shell("parallel --will-cite 'retake fuzz --all --runs 100000 --json --shard {}/2 -o out{} -- ./program > {}.json; [ $? -le 1 ]' ::: 1 2").exits(0);
    let share =
        |name| names(&serde_json::from_str::<serde_json::Value>(&project.read(name)).unwrap()["functions"], "name");
    let mut all = [share("1.json"), share("2.json")].concat();
    all.sort();
    assert_eq!(all, ["record_checksum", "record_parse", "record_parse_trimmed", "weight"]);
    project.shell("mkdir merged; cp -r out1/. out2/. merged").exits(0);
    project.retake(&["replay", "merged"]).exits(1).says("record_parse");
    assert_eq!(project.names_in("merged/leads").len(), 1);
    assert_eq!(project.search("--all --runs 1 -o merged").findings()[0]["function"], "record_parse");
}

#[test]
fn a_tests_own_function_is_not_public() {
    let project = Project::new();
    project.cc("gcc", &["-O0", &source("many/records"), &source("many/test_with_helper"), "-o", "program"]);
    assert_eq!(names(&project.search("--all --public --runs 1000").json()["functions"], "name"), ["record_checksum"]);
}

#[test]
fn a_run_that_ends_before_the_program_says_so() {
    Project::with("calls/never_ends", "gcc").search("--all --time 2s").says("the program has not ended");
}

#[test]
fn crashes_late_in_a_slow_test_share_one_run_of_it() {
    let project = Project::new();
    let function =
        |name| format!("int {name}(const char *p, unsigned long n) {{ return n && *p == 35 ? p[n] : 0; }}\n");
    project.write("library.c", function("one") + &function("two"));
    project.write(
        "test.c",
        "#include <stdio.h>\n#include <time.h>\nint one(const char *, unsigned long), two(const char *, unsigned long);\n\
         int main(void) { fputs(\"x\", fopen(\"starts\", \"a\")); fflush(0);\n\
         while (clock() < 2.2 * CLOCKS_PER_SEC); return one(\"abc\", 3) + two(\"abc\", 3); }\n",
    );
    project.build_sources("gcc", "");
    let mut fuzzing = project.command(crate::project::RETAKE).args(["fuzz", "-j1", "--", "./program"]).spawn().unwrap();
    crate::project::wait_until("the test starts again", || {
        std::fs::read(project.path("starts")).is_ok_and(|starts| starts.len() == 2)
    });
    crate::project::wait_until("both are confirmed", || project.names_in("retake-out/findings").len() == 2);
    fuzzing.kill().unwrap();
    fuzzing.wait().unwrap();
    assert_eq!(project.read("starts"), "xx");
}

#[test]
fn an_inserted_call_is_told_the_true_length_of_its_text() {
    let library = r#"#include <stdlib.h>
        #include "sum.h"
        struct Sum { int total; };
        Sum *sum_new(void) { return calloc(1, sizeof(Sum)); }
        void sum_free(Sum *sum) { free(sum); }
        void sum_add(Sum *sum, const char *text, int length) {
            for (int at = 0; at < length + BEYOND; at++) sum->total += text[at];
        }"#;
    let project = Project::new();
    project.write("sum.c", library);
    project.write(
        "sum.h",
        "typedef struct Sum Sum;\nSum *sum_new(void);\nvoid sum_free(Sum *);\nvoid sum_add(Sum *, const char *, int);\n",
    );
    project.write("test.c", "#include \"sum.h\"\nint main(void) { sum_free(sum_new()); }\n");
    for (beyond, is_blamed) in [(0, false), (2, true)] {
        let build = format!("retake cc -DBEYOND={beyond} sum.c test.c -o program");
        let ran =
            project.shell(&format!("{build} && retake fuzz -o out{beyond} --seed 1 --runs 300000 -- ./program 2>&1"));
        let blames = |line: &str| line.contains("sum_add") && !line.contains("Skipped");
        assert_eq!(ran.stdout.lines().any(blames), is_blamed, "{}", ran.stdout);
    }
}
