//! `retake dedup` on reports that real sanitizers and gdb have just written.

use serde_json::{Value, json};

use crate::project::{COMPILERS, Project, source};

/// Builds `name`, and leaves a log in `logs/` for each input.
fn crash(project: &Project, name: &str, compiler: &str, inputs: &str) {
    let script = format!(
        "{compiler} -g -w -pthread -fno-omit-frame-pointer -fno-optimize-sibling-calls shop.c -o {name}; mkdir -p logs
         for input in {inputs}; do printf $input | setarch -R ./{name} > logs/$input-{name} 2>&1 || true; done"
    );
    project.shell(&script).exits(0);
}

fn shop() -> Project {
    let project = Project::new();
    project.write(
        "shop.c",
        std::fs::read_to_string(source("dedup/shop"))
            .unwrap()
            .replace("../", &source("../programs/").replace(".c", "")),
    );
    project
}

/// For each bucket, the first letters of its members' names, and their number.
fn grouping(result: &Value) -> Vec<String> {
    let letters = |bucket: &Value| {
        bucket["members"]
            .as_array()
            .unwrap()
            .iter()
            .map(|path| path.as_str().unwrap().rsplit('/').next().unwrap()[..1].to_owned())
            .collect()
    };
    let mut all: Vec<String> = result["buckets"].as_array().unwrap().iter().map(letters).collect();
    all.sort();
    all
}

fn dedup(project: &Project, arguments: &str) -> Value {
    project.shell(&format!("retake dedup --json {arguments}")).json()
}

#[test]
fn one_bug_is_one_bucket_across_compilers_routes_and_sanitizers() {
    let project = shop();
    crash(&project, "gcc", "gcc -O0 -fsanitize=address", "l0 l1 p0 f0 f1 r0 n0 k0");
    crash(&project, "clang", "clang -O1 -fno-inline -fsanitize=address", "l0 p1 f1 r1 n1 k0");
    crash(&project, "ubsan", "gcc -fsanitize=undefined", "u0 u1");
    crash(&project, "msan", "clang -fsanitize=memory -fsanitize-memory-track-origins", "m0 m1");
    crash(&project, "tsan", "clang -fsanitize=thread", "t0 t1");
    let result = dedup(&project, "logs");
    assert_eq!(
        grouping(&result).iter().filter(|letters| !letters.starts_with('k')).collect::<Vec<_>>(),
        ["fff", "lll", "mm", "nn", "pp", "rr", "tt", "uu"],
        "{result:#}"
    );
    assert_eq!((&result["buckets"][0]["severity"], &result["skipped"]), (&json!("EXPLOITABLE"), &json!([])));
    assert_eq!(dedup(&project, "$(ls -r logs/*)"), result);
}

#[test]
fn a_log_as_people_save_it_lands_in_the_same_bucket() {
    let project = shop();
    crash(&project, "gcc", "gcc -fsanitize=address", "f0");
    let clean = project.read("logs/f0-gcc");
    let each_line = |change: fn(&str) -> String| clean.lines().map(change).collect::<String>().into_bytes();
    let forms = [
        each_line(|line| format!("{line}\r\n")),
        each_line(|line| format!("2026-01-02T03:04:05.678Z \x1b[1;31m{line}\x1b[0m\n")),
        clean.to_uppercase().into_bytes(),
        [&b"\xff\xfe"[..], &clean.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()].concat(),
        [
            &b"noise \xc3\x28\n"[..],
            &vec![b'x'; 3 << 20],
            clean.trim_start_matches("==").lines().skip(1).collect::<Vec<_>>().join("\n").as_bytes(),
        ]
        .concat(),
        clean[..clean.find("freed by").unwrap()].into(),
        clean.repeat(2).into_bytes(),
    ];
    forms.iter().enumerate().for_each(|(index, form)| project.write(&format!("logs/f{index}"), form));
    project.write("logs/f.casrep", json!({"AsanReport": clean.lines().collect::<Vec<_>>()}).to_string());
    project.shell("mkdir logs/crash.1; cp logs/f0 logs/crash.1/crash.77; echo x > logs/crash.1/log; : > logs/empty; mkfifo logs/pipe; ln -s . logs/loop").exits(0);
    let result = dedup(&project, "logs - < logs/f1");
    assert_eq!(grouping(&result), ["-cfffffffff"], "{result:#}");
    assert_eq!(result["skipped"].as_array().unwrap().len(), 3);
}

#[test]
fn unnamed_frames_are_resolved_only_by_the_binary_that_crashed() {
    let project = shop();
    crash(&project, "named", "clang -fsanitize=address -Wl,--build-id", "l0");
    crash(&project, "other", "clang -O1 -fsanitize=address -Wl,--build-id", "");
    project.shell("printf l1 | ASAN_OPTIONS=symbolize=0 ./named 2> logs/l1 || mv named moved").exits(0);
    assert_eq!(grouping(&dedup(&project, "logs --program moved")), ["ll"]);
    project.retake(&["dedup", "logs", "--program", "other"]).says("another build id").says("2 buckets");
}

#[test]
fn inputs_are_run_confined_with_or_without_a_sanitizer() {
    let project = shop();
    crash(&project, "asan", "gcc -fsanitize=address", "");
    crash(&project, "plain", "gcc", "");
    project.shell("mkdir in; for input in n0 n1 r0 r1 h0 w0; do printf $input > in/$input; done").exits(0);
    for command in ["./asan @@", "./plain @@", "./plain"] {
        let result = dedup(&project, &format!("in --timeout 500ms -- {command}"));
        assert_eq!(grouping(&result), ["h", "nn", "rr"], "{command}: {result:#}");
        assert_eq!(
            (&result["buckets"][0]["place"], &result["buckets"][0]["severity"]),
            (&json!("put shop.c:6"), &json!("PROBABLY_EXPLOITABLE"))
        );
    }
    assert!(project.path("in/w0").exists() && !project.path("written").exists());
    project
        .shell("for input in n0 n1; do gdb -nx -batch -ex run -ex bt --args ./plain in/$input > logs/$input 2>&1; done")
        .exits(0);
    assert_eq!(grouping(&dedup(&project, "logs")), ["nn"]);
    project.retake(&["dedup", "in", "--", "./absent", "@@"]).exits(2).says("no program");
}

#[test]
fn a_baseline_knows_its_bugs_after_their_lines_have_moved() {
    let project = shop();
    crash(&project, "gcc", "gcc -fsanitize=address", "l0 f0 n0");
    project.write("baseline.json", dedup(&project, "logs").to_string());
    project.write("shop.c", format!("\n\n\n{}", project.read("shop.c")));
    project.shell("rm logs/*").exits(0);
    crash(&project, "gcc", "gcc -fsanitize=address", "l1 f1");
    project
        .retake(&["dedup", "logs", "--baseline", "baseline.json"])
        .exits(0)
        .says_in_order(&["known", "known", "gone", "SEGV"]);
    crash(&project, "gcc", "gcc -fsanitize=address", "p0");
    project.retake(&["dedup", "logs", "--baseline", "baseline.json"]).exits(1).says("\nnew ");
    project.retake(&["dedup", "logs", "--baseline", "shop.c"]).exits(2).says("make one with");
    project.retake(&["dedup", "logs", "--diff", "logs/l1-gcc", "logs/p0-gcc"]).says_in_order(&[
        "* put shop.c:9",
        "* put shop.c:9",
        "label",
        "|",
        "price",
    ]);
    project.retake(&["dedup", "logs", "--explain", "--ignore", "pu?"]).says("stack: fill shop.c:10 < label");
}

#[test]
fn the_page_filters_in_a_browser_and_keeps_a_reports_text_as_text() {
    let project = shop();
    crash(&project, "gcc", "gcc -fsanitize=address", "l0 f0");
    project.write(
        "logs/x",
        project
            .read("logs/l0-gcc")
            .replace("on address", "<script>document.title='run'</script>\x1b[2J")
            .replace("shop.c:6", "shop.c:1"),
    );
    let ran = project.retake(&["dedup", "logs", "--html", "page.html", "--sarif", "out.sarif"]).exits(1);
    assert!(!ran.stdout.contains('\x1b'));
    let page = project.browse("page.html#discard");
    page.says("<title>Crash buckets").says("1 of 3 shown").says("&lt;script&gt;").says("static void discard(");
    let sarif: Value = serde_json::from_str(&project.read("out.sarif")).unwrap();
    assert_eq!(
        sarif["runs"][0]["results"][2]["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "shop.c"}, "region": {"startLine": 13}})
    );
    project.retake(&["dedup", "logs", "--html", "logs/x"]).exits(2).says("one of the inputs");
}

#[test]
fn retakes_own_findings_keep_their_buckets() {
    let project = Project::with("calls/versions", "gcc");
    let finding = project.find("");
    let result = dedup(&project, "retake-out");
    assert_eq!((&result["buckets"][0]["members"], &result["skipped"]), (&json!([finding]), &json!([])));
    assert!(finding.ends_with(result["buckets"][0]["id"].as_str().unwrap()));
}

#[test]
fn causes_join_the_stacks_of_one_bug_and_part_two_bugs_with_one_stack() {
    for compiler in COMPILERS {
        let project = Project::new();
        let inputs =
            "mkdir in; for input in n0 n1 p0 p1 t0 t1 u0 u1 h0 r0 a0 b0 k0; do printf $input > in/$input; done";
        project
            .shell(&format!("{compiler} -g -fsanitize=address {} -o causes; {inputs}", source("dedup/causes")))
            .exits(0);
        let buckets = |options: &str| {
            let result = project.shell(&format!("retake dedup --json {options} in -- ./causes @@")).exits(1).json();
            let names = |bucket: &Value| bucket["members"].to_string().replace("in/", "").replace(['"', '[', ']'], "");
            let mut all: Vec<_> = result["buckets"].as_array().unwrap().iter().map(names).collect();
            all.sort();
            all.join(" ")
        };
        assert_eq!(buckets("--by-stack"), "a0 b0 h0 k0 n0 n1 p0 p1 r0 t0,t1,u0,u1", "{compiler}");
        assert_eq!(buckets("--html page.html"), "a0 b0 h0 k0 n0,n1 p0,p1 r0 t0,t1 u0,u1", "{compiler}");
        assert!(project.read("page.html").contains("Suspects") && !project.path("written").exists());
        project.shell("retake dedup in/a0 -- ./causes @@").says("expect_digit causes.c:12");
    }
}
