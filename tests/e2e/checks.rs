//! The errors that no crash shows.

use crate::project::{COMPILERS, Project, line_of, source};

fn build(project: &Project, compiler: &str, bug: u32) {
    project.cc(compiler, &["-O1", "-w", &format!("-DBUG={bug}"), &source("checks/quiet"), "-o", "program"]);
}

fn at(comment: &str) -> String {
    format!("quiet.c:{}", line_of("checks/quiet", &format!("/* {comment} */")))
}

#[test]
fn each_is_found_at_its_line_and_is_clean_once_it_is_fixed() {
    let bugs = [
        ("use-of-uninitialized-value", vec![at("reads the stack")]),
        ("use-of-uninitialized-value", vec![at("reads the heap"), at("allocates")]),
        ("index-out-of-bounds", vec!["The index is".into(), at("indexes")]),
        ("memory-leaks", vec![at("copies")]),
    ];
    for compiler in COMPILERS {
        for (bug, (kind, texts)) in (1..).zip(&bugs) {
            let project = Project::new();
            build(&project, compiler, bug);
            let ran = project.fuzz("--leaks --runs 30000").exits(1);
            let finding = ran.finding();
            assert_eq!(ran.findings()[0]["kind"], *kind);
            let report = project.read(&format!("{finding}/report.txt"));
            assert!(texts.iter().all(|text| report.contains(text)), "{compiler}: no {texts:?} in {report}");
            project.retake(&["explain", &finding]).exits(1).says(texts.last().unwrap());
            build(&project, compiler, 0);
            project.retake(&["replay", &finding]).exits(0);
        }
    }
}

#[test]
fn padding_a_clock_a_trailing_array_and_a_kept_block_are_no_findings() {
    for (compiler, options) in COMPILERS
        .into_iter()
        .zip(["--runs 30000", "--runs 30000"])
        .chain([("gcc", "--runs 1500 --isolation fork"), ("clang", "--runs 5000 --faults")])
    {
        let project = Project::new();
        build(&project, compiler, 0);
        let findings = project.fuzz(&format!("--leaks {options}")).findings();
        assert!(findings.iter().all(|finding| finding["faults"] != serde_json::json!([])), "{findings:#?}");
    }
}

#[test]
fn a_branch_on_a_random_number_is_not_taken_for_an_uninitialised_value() {
    for (definition, expected) in [("-UBUG", &[][..]), ("-DBUG", &["unset"])] {
        let project = Project::new();
        project.cc("gcc", &["-w", definition, &source("checks/coins"), "-o", "program"]);
        let findings = project.fuzz("--runs 100000").findings();
        assert_eq!(findings.iter().map(|finding| &finding["function"]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn each_can_be_left_out() {
    for (bug, options) in [(1, "--ignore uninitialised"), (3, "--ignore bounds"), (4, "")] {
        let project = Project::new();
        build(&project, "gcc", bug);
        project.fuzz(&format!("--runs 30000 {options}")).exits(0);
    }
}

#[test]
fn an_unset_result_is_a_finding_only_where_the_caller_reads_it() {
    for compiler in COMPILERS {
        for (statement, status) in [("return target(\"7\") != 7;", 1), ("target(\"7\");", 0)] {
            let project = Project::new();
            let target = "int target(const char *text) { int number; sscanf(text, \"%d\", &number); return number; }";
            project.write("program.c", format!("#include <stdio.h>\n{target}\nint main(void) {{ {statement} }}"));
            project.cc(compiler, &["-O1", "-w", "program.c", "-o", "program"]);
            project.fuzz("--runs 30000").exits(status);
        }
    }
}
