//! `--target`

use crate::project::{COMPILERS, Project, line_of, source};

fn line(text: &str) -> usize {
    line_of("search/rooms", text)
}

#[test]
fn a_target_behind_an_indirect_call_is_reached_and_its_logs_are_kept() {
    for compiler in COMPILERS {
        let project = Project::with("search/rooms", compiler);
        let ran = project
            .search(&format!("--all --public --target rooms.c:{} --runs 300000", line("A line with no code")))
            .exits(1);
        let json = ran.json();
        let nearest = line("sink = 42");
        ran.says(&format!("has no code, so the target is line {nearest}"));
        assert!(
            json["targets"][0]["executions"].as_u64() > Some(0) && json["targets"][0]["seconds"].as_f64() > Some(0.0)
        );
        assert!(!json["functions"].to_string().contains("elsewhere"), "{json}");
        let names = project.names_in(json["targets"][0]["path"].as_str().unwrap()).join(" ");
        assert!(names.contains("reached-") && names.contains("crashed-"), "{names}");
    }
}

#[test]
fn an_unreachable_or_unknown_target_is_said_at_the_start() {
    let project = Project::with("search/rooms", "gcc");
    project.search(&format!("-f elsewhere --target rooms.c:{}", line("sink = 42"))).exits(2).says("unreachable");
    project.fuzz("--target nowhere.c:5").exits(2).says("nowhere.c:5");
    project.fuzz("--target rooms.c").exits(2).says("FILE:LINE");
}

#[test]
fn targets_come_from_the_config_a_report_and_a_diff() {
    let project = Project::new();
    project
        .shell(&format!("mkdir search; cp {0} search; cp $(dirname {0})/../planted.h .", source("search/rooms")))
        .exits(0);
    project.shell("git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm first; sed -i 's/= 42/= 43/' search/rooms.c").exits(0);
    project.cc("gcc", &["-O1", "search/rooms.c", "-o", "program"]);
    let first_target = |options: &str, line: usize| {
        let target = project.fuzz(&format!("{options} --runs 300000")).json()["targets"][0].clone();
        assert!(
            target["at"].as_str().unwrap().ends_with(&format!("rooms.c:{line}")) && target["executions"].is_u64(),
            "{target}"
        );
    };
    first_target("--target-diff HEAD", line("sink = 42"));
    project.shell("git diff --color | sed 's/$/\\r/' > change.diff; cp retake-out/findings/*/report.txt .").exits(0);
    first_target("--target change.diff -o second", line("sink = 42"));
    first_target("--target report.txt -o third", line("BUG()"));
    project.write("retake.toml", format!("[[target]]\nfile = \"rooms.c\"\nline = {}\n", line("== 'n'")));
    first_target("-o fourth", line("== 'n'"));
}
