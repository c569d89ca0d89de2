//! Decides whether a run that did not crash shows that the bug is gone.

use retake_log::{Check, Log, Needs, Sanitizer, ValuePath};
use retake_process::call::Finished;
use retake_process::intercept::PausedCall;
use retake_process::remote::AddressSpace;
use retake_program::code;

use super::likeness::{Likeness, is_same_file};
use super::report::Crash;

/// Why a clean run shows nothing.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "its message describes each variant")]
pub enum Doubt {
    #[error("it was made from {then}, and this program's call is in {now}; replay it on its own test")]
    OtherTest { then: String, now: String },
    #[error("the crash needed {0}, and this build lacks that; build it with `retake cc`")]
    NoSanitizer(Sanitizer),
    #[error("the error is one that only a build by `retake cc` shows; build it so")]
    NoCheck,
    #[error("the test now passes another `{0}`, on which the crash depended; fuzz the new test for a new log")]
    OtherArgument(ValuePath),
    #[error("the run reads the variable {0}, which was set when it crashed; set it")]
    VariableUnset(String),
    #[error("the call may have stopped early, since retake does not let it {0}; run the test itself to check the fix")]
    Refused(String),
    #[error(
        "the library's code has not changed, so it is the test or its data that no longer lead to the bug; fuzz again, \
         or delete the finding if the mistake was the test's"
    )]
    LibraryUnchanged,
    #[error("the run was not followed to its end: {0}")]
    Cut(&'static str),
}

/// What must be read from the real run before it is ended.
pub(super) struct Circumstances {
    needs: Option<Needs>,
    doubt: Option<Doubt>,
    is_library_unchanged: bool,
    pub(super) changed_arguments: Vec<ValuePath>,
}

/// A log of format version 1 has no witness, but the report beside it tells some of the same.
fn needs_by_report(log: &Log) -> Option<(Needs, Option<String>)> {
    let crash = Crash::stored_beside(log.source.0.as_ref()?)?;
    let callers = crash.report.stack.iter().skip_while(|frame| !frame.is_marker());
    let test = callers.filter(|frame| !frame.is_runtime()).find_map(|frame| frame.file_name()).map(str::to_owned);
    Some((crash.needs(), test))
}

/// Whether the code that saw the error is still checked. A build can link the sanitizer and leave a file out.
fn is_checked(space: &AddressSpace, sanitizer: Sanitizer, function: Option<&str>) -> bool {
    let checks: &[&str] = match sanitizer {
        Sanitizer::Address if !space.has_asan() => return false,
        Sanitizer::Address => &["__asan_"],
        Sanitizer::Undefined => &["__ubsan_handle"],
    };
    let found = space.described().find_map(|(loaded, debug)| {
        Some((loaded, debug, debug.functions.iter().find(|other| Some(other.name.as_str()) == function)?.unit))
    });
    let Some((loaded, debug, unit)) = found else { return true };
    let functions = || debug.functions.iter().filter(|other| other.unit == unit);
    functions().any(|other| code::calls_like(&loaded.module, other, checks))
        || !functions().any(|other| code::follows_pointers(&loaded.module, other))
}

impl Circumstances {
    pub(super) fn of(call: &PausedCall, likeness: Likeness, log: &Log) -> Self {
        let by_report = log.witness.crash.is_none().then(|| needs_by_report(log)).flatten();
        let (needs, reported_test) =
            by_report.map_or((log.witness.crash.clone(), None), |(needs, test)| (Some(needs), test));
        let now = call.test_files();
        let is_other = |then: &String| {
            !now.is_empty() && !call.is_self_contained() && !now.iter().any(|now| is_same_file(then, now))
        };
        let then =
            if likeness.is_same_test { reported_test.filter(is_other) } else { Some(log.witness.test.join(" and ")) };
        let other_test = then.map(|then| Doubt::OtherTest { then, now: now.join(" and ") });
        let lacking = needs.as_ref().and_then(|needs| {
            let unchecked =
                needs.sanitizer.filter(|&sanitizer| !is_checked(&call.space, sanitizer, needs.function.as_deref()));
            let changed = needs.arguments.iter().find(|path| likeness.changed.contains(path));
            unchecked.map(Doubt::NoSanitizer).or(changed.cloned().map(Doubt::OtherArgument))
        });
        let can_check = |check| match check {
            Check::Bounds => call.space.symbols("__retake_out_of_bounds").next().is_some(),
            Check::Uninitialised => call.space.has_asan() && call.target.loaded.module.counts_blocks(),
            Check::Leaks => call.space.has_asan(),
        };
        let lacking = lacking.or(log.check.filter(|&check| !can_check(check)).map(|_| Doubt::NoCheck));
        let is_library_unchanged = log.witness.crash.is_some()
            && log.witness.library.is_some()
            && call.library_digest() == log.witness.library;
        Self { needs, doubt: other_test.or(lacking), is_library_unchanged, changed_arguments: likeness.changed }
    }

    /// For a call that has run clean.
    pub(super) fn doubt(self, finished: &Finished) -> Option<Doubt> {
        let Some(needs) = self.needs else { return self.doubt };
        let unset = finished.variables.iter().find(|(name, is_set)| !is_set && needs.variables.contains(name));
        self.doubt
            .or(unset.map(|(name, _)| Doubt::VariableUnset(name.clone())))
            .or(finished.refused.clone().filter(|_| !finished.ran_out_of_memory).map(Doubt::Refused))
            .or(self.is_library_unchanged.then_some(Doubt::LibraryUnchanged))
    }
}
