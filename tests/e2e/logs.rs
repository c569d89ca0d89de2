//! Logs: replaying them on other builds, and resuming from them.

use crate::project::{Project, source};

fn with_finding() -> (Project, String) {
    let project = Project::with("calls/versions", "gcc");
    let finding = project.find("");
    (project, finding)
}

fn build(project: &Project, compiler: &str, define: &str) {
    project.cc(compiler, &["-O2", define, &source("calls/versions"), "-o", "other"]);
}

#[test]
fn a_log_outlives_its_build() {
    let (project, finding) = with_finding();
    let outcome = || project.retake(&["replay", &finding, "--program", "other", "--json"]).json()["results"][0].clone();
    build(&project, "clang", "-DSAME");
    assert_eq!(outcome()["outcome"], "crashed");
    assert!(finding.ends_with(outcome()["bucket"].as_str().unwrap()));
    build(&project, "clang", "-DFIXED");
    assert_eq!(outcome()["outcome"], "clean");
    project.retake(&["replay", "retake-out", "--program", "other"]).exits(0);
}

#[test]
fn a_log_that_no_longer_fits_is_an_error() {
    let (project, finding) = with_finding();
    for (define, message) in [
        ("-DFIELD=limits", "has no field `limit` in this build (is it now `limits`?)"),
        ("-DNO_CALL", "finished before it called `target`"),
    ] {
        build(&project, "gcc", define);
        let ran = project.retake(&["replay", &finding, "--program", "other", "--json"]).exits(2).says(message);
        assert_eq!(ran.json()["results"][0]["outcome"], "error");
    }
}

#[test]
fn a_damaged_log_is_an_error_and_a_resaved_one_is_not() {
    let (project, finding) = with_finding();
    let log = project.read(&format!("{finding}/log.json"));
    let damaged = [
        (log[..log.len() / 2].to_owned(), "cut short"),
        (String::new(), "cut short"),
        (log.replace("\"version\": 2", "\"version\": 99"), "update retake"),
        (log.replace("\"set\"", "\"sat\""), "not a valid log"),
        (log.replace("\"set\": 100000", "\"set\": 1e30"), "cannot take the log's value"),
        (
            log.replace("\"ordinal\": 1", "\"ordinal\": 2").replace("\"null\": false", "\"null\": true"),
            "`main` calls it only once",
        ),
        (log.replace("options->limit", "options[9].limit"), "past the end of a block"),
        (log.replace("options->limit", "settings->limit"), "has no parameter `settings`"),
    ];
    for (text, message) in damaged {
        project.write("damaged.json", text);
        project.retake(&["replay", "damaged.json"]).exits(2).says(message);
    }
    project.write("resaved.json", format!("\u{feff}{}", log.replace('\n', "\r\n")));
    project.retake(&["replay", "resaved.json"]).exits(1);
}

#[test]
fn text_from_a_log_cannot_steer_the_terminal() {
    let (project, finding) = with_finding();
    project.write("odd.json", project.read(&format!("{finding}/log.json")).replace("\"main\"", r#""\u001b[2Jmain""#));
    assert!(!project.retake(&["show", "odd.json"]).says("[2Jmain").stdout.contains('\x1b'));
}

#[test]
fn a_run_resumes_from_its_folder() {
    let project = Project::with("types/integers", "gcc");
    let first = project.fuzz("--runs 20000");
    let second = project.fuzz("--runs 1");
    assert_eq!((second.finding(), &second.json()["edges"]), (first.finding(), &first.json()["edges"]));
}

#[test]
fn a_log_follows_its_project_to_another_folder() {
    let project = Project::with("calls/versions", "gcc");
    project.shell("mkdir -p old/build; mv program old/build; cd old/build; retake fuzz -f target --stop-on-finding -o ../out -- $PWD/program").exits(1);
    project.shell("mv old new; cd new; retake replay out").exits(1);
}
