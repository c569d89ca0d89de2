//! The table of commands, from which help and completion are made too.

use anyhow::bail;
use retake_trace::step::WatchKind;
use retake_trace::timeline::Direction::{Backwards, Forwards};

use super::{Outcome, Repl, buckets, editing, looking, memory, moving, say, stack, stopping};
use crate::expression::Ty;
use crate::motion::Calls;
use crate::points::suggestion;
use crate::questions;

/// What a command's argument is completed from.
#[derive(Clone, Copy, PartialEq)]
pub enum Takes {
    Other,
    Expression,
    Place,
    Command,
    Words(&'static [&'static str]),
}

pub struct Command {
    /// The full name, then the short ones.
    pub names: &'static [&'static str],
    usage: &'static str,
    about: &'static str,
    pub takes: Takes,
    run: fn(&mut Repl, &str) -> Outcome,
}

const fn command(
    names: &'static [&'static str],
    usage: &'static str,
    about: &'static str,
    takes: Takes,
    run: fn(&mut Repl, &str) -> Outcome,
) -> Command {
    Command { names, usage, about, takes, run }
}

use Takes::{Expression, Other, Place, Words};

/// An empty line repeats the commands of the first group.
#[rustfmt::skip]
pub const GROUPS: [(&str, &[Command]); 5] = [
    ("Moving", &[
        command(&["continue", "c"], "", "run to a breakpoint, a watchpoint or the end", Other, |r, n| moving::resume(r, n, Forwards)),
        command(&["step", "s"], "[N]", "to the next line, into calls", Other, |r, n| moving::line(r, n, Forwards, Calls::Enter)),
        command(&["next", "n"], "[N]", "to the next line, over calls", Other, |r, n| moving::line(r, n, Forwards, Calls::Skip)),
        command(&["finish", "fin"], "", "until the selected function returns", Other, |r, _| moving::finish(r, Forwards)),
        command(&["stepi", "si"], "[N]", "one instruction", Other, |r, n| moving::instruction(r, n, Forwards, Calls::Enter)),
        command(&["nexti", "ni"], "[N]", "one instruction, over calls", Other, |r, n| moving::instruction(r, n, Forwards, Calls::Skip)),
        command(&["until", "u", "advance"], "[FUNCTION | [FILE:]LINE]", "to that place, or past this loop, unless the function returns first", Place, moving::until),
        command(&["reverse-continue", "rc"], "", "back to a breakpoint, a watchpoint or the start", Other, |r, n| moving::resume(r, n, Backwards)),
        command(&["reverse-step", "rs"], "[N]", "to the line before, into calls", Other, |r, n| moving::line(r, n, Backwards, Calls::Enter)),
        command(&["reverse-next", "rn"], "[N]", "to the line before, over calls", Other, |r, n| moving::line(r, n, Backwards, Calls::Skip)),
        command(&["reverse-finish", "rf"], "", "back to the call of the selected function", Other, |r, _| moving::finish(r, Backwards)),
        command(&["reverse-stepi", "rsi"], "[N]", "one instruction back", Other, |r, n| moving::instruction(r, n, Backwards, Calls::Enter)),
        command(&["reverse-nexti", "rni"], "[N]", "one instruction back, over calls", Other, |r, n| moving::instruction(r, n, Backwards, Calls::Skip)),
        command(&["when"], "", "the position, in instructions", Other, |r, text| r.answer(questions::when, text)),
        command(&["goto"], "POSITION", "to a position that `when` has shown", Other, |r, text| r.answer(questions::go_to, text)),
        command(&["restart", "run", "r"], "", "to position 0", Other, |r, _| r.answer(questions::go_to, "0")),
    ]),
    ("Explaining", &[
        command(&["why"], "[EXPR | N]", "explain the crash or EXPR, and go back one step of that; again for the next, or N for that one", Expression, |r, text| r.answer(questions::why, text)),
        command(&["diverge"], "", "to the first branch that the unedited call takes differently", Other, |r, text| r.answer(questions::diverge, text)),
        command(&["writes"], "EXPR", "every write to it, with positions", Expression, |r, text| r.answer(questions::writes, text)),
        command(&["calls"], "FUNCTION", "every call of it, with arguments, results and positions", Place, |r, text| r.answer(questions::calls, text)),
        command(&["edits"], "[off N | on N | set PATH VALUE | save [FILE]]", "show the edits, or change them and run again", Words(&["off", "on", "set", "save"]), editing::edits),
        command(&["flip"], "", "find edits that take this line's branch the other way, and go on with that run", Other, editing::flip),
        command(&["report"], "[N | next | previous]", "the crash report, of this finding or another", Words(&["next", "previous"]), buckets::report),
        command(&["buckets"], "", "the folder's findings, worst first", Other, buckets::list),
        command(&["open"], "[N]", "debug a finding of the folder", Other, buckets::open),
    ]),
    ("Stopping", &[
        command(&["break", "b", "br"], "[FUNCTION | [FILE:]LINE | *ADDRESS] [if EXPR]", "set a breakpoint", Place, |r, text| stopping::set_breakpoint(r, text, false)),
        command(&["tbreak", "tb"], "[FUNCTION | [FILE:]LINE | *ADDRESS] [if EXPR]", "set one that stops only once", Place, |r, text| stopping::set_breakpoint(r, text, true)),
        command(&["watch"], "EXPR [if EXPR]", "stop when its memory is written", Expression, |r, text| stopping::watch(r, text, WatchKind::Write)),
        command(&["rwatch"], "EXPR", "stop when it is read", Expression, |r, text| stopping::watch(r, text, WatchKind::Read)),
        command(&["awatch"], "EXPR", "stop at either", Expression, |r, text| stopping::watch(r, text, WatchKind::Access)),
        command(&["condition"], "N [EXPR]", "set or remove a breakpoint's condition", Expression, stopping::set_condition),
        command(&["disable"], "[N...]", "switch these off, or all", Other, |r, n| stopping::enable(r, n, false)),
        command(&["enable"], "[N...]", "switch them on again", Other, |r, n| stopping::enable(r, n, true)),
        command(&["delete", "d"], "[N...]", "remove these breakpoints and watchpoints, or all", Other, stopping::delete),
        command(&["breakpoints", "watchpoints"], "", "list them", Other, stopping::list),
    ]),
    ("Looking", &[
        command(&["backtrace", "bt", "where"], "[full] [N]", "the stack; with `full`, each level's variables", Words(&["full"]), stack::backtrace),
        command(&["threads"], "", "the threads, and where each stands", Other, stack::threads),
        command(&["thread", "t"], "[N | apply all COMMAND]", "select a thread", Other, stack::thread),
        command(&["frame", "f"], "[N]", "select a level of the stack", Other, |r, n| stack::select(r, n, 0)),
        command(&["up"], "[N]", "select the caller", Other, |r, n| stack::select(r, n, 1)),
        command(&["down"], "[N]", "select the callee", Other, |r, n| stack::select(r, n, -1)),
        command(&["list", "l"], "[FUNCTION | [FILE:]LINE]", "the source", Place, looking::list),
        command(&["locals"], "", "the local variables", Other, |r, _| looking::variables(r, false)),
        command(&["args"], "", "the parameters", Other, |r, _| looking::variables(r, true)),
        command(&["print", "p"], "[/x] EXPR", "a C expression; formats: x d u o t c; `*p@4` is four elements; `$1` and `$` are earlier values", Expression, looking::print),
        command(&["whatis"], "EXPR", "its type", Expression, |r, text| looking::show_type(r, text, Ty::to_string)),
        command(&["ptype"], "EXPR | TYPE", "its type's definition", Expression, |r, text| looking::show_type(r, text, Ty::definition)),
        command(&["display"], "[/x] [EXPR]", "print it at each stop", Expression, looking::display),
        command(&["undisplay"], "[N...]", "stop that", Other, looking::undisplay),
        command(&["registers", "regs"], "[NAME...]", "the general registers", Other, memory::registers),
        command(&["x"], "[/8xg] EXPR", "memory: a count, a format (also s, i) and a size (b h w g)", Expression, memory::examine),
        command(&["disassemble", "disas"], "[FUNCTION]", "the instructions around this one, or a whole function", Place, memory::disassemble),
    ]),
    ("Other", &[
        command(&["info", "i"], "locals | args | registers | breakpoints | frame | threads", "as in gdb", Words(&["locals", "args", "registers", "breakpoints", "frame", "threads"]), info),
        command(&["help", "h"], "[COMMAND]", "this list", Takes::Command, help),
        command(&["quit", "q", "exit"], "", "leave", Other, quit),
    ]),
];

pub fn all() -> impl Iterator<Item = &'static Command> + Clone {
    GROUPS.iter().flat_map(|(_, commands)| commands.iter())
}

/// By a name, or by the start of only one.
pub fn find(word: &str) -> anyhow::Result<&'static Command> {
    let starting: Vec<_> = all().filter(|command| command.names[0].starts_with(word)).collect();
    match (all().find(|command| command.names.contains(&word)), &starting[..]) {
        (Some(command), _) | (None, &[command]) => Ok(command),
        (None, []) => match suggestion(word, all().map(|command| command.names[0])) {
            hint if hint.is_empty() => bail!("no command `{word}`; `help` lists them"),
            hint => bail!("no command `{word}`{hint}"),
        },
        (None, _) => bail!(
            "`{word}` could be {}",
            starting.iter().map(|command| command.names[0]).collect::<Vec<_>>().join(" or ")
        ),
    }
}

/// The command's word, and the rest.
pub fn split(line: &str) -> (&str, &str) {
    let (word, rest) = line.split_at(line.find([' ', '\t', '/']).unwrap_or(line.len()));
    (word, rest.trim())
}

pub fn moves(line: &str) -> bool {
    find(&split(line).0.to_lowercase())
        .is_ok_and(|command| GROUPS[0].1.iter().any(|other| other.names == command.names))
}

pub fn execute(repl: &mut Repl, line: &str) -> Outcome {
    if line.is_empty() {
        return Ok(());
    }
    let (word, rest) = split(line);
    let command = find(&word.to_lowercase())?;
    repl.repeat = if moves(line) { line.to_owned() } else { String::new() };
    (command.run)(repl, rest)
}

fn quit(repl: &mut Repl, _: &str) -> Outcome {
    repl.is_done = true;
    Ok(())
}

fn info(repl: &mut Repl, text: &str) -> Outcome {
    let (word, rest) = split(text);
    let topics = ["locals", "args", "registers", "breakpoints", "watchpoints", "frame", "threads", "display"];
    match topics.into_iter().find(|topic| !word.is_empty() && topic.starts_with(word)) {
        Some(topic) => (find(topic)?.run)(repl, rest),
        None => bail!("`info` takes one of {}", topics.join(", ")),
    }
}

fn help(_: &mut Repl, word: &str) -> Outcome {
    if !word.is_empty() {
        let Command { names, usage, about, .. } = find(word)?;
        say(format!("{} {usage}\n    {about}", names.join(", ")));
        return Ok(());
    }
    for (title, commands) in GROUPS {
        say(title);
        commands.iter().for_each(|command| say(format!("  {:24}{}", command.names.join(", "), command.about)));
    }
    say("`help COMMAND` shows its arguments. An empty line repeats a move.");
    Ok(())
}
