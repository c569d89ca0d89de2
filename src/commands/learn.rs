//! `retake learn`

use std::time::Duration;

use retake_fuzz::{Notice, Observer, Options, Outcome, learn, store_learnt, valid_inputs};
use retake_process::intercept::Selection;
use retake_process::launch::Setting;
use serde_json::json;

use super::fuzz::Common;
use crate::Status;
use crate::interrupt::Interrupt;
use crate::progress::ProgressLine;
use crate::terminal::{self, counted, harmless, quoted};

const DEFAULT_TIME: Duration = Duration::from_secs(45);

struct View {
    interrupt: Interrupt,
    line: ProgressLine,
}

impl Observer for View {
    fn watch(&mut self, outcome: &Outcome) -> bool {
        let elapsed = Duration::from_secs_f64(outcome.seconds);
        if self.line.is_due(elapsed) {
            let text = format!("{}, {}s", counted(outcome.executions, "execution"), elapsed.as_secs());
            self.line.update(elapsed, "Learning", &text, |_| Vec::new());
        }
        !self.interrupt.has_come()
    }

    fn notice(&mut self, notice: Notice) {
        self.line.clear();
        match notice {
            Notice::Warning(text) => terminal::warning(text),
            Notice::Found(finding) => {
                terminal::alarm("Found", &format!("{}, in {}", finding.crash.title(), quoted(&finding.path)))
            }
            _ => {}
        }
    }
}

pub fn run(arguments: &Common) -> anyhow::Result<Status> {
    // Writing the results takes a moment too.
    let time = Some(arguments.time.unwrap_or(DEFAULT_TIME).mul_f64(0.98));
    let options = Options { time, jobs: 1, inputs: vec![Vec::new()], ..arguments.options(Selection::of_program()) };
    let launch = arguments.launch(Some("input".into()), Setting::default())?;
    let learnt = learn(&launch, &options, &mut View { interrupt: Interrupt::watch()?, line: ProgressLine::new() })?;
    let valid = store_learnt(&arguments.out, &learnt)
        .map_err(|cause| anyhow::anyhow!("cannot write to {}: {cause}", quoted(&arguments.out)))?;
    if !learnt.sees_comparisons {
        terminal::warning(
            "only the program's calls of string functions can be seen; build it with `retake cc` to learn more",
        );
    }
    if valid.is_empty() {
        terminal::warning(
            "the program never exited with status 0; `learn` needs a parser of text that reads standard input or the file at @@; for a binary format, give `retake fuzz --input` a sample",
        );
    }
    let tokens: Vec<_> = learnt.tokens.iter().map(|token| String::from_utf8_lossy(token)).collect();
    terminal::print(&if arguments.json {
        json!({
            "tokens": tokens,
            "valid": valid.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
            "executions": learnt.executions,
        })
        .to_string()
    } else {
        harmless(&tokens.join(" "))
    });
    terminal::status(
        "Finished",
        &format!(
            "{} and {}, in {}",
            counted(tokens.len() as u64, "token"),
            counted(valid.len() as u64, "valid input"),
            quoted(&arguments.out)
        ),
    );
    if !valid.is_empty() {
        terminal::status(
            "Next",
            &format!(
                "retake fuzz --input {} -o {} -- PROGRAM",
                quoted(&valid_inputs(&arguments.out)),
                quoted(&arguments.out)
            ),
        );
    }
    Ok(Status::NothingFound)
}
