//! Calls leave nothing behind for each other, and do no harm outside.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use crate::project::{COMPILERS, Project, source};

#[test]
fn rewind_and_fork_give_the_same_corpus_and_findings() {
    for (name, compiler) in [("isolation/effects", "gcc"), ("isolation/effects", "clang"), ("search/keywords", "clang")]
    {
        let project = Project::with(name, compiler);
        project.write("input.txt", "file contents");
        project.write("retake.toml", "streams = false\nany_order = false");
        let outcome = |isolation: &str, out: &str| {
            let ran = project.fuzz(&format!("--runs 2500 --isolation {isolation} -o {out}"));
            assert!(!ran.stderr.contains("warning") && !ran.stderr.contains("ABRT"), "{}", ran.stderr);
            let findings: Vec<_> =
                ran.findings().iter().map(|found| (found["bucket"].clone(), found["executions"].clone())).collect();
            (project.names_in(&format!("{out}/corpus")), findings, ran.json()["edges"].clone())
        };
        let rewound = outcome("rewind", "first");
        assert!(rewound.0.len() > 3);
        assert_eq!(rewound, outcome("rewind", "second"), "{name} {compiler}");
        assert_eq!(rewound, outcome("fork", "third"), "{name} {compiler}");
    }
}

#[test]
fn the_agents_allocator_shows_every_error_that_asans_does_and_no_other() {
    let kinds = ["", "heap-use-after-free", "heap-buffer-overflow", "heap-buffer-overflow", "double-free", "bad-free"];
    for ((bug, kind), compiler) in kinds.into_iter().enumerate().zip(COMPILERS.into_iter().cycle()) {
        let project = Project::new();
        project.cc(compiler, &["-O1", "-w", &format!("-DBUG={bug}"), &source("isolation/heap"), "-o", "program"]);
        let ran = project.fuzz("--runs 4000");
        let found: Vec<_> = ran.findings().iter().map(|finding| finding["kind"].clone()).collect();
        assert_eq!(found, Vec::from_iter([kind].into_iter().filter(|kind| !kind.is_empty())), "{}", ran.stderr);
        assert!(ran.json()["unconfirmed"].as_array().unwrap().is_empty(), "{}", ran.stderr);
    }
}

#[test]
fn temporary_files_work_and_are_private() {
    for isolation in ["rewind", "fork"] {
        let project = Project::with("isolation/temporary_files", "gcc");
        project.fuzz(&format!("--runs 300 --isolation {isolation}")).says("heap-buffer-overflow").finding();
        assert_eq!(project.names_in("tmp"), [""; 0]);
    }
}

#[test]
fn mutated_calls_do_no_harm() {
    for (compiler, isolation) in
        COMPILERS.into_iter().zip(["rewind", "fork"]).chain([("gcc", "fork"), ("clang", "rewind")])
    {
        let project = Project::with("isolation/harmful", compiler);
        project.write("victim", "untouched");
        let mode = || project.path("victim").metadata().unwrap().permissions().mode();
        let first_mode = mode();
        let listener = UnixListener::bind(project.path("socket")).unwrap();
        let mut bystander = project.command("sleep").arg("600").spawn().unwrap();

        let ran = project.fuzz(&format!("--runs 1500 --isolation {isolation} -- ./program {}", bystander.id()));
        let replays = [
            project.retake(&["replay", "retake-out/corpus"]),
            project.retake(&["replay", "retake-out/corpus", "--under", "env"]),
        ];
        let survived = bystander.try_wait().unwrap().is_none();
        bystander.kill().unwrap();
        bystander.wait().unwrap();

        // Writing to private copies succeeds, so those three crashes are findings. The one after a refusal is not.
        assert_eq!(ran.findings().len(), 3, "{}", ran.stderr);
        ran.says("only after retake did not let it signal another process");
        for replay in replays {
            replay.says("signal another process").says("use a socket").says("start a process");
        }
        assert!(survived);
        assert_eq!((project.read("victim").as_str(), mode()), ("untouched", first_mode));
        assert_eq!(project.names_in(""), ["program", "retake-out", "socket", "tmp", "victim"]);
        // Each real run connects once, from `main`, and sends nothing. A finding takes two to confirm and two to explain.
        let runs = 1 + 3 * 4 + 3 * project.names_in("retake-out/corpus").len();
        listener.set_nonblocking(true).unwrap();
        let received: Vec<_> =
            listener.incoming().map_while(Result::ok).map(|mut stream| stream.read(&mut [0; 8]).unwrap()).collect();
        assert!(received.len() <= runs + 2 && received.iter().all(|&bytes| bytes == 0), "{received:?}");
    }
}

#[test]
fn fork_takes_over_where_the_kernel_refuses_to_rewind() {
    Project::with("isolation/refuse_rewinding", "gcc").fuzz("--runs 200").says("using fork isolation").finding();
}

#[test]
fn a_sanitizer_that_gives_up_is_no_clean_run() {
    for compiler in COMPILERS {
        let project = Project::with("isolation/sanitizer_gives_up", compiler);
        project.retake(&["replay", &project.log_with("size", 2)]).exits(0);
        project.retake(&["replay", &project.log_with("size", 8192)]).exits(2).says("its sanitizer gave up");
        project.fuzz("--runs 100").says("the sanitizer gave up");
    }
}
