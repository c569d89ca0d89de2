//! Reads one line of a stack, as the sanitizers and gdb print it.

use crate::Frame;

pub struct FrameLine {
    pub number: u32,
    pub address: Option<u64>,
    pub frame: Frame,
    /// Whether it is in a debugger's form, which needs no header before it.
    pub from_debugger: bool,
}

pub fn hex(text: &str) -> Option<u64> {
    let digits = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?;
    u64::from_str_radix(&digits[..digits.bytes().take_while(u8::is_ascii_hexdigit).count()], 16).ok()
}

/// Splits `file:line:column`, of which the numbers are optional.
pub fn split_place(place: &str) -> (&str, Option<u32>) {
    let number = |text: &'_ str| {
        text.rsplit_once(':').and_then(|(rest, digits)| Some((rest.len(), digits.parse::<u32>().ok()?)))
    };
    let Some((end, last)) = number(place) else { return (place, None) };
    let (end, line) = number(&place[..end]).unwrap_or((end, last));
    (&place[..end], Some(line).filter(|&line| line > 0))
}

/// Takes a final `(...)` off the text.
pub fn take_parenthesis<'a>(text: &mut &'a str, wanted: impl Fn(&str) -> bool) -> Option<&'a str> {
    let inner = text.strip_suffix(')')?;
    // A path may hold parentheses of its own, as in `/memfd:name (deleted)`.
    let mut depth = 0;
    let open = inner.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth < 0
    })?;
    wanted(&inner[open + 1..]).then(|| {
        *text = inner[..open].trim_end();
        &inner[open + 1..]
    })
}

pub fn name(text: &str) -> Option<String> {
    (!matches!(text, "" | "??" | "???" | "n/a" | "<null>" | "<unknown>")).then(|| text.to_owned())
}

/// A function at `file:line`.
pub fn at(function: &str, place: &str) -> Frame {
    let (file, line) = split_place(place);
    Frame { function: name(function), file: name(file), line, ..Frame::default() }
}

/// Whatever comes before the `#`, such as a timestamp, is skipped.
pub fn parse(line: &str) -> Option<FrameLine> {
    let (number, rest) = line.match_indices('#').take(4).find_map(|(at, _)| {
        let (digits, rest) = line[at + 1..].split_once(' ')?;
        Some((digits.trim_end_matches(':').parse().ok()?, rest.trim()))
    })?;
    let address = hex(rest);
    let mut rest =
        if address.is_some() { rest.split_once(' ').map_or("", |(_, rest)| rest.trim_start()) } else { rest };
    let from_lldb = line.contains("frame #");
    // gdb's arguments may hold any text.
    let may_be_other = from_lldb || !(rest.starts_with("in ") || rest.contains('='));
    if may_be_other && let Some(frame) = super::backtraces::frame(rest) {
        return Some(FrameLine { number, address, frame, from_debugger: from_lldb });
    }
    rest = rest.strip_prefix("in ").or_else(|| rest.strip_prefix("IN ")).unwrap_or(rest);
    let mut frame = Frame {
        build_id: take_parenthesis(&mut rest, |inner| {
            inner.get(..9).is_some_and(|head| head.eq_ignore_ascii_case("buildid: "))
        })
        .map(|inner| inner[9..].to_owned()),
        ..Frame::default()
    };
    let is_module = |inner: &str| {
        inner == "<unknown module>" || inner.rsplit_once('+').is_some_and(|(_, offset)| hex(offset).is_some())
    };
    let module = take_parenthesis(&mut rest, is_module);
    if let Some((module, offset)) = module.and_then(|module| module.rsplit_once('+')) {
        (frame.module, frame.offset) = (name(module), hex(offset));
    }
    if module.is_none() && parse_gdb(rest, &mut frame) {
        return Some(FrameLine { number, address, frame, from_debugger: true });
    }
    // A C name has no space, so a path after one may. In a C++ name only the last word can be the path.
    let is_plain = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    let split = rest.split_once(' ').filter(|(function, place)| is_plain(function) && place.starts_with(['/', '.']));
    let drive = rest.find(":\\").and_then(|colon| rest.get(..colon)?.rfind(' '));
    let split = split
        .or_else(|| drive.map(|space| (&rest[..space], &rest[space + 1..])))
        .or_else(|| rest.rsplit_once(' '))
        .filter(|(_, place)| *place == "<null>" || (place.contains(['.', '/', '\\']) && !place.ends_with(')')));
    let (function, place) = split.unwrap_or((rest, ""));
    let (file, line) = split_place(place);
    (frame.function, frame.file, frame.line) = (name(function), name(file), line);
    (address.is_some() || module.is_some() || line.is_some()).then_some(FrameLine {
        number,
        address,
        frame,
        from_debugger: false,
    })
}

/// `function (arguments) at file:line`, or `from module` in place of `at`, or neither.
fn parse_gdb(text: &str, frame: &mut Frame) -> bool {
    if text == "<signal handler called>" {
        frame.function = name(text);
        return true;
    }
    let Some((function, after)) = text.split_once(" (").filter(|(function, _)| !function.contains('/')) else {
        return false;
    };
    let is_call = after.starts_with(')')
        || after.starts_with("...")
        || after.split([',', ')']).next().is_some_and(|first| first.contains('='));
    if is_call {
        frame.function = name(function);
        if let Some((_, place)) = after.rsplit_once(") at ") {
            let (file, line) = split_place(place);
            (frame.file, frame.line) = (name(file), line);
        } else if let Some((_, module)) = after.rsplit_once(") from ") {
            frame.module = name(module);
        }
    }
    is_call
}
