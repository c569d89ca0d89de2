//! Reads the numbered frames of lldb, Android, systemd-coredump and HWASan's symboliser.

use super::frames::{at, hex, name, take_parenthesis};
use crate::Frame;

/// `text` is what follows the frame's number and any address.
pub fn frame(text: &str) -> Option<Frame> {
    android(text).or_else(|| lldb(text)).or_else(|| systemd(text)).or_else(|| hwasan(text))
}

/// ``module`function(arguments) at file:line``, or ``module`function + offset``.
fn lldb(text: &str) -> Option<Frame> {
    let (module, rest) = text.split_once('`').filter(|(module, _)| !module.contains([' ', '(']))?;
    let rest = rest.trim_end_matches(" [opt]").trim_end_matches(" [inlined]");
    let (call, place) = rest.rsplit_once(" at ").filter(|(_, place)| !place.contains(')')).unwrap_or((rest, ""));
    let call = call.rsplit("[inlined] ").next()?.replace("(anonymous namespace)::", "");
    let function = call.split('(').next()?.split(" + ").next()?;
    Some(Frame { module: name(module), ..at(function, place) })
}

/// `pc offset module (function+offset) (BuildId: id)`
fn android(text: &str) -> Option<Frame> {
    let (offset, mut rest) = text.strip_prefix("pc ")?.split_once(' ')?;
    let build_id = take_parenthesis(&mut rest, |inner| inner.starts_with("BuildId: ")).map(|inner| inner[9..].into());
    let function = take_parenthesis(&mut rest, |inner| !inner.starts_with("offset "));
    Some(Frame {
        function: function.and_then(|function| name(function.rsplit_once('+').map_or(function, |(before, _)| before))),
        module: name(rest.trim().split(" (").next()?),
        offset: Some(u64::from_str_radix(offset.trim_start_matches("0x"), 16).ok()?),
        build_id,
        ..Frame::default()
    })
}

/// `function (module + offset)`
fn systemd(mut text: &str) -> Option<Frame> {
    let (module, offset) = take_parenthesis(&mut text, |_| true)?.rsplit_once(" + ")?;
    Some(Frame { function: name(text), module: name(module), offset: Some(hex(offset)?), ..Frame::default() })
}

/// `function in file:line:column`
fn hwasan(text: &str) -> Option<Frame> {
    let (function, place) = text.rsplit_once(" in ")?;
    let is_place = !place.contains(' ') && place.rsplit_once(':')?.1.parse::<u32>().is_ok();
    is_place.then(|| at(function, place))
}
