//! libFuzzer's harnesses.

use crate::project::{COMPILERS, Project, Ran, source};

fn build(project: &Project, compiler: &str, define: &str) {
    project.cc(compiler, &["-O1", "-fsanitize=address,fuzzer-no-link", define, "-c", &source("checks/harness")]);
    project.cc(compiler, &["harness.o", "-fsanitize=fuzzer", "-o", "harness"]);
}

fn fuzz(project: &Project, rest: &str) -> Ran {
    project.shell(&format!("retake fuzz --json --seed 1 --runs 20000 {rest}"))
}

#[test]
fn a_harness_is_fuzzed_from_nothing_and_runs_its_crash_as_a_plain_file() {
    for compiler in COMPILERS {
        let project = Project::new();
        build(&project, compiler, "-DFIXED=0");
        let finding = fuzz(&project, "--write-inputs plain -- ./harness").exits(1).finding();
        project.shell("./harness plain/crashes").exits(1).says("heap-buffer-overflow");
        project.shell("./harness -runs=0 plain/corpus").exits(0).says("Running");
        project.shell("./harness missing").exits(2).says("missing");
        let corpus = project.names_in("plain/corpus");
        let starts =
            |name: &String| std::fs::read(project.path(&format!("plain/corpus/{name}"))).unwrap().first().copied();
        assert!(corpus.len() > 1 && corpus.iter().all(|name| starts(name) != Some(b'#')));

        build(&project, compiler, "-DFIXED=1");
        project.retake(&["replay", &finding]).exits(0);
        fuzz(&project, "-- ./harness plain/corpus plain/crashes").exits(0);
    }
}

#[test]
fn its_corpus_is_where_the_search_starts() {
    let project = Project::new();
    build(&project, "gcc", "-DFIXED=0");
    project.shell("mkdir corpus").exits(0);
    project.write("corpus/known", "FUZZ and more");
    project.shell("retake fuzz --json --runs 1 -- ./harness corpus").exits(1).finding();
    fuzz(&project, "-- ./harness nowhere").exits(2).says("nowhere");
}

#[test]
fn its_own_mutator_is_used() {
    for compiler in COMPILERS {
        let project = Project::new();
        build(&project, compiler, "-DSEALED");
        fuzz(&project, "-- ./harness").exits(1).says("heap-buffer-overflow");
    }
}
