//! Types, contracts and the search.

use crate::project::{COMPILERS, Project, source, sources_in};

/// Runs every program, so that one failure does not hide the others.
fn check_all(names: &[String], compiler: &str, options: &str, is_right: impl Fn(&crate::project::Ran) -> bool) {
    let run = |name: &String| {
        let ran = Project::with(name, compiler).fuzz(options);
        (ran.status > 1 || !is_right(&ran)).then(|| format!("{name} with {compiler}:\n{}", ran.stderr))
    };
    let failures: Vec<_> = names.iter().filter_map(run).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn finds_the_planted_bug(names: &[String], compiler: &str) {
    // Each program aborts if an argument arrives wrong, so the kind tells the planted bug from a fault of retake's.
    check_all(names, compiler, "--runs 1000000 --stop-on-finding", |ran| {
        let findings = ran.findings();
        findings.len() == 1
            && findings[0]["kind"].as_str().unwrap().ends_with("buffer-overflow")
            && findings[0]["function"] == "target"
    });
}

fn keeps_the_contracts(compiler: &str) {
    check_all(&sources_in("contracts"), compiler, "--runs 30000", |ran| {
        ran.status == 0 && ran.json()["executions"] == 30000 && ran.json()["unconfirmed"] == serde_json::json!([])
    });
}

#[test]
fn every_type_is_mutated_under_gcc() {
    finds_the_planted_bug(&sources_in("types"), "gcc");
}

#[test]
fn every_type_is_mutated_under_clang() {
    finds_the_planted_bug(&sources_in("types"), "clang");
}

#[test]
fn every_contract_is_kept_under_gcc() {
    keeps_the_contracts("gcc");
}

#[test]
fn every_contract_is_kept_under_clang() {
    keeps_the_contracts("clang");
}

#[test]
fn magic_numbers_and_keywords_are_learnt_from_comparisons() {
    for compiler in COMPILERS {
        finds_the_planted_bug(&["search/magic_in_bytes".into(), "search/keywords".into()], compiler);
    }
}

#[test]
fn contracts_are_printed() {
    Project::with("contracts/capacity", "gcc")
        .fuzz("--runs 10")
        .says("builder->data has the length builder->cap")
        .says("builder->pos stays within builder->data");
}

#[test]
fn a_finding_names_the_contracts_that_it_breaks() {
    let ran = Project::with("contracts/length", "gcc").fuzz("--runs 20000 --break-contracts").exits(1);
    let broke: Vec<_> = ran.findings().iter().map(|finding| finding["broke"].to_string()).collect();
    assert!(
        broke.iter().all(|broke| [r#"["len fits data"]"#, r#"["data is not NULL"]"#].contains(&broke.as_str())),
        "{broke:?}"
    );
}

#[test]
fn a_bug_within_the_contracts_is_not_blamed_on_a_broken_one() {
    let ran = Project::with("types/bool_enum", "gcc").fuzz("--runs 20000 --break-contracts").exits(1);
    let mut found: Vec<_> =
        ran.findings().iter().map(|finding| format!("{} {}", finding["kind"], finding["broke"])).collect();
    found.sort();
    assert_eq!(found, [r#""ABRT" ["mode is one of its enumerators"]"#, r#""heap-buffer-overflow" []"#]);
}

#[test]
fn each_bug_is_one_finding_and_exits_and_failed_allocations_are_none() {
    for compiler in COMPILERS {
        let project = Project::with("search/two_bugs", compiler);
        let findings = project.fuzz("--runs 50000").exits(1).findings();
        let found: Vec<_> =
            findings.iter().map(|finding| format!("{} {}", finding["kind"], finding["severity"])).collect();
        assert_eq!(found, [r#""heap-buffer-overflow" "EXPLOITABLE""#, r#""ABRT" "NOT_EXPLOITABLE""#]);
        assert_eq!(
            project.names_in(findings[1]["path"].as_str().unwrap()),
            ["explanation.txt", "log.json", "report.txt", "stderr", "stdout"]
        );
        project.retake(&["replay", findings[1]["path"].as_str().unwrap()]).says("Assertion `text[1] != 'c'' failed");
    }
}

#[test]
fn an_endless_loop_is_a_hang_in_the_function_that_loops() {
    let project = Project::with("search/hang", "gcc");
    let finding = project.fuzz("--runs 2000 --timeout 100ms").finding();
    project.retake(&["replay", &finding]).exits(1).says("hung").says("hang in target");
}

#[test]
fn endless_recursion_is_one_stack_overflow() {
    let ran = Project::with("search/recursion", "clang").fuzz("--runs 300");
    ran.finding();
    ran.says("stack-overflow in target");
}

#[test]
fn runaway_memory_is_bounded_and_set_aside() {
    for isolation in ["rewind", "fork"] {
        let ran = Project::with("search/runaway_memory", "gcc").fuzz(&format!("--runs 100 --isolation {isolation}"));
        ran.exits(0).says("only after retake did not let it use more memory");
    }
}

#[test]
fn a_librarys_state_changes_only_through_its_own_functions() {
    let project = Project::new();
    project.cc("gcc", &["-O1", &source("calls/scanner_library"), &source("calls/scanner_user"), "-o", "program"]);
    project.fuzz("--runs 30000").exits(2).says("the library's own state");
    let findings = project.search("--runs 30000").findings();
    assert!(findings.len() == 1 && findings[0]["function"] == "on_bang", "{findings:#?}");
}
