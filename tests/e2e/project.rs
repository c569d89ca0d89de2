//! A temporary folder in which a test builds and fuzzes.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const RETAKE: &str = env!("CARGO_BIN_EXE_retake");
pub const COMPILERS: [&str; 2] = ["gcc", "clang"];

pub fn source(name: &str) -> String {
    format!("{}/tests/programs/{name}.c", env!("CARGO_MANIFEST_DIR"))
}

/// The names of all programs in one folder of `tests/programs`.
pub fn sources_in(folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(Path::new(&source(folder)).with_extension("")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| format!("{folder}/{}", entry.unwrap().path().file_stem().unwrap().display())).collect();
    names.sort();
    assert!(!names.is_empty());
    names
}

/// The number of the line of a test program that has this text.
pub fn line_of(name: &str, text: &str) -> usize {
    1 + std::fs::read_to_string(source(name)).unwrap().lines().position(|line| line.contains(text)).unwrap()
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(30), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output();
        let output = output.unwrap_or_else(|error| {
            panic!("cannot run {:?} ({error}); scripts/test names what to install", command.get_program())
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Checks both streams.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn says_in_order(self, texts: &[&str]) -> Self {
        let mut rest = &self.stdout[..];
        for (index, text) in texts.iter().enumerate() {
            let Some((_, after)) = rest.split_once(text) else {
                panic!("no {text:?} (text {index}) in its place in\n{}\n{}", self.stdout, self.stderr)
            };
            rest = after;
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("no JSON in\n{}\n{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn findings(&self) -> Vec<Value> {
        self.json()["findings"].as_array().unwrap().clone()
    }

    /// The path of the only finding.
    #[track_caller]
    pub fn finding(&self) -> String {
        let findings = self.findings();
        assert_eq!((findings.len(), self.status), (1, 1), "\n{}", self.stderr);
        findings[0]["path"].as_str().unwrap().to_owned()
    }
}

pub struct Project(tempfile::TempDir);

impl Project {
    pub fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(project.path("tmp")).unwrap();
        project
    }

    /// Has `name` built as `./program`.
    pub fn with(name: &str, compiler: &str) -> Self {
        let project = Self::new();
        project.cc(compiler, &["-O1", &source(name), "-o", "program"]);
        project
    }

    /// Has a copy of the sources in one folder of `tests/programs`, built as `./program`.
    pub fn with_folder(folder: &str, compiler: &str, flags: &str) -> Self {
        let project = Self::new();
        project.shell(&format!("cp {}/* .", source(folder).trim_end_matches(".c"))).exits(0);
        project.build_sources(compiler, flags);
        project
    }

    #[track_caller]
    pub fn build_sources(&self, compiler: &str, flags: &str) {
        self.shell(&format!("RETAKE_CC={compiler} retake cc -w -O1 {flags} *.c -o program")).exits(0);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// How many processes have the project as their working directory.
    pub fn processes(&self) -> usize {
        let folders = std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .filter_map(|entry| std::fs::read_link(entry.path().join("cwd")).ok());
        folders.filter(|folder| *folder == self.path("")).count()
    }

    /// `retake` is on its PATH.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        let path = format!("{}:{}", Path::new(RETAKE).parent().unwrap().display(), std::env::var("PATH").unwrap());
        command.current_dir(&self.0).env("TMPDIR", self.path("tmp")).env("PATH", path).stdin(Stdio::null());
        command
    }

    pub fn run(&self, program: &str, arguments: &[&str]) -> Ran {
        Ran::of(self.command(program).args(arguments))
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> Ran {
        self.run("sh", &["-ec", script])
    }

    pub fn retake(&self, arguments: &[&str]) -> Ran {
        self.run(RETAKE, arguments)
    }

    #[track_caller]
    pub fn cc(&self, compiler: &str, arguments: &[&str]) {
        Ran::of(self.command(RETAKE).env("RETAKE_CC", compiler).arg("cc").args(arguments)).exits(0);
    }

    /// Fuzzes `target`. The options come first, then `--` and the command if that is not `./program`.
    pub fn fuzz(&self, options: &str) -> Ran {
        self.search(&format!("-f target {options}"))
    }

    /// As `fuzz`, but the options say what to fuzz.
    pub fn search(&self, options: &str) -> Ran {
        let program = if options.contains("-- ") { "" } else { "-- ./program" };
        let line = format!("fuzz --seed 1 --json {options} {program}");
        self.retake(&line.split_whitespace().collect::<Vec<_>>())
    }

    /// A page as a real browser has it, once its scripts have run.
    pub fn browse(&self, page: &str) -> Ran {
        let browser = "chromium --headless --disable-gpu --disable-background-networking --disable-component-update --user-data-dir=profile $([ $(id -u) = 0 ] && echo --no-sandbox)";
        self.shell(&format!("{browser} --dump-dom \"file://$PWD/{page}\""))
    }

    /// Writes a log that sets one parameter of `main`'s call of `target`, and returns its name.
    pub fn log_with(&self, parameter: &str, value: i64) -> String {
        let log = serde_json::json!({
            "version": 1,
            "start": {"command": ["./program"], "folder": self.path("")},
            "call": {"function": "target", "caller": "main", "ordinal": 1, "process": [1]},
            "timeout_ms": 100,
            "edits": [{"path": parameter, "set": value}],
        });
        self.write("log.json", serde_json::to_vec_pretty(&log).unwrap());
        "log.json".into()
    }

    /// Exports a finding, builds that with the command in its comment and no warning, and runs it.
    #[track_caller]
    pub fn export(&self, finding: &str) -> Ran {
        let program = self.retake(&["export", finding]).exits(0).says("Proved").stdout;
        let command = program.lines().skip_while(|line| !line.contains("Build it in")).nth(1).unwrap();
        let command = command.trim_start_matches([' ', '*']).replace(" test.c ", " exported.c ");
        self.write("exported.c", &program);
        self.shell(&format!("{command} -Wall -Wextra")).exits(0);
        self.shell("./test").exits(1)
    }

    /// Fuzzes until the first finding, checks that it replays, and returns its path.
    #[track_caller]
    pub fn find(&self, options: &str) -> String {
        let finding = self.fuzz(&format!("--runs 2000000 --stop-on-finding {options}")).finding();
        self.retake(&["replay", &finding]).exits(1);
        finding
    }
}
