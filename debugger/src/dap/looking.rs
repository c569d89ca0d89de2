//! The requests that show threads, stacks, values and instructions.

use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use retake_process::remote::Registers;
use retake_program::SourceFrame;
use serde_json::{Value as Json, json};

use super::moving::Movement;
use super::{Adapter, Reply};
use crate::expression::{Scope, Shape, Style, Ty, Value};
use crate::machine_code::{function_around, instruction_at, symbolic, text};
use crate::view::{levels, sources_at};

const MOST_FRAMES: u64 = 1000;
const MOST_PARTS: u64 = 1000;

/// Something in one level of one thread's stack.
#[derive(Clone)]
pub struct Handle {
    thread: u32,
    level: usize,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Variables,
    Registers,
    Parts(Value),
}

pub fn address_of(reference: &Json, offset: &Json) -> anyhow::Result<u64> {
    let digits = reference.as_str().and_then(|text| text.strip_prefix("0x"));
    let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).context("that is no address")?;
    Ok(address.wrapping_add_signed(offset.as_i64().unwrap_or(0)))
}

/// Adds a file and a line to a frame or an instruction.
fn add_source(object: &mut Json, key: &str, source: &SourceFrame) {
    if let (Some(file), Some(line)) = (&source.file, source.line) {
        let name = Path::new(file).file_name().unwrap_or_default().to_string_lossy();
        (object[key], object["line"]) = (json!({"name": name, "path": file}), line.into());
    }
}

fn parts(scope: &Scope, content: &Content, wanted: Range<u64>) -> Vec<(String, Value)> {
    match content {
        Content::Variables => scope.variables().into_iter().map(|(variable, value)| (variable.name, value)).collect(),
        Content::Registers => {
            let register = |name: &&str| Some(((*name).to_owned(), scope.evaluate_text(&format!("${name}")).ok()?));
            Registers::NAMES.iter().filter_map(register).collect()
        }
        Content::Parts(value) => match value.ty.shape() {
            Shape::Array(_, count) => (wanted.start..wanted.end.min(count.unwrap_or(0)))
                .take(MOST_PARTS as usize)
                .filter_map(|index| Some((format!("[{index}]"), scope.element(value, index.into()).ok()?)))
                .collect(),
            Shape::Pointer(_) => scope.element(value, 0).map_or(Vec::new(), |target| match target.ty.shape() {
                Shape::Record(_) => scope.members(&target, 0),
                _ => vec![("*".into(), target)],
            }),
            _ => scope.members(value, 0),
        },
    }
}

impl Adapter {
    fn add(&mut self, handle: Handle) -> usize {
        self.handles.push(handle);
        self.handles.len()
    }

    /// With no id, the user's innermost level of the thread that has stopped.
    fn handle(&mut self, id: &Json) -> anyhow::Result<Handle> {
        let handle = match id.as_u64() {
            Some(id) => {
                self.handles.get((id as usize).wrapping_sub(1)).cloned().context("that is from before the last move")?
            }
            None => {
                let session = self.session()?;
                let thread = session.timeline.running_thread();
                session.timeline.show_thread(thread)?;
                Handle { thread, level: session.users_level(), content: Content::Variables }
            }
        };
        self.session()?.timeline.show_thread(handle.thread)?;
        Ok(handle)
    }

    pub(super) fn in_frame<T>(
        &mut self,
        id: &Json,
        look: impl FnOnce(&Scope) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let level = self.handle(id)?.level;
        self.session()?.in_scope(level, look)
    }

    pub(super) fn parts_of(&mut self, id: &Json, wanted: Range<u64>) -> anyhow::Result<Vec<(String, Value)>> {
        let content = self.handle(id)?.content;
        self.in_frame(id, |scope| Ok(parts(scope, &content, wanted)))
    }

    pub(super) fn threads(&self) -> Json {
        let threads = self.session.iter().flat_map(|session| session.timeline.tracee().threads());
        json!({"threads": threads.map(|id| json!({"id": id, "name": format!("Thread {id}")})).collect::<Vec<_>>()})
    }

    pub(super) fn stack_trace(&mut self, arguments: &Json) -> Reply {
        let thread = arguments["threadId"].as_u64().unwrap_or(1) as u32;
        let first = arguments["startFrame"].as_u64().unwrap_or(0) as usize;
        let count = arguments["levels"].as_u64().filter(|&count| count > 0).unwrap_or(MOST_FRAMES) as usize;
        let timeline = &mut self.session.as_mut().context("nothing has been launched")?.timeline;
        anyhow::ensure!(timeline.show_thread(thread)?, "there is no thread {thread} here");
        let space = timeline.space();
        let frame = |(number, level): (usize, crate::view::Level)| {
            self.handles.push(Handle { thread, level: number, content: Content::Variables });
            let address = format!("{:#x}", level.frame.program_counter());
            let name = level.source.function.clone().unwrap_or_else(|| level.to_string());
            let mut frame = json!({"id": self.handles.len(), "name": name, "line": 0, "column": 0, "instructionPointerReference": address});
            if level.frame.is_users() {
                add_source(&mut frame, "source", &level.source);
                frame["column"] = 1.into();
            } else {
                frame["presentationHint"] = "subtle".into();
            }
            frame
        };
        let frames: Vec<_> = levels(timeline.tracee(), &space).enumerate().skip(first).take(count).map(frame).collect();
        Ok(json!({"stackFrames": frames}))
    }

    pub(super) fn scopes(&mut self, arguments: &Json) -> Reply {
        let frame = self.handle(&arguments["frameId"])?;
        let scopes = [("Locals", "locals", Content::Variables), ("Registers", "registers", Content::Registers)].map(
            |(name, hint, content)| {
                let reference = self.add(Handle { content, ..frame.clone() });
                json!({"name": name, "presentationHint": hint, "variablesReference": reference, "expensive": false})
            },
        );
        Ok(json!({"scopes": scopes}))
    }

    /// A value as the editor wants it, with its text under `key`.
    fn described(&mut self, owner: &Handle, key: &str, value: Value) -> Reply {
        let (shown, is_null) = self.session()?.in_scope(owner.level, |scope| {
            (scope.format_or_explain(&value, Style::default()), scope.number(&value).is_ok_and(|number| number == 0))
        });
        let mut object = json!({key: shown, "type": value.ty.to_string(), "variablesReference": 0});
        let has_parts = match value.ty.shape() {
            Shape::Array(_, Some(count)) => {
                object["indexedVariables"] = count.into();
                true
            }
            Shape::Pointer(target) => !is_null && target.size().is_some() && !target.is_byte(),
            shape => matches!(shape, Shape::Record(_)),
        };
        if has_parts {
            object["variablesReference"] = self.add(Handle { content: Content::Parts(value), ..owner.clone() }).into();
        }
        Ok(object)
    }

    pub(super) fn variables(&mut self, arguments: &Json) -> Reply {
        let (id, start) = (&arguments["variablesReference"], arguments["start"].as_u64().unwrap_or(0));
        let count = arguments["count"].as_u64().filter(|&count| count > 0).unwrap_or(MOST_PARTS);
        let owner = self.handle(id)?;
        let mut variables = Vec::new();
        for (name, value) in self.parts_of(id, start..start.saturating_add(count))? {
            let mut variable = self.described(&owner, "value", value)?;
            variable["name"] = name.into();
            variables.push(variable);
        }
        Ok(json!({"variables": variables}))
    }

    /// In the console, a line that is no expression may be one of the REPL's questions.
    pub(super) fn evaluate(&mut self, arguments: &Json) -> Reply {
        let (id, line) = (&arguments["frameId"], arguments["expression"].as_str().unwrap_or_default());
        let frame = self.handle(id)?;
        let error = match self.in_frame(id, |scope| scope.evaluate_text(line)) {
            Ok(value) => return self.described(&frame, "result", value),
            Err(error) => error,
        };
        if let Some(errno) = (line.trim() == "errno").then(|| self.session.as_mut()?.errno()).flatten() {
            return self.described(&frame, "result", Value::computed(Ty::LONG, errno.into()));
        }
        let asked = (arguments["context"] == "repl").then(|| self.session.as_mut()?.ask_line(frame.level, line));
        let answer = asked.flatten().unwrap_or(Err(error))?;
        answer.position.into_iter().for_each(|position| self.travel(Movement::To(position), None));
        Ok(json!({"result": retake_log::harmless(&answer.lines.join("\n")), "variablesReference": 0}))
    }

    /// It gives exactly as many as are asked for, so those that cannot be known are marked invalid.
    pub(super) fn disassemble(&mut self, arguments: &Json) -> Reply {
        let address = address_of(&arguments["memoryReference"], &arguments["offset"])?;
        let skipped =
            arguments["instructionOffset"].as_i64().unwrap_or(0).clamp(-(MOST_PARTS as i64), MOST_PARTS as i64);
        let count = arguments["instructionCount"].as_i64().unwrap_or(0).clamp(0, MOST_PARTS as i64);
        let timeline = &self.session()?.timeline;
        let (tracee, space) = (timeline.tracee(), timeline.space());
        let mut before = function_around(tracee, &space, address).unwrap_or_default();
        before.retain(|found| found.ip() < address);
        let after =
            std::iter::successors(instruction_at(tracee, address), |last| instruction_at(tracee, last.next_ip()));
        let origin = before.len() as i64;
        let known: Vec<_> = before.into_iter().chain(after.take((skipped + count).max(0) as usize)).collect();
        let describe = |offset: i64| {
            let Some(found) = usize::try_from(origin + offset).ok().and_then(|index| known.get(index)) else {
                let nearest = if offset < 0 { known.first() } else { known.last() }.map_or(address, |found| found.ip());
                let made_up = nearest.wrapping_add_signed(if offset < 0 { origin + offset } else { 16 + offset });
                return json!({"address": format!("{made_up:#x}"), "instruction": "", "presentationHint": "invalid"});
            };
            let mut object =
                json!({"address": format!("{:#x}", found.ip()), "instruction": text(tracee, &space, found)});
            symbolic(&space, found.ip()).into_iter().for_each(|name| object["symbol"] = name.into());
            add_source(&mut object, "location", &sources_at(&space, found.ip())[0]);
            object
        };
        Ok(json!({"instructions": (skipped..skipped + count).map(describe).collect::<Vec<_>>()}))
    }
}
