//! `--input` and `retake learn`

use crate::project::{COMPILERS, Project, source};

fn stripped(name: &str, flags: &str) -> Project {
    let project = Project::new();
    // A gcc that brings a C library of its own may have no start-up code for this.
    let compiler = if flags.ends_with("-static-pie") { "clang" } else { "gcc" };
    project
        .shell(&format!("{compiler} -s {flags} {} -o program; printf 'some words\\n' > seed", source(name)))
        .exits(0);
    project
}

#[test]
fn four_branches_fall_in_any_stripped_binary() {
    for flags in ["-O0 -pie", "-O0 -no-pie", "-O0 -static", "-O0 -static-pie"] {
        let project = stripped("input/four_branches", flags);
        let finding = project.search("--input seed --runs 3000000 --stop-on-finding").finding();
        assert_eq!(project.read(&format!("{finding}/input")), "bU9!", "{flags}");
        project.retake(&["replay", &finding]).exits(1).says("SEGV").says("#0");
        project.shell(&format!("./program < {finding}/input || echo status $?")).says("status 139");
        project
            .shell(&format!("echo 'continue\nreverse-stepi\nregisters' | retake debug {finding}"))
            .exits(0)
            .says("rip");
    }
}

#[test]
fn a_stripped_library_is_covered_too() {
    let project = Project::new();
    project.write("main.c", "int check(void);\nint main(void) { return check(); }\n");
    project
        .shell(&format!("gcc -s -shared -fPIC -Dmain=check {} -o libcheck.so", source("input/four_branches")))
        .exits(0);
    project.shell("gcc -s main.c -L. -lcheck -Wl,-rpath,$PWD -o program").exits(0);
    let finding = project.search("--input --runs 3000000 --stop-on-finding").finding();
    project.retake(&["replay", &finding]).exits(1).says("libcheck.so");
}

#[test]
fn each_format_is_mutated_past_its_readers_checks() {
    let project = stripped("input/formats", "-O1");
    for format in ["txt", "csv", "json", "xml", "jpg", "pdf"] {
        let seed = format!("{}/tests/documents/seed.{format}", env!("CARGO_MANIFEST_DIR"));
        project.shell(&format!("./program {format} < {seed}")).exits(0);
        let ran = project
            .search(&format!("--input {seed} --runs 1000000 --stop-on-finding -o {format} -- ./program {format}"));
        project.shell(&format!("./program {format} < {}/input || echo status $?", ran.finding())).says("status 139");
    }
}

#[test]
fn string_functions_give_operands_and_a_hang_is_a_finding() {
    let project = stripped("input/commands", "-O0 -fno-builtin");
    let findings = project.search("--input seed --runs 3000 --timeout 200ms -- ./program @@").findings();
    let mut kinds: Vec<_> = findings.iter().map(|finding| finding["kind"].as_str().unwrap()).collect();
    kinds.sort();
    assert_eq!(kinds, ["ABRT", "hang"]);
    assert_eq!(project.read("seed"), "some words\n");
    project.search("--input missing").exits(2).says("missing");
}

#[test]
fn a_retake_cc_build_takes_input_too() {
    for compiler in COMPILERS {
        let project = Project::with("input/four_branches", compiler);
        let finding = project.search("--input --runs 1000000 --stop-on-finding").finding();
        project.retake(&["show", &finding]).says("four_branches.c:").says("bU9!");
    }
}

/// The tokens, and the valid inputs, each of which the program must accept.
fn learn(project: &Project, runs: &str) -> (Vec<String>, Vec<String>) {
    let learnt =
        project.retake(&["learn", "--json", "--runs", runs, "--time", "5m", "--", "./program"]).exits(0).json();
    project.shell("for input in retake-out/valid/*; do ./program < $input; done").exits(0);
    let [tokens, paths] =
        ["tokens", "valid"].map(|key| serde_json::from_value::<Vec<String>>(learnt[key].clone()).unwrap());
    (tokens, paths.iter().map(|path| project.read(path)).collect())
}

#[test]
fn learn_uses_every_keyword_of_a_language_with_a_separate_lexer() {
    for (compiler, level) in [("gcc", "-O0"), ("clang", "-O2")] {
        let project = Project::new();
        project.cc(compiler, &[level, &source("input/language"), &source("input/lexer"), "-o", "program"]);
        let (tokens, valid) = learn(&project, "150000");
        for keyword in
            ["if", "else", "while", "repeat", "until", "function", "print", "return", "let", "not", "and", "=="]
        {
            assert!(tokens.iter().any(|token| token == keyword), "{compiler}: no {keyword} in {tokens:?}");
            assert!(
                valid.iter().any(|input| input.split(' ').any(|word| word == keyword)),
                "{compiler}: no {keyword} in {valid:?}"
            );
        }
        assert!(project.read("retake-out/tokens.dict").contains("\"until\"\n"));
        assert!(project.read("retake-out/learning.csv").lines().count() > 10);
    }
}

#[test]
fn learn_follows_a_parser_whose_lexer_reads_everything_first() {
    let project = Project::new();
    project.cc("clang", &["-O2", "-DREADS_AHEAD", &source("input/language"), &source("input/lexer"), "-o", "program"]);
    let valid = learn(&project, "150000").1.join(" ");
    assert!(["else", "until", "function", "let", "and"].iter().all(|word| valid.contains(word)), "{valid}");
}

#[test]
fn fuzzing_picks_up_what_learn_has_left() {
    let project = Project::with("input/literals", "gcc");
    let (tokens, valid) = learn(&project, "20000");
    assert!(
        ["yes", "no", "maybe", "[", "]", ","].iter().all(|word| tokens.iter().any(|token| token == word)),
        "{tokens:?}"
    );
    project.search("--input --runs 100").exits(0).says(&format!("from {} seeds", valid.len()));
}

#[test]
fn a_program_that_ignores_its_input_is_pointed_out() {
    Project::with("contracts/length", "gcc")
        .search("--input --runs 500")
        .exits(0)
        .says("never read its standard input");
    let ran = Project::with("input/four_branches", "gcc").search("--input --runs 500");
    assert!(!ran.stderr.contains("never read"), "{}", ran.stderr);
}
