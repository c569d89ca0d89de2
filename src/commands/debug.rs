//! `retake debug`

use std::rc::Rc;
use std::sync::atomic::Ordering;

use retake_debugger::repl::Repl;

use super::target::{Streams, Target, return_to_terminal};
use crate::Status;
use crate::interrupt::Interrupt;

pub fn run(target: &Target) -> anyhow::Result<Status> {
    target.refuse_both()?;
    let interrupted = Interrupt::note()?;
    let repl = match target.log() {
        Some(log) => Repl::open(&log.log, log.options(), interrupted)?,
        None => {
            let flag = interrupted.clone();
            let opened = target.open(Streams::Shared, Rc::new(move || !flag.load(Ordering::Relaxed)))?;
            opened.has_read_stdin.then(return_to_terminal);
            Repl::on(opened.session, interrupted)?
        }
    };
    repl.run()?;
    Ok(Status::NothingFound)
}
