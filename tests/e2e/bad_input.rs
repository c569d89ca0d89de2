//! What retake cannot do ends with status 2, a cause and a remedy.

use crate::project::{Project, source};

#[test]
fn programs_that_cannot_be_fuzzed_are_explained() {
    let project = Project::new();
    let versions = source("calls/versions");
    let cases = [
        ("true".to_owned(), "there is no program ./program"),
        ("echo text > program".to_owned(), "not executable"),
        ("chmod +x program".to_owned(), "not an ELF file"),
        (format!("gcc -g {versions} -o whole; head -c 2000 whole > program"), "damaged ELF file"),
        (format!("gcc -s {versions} -o program"), "no debug info in ./program; rebuild it with `retake cc`"),
        (format!("gcc {versions} -o program"), "no debug info for `target`"),
        (format!("gcc -g -static {versions} -o program"), "linked statically"),
        (
            format!("retake cc -DNO_CALL {versions} -o program"),
            "finished before it called `target`; run a program or test that calls it",
        ),
        (format!("retake cc -DDIES {versions} -o program"), "died of SIGABRT before it called `target`"),
        (format!("retake cc -Dtarget=targets {versions} -o program"), "did you mean `targets`?"),
        (format!("gcc -g -O2 {} -o program", source("calls/c99_inline")), "it was inlined"),
    ];
    for (build, message) in cases {
        project.shell(&build).exits(0);
        project.fuzz("--time 20s").exits(2).says(message);
        assert!(!project.path("retake-out").exists());
    }
}

#[test]
fn a_function_whose_parameters_the_optimiser_changed_is_refused() {
    let project = Project::new();
    let text = "__attribute__((noinline)) static int target(int unused, int used) { return 3 * used; }\n\
                int main(int count, char **words) { return target(5, count) + target(5, **words); }\n";
    project.write("altered.c", text);
    for compiler in ["gcc", "clang"] {
        project.shell(&format!("{compiler} -g -O2 altered.c -o program")).exits(0);
        project.fuzz("--runs 10").exits(2).says("the optimiser changed its parameters");
        project.retake(&["list", "program"]).exits(0).says("cannot be fuzzed: the optimiser changed");
    }
}

#[test]
fn other_commands_explain_their_input_too() {
    let project = Project::with("calls/versions", "gcc");
    project.write("text", "text");
    project.retake(&["list", "text"]).exits(2).says("not an ELF file");
    project.retake(&["show", "missing"]).exits(2).says("cannot read missing");
    project.retake(&["replay", "tmp"]).exits(2).says("name a log file or a finding's folder");
    project.fuzz("-o text/out").exits(2).says("choose another with --out");
    project.shell("RETAKE_CC=no-such-compiler retake cc x.c").exits(2).says("set RETAKE_CC");
}
