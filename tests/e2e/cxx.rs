//! Libraries and tests in C++.

use crate::project::Project;

fn build(project: &Project, compiler: &str, flags: &str) {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/cxx");
    project
        .shell(&format!("cp {folder}/* . && RETAKE_CXX={compiler} retake c++ -std=c++17 {flags} *.cpp -o program"))
        .exits(0);
}

#[test]
fn containers_are_edited_and_classes_and_exceptions_are_no_findings() {
    for (compiler, level) in [("g++", "-O1"), ("clang++", "-O0"), ("clang++", "-O2"), ("clang++", "-stdlib=libc++")] {
        let project = Project::new();
        build(&project, compiler, level);
        let ran = project.search("--runs 150000").exits(1);
        let mut fuzzed: Vec<_> =
            ran.findings().iter().map(|found| found["fuzzed"].as_str().unwrap().to_owned()).collect();
        fuzzed.sort();
        let starts = ["shapes::Counter::add", "shapes::last(const ", "shapes::last(", "shapes::shout"];
        assert!(
            fuzzed.len() == 4 && starts.iter().all(|start| fuzzed.iter().any(|name| name.starts_with(start))),
            "{}",
            ran.stderr
        );
        for finding in ran.findings().iter().filter(|_| level != "-O2") {
            project.retake(&["export", finding["path"].as_str().unwrap()]).exits(0).says("Proved");
        }
        build(&project, compiler, &format!("{level} -DFIXED"));
        project.retake(&["replay", "retake-out"]).exits(0);
        let clean = project.search("--all --runs 50000 -o fixed").exits(0).json();
        assert!(
            !clean["functions"].to_string().contains("\"std::") && clean["assumptions"].as_array().unwrap().is_empty(),
            "{clean}"
        );
    }
}

#[test]
fn a_name_needs_no_scope_and_the_debugger_shows_a_strings_text() {
    for (compiler, flags) in [("g++", "-O0"), ("clang++", "-stdlib=libc++")] {
        let project = Project::new();
        build(&project, compiler, flags);
        let finding = project.search("-f shout --runs 50000").finding();
        project.shell(&format!("echo 'print text' | retake debug {finding}")).says("\"?").says("size = 21");
        let commands = "break shapes.cpp:33\\ncontinue\\nprint numbers\\n";
        project.shell(&format!("printf '{commands}' | retake debug -- ./program")).says("elements = {1, 2, 3}");
        let commands = "break shapes.cpp:21\\ncontinue\\nprint text\\n";
        project.shell(&format!("printf '{commands}' | retake debug -- ./program")).says("\"hello\"").says("size = 5");
    }
}

#[test]
fn a_block_from_new_is_checked_like_one_from_malloc() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/cxx/quiet.cc");
    for compiler in ["g++", "clang++"] {
        for (bug, says) in ["0 findings", "uninitialized", "memory-leaks", "alloc-dealloc-mismatch"].iter().enumerate()
        {
            let project = Project::new();
            project.shell(&format!("RETAKE_CXX={compiler} retake c++ -w -DBUG={bug} {source} -o program")).exits(0);
            project.fuzz("--leaks --runs 30000").exits((bug > 0).into()).says(says);
        }
    }
}

#[test]
fn a_file_that_gets_its_main_from_a_framework_is_a_caller_and_exports_link_with_built_objects() {
    let project = Project::new();
    build(&project, "g++", "-O1");
    project.write("runner.h", "void suite();\nint main() { suite(); }\n");
    project.write("a.cpp", "#include \"runner.h\"\n#include \"shapes.h\"\nvoid suite() { shapes::last(\"a\", 1); }\n");
    project.shell("retake c++ -std=c++17 -c shapes.cpp && retake c++ -std=c++17 a.cpp shapes.o -o program").exits(0);
    let finding = project.search("--runs 50000").exits(1).finding();
    project.retake(&["export", &finding]).exits(0).says("Proved");
}
