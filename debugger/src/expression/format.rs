//! Writes a value much as gdb does.

use retake_log::{Number, ScalarKind, ScalarType, number_float};
use retake_process::remote::shadow_of;
use retake_program::Storage;

use super::{Scope, Shape, Ty, Value};
use crate::machine_code::symbolic;

const MOST_ELEMENTS: u64 = 200;
/// Bounds the text for arrays of arrays of structs.
const MOST_PARTS: usize = 2000;

#[derive(Clone, Copy, Default)]
pub struct Style {
    /// One of gdb's format letters.
    pub letter: Option<char>,
    /// For a list of arguments: no insides of structs, and short strings.
    pub is_brief: bool,
}

impl Style {
    pub const BRIEF: Self = Self { letter: None, is_brief: true };
    pub const LETTERS: &str = "xduotc";

    pub fn integer(self, ty: &ScalarType, number: Number) -> String {
        let of_kind = |kind| ScalarType { kind, ..ty.clone() }.wrap(number);
        let bits = of_kind(ScalarKind::Unsigned) as u128;
        match (self.letter, &ty.kind) {
            (_, ScalarKind::Float) => format!("{:?}", number_float(number)),
            (Some('x'), _) => format!("{bits:#x}"),
            (Some('o'), _) => format!("0{bits:o}"),
            (Some('t'), _) => format!("{bits:b}"),
            (Some('u'), _) => bits.to_string(),
            (Some('d'), _) => of_kind(ScalarKind::Signed).to_string(),
            (letter, _) if letter == Some('c') || ty.is_byte() => {
                format!("{number} '{}'", (number as u8).escape_ascii())
            }
            (_, ScalarKind::Bool) if ty.allows(number) => (number == 1).to_string(),
            _ => ty.to_json(number).to_string().replace('"', ""),
        }
    }
}

impl Scope<'_> {
    pub fn format(&self, value: &Value, style: Style) -> anyhow::Result<String> {
        self.format_part(value, style, &mut { MOST_PARTS })
    }

    /// For a list, where one bad value must not hide the others.
    pub fn format_or_explain(&self, value: &Value, style: Style) -> String {
        self.format(value, style).unwrap_or_else(|error| explanation(value, &error))
    }

    /// `text=0x602010 "a", length=1`
    pub fn arguments(&self) -> String {
        let parameters = self.variables().into_iter().filter(|(variable, _)| variable.is_parameter);
        let shown = parameters
            .map(|(variable, value)| format!("{}={}", variable.name, self.format_or_explain(&value, Style::BRIEF)));
        shown.collect::<Vec<_>>().join(", ")
    }

    fn format_part(&self, value: &Value, style: Style, budget: &mut usize) -> anyhow::Result<String> {
        *budget = budget.saturating_sub(1);
        let mut list = |parts: Vec<(String, Value)>, is_cut: bool| {
            let show = |(label, part): (String, Value)| {
                (*budget > 0).then(|| {
                    label + &self.format_part(&part, style, budget).unwrap_or_else(|error| explanation(&part, &error))
                })
            };
            let count = parts.len();
            let shown = parts.into_iter().map_while(show).collect::<Vec<_>>();
            format!("{{{}{}}}", shown.join(", "), if is_cut || shown.len() < count { "..." } else { "" })
        };
        Ok(match value.ty.shape() {
            Shape::Scalar(scalar) => style.integer(&scalar, self.number(value)?),
            Shape::Pointer(target) => self.pointer(self.number(value)? as u64, &target, style),
            Shape::Record(_) | Shape::Array(..) if style.is_brief => "...".into(),
            Shape::Array(element, None | Some(0)) => self.pointer(value.address()?, &element, style),
            Shape::Array(element, Some(count)) if element.is_byte() && style.letter.is_none() => {
                let bytes = self.bytes(value, count.min(MOST_ELEMENTS) as usize)?;
                let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
                format!("\"{}\"{}", bytes[..end].escape_ascii(), if count > MOST_ELEMENTS { "..." } else { "" })
            }
            Shape::Array(_, Some(count)) => {
                self.bytes(value, 1)?;
                let elements =
                    (0..count.min(MOST_ELEMENTS)).map(|index| Ok((String::new(), self.element(value, index.into())?)));
                list(elements.collect::<anyhow::Result<_>>()?, count > MOST_ELEMENTS)
            }
            Shape::Record(_) => {
                self.bytes(value, value.ty.size().unwrap_or(0).min(1) as usize)?;
                list(
                    self.members(value, 0).into_iter().map(|(name, part)| (format!("{name} = "), part)).collect(),
                    false,
                )
            }
            Shape::Opaque => format!("<{}>", value.ty),
        })
    }

    fn pointer(&self, address: u64, target: &Ty, style: Style) -> String {
        let is_plain = style.letter.is_some() || address == 0;
        let detail = match target.is_byte() {
            _ if is_plain => None,
            true => Some(self.string(address, if style.is_brief { 40 } else { MOST_ELEMENTS as usize })),
            false => symbolic(self.space, address).map(|name| format!("<{name}>")),
        };
        format!("{address:#x}{}", detail.map(|detail| format!(" {detail}")).unwrap_or_default())
    }

    /// Up to the terminator, or to where ASan says that the block ends.
    pub fn string(&self, address: u64, most: usize) -> String {
        let memory = self.tracee.memory();
        let bytes = memory.read(address, most);
        let shadow = if self.space.has_asan() { memory.read(shadow_of(address), most / 8 + 2) } else { Vec::new() };
        let is_live = |index: usize| {
            let offset = address as usize % 8 + index;
            shadow.get(offset / 8).is_none_or(|&state| state == 0 || ((offset % 8) as i8) < state as i8)
        };
        let length = (0..bytes.len()).position(|index| bytes[index] == 0 || !is_live(index)).unwrap_or(bytes.len());
        let text = bytes[..length].escape_ascii();
        match length {
            _ if bytes.is_empty() => "<no memory there>".into(),
            0 if !is_live(0) => "<outside any live block>".into(),
            _ if !is_live(length) => format!("\"{text}\" <end of block>"),
            _ if length == bytes.len() => format!("\"{text}\"..."),
            _ => format!("\"{text}\""),
        }
    }
}

fn explanation(value: &Value, error: &anyhow::Error) -> String {
    if matches!(value.storage, Storage::Memory(_)) { format!("<{error}>") } else { "<optimized out>".into() }
}
