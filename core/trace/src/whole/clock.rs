//! Tells when a recorded program has used up its timeout.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A program that makes new code for ever must end too.
const MOST_EXCUSED: Duration = Duration::from_secs(10);

/// It leaves out the time that goes into reading and translating code, which is most of a short run.
pub struct Clock {
    started: Instant,
    timeout: Option<Duration>,
    excused: Cell<Duration>,
}

impl Clock {
    pub fn start(timeout: Option<Duration>) -> Self {
        Self { started: Instant::now(), timeout, excused: Cell::default() }
    }

    /// The time from then until now does not count.
    pub fn excuse(&self, since: Instant) {
        self.excused.update(|excused| (excused + since.elapsed()).min(MOST_EXCUSED));
    }

    pub fn is_overdue(&self) -> bool {
        self.timeout.is_some_and(|timeout| self.started.elapsed().saturating_sub(self.excused.get()) > timeout)
    }
}
