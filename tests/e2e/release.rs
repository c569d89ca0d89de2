//! What a release promises: old folders open, and the command explains itself and the machine.

use crate::project::{Project, source};

/// Each folder is an output folder as that version of the format had it, from the three programs below.
/// They never change, but for `/PROJECT`, which stands for the folder of the run.
#[test]
fn the_output_folders_of_every_format_version_open_whole() {
    for version in std::fs::read_dir(format!("{}/tests/fixtures", env!("CARGO_MANIFEST_DIR"))).unwrap() {
        let project = Project::with("many/padded", "clang");
        project.cc("clang", &["-O1", &source("faults/two_faults"), "-o", "faulty"]);
        project.cc("clang", &["-O1", &source("input/four_branches"), "-o", "reader"]);
        let copy = format!(
            "cp -r {}/. .; find . -name '*.json' | xargs sed -i \"s,/PROJECT,$PWD,\"",
            version.unwrap().path().display()
        );
        project.shell(&copy).exits(0);
        let findings = project.names_in("retake-out/findings");
        let results = project.retake(&["replay", "--json", "retake-out"]).exits(1).json()["results"].clone();
        assert_eq!(
            results.as_array().unwrap().iter().map(|result| result["bucket"].as_str().unwrap()).collect::<Vec<_>>(),
            findings
        );
        project.retake(&["replay", "retake-out/corpus"]).exits(0);
        project.retake(&["cov"]).exits(0).says("padded.c");
        project.retake(&["report"]).exits(0);
        assert!(findings.iter().all(|name| project.read("retake-out/report.html").contains(name)));
        assert_eq!(project.retake(&["dedup", "--json", "retake-out"]).json()["buckets"].as_array().unwrap().len(), 3);
        findings.iter().for_each(|name| _ = project.retake(&["show", &format!("retake-out/findings/{name}")]).exits(0));
        project.fuzz("--runs 1").says("level stays from 0 to 5000").finding();
        assert_eq!(project.names_in("retake-out/findings"), findings);
    }
}

#[test]
fn doctor_tries_the_machine_and_names_what_is_missing() {
    let project = Project::new();
    project.retake(&["doctor"]).exits(0).says("gcc yes").says("clang yes").says("rewinding yes").says("debugging yes");
    project
        .shell("PATH=/nowhere $(command -v retake) doctor")
        .exits(2)
        .says("apt-get install gcc")
        .says("apt-get install gdb");
}

#[test]
fn completions_work_in_bash_and_the_man_page_has_every_command() {
    let project = Project::new();
    let script = "eval \"$(retake completions bash)\"; COMP_WORDS=(retake fuzz --stop); COMP_CWORD=2; _retake retake --stop fuzz; echo $COMPREPLY";
    project.run("bash", &["-c", script]).exits(0).says("--stop-on-finding");
    let page = project
        .shell("retake man | groff -man -Tascii -P-cbou -ww")
        .exits(0)
        .says("RETAKE DEDUP")
        .says("--break-contracts");
    assert_eq!(page.stderr, "");
}

#[test]
fn a_project_may_link_with_its_cxx_compiler() {
    let project = Project::new();
    project.write("extra.cpp", "#include <string>\ninline int one() { return 1; }\nstd::string text(one(), 'x');\n");
    for (c, cxx) in [("gcc", "g++"), ("clang", "clang++")] {
        project.cc(c, &["-O1", "-c", &source("many/padded"), "-o", "padded.o"]);
        project.shell(&format!("RETAKE_CXX={cxx} retake c++ -O1 extra.cpp padded.o -o program")).exits(0);
        project.find(&format!("-o {c}"));
    }
}

#[test]
fn one_page_has_a_whole_run() {
    let project = Project::new();
    project.retake(&["demo"]).exits(0);
    project.shell("cp retake-demo/*playlist* .").exits(0);
    let more = "int playlist_unused(int x) { return x; }\nconst char *playlist_at(struct playlist *list, int index) { return list->titles[index]; /* <script>document.title='run'</script> */ }\n";
    project.write("playlist.c", project.read("playlist.c") + more);
    project.write(
        "playlist.h",
        project.read("playlist.h")
            + "int playlist_unused(int x);\nconst char *playlist_at(struct playlist *list, int index);\n",
    );
    project.write(
        "test_playlist.c",
        project.read("test_playlist.c").replace("playlist_free", "playlist_at(list, 0); playlist_free"),
    );
    project.build_sources("gcc", "");
    project.search("--runs 60000").exits(1);
    project.retake(&["report"]).exits(0);
    let page = project.browse("retake-out/report.html").says_in_order(&[
        "<title>Fuzzing report",
        "playlist_current playlist.c:30",
        "Suspects",
        "as a program, which ends as the log does",
        "int main(",
        "Assumptions",
        "playlist_at",
        "Skipped functions",
        "playlist_unused",
        "Coverage",
        "&lt;script&gt;",
    ]);
    assert!(![" src=", " href="].iter().any(|link| page.stdout.contains(link)));
    assert_eq!(project.retake(&["dedup", "--json", "retake-out"]).json()["skipped"], serde_json::json!([]));
    project.retake(&["report", "tmp"]).exits(2).says("name the output folder");
}
