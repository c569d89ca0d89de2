//! The Debug Adapter Protocol's messages, on standard input and output.

use std::io::{self, BufRead, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};

use anyhow::{Context, ensure};
use serde_json::{Value as Json, json};

const LARGEST_MESSAGE: u64 = 16 << 20;

pub struct Wire {
    pub requests: Receiver<anyhow::Result<Json>>,
    /// Set as soon as the editor asks for a pause or for the end, also during a move.
    pub interrupted: Arc<AtomicBool>,
    sequence: u64,
}

/// `None` at the end of the input.
fn read_message(input: &mut impl BufRead) -> anyhow::Result<Option<Json>> {
    let mut length = None;
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(1024).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        let line = String::from_utf8_lossy(&line).trim().to_lowercase();
        match line.split_once(':') {
            Some(("content-length", number)) => length = number.trim().parse::<u64>().ok(),
            None if line.is_empty() => break,
            other => ensure!(other.is_some(), "`retake dap` is for an editor to start, and this is no message of one"),
        }
    }
    let length = length
        .filter(|&length| length <= LARGEST_MESSAGE)
        .context("a message needs a Content-Length of at most 16 MiB")?;
    let mut body = vec![0; length as usize];
    input.read_exact(&mut body).context("a message is cut short")?;
    Ok(Some(serde_json::from_slice(&body).context("a message is not JSON")?))
}

impl Wire {
    pub fn open() -> Self {
        let ((sender, requests), interrupted) = (channel(), Arc::<AtomicBool>::default());
        let flag = interrupted.clone();
        std::thread::spawn(move || {
            while let Some(message) = read_message(&mut io::stdin().lock()).transpose() {
                let command = message.as_ref().map_or(Some("disconnect"), |message| message["command"].as_str());
                flag.fetch_or(matches!(command, Some("pause" | "disconnect" | "terminate")), Ordering::Relaxed);
                if sender.send(message).is_err() {
                    break;
                }
            }
            flag.store(true, Ordering::Relaxed);
        });
        Self { requests, interrupted, sequence: 0 }
    }

    /// If the editor has gone, the end of its requests says so.
    fn send(&mut self, mut message: Json) {
        self.sequence += 1;
        message["seq"] = self.sequence.into();
        let (text, mut output) = (message.to_string(), io::stdout().lock());
        _ = write!(output, "Content-Length: {}\r\n\r\n{text}", text.len()).and_then(|()| output.flush());
    }

    pub fn respond(&mut self, request: &Json, outcome: anyhow::Result<Json>) {
        let mut response = json!({"type": "response", "request_seq": request["seq"], "command": request["command"], "success": outcome.is_ok()});
        match outcome {
            Ok(body) => response["body"] = body,
            Err(error) => response["message"] = error.to_string().into(),
        }
        self.send(response);
    }

    pub fn event(&mut self, name: &str, body: Json) {
        self.send(json!({"type": "event", "event": name, "body": body}));
    }

    pub fn output(&mut self, category: &str, text: &str) {
        if !text.is_empty() {
            self.event("output", json!({"category": category, "output": retake_log::harmless(text)}));
        }
    }
}
