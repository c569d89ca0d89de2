//! Serves a session to an editor, over the Debug Adapter Protocol.

mod launch;
mod looking;
mod moving;
mod stopping;
mod wire;

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use anyhow::{Context, bail};
use looking::Handle;
use serde_json::{Value as Json, json};
use wire::Wire;

use crate::Session;

type Reply = anyhow::Result<Json>;

struct Adapter {
    wire: Wire,
    session: Option<Session>,
    stops_on_entry: bool,
    /// The frames and values that the editor has been given since the last move. Each is known by its index plus 1.
    handles: Vec<Handle>,
    /// The numbers of the breakpoints of each file or kind, which the editor replaces together.
    groups: HashMap<String, Vec<u32>>,
    /// What each of the editor's ids for data stands for.
    data: Vec<(String, crate::expression::Value)>,
}

fn capabilities() -> Json {
    const SUPPORTED: [&str; 13] = [
        "ConfigurationDoneRequest",
        "ConditionalBreakpoints",
        "DataBreakpoints",
        "DisassembleRequest",
        "EvaluateForHovers",
        "ExceptionInfoRequest",
        "FunctionBreakpoints",
        "InstructionBreakpoints",
        "RestartRequest",
        "StepBack",
        "SteppingGranularity",
        "TerminateRequest",
        "DelayedStackTraceLoading",
    ];
    SUPPORTED.iter().map(|name| (format!("supports{name}"), true)).collect()
}

/// Talks on standard input and output, and returns when the editor leaves.
pub fn serve() -> anyhow::Result<()> {
    let (session, stops_on_entry, handles, groups, data) = Default::default();
    let mut adapter = Adapter { wire: Wire::open(), session, stops_on_entry, handles, groups, data };
    while let Ok(request) = adapter.wire.requests.recv() {
        let request = request?;
        let (command, arguments) = (request["command"].as_str().unwrap_or_default(), &request["arguments"]);
        // A move is answered before it is made, and an event tells where it has led.
        if let Some(movement) = moving::movement(command, arguments).filter(|_| adapter.session.is_some()) {
            adapter.wire.respond(&request, Ok(json!({"allThreadsContinued": true})));
            adapter.travel(movement, arguments["threadId"].as_u64());
            continue;
        }
        let reply = adapter.answer(command, arguments);
        let has_launched = command == "launch" && reply.is_ok();
        adapter.wire.respond(&request, reply);
        match command {
            "launch" if has_launched => adapter.wire.event("initialized", json!({})),
            "configurationDone" | "restart" if adapter.session.is_some() => adapter.begin(),
            "terminate" => adapter.wire.event("terminated", json!({})),
            "disconnect" => break,
            _ => {}
        }
    }
    Ok(())
}

impl Adapter {
    fn session(&mut self) -> anyhow::Result<&mut Session> {
        self.session.as_mut().context("nothing has been launched")
    }

    fn answer(&mut self, command: &str, arguments: &Json) -> Reply {
        match command {
            "initialize" => Ok(capabilities()),
            "launch" => self.launch(arguments),
            "setBreakpoints" | "setFunctionBreakpoints" | "setInstructionBreakpoints" | "setDataBreakpoints" => {
                self.set_breakpoints(command, arguments)
            }
            "dataBreakpointInfo" => self.data_breakpoint_info(arguments),
            "threads" => Ok(self.threads()),
            "stackTrace" => self.stack_trace(arguments),
            "scopes" => self.scopes(arguments),
            "variables" => self.variables(arguments),
            "evaluate" => self.evaluate(arguments),
            "disassemble" => self.disassemble(arguments),
            "exceptionInfo" => self.exception_info(),
            "pause" => {
                self.wire.interrupted.store(false, Ordering::Relaxed);
                Ok(json!({}))
            }
            "setExceptionBreakpoints" | "configurationDone" | "restart" | "terminate" | "disconnect" => Ok(json!({})),
            _ if moving::movement(command, arguments).is_some() => bail!("nothing has been launched"),
            _ => bail!("retake has no request `{command}`"),
        }
    }
}
