//! Records what an editor's configuration names.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::Ordering;

use anyhow::{Context, bail};
use retake_log::{Bytes, Start};
use retake_process::remote::memory_file;
use retake_replay::{ReplayOptions, WholeRun, logs_in};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Adapter, Reply};
use crate::{GoOn, Session};

/// An editor shows no more than the end of a program's output.
const MOST_OUTPUT: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    log: Option<PathBuf>,
    program: Option<PathBuf>,
    args: Vec<String>,
    cwd: Option<PathBuf>,
    env: BTreeMap<String, String>,
    stdin: Option<PathBuf>,
    schedule: u64,
    stop_on_entry: bool,
}

impl Adapter {
    pub(super) fn launch(&mut self, arguments: &Json) -> Reply {
        let configuration = Configuration::deserialize(arguments)
            .map_err(|cause| anyhow::anyhow!("the configuration is not valid: {cause}"))?;
        if let Some(folder) = &configuration.cwd {
            std::env::set_current_dir(folder).with_context(|| format!("there is no folder {}", folder.display()))?;
        }
        let interrupted = self.wire.interrupted.clone();
        let go_on: GoOn = Rc::new(move || !interrupted.load(Ordering::Relaxed));
        self.stops_on_entry = configuration.stop_on_entry;
        let session = match (&configuration.log, &configuration.program) {
            (Some(path), program) => match &logs_in(path)[..] {
                [log] => {
                    Session::open(log, &ReplayOptions { program: program.clone(), ..ReplayOptions::default() }, go_on)?
                }
                logs => bail!("{} holds {} findings; name one", path.display(), logs.len()),
            },
            (None, Some(program)) => self.record(program, &configuration, go_on)?,
            (None, None) => bail!("the configuration needs a `program` to record, or a `log`"),
        };
        self.wire.output(
            "console",
            &format!("Recorded {} instructions, after which {}.\n", session.timeline.length(), session.whole_ending()),
        );
        session.notices.iter().for_each(|notice| self.wire.output("console", &format!("Note: {notice}.\n")));
        self.session = Some(session);
        Ok(json!({}))
    }

    fn record(&mut self, program: &PathBuf, configuration: &Configuration, go_on: GoOn) -> anyhow::Result<Session> {
        let start = Start {
            command: std::iter::once(Bytes::of(program)).chain(configuration.args.iter().map(Bytes::of)).collect(),
            folder: Bytes::of(std::env::current_dir()?),
            environment: configuration.env.iter().map(|(name, value)| (name.clone(), Bytes::of(value))).collect(),
            ..Start::default()
        };
        let path = configuration.stdin.clone().unwrap_or_else(|| "/dev/null".into());
        let input = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut output = memory_file("retake-output", &[])?;
        let run = WholeRun {
            start,
            schedule: configuration.schedule,
            timeout: None,
            input: Some(input),
            output: Some(output.try_clone()?),
        };
        let (options, asked) = (ReplayOptions::default(), go_on.clone());
        let recorded = run.record(&options, Box::new(move || asked()))?;
        let mut text = Vec::new();
        output.seek(std::io::SeekFrom::Start(output.metadata()?.len().saturating_sub(MOST_OUTPUT)))?;
        output.read_to_end(&mut text)?;
        self.wire.output("stdout", &String::from_utf8_lossy(&text));
        Ok(Session::of(run.log(&recorded), recorded, &options, go_on))
    }
}
