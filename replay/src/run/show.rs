//! A log in words: its call, and its edits as a diff.

use console::{Color, Style, style};
use retake_log::{Change, Edit, Elements, Log, PROJECT_MARK, StreamEdit, Until, ValueEdit, harmless};
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};

use super::Crash;

/// Text that stayed the same is cut to this many characters on each side of a change.
const CONTEXT: usize = 32;

/// Label and text.
pub fn describe_call(log: &Log) -> Vec<(&'static str, String)> {
    let words: Vec<_> =
        log.start.command.iter().map(|word| String::from_utf8_lossy(&word.0).replace(PROJECT_MARK, ".")).collect();
    let mut lines = vec![("Program", shell_words::join(words))];
    match log.schedule {
        Some(seed) => lines.push(("Schedule", seed.to_string())),
        None => lines.extend([("Function", log.signature.clone()), ("Call", log.call.to_string())]),
    }
    lines.extend(
        log.stdin().ok().filter(|bytes| !bytes.is_empty()).map(|bytes| ("Input", format!("{} bytes", bytes.len()))),
    );
    lines.extend(
        log.internal
            .then(|| ("Internal", "only the library calls this function, and may never pass such arguments".into())),
    );
    if let Until::Calls(calls) = log.until {
        lines.push(("Then", format!("the test goes on, for up to {calls} more public calls")));
    }
    lines.extend(
        log.calls.iter().enumerate().map(|(index, call)| (if index == 0 { "Calls" } else { "" }, call.clone())),
    );
    lines.extend(log.because.clone().map(|reason| ("Because", reason)));
    lines.extend(log.broken_contracts().into_iter().map(|contract| ("Breaks", contract)));
    lines
}

/// Two labelled lines: what has happened, and how bad it is.
pub fn describe_crash(crash: &Crash) -> [(&'static str, String); 2] {
    let rating = crash.report.rating();
    [("Crash", crash.title()), ("Severity", format!("{}: {}", rating.severity, rating.reason))]
}

/// A stretch of a value, and whether it differs from the other side.
type Piece = (String, bool);

struct DiffLine {
    /// `-`, `+`, or a space for a value that only moved.
    sign: char,
    path: String,
    pieces: Vec<Piece>,
    note: String,
}

/// The lines of the diff, ready for the terminal.
pub fn diff_edits(edits: &[Edit]) -> Vec<String> {
    let added = |path: String, text: String, note: String| {
        vec![DiffLine { sign: '+', path, pieces: vec![(text, false)], note }]
    };
    let lines = |edit: &Edit| match edit {
        Edit::Value(edit) => edit.flattened().into_iter().flat_map(diff_value).collect(),
        Edit::Stream(StreamEdit { stream, data }) => {
            let data = Elements::Bytes(data.clone());
            added(stream.to_string(), shorten(&tokens(&data.to_string())), data.count())
        }
        Edit::Call(edit) => added("<call>".into(), edit.to_string(), String::new()),
        Edit::Fault { fail } => added("<fault>".into(), fail.to_string(), String::new()),
    };
    edits.iter().flat_map(lines).map(|line| coloured(&line)).collect()
}

fn diff_value(edit: &ValueEdit) -> Vec<DiffLine> {
    let note = match &edit.change {
        Change::Replace { data, zeros: 0 } => format!("in a block of exactly {}", data.count()),
        _ => String::new(),
    };
    let line = |sign, pieces, note: &str| DiffLine { sign, path: edit.path.to_string(), pieces, note: note.to_owned() };
    let now = edit.change.to_string();
    match &edit.was {
        Some(was) if *was != now => {
            let [before, after] = compare(was, &now);
            vec![line('-', before, ""), line('+', after, &note)]
        }
        was => vec![line(if was.is_some() { ' ' } else { '+' }, vec![(shorten(&tokens(&now)), false)], &note)],
    }
}

/// Splits a value so that no escape, number or name is cut.
fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '\\' if rest.starts_with("\\x") => 4,
            '\\' => 2,
            _ if !text.starts_with('"') => rest.find([',', '{', '}']).unwrap_or(rest.len()).max(first.len_utf8()),
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(rest.ceil_char_boundary(length));
        tokens.push(token);
        rest = after;
    }
    tokens
}

fn shorten(tokens: &[&str]) -> String {
    match tokens.len() {
        count if count <= 4 * CONTEXT => tokens.concat(),
        count => format!(
            "{} [{} more] {}",
            tokens[..CONTEXT].concat(),
            count - 2 * CONTEXT,
            tokens[count - CONTEXT..].concat()
        ),
    }
}

fn compare(was: &str, now: &str) -> [Vec<Piece>; 2] {
    let sides = [tokens(was), tokens(now)];
    let deadline = std::time::Instant::now() + std::time::Duration::from_millis(200);
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &sides[0], &sides[1], Some(deadline));
    [0, 1].map(|side| {
        let piece = |operation: &DiffOp| {
            let tokens = &sides[side][if side == 0 { operation.old_range() } else { operation.new_range() }];
            (shorten(tokens), !matches!(operation, DiffOp::Equal { .. }))
        };
        operations.iter().map(piece).collect()
    })
}

fn coloured(line: &DiffLine) -> String {
    let plain = match line.sign {
        '-' => Style::new().fg(Color::Red),
        '+' => Style::new().fg(Color::Green),
        _ => Style::new(),
    };
    let piece = |(text, differs): &(String, bool)| {
        if *differs { plain.clone().reverse() } else { plain.clone() }.apply_to(harmless(text)).to_string()
    };
    let note =
        if line.note.is_empty() { String::new() } else { style(format!("  // {}", line.note)).dim().to_string() };
    format!(
        "{}{}{note}",
        plain.apply_to(harmless(&format!("{} {} = ", line.sign, line.path))),
        line.pieces.iter().map(piece).collect::<String>()
    )
}
