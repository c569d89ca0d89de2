//! How far a call of today's program is the one that a log was made from.

use std::path::Path;

use retake_log::{Log, ValuePath};
use retake_process::apply::Passed;
use retake_process::intercept::PausedCall;

use crate::Error;

/// How far a call is the one that a log was made from.
pub struct Likeness {
    /// The log's arguments that this call does not have.
    pub changed: Vec<ValuePath>,
    /// Whether it is made from the same source files, as far as the log tells.
    pub is_same_test: bool,
    is_same_entry: bool,
    is_same_caller: bool,
    is_same_signature: bool,
    /// How many of its caller's calls lie between it and where the log says.
    distance: u64,
}

/// A build in another folder may name its sources from elsewhere.
pub(super) fn is_same_file(one: &str, other: &str) -> bool {
    let [one, other] = [one, other].map(|path| Path::new(path.trim_start_matches("../")));
    one.ends_with(other) || other.ends_with(one)
}

impl Likeness {
    pub(super) fn of(call: &PausedCall, log: &Log) -> Result<Self, Error> {
        let passed = Passed { target: &call.target, arguments: &call.arguments()?, memory: call.memory() };
        let changed =
            log.witness.arguments.iter().filter(|(path, then)| !passed.is_as_observed(path, &log.parameters, then));
        let files = call.test_files();
        let calls = call.entry.call().zip(log.call.call());
        Ok(Self {
            changed: changed.map(|(path, _)| path.clone()).collect(),
            // A program in one file is often fixed in a copy of that file.
            is_same_test: log.witness.test.iter().all(|then| files.iter().any(|now| is_same_file(then, now)))
                || files.is_empty()
                || call.is_self_contained(),
            is_same_entry: call.entry == log.call,
            is_same_caller: calls.is_none_or(|(now, then)| now.caller == then.caller),
            is_same_signature: call.target.signature() == log.signature,
            distance: calls.map_or(0, |(now, then)| now.ordinal.abs_diff(then.ordinal)),
        })
    }

    /// Whether nothing but its place in the run could differ.
    pub(super) fn is_whole(&self) -> bool {
        self.is_same_test && self.changed.is_empty()
    }

    /// Whether the log's edits may be made here, if no call fits better.
    pub(super) fn will_do(&self) -> bool {
        self.is_same_entry || self.is_whole()
    }

    /// The higher, the better.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (
            self.is_whole(),
            self.is_same_caller,
            self.is_same_signature,
            std::cmp::Reverse(self.distance),
            self.is_same_entry,
        )
    }
}
