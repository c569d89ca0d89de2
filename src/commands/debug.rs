//! `retake debug`

use std::path::PathBuf;
use std::rc::Rc;

use retake_debugger::Session;
use retake_debugger::repl::Repl;
use retake_replay::{ReplayOptions, logs_in};

use crate::interrupt::Interrupt;
use crate::{Status, terminal};

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// A log file, a finding's folder, or an output folder
    pub log: PathBuf,
    /// Run this program in place of the log's, such as a build with -O0
    #[arg(long, value_name = "PATH")]
    program: Option<PathBuf>,
}

impl Arguments {
    pub fn options(&self) -> ReplayOptions {
        ReplayOptions { program: self.program.clone(), ..ReplayOptions::default() }
    }

    /// An output folder stands for its finding, if it has only one.
    pub fn only_log(&self) -> anyhow::Result<PathBuf> {
        match &logs_in(&self.log)[..] {
            [log] => Ok(log.clone()),
            logs => anyhow::bail!(
                "{0} holds {1} findings; name one, or choose with `retake debug {0}`",
                terminal::quoted(&self.log),
                logs.len()
            ),
        }
    }

    pub fn open_session(&self, go_on: impl Fn() -> bool + 'static) -> anyhow::Result<Session> {
        let session = Session::open(&self.only_log()?, &self.options(), Rc::new(go_on))?;
        terminal::status("Recorded", &format!("{}, which {}", session.log.call, session.ending()));
        session.timeline.thread_notice().into_iter().for_each(terminal::warning);
        Ok(session)
    }
}

pub fn run(arguments: &Arguments) -> anyhow::Result<Status> {
    Repl::open(&arguments.log, arguments.options(), Interrupt::note()?)?.run()?;
    Ok(Status::NothingFound)
}
