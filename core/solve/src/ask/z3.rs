//! A z3 process. It gets a budget of steps and of memory for each question, and is replaced if it fails.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

const MOST_MEGABYTES: u32 = 1024;
/// The backstop for a solver that does not keep to its steps.
const PATIENCE: Duration = Duration::from_secs(20);
const END_OF_REPLY: &str = "end-of-reply";

/// What z3 has made of a script.
pub enum Reply {
    /// The bytes that it has found, each with the number in its name.
    Found(Vec<(u32, u8)>),
    Impossible,
    /// It has run out of steps or memory, or has died.
    Unknown,
}

pub struct Z3 {
    child: Child,
    scripts: Sender<String>,
    replies: Receiver<String>,
}

impl Z3 {
    pub fn start(program: &Path) -> std::io::Result<Self> {
        let mut command = Command::new(program);
        command.args(["-in", &format!("-memory:{MOST_MEGABYTES}")]).process_group(0);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(std::io::ErrorKind::BrokenPipe)?;
        let ((scripts, to_send), (received, replies)) = (channel::<String>(), channel());
        // Writing and reading both block, and the caller must be able to give up.
        std::thread::spawn(move || {
            let mut lines = BufReader::new(output).lines();
            for script in to_send {
                input.write_all(script.as_bytes()).ok()?;
                let mut reply = String::new();
                while let Some(line) = Some(lines.next()?.ok()?).filter(|line| !line.contains(END_OF_REPLY)) {
                    reply += &(line + "\n");
                }
                received.send(reply).ok()?;
            }
            Some(())
        });
        Ok(Self { child, scripts, replies })
    }

    /// Returns the reply, and how many steps it has taken. `None` if this process is of no more use.
    pub fn ask(
        &self,
        script: &str,
        names: &[u32],
        steps: u64,
        go_on: &mut dyn FnMut() -> bool,
    ) -> Option<(Reply, u64)> {
        let names: Vec<_> = names.iter().map(|name| format!("t{name}")).collect();
        // After a reset, an answer does not depend on the questions before it.
        let text = format!(
            "(reset)\n(set-option :rlimit {steps})\n(set-logic QF_BV)\n{script}(check-sat)\n(get-value ({}))\n\
             (get-info :rlimit)\n(echo \"{END_OF_REPLY}\")\n",
            names.join(" ")
        );
        self.scripts.send(text).ok()?;
        let asked = Instant::now();
        loop {
            match self.replies.recv_timeout(Duration::from_millis(10)) {
                Ok(reply) => return Some(parse(&reply, steps)),
                Err(RecvTimeoutError::Timeout) if go_on() && asked.elapsed() < PATIENCE => {}
                Err(_) => return None,
            }
        }
    }
}

fn parse(reply: &str, budget: u64) -> (Reply, u64) {
    let words: Vec<_> = reply
        .split(|letter: char| letter.is_whitespace() || "()".contains(letter))
        .filter(|word| !word.is_empty())
        .collect();
    let pairs = || words.iter().zip(words.iter().skip(1));
    let value = |(name, value): (&&str, &&str)| {
        Some((name.strip_prefix('t')?.parse().ok()?, u8::from_str_radix(value.strip_prefix("#x")?, 16).ok()?))
    };
    let steps = pairs().find(|(key, _)| **key == ":rlimit").and_then(|(_, steps)| steps.parse().ok());
    let reply = match words.first() {
        Some(&"sat") => Reply::Found(pairs().filter_map(value).collect()),
        Some(&"unsat") => Reply::Impossible,
        _ => Reply::Unknown,
    };
    (reply, steps.unwrap_or(budget).min(budget))
}

impl Drop for Z3 {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
