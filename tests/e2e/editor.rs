//! `retake dap`, as an editor talks to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::project::{Project, source};
use crate::whole::{built, line};

struct Editor {
    adapter: Child,
    input: BufReader<ChildStdout>,
}

impl Editor {
    fn launch(project: &Project, configuration: Value) -> Self {
        let mut adapter =
            project.command("retake").arg("dap").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut editor = Self { input: BufReader::new(adapter.stdout.take().unwrap()), adapter };
        assert_eq!(editor.ask("initialize", json!({}))["supportsStepBack"], true);
        editor.ask("launch", configuration);
        editor.receive("event", "initialized");
        editor
    }

    fn receive(&mut self, key: &str, wanted: &str) -> Value {
        loop {
            let mut header = String::new();
            while !header.ends_with("\r\n\r\n") {
                assert!(self.input.read_line(&mut header).unwrap() > 0, "the adapter has ended");
            }
            let mut body = vec![0; header["Content-Length: ".len()..].trim().parse().unwrap()];
            self.input.read_exact(&mut body).unwrap();
            let message: Value = serde_json::from_slice(&body).unwrap();
            if message[key] == wanted {
                return message;
            }
        }
    }

    fn request(&mut self, command: &str, arguments: Value) -> Value {
        let text = json!({"seq": 1, "type": "request", "command": command, "arguments": arguments}).to_string();
        write!(self.adapter.stdin.as_mut().unwrap(), "Content-Length: {}\r\n\r\n{text}", text.len()).unwrap();
        self.receive("command", command)
    }

    #[track_caller]
    fn ask(&mut self, command: &str, arguments: Value) -> Value {
        let response = self.request(command, arguments);
        assert_eq!(response["success"], true, "{response}");
        response["body"].clone()
    }

    /// Returns the reason of the stop, and the innermost frame.
    fn go(&mut self, command: &str) -> (Value, Value) {
        self.ask(command, json!({}));
        let stop = self.receive("event", "stopped")["body"].clone();
        (
            stop["reason"].clone(),
            self.ask("stackTrace", json!({"threadId": stop["threadId"]}))["stackFrames"][0].clone(),
        )
    }

    fn evaluate(&mut self, frame: &Value, text: &str) -> Value {
        self.ask("evaluate", json!({"frameId": frame["id"], "expression": text, "context": "repl"}))
    }
}

#[test]
fn an_editor_goes_to_a_crash_and_back_by_lines_and_data() {
    let project = built("tally", "retake cc -O0");
    let mut editor = Editor::launch(&project, json!({"program": "./program", "args": ["bad"]}));
    let breakpoints = json!([{"line": line("tally", "calls"), "condition": "letter == 'b'"}, {"line": 999}]);
    let set =
        editor.ask("setBreakpoints", json!({"source": {"path": source("whole/tally")}, "breakpoints": breakpoints}));
    assert_eq!([&set["breakpoints"][0]["verified"], &set["breakpoints"][1]["verified"]], [true, false]);
    let (reason, frame) = editor.go("configurationDone");
    assert_eq!((reason, &editor.evaluate(&frame, "tally.total")["result"]), (json!("breakpoint"), &json!("1")));

    let (reason, frame) = editor.go("continue");
    assert_eq!((reason, &frame["line"]), (json!("exception"), &json!(line("tally", "counts"))));
    assert!(
        editor.ask("exceptionInfo", json!({}))["details"]["stackTrace"].as_str().unwrap().contains("104-byte region")
    );
    let locals = editor.ask("scopes", json!({"frameId": frame["id"]}))["scopes"][0].clone();
    let tally = editor.ask("variables", locals)["variables"][0].clone();
    assert_eq!(editor.ask("variables", tally.clone())["variables"][0]["value"], "3");
    let code = json!({"memoryReference": frame["instructionPointerReference"], "instructionOffset": -2, "instructionCount": 4});
    assert!(editor.ask("disassemble", code)["instructions"][2]["instruction"].as_str().unwrap().starts_with("call"));
    assert!(editor.evaluate(&frame, "calls count")["result"].as_str().unwrap().contains("3 calls"));

    let data =
        editor.ask("dataBreakpointInfo", json!({"variablesReference": tally["variablesReference"], "name": "total"}));
    editor.go("stepBack");
    assert_eq!(editor.go("stepBack").1["line"], line("tally", "counts") - 1);
    editor.ask("setDataBreakpoints", json!({"breakpoints": [{"dataId": data["dataId"]}]}));
    let (reason, frame) = editor.go("reverseContinue");
    assert_eq!((reason, &editor.evaluate(&frame, "tally->total")["result"]), (json!("data breakpoint"), &json!("2")));
    assert_eq!(editor.request("variables", json!({"variablesReference": 999}))["success"], false);
    editor.ask("disconnect", json!({}));
    assert!(editor.adapter.wait().unwrap().success());
}

#[test]
fn an_editor_sees_threads_and_can_pause_a_long_move() {
    let project = built("crowd", "gcc -g");
    let mut editor = Editor::launch(&project, json!({"program": "./program"}));
    editor.ask("setFunctionBreakpoints", json!({"breakpoints": [{"name": "work", "condition": "argument == 2"}]}));
    assert_eq!(editor.go("configurationDone").1["name"], "work");
    assert_eq!(editor.ask("threads", json!({}))["threads"].as_array().unwrap().len(), 4);

    let project = built("tally", "gcc -g");
    let mut editor = Editor::launch(&project, json!({"program": "./program", "stdin": "bad"}));
    // A float keeps the condition from running in the program, and so makes the move take minutes.
    let breakpoints = json!([{"line": line("tally", "sums"), "condition": "turn < 0.0"}]);
    editor.ask("setBreakpoints", json!({"source": {"path": "tally.c"}, "breakpoints": breakpoints}));
    editor.ask("configurationDone", json!({}));
    let text = json!({"seq": 2, "type": "request", "command": "pause"}).to_string();
    write!(editor.adapter.stdin.as_mut().unwrap(), "Content-Length: {}\r\n\r\n{text}", text.len()).unwrap();
    assert_eq!(editor.receive("event", "stopped")["body"]["reason"], "pause");
}

#[test]
fn what_is_no_message_gets_an_error() {
    Project::new().shell("echo hello | retake dap").exits(2).says("for an editor");
}
