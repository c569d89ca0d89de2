//! Gathers the reports: from files, from standard input, or by running inputs.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use retake_dedup::input::{self, Entry, Kind, Skip};
use retake_dedup::{Collector, Ignored, Resolver};
use retake_process::remote::Modules;
use retake_program::Module;
use retake_replay::{read_core, try_inputs};

use super::{Arguments, is_dash, tracing};
use crate::terminal::{self, quoted};

/// A file, and the name that it is listed under.
type Source = (Rc<str>, PathBuf);

pub fn progress_bar(label: &'static str, count: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:>12.green.bold} [{bar:40}] {human_pos}/{human_len}, {eta} left");
    ProgressBar::new(count as u64)
        .with_style(style.expect("the template is valid").progress_chars("=> "))
        .with_prefix(label)
}

/// Leaves out what an earlier run has written to the same outputs.
fn sources(
    arguments: &Arguments,
    roots: &[PathBuf],
    kind: Kind,
    collector: &mut Collector,
) -> anyhow::Result<Vec<Source>> {
    let outputs: Vec<_> =
        [&arguments.html, &arguments.sarif].into_iter().flatten().filter_map(|path| path.canonicalize().ok()).collect();
    let is_output = |file: &PathBuf| {
        outputs.iter().any(|output| {
            output.file_name() == file.file_name() && file.canonicalize().is_ok_and(|file| file == *output)
        })
    };
    let mut sources = Vec::new();
    for Entry { name, file } in input::walk(roots, kind) {
        match file {
            Ok(file) if is_output(&file) => {
                let is_earlier_output = std::fs::read(&file)
                    .is_ok_and(|text| text.starts_with(b"<!DOCTYPE") || text.starts_with(b"{\"$schema\""));
                ensure!(is_earlier_output, "{} is one of the inputs; write to another file", quoted(&file));
            }
            Ok(file) => sources.push((name.to_string_lossy().into(), file)),
            Err(reason) => collector.skip(&name.to_string_lossy(), reason),
        }
    }
    Ok(sources)
}

fn read(arguments: &Arguments, sources: Vec<Source>, resolver: &mut Resolver, collector: &mut Collector) {
    let (bar, modules) = (progress_bar("Reading", sources.len()), Modules::default());
    for (name, file) in sources {
        let found = &mut |report| collector.add(&name, resolver.resolved(report));
        let outcome = match is_dash(&file) {
            true => input::read_stream(io::stdin().lock(), found),
            false => input::read_file(&file, found),
        };
        let outcome = match outcome {
            Err(Skip::CoreFile) if file.is_file() => {
                read_core(&file, &arguments.program, &modules).map(|all| all.into_iter().for_each(found))
            }
            other => other.map_err(|skip| skip.to_string()),
        };
        outcome.unwrap_or_else(|reason| collector.skip(&name, reason));
        bar.inc(1);
    }
    bar.finish_and_clear();
}

fn run(
    arguments: &Arguments,
    sources: Vec<Source>,
    resolver: &mut Resolver,
    collector: &mut Collector,
) -> anyhow::Result<()> {
    /// Tracing is slower than running.
    const PATIENCE: u32 = 3;
    let Arguments { command, timeout, jobs, by_stack, .. } = arguments;
    let (names, files): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
    let (bar, mut kept) = (progress_bar("Running", files.len()), Vec::new());
    let done = |index: usize, tried: retake_replay::Tried| {
        let reports = tried.map_err(|reason| collector.skip(&names[index], reason)).unwrap_or_default();
        // A traced run ends at its first error.
        let is_only = reports.len() == 1;
        for report in reports.into_iter().map(|report| resolver.resolved(report)) {
            match is_only && !by_stack && report.is_worth_tracing() {
                true => kept.push((index, report)),
                false => collector.add(&names[index], report),
            }
        }
        bar.inc(1);
    };
    try_inputs(command, &files, *timeout, jobs.get(), done).map_err(|error| anyhow!(error))?;
    bar.finish_and_clear();
    kept.sort_by_key(|(index, _)| *index);
    let crashes: Vec<_> = kept.iter().map(|(index, report)| (&*files[*index], report)).collect();
    let causes = tracing::causes(command, &crashes, timeout.saturating_mul(PATIENCE), jobs.get());
    collector.add_traced(
        kept.into_iter().zip(causes).map(|((index, report), cause)| (names[index].clone(), report, cause)).collect(),
    );
    Ok(())
}

pub fn collect(arguments: &Arguments) -> anyhow::Result<Collector> {
    let roots: Vec<_> = arguments.paths.iter().filter(|path| !is_dash(path)).cloned().collect();
    let runs = !arguments.command.is_empty();
    let reads_stdin = arguments.paths.is_empty() || roots.len() < arguments.paths.len();
    ensure!(!(reads_stdin && runs), "name the folder of inputs before `--`");
    ensure!(
        !arguments.paths.is_empty() || !io::stdin().is_terminal(),
        "name the files or folders of reports, or pipe one in"
    );
    for root in &roots {
        root.metadata().map_err(|cause| anyhow!("cannot read {}: {cause}", quoted(root)))?;
    }
    let programs = arguments.program.iter().map(|path| Module::open(path)).collect::<Result<_, _>>()?;
    let mut resolver = Resolver::new(programs, runs);
    let mut collector = Collector::new(Ignored(arguments.ignore.clone()));
    let mut sources = sources(arguments, &roots, if runs { Kind::Inputs } else { Kind::Reports }, &mut collector)?;
    sources.extend(reads_stdin.then(|| ("-".into(), "-".into())));
    match runs {
        true => run(arguments, sources, &mut resolver, &mut collector)?,
        false => read(arguments, sources, &mut resolver, &mut collector),
    }
    for program in &resolver.mismatched {
        terminal::warning(&format!(
            "{program} has another build id than some reports, whose frames stay unnamed; name the binary that crashed"
        ));
    }
    Ok(collector)
}
