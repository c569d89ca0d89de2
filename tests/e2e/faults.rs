//! `--faults` and `--faults-in`

use crate::project::{COMPILERS, Project, line_of, source};

/// The faults of the only finding, in words.
fn faults(project: &Project, options: &str) -> Vec<String> {
    let ran = project.search(&format!("--runs 20000 {options}"));
    project.retake(&["replay", &ran.finding()]).exits(1);
    serde_json::from_value(ran.findings()[0]["faults"].clone()).unwrap()
}

#[test]
fn a_wrapper_does_not_hide_the_caller_that_fails_to_check() {
    for compiler in COMPILERS {
        let project = Project::with("faults/unchecked", compiler);
        let found = faults(&project, "--faults");
        assert!(found.len() == 1 && found[0].contains("malloc") && found[0].contains("careless"), "{found:?}");
        // The log names the point by its stack, so it outlives a build with another compiler.
        project.run("gcc", &["-g", "-fsanitize=address", &source("faults/unchecked"), "-o", "other"]).exits(0);
        project.retake(&["replay", "retake-out", "--program", "other"]).exits(1);
    }
}

#[test]
fn a_double_free_in_clean_up_is_found_from_main_and_from_a_function() {
    for (compiler, options) in [("gcc", "--faults"), ("clang", "--faults -f target")] {
        let project = Project::with("faults/double_free", compiler);
        let found = faults(&project, &format!("{options} -- ./program @tmp@/out"));
        assert!(found.len() == 1 && found[0].contains("fwrite"), "{found:?}");
        let finding = format!("retake-out/findings/{}", project.names_in("retake-out/findings")[0]);
        project.retake(&["minimize", &finding]).exits(0);
        project.shell(&format!("echo 'continue\nwhy' | retake debug {finding}")).says("double-free").says("free(line)");
        project.retake(&["dedup", "retake-out"]).says("double-free");
    }
}

#[test]
fn a_fault_that_only_another_exposes_is_tried() {
    let found = faults(&Project::with("faults/two_faults", "gcc"), "--faults");
    assert!(found.len() == 2 && found[0].contains("fopen") && found[1].contains("malloc"), "{found:?}");
}

#[test]
fn a_correct_program_has_no_finding_and_a_fresh_scratch_folder_each_time() {
    for (compiler, isolation) in [("gcc", "rewind"), ("clang", "fork")] {
        let project = Project::with("faults/correct", compiler);
        let ran = project
            .search(&format!("--faults --leaks --isolation {isolation} --runs 5000 -- ./program @tmp@/copy"))
            .exits(0);
        assert!(
            ran.json()["executions"].as_u64() > Some(30) && ran.json()["unconfirmed"] == serde_json::json!([]),
            "{}",
            ran.stderr
        );
        // It opens its output only if that does not exist yet, and reads only after that.
        project.shell("grep -rq EINTR retake-out/corpus").exits(0);
    }
}

#[test]
fn a_leak_on_an_error_path_is_reported_on_request() {
    let project = Project::with("faults/leak", "gcc");
    project.search("--faults --runs 1000").exits(0);
    let found = faults(&project, "--faults --leaks");
    assert!(
        found.len() == 1 && found[0].contains(&format!("leak.c:{}", line_of("faults/leak", "malloc(200)"))),
        "{found:?}"
    );
}

#[test]
fn a_librarys_own_error_exit_is_forced_and_the_program_blamed() {
    for (compiler, level) in [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O1")] {
        let project = Project::new();
        project.cc(compiler, &[level, "-shared", "-fPIC", &source("faults/codec"), "-o", "libcodec.so"]);
        project.cc(
            compiler,
            &[level, &source("faults/codec_user"), "-L.", "-lcodec", "-Wl,-rpath,$ORIGIN", "-o", "program"],
        );
        let listed = project.retake(&["list", "--faults-in", "libcodec", "program"]).exits(0).stdout;
        assert!(
            listed.matches("error exit").count() == 1 && listed.contains("codec.c:"),
            "{compiler} {level}\n{listed}"
        );
        let ran = project.search("--faults-in libcodec --runs 1000").says("codec_decode");
        project.retake(&["replay", &ran.finding()]).exits(1);
        assert_eq!(ran.findings()[0]["blame"], "the program");
        project.shell(&format!("echo diverge | retake debug {}", ran.finding())).says("The paths part");
        project.search("--faults-in libother --runs 10").exits(2).says("libcodec");
    }
}

#[test]
fn list_shows_the_points_with_their_lines() {
    let project = Project::with("faults/double_free", "gcc");
    let line = line_of("faults/double_free", "fopen");
    project
        .retake(&["list", "--faults", "program"])
        .exits(0)
        .says(&format!("double_free.c:{line}"))
        .says("fopen can fail");
}

#[test]
fn a_log_holds_the_standard_input_that_only_edited_runs_have_read() {
    for feed in ["seq 30000 |", "seq 30000 > numbers; <numbers"] {
        let project = Project::with("faults/after_input", "gcc");
        let ran = project.shell(&format!("{feed} retake fuzz --faults --runs 300 --json -- ./program"));
        project.retake(&["replay", &ran.finding()]).exits(1).says("SEGV");
    }
}
