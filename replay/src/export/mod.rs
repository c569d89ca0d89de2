//! A log as a C or C++ program that needs no retake: the public calls that lead to its crash.

mod cxx;
mod files;
mod functions;
mod helpers;
mod hook;
mod project;
mod proof;
mod script;
mod search;
mod source;
mod text;
mod values;
mod writer;

use std::cell::RefCell;
use std::fmt::Write;
use std::rc::Rc;

use cxx::CxxWriter;
use files::Files;
use functions::Functions;
pub use hook::hook_skeleton;
use project::Project;
pub use proof::Proof;
use proof::Prover;
use retake_log::{Check, Log, Stream};
use retake_process::call::SingleCall;
use retake_process::call::transcript::Transcript;
use retake_process::launch::Purpose;
use search::Search;
use text::in_comment;
use writer::{Style, Writer};

use crate::{Error, Paused, ReplayOptions, describe_call, pause_at, replay};

/// A program in C, or in C++ if its function is.
pub struct Export {
    /// Its text.
    pub source: String,
    /// What it lacks.
    pub gaps: Vec<String>,
    /// What has come of building and running it. `None` if it only starts the user's own program.
    pub proof: Option<Proof>,
}

/// Writes the program, and tries it.
pub fn export(log: &Log, options: &ReplayOptions) -> Result<Export, Error> {
    if log.faults().any(|fault| !helpers::FAILING.contains(&fault.call.as_str())) || log.faults().count() > 2 {
        return Err(Error::NoExport(
            "it makes more than two allocations fail, or another call, which only `retake replay` can do",
        ));
    }
    if log.call.function() == retake_program::HARNESS_ENTRY {
        return Err(Error::NoExport(
            "it is of a harness, whose test is its input; `retake fuzz --write-inputs` writes that",
        ));
    }
    let outcome = replay(log, options, &mut || true)?.outcome;
    let mut comment = vec![outcome.crash().map_or("A run that is clean".into(), |crash| crash.title()), String::new()];
    comment.extend(
        describe_call(&Log { calls: Vec::new(), ..log.clone() })
            .into_iter()
            .map(|(label, text)| format!("{label}: {text}")),
    );
    if log.call.call().is_none() {
        return Ok(Export { source: with_comment(&comment, &source::launcher(log)), gaps: Vec::new(), proof: None });
    }

    let descriptor = |stream: &Stream| {
        if let Stream::Descriptor(number) | Stream::Mapping(number) = stream { Some(*number) } else { None }
    };
    let transcript = Rc::new(RefCell::new(Transcript::default()));
    transcript.borrow_mut().edited_descriptors =
        log.stream_edits().filter_map(|edit| descriptor(&edit.stream)).collect();
    let telling = ReplayOptions { transcript: Some(transcript.clone()), ..options.clone() };
    let Paused { call, log: located, run: _run, .. } = pause_at(log, &telling, Purpose::Replay, &mut || true)?;
    let real = call.process();
    let edited = SingleCall::prepare(call, &located)?;
    let (snapshot, mut transcript) = (&edited.snapshot, transcript.take());
    transcript.inherit(real, snapshot.link.pid);
    let looked_up = edited.transcribe(&mut transcript)?;
    let calls = transcript.calls_of(snapshot.link.pid);
    let own = calls
        .iter()
        .rfind(|call| call.is_own)
        .or(calls.last())
        .ok_or(Error::NoExport("retake has seen none of its calls"))?;

    let test = own
        .space
        .module_at(own.site)
        .and_then(|loaded| loaded.module.user_debug_info()?.units.get(loaded.function_at(own.site - 1)?.unit));
    let is_cxx = cxx::spelling_of(own).is_some();
    if is_cxx && log.faults().next().is_some() {
        return Err(Error::NoExport("it makes a call fail in C++, which only `retake replay` can do"));
    }
    let (project, privacy) = (Project::of(snapshot, test, is_cxx), &snapshot.program.privacy);
    let files = Files::new(&located, &looked_up, &own.dump.folder, privacy);
    let folder = tempfile::tempdir().map_err(retake_process::Error::from)?;
    let search =
        Search { prover: Prover { project: &project, log: &located, crash: outcome.crash(), folder }, calls: &calls };
    let functions = || Functions::new(&own.target.debug_info().types, &snapshot.callees, &snapshot.sides);
    let (program, proof) = if is_cxx {
        let written = search.run([CxxWriter::write(&located, &calls, files)]);
        written.ok_or(Error::NoExport("no header that the test includes declares its C++ functions"))?
    } else {
        let written =
            search.run(Style::all().map(|style| Writer::write(&located, &calls, functions(), files.clone(), style)));
        written.ok_or(Error::NoExport("its calls cannot be written as C"))?
    };

    let mut gaps = program.gaps;
    gaps.extend(log.hook.as_ref().map(|_| "the hook is left out".into()));
    if log.check == Some(Check::Uninitialised) {
        gaps.push("ASan sees no uninitialised value; build all without sanitizers, and run it under valgrind".into());
    }
    gaps.retain(|_| proof != Proof::Same);
    comment.extend(gaps.iter().map(|gap| format!("Missing: {gap}")));
    comment.push(String::new());
    comment.extend(match project.command(project.source_name(), "test", &program.included) {
        Some(words) => [
            format!("Build it in {} with", privacy.relative(&project.folder).display()),
            format!("    {}", words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")),
        ],
        None => [
            "Build it with -fsanitize=address, and link it with the library's objects,".into(),
            "but for those of the files that it includes.".into(),
        ],
    });
    let comment: Vec<_> =
        comment.iter().map(|line| String::from_utf8_lossy(&privacy.redact(line.as_bytes())).into_owned()).collect();
    Ok(Export { source: with_comment(&comment, &program.text), gaps, proof: Some(proof) })
}

/// An `=` means something to a shell only in a command's first word.
fn quoted(word: &str) -> String {
    let plain = word.replace('=', "");
    if shell_words::quote(&plain) == plain { word.into() } else { shell_words::quote(word).into() }
}

fn with_comment(lines: &[String], text: &str) -> String {
    let mut source = String::new();
    for (index, line) in lines.iter().enumerate() {
        _ = writeln!(source, "{}", format!("{} {}", if index == 0 { "/*" } else { " *" }, in_comment(line)).trim_end());
    }
    format!("{source} */\n{text}")
}
