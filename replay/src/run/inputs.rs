//! Gets reports from what holds none as text: another fuzzer's crashing inputs, which it runs, and core files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use retake_dedup::{Report, parse_text};
use retake_process::remote::{CoreFile, Modules};
use retake_trace::plain::{Trial, TrialEnd, run_trial};

use super::report::own_report;

/// The reports of one run, or why it has none.
pub type Tried = Result<Vec<Report>, String>;

fn reports(Trial { end, stderr }: Trial, timeout: Duration) -> Tried {
    let mut reports = parse_text(&String::from_utf8_lossy(&stderr));
    let own = |stopped: Option<(_, _)>, heading: String| {
        parse_text(
            &stopped
                .map_or(heading, |(stop, space)| own_report(&stop, "", &stderr, &space, timeout.as_millis() as u64)),
        )
    };
    match end {
        // The sanitizer has reported the signal with which it was stopped.
        TrialEnd::TimedOut(_)
            if let Some(last) = reports.last_mut().filter(|last| matches!(&*last.kind, "ABRT" | "deadly-signal")) =>
        {
            (last.kind, last.headline) = (Report::HANG.into(), format!("it ran for over {timeout:?}"));
        }
        TrialEnd::TimedOut(stopped) => reports.extend(own(stopped, "ERROR: retake: hang".into())),
        TrialEnd::Killed(signal, stopped) if reports.is_empty() => {
            reports = own(stopped, format!("ERROR: retake: {}", &signal.as_str()[3..]))
        }
        TrialEnd::Exited(status) if reports.is_empty() => {
            return Err(format!("it did not crash the program, which exited with status {status}"));
        }
        _ => {}
    }
    Ok(reports)
}

/// The last line of standard error of a command that runs on an input, confined as `try_inputs` has it.
pub fn last_words_of(command: &[OsString], input: &Path, timeout: Duration) -> Option<String> {
    let Trial { stderr, .. } = run_trial(command, input, timeout, None).ok()?;
    String::from_utf8_lossy(&stderr).lines().next_back().map(str::to_owned)
}

/// The report of a core file. `programs` are the binaries that the user has named.
pub fn read_core(path: &Path, programs: &[PathBuf], modules: &Modules) -> Tried {
    let (stop, space) = CoreFile::crash(path, programs, modules).map_err(|error| error.to_string())?;
    Ok(parse_text(&own_report(&stop, "", &[], &space, 0)))
}

/// Calls `done` with each input's index, in any order.
pub fn try_inputs(
    command: &[OsString],
    inputs: &[PathBuf],
    timeout: Duration,
    jobs: usize,
    mut done: impl FnMut(usize, Tried),
) -> Result<(), String> {
    let next = &AtomicUsize::new(0);
    let (sender, receiver) = mpsc::sync_channel(jobs);
    std::thread::scope(|scope| {
        for sender in vec![sender; jobs] {
            scope.spawn(move || {
                let modules = Modules::default();
                while let index = next.fetch_add(1, Ordering::Relaxed)
                    && let Some(input) = inputs.get(index)
                {
                    let outcome = match std::fs::File::open(input) {
                        Err(cause) => Ok(Err(format!("it cannot be read: {cause}"))),
                        Ok(_) => run_trial(command, input, timeout, Some(&modules))
                            .map(|trial| reports(trial, timeout))
                            .map_err(|error| error.to_string()),
                    };
                    if sender.send((index, outcome)).is_err() {
                        break;
                    }
                }
            });
        }
        receiver.into_iter().try_for_each(|(index, outcome)| outcome.map(|tried| done(index, tried)))
    })
}
