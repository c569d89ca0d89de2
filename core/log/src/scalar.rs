//! Numbers: how C stores them, and how a log writes them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// Integers of every width are themselves; `unsigned __int128` wraps. Floats hold the bits of an `f64`.
pub type Number = i128;

/// What a number's bits mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ScalarKind {
    /// An integer in two's complement.
    Signed,
    /// An integer with no sign.
    Unsigned,
    /// 0 or 1.
    Bool,
    /// An integer with named values.
    Enum {
        /// Whether it has a sign.
        signed: bool,
        /// Each name with its value.
        enumerators: Arc<[(String, Number)]>,
    },
    /// `float`, `double`, or at 16 bytes `long double`.
    Float,
}

/// The type of a number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScalarType {
    /// What its bits mean.
    pub kind: ScalarKind,
    /// How much memory it takes.
    pub bytes: usize,
    /// Fewer than the bytes hold, for a bitfield.
    pub bits: u32,
}

/// A float in the form of a [`Number`].
pub fn float_number(value: f64) -> Number {
    value.to_bits().into()
}

/// The float that such a number stands for.
pub fn number_float(number: Number) -> f64 {
    f64::from_bits(number as u64)
}

impl ScalarType {
    /// `unsigned char`
    pub const BYTE: Self = Self { kind: ScalarKind::Unsigned, bytes: 1, bits: 8 };

    /// Whether it is a plain integer.
    pub fn is_integer(&self) -> bool {
        matches!(self.kind, ScalarKind::Signed | ScalarKind::Unsigned)
    }

    /// Whether arrays of it are best seen as raw bytes.
    pub fn is_byte(&self) -> bool {
        self.bytes == 1 && self.is_integer()
    }

    /// Whether its top bit is a sign.
    pub fn is_signed(&self) -> bool {
        matches!(self.kind, ScalarKind::Signed | ScalarKind::Enum { signed: true, .. })
    }

    /// Every integer that the bits can hold.
    pub fn range(&self) -> RangeInclusive<Number> {
        match (self.bits, self.is_signed()) {
            (128, _) => Number::MIN..=Number::MAX,
            (bits, true) => -(1 << (bits - 1))..=(1 << (bits - 1)) - 1,
            (bits, false) => 0..=(1 << bits) - 1,
        }
    }

    /// What is left of `number` once it is stored.
    pub fn wrap(&self, number: Number) -> Number {
        let unused = 128 - self.bits;
        match self.kind {
            ScalarKind::Float if self.bytes == 4 => float_number(f64::from(number_float(number) as f32)),
            ScalarKind::Float => (number as u64).into(),
            _ if self.is_signed() => number << unused >> unused,
            _ => ((number as u128) << unused >> unused) as Number,
        }
    }

    /// Whether C allows this value: a bool is 0 or 1, an enum one of its enumerators.
    pub fn allows(&self, number: Number) -> bool {
        match &self.kind {
            ScalarKind::Bool => matches!(number, 0 | 1),
            ScalarKind::Enum { enumerators, .. } => enumerators.iter().any(|&(_, value)| value == number),
            _ => true,
        }
    }

    /// `number` if C allows it; else an allowed value that it picks.
    pub fn allowed_near(&self, number: Number) -> Number {
        match &self.kind {
            ScalarKind::Bool => number & 1,
            ScalarKind::Enum { enumerators, .. } if !self.allows(number) && !enumerators.is_empty() => {
                enumerators[number as usize % enumerators.len()].1
            }
            _ => number,
        }
    }

    /// The bytes in memory, extended as in a register.
    pub fn encode(&self, number: Number) -> [u8; 16] {
        match (&self.kind, self.bytes) {
            (ScalarKind::Float, 4) => u128::from((number_float(number) as f32).to_bits()).to_le_bytes(),
            (ScalarKind::Float, 16) => to_x87(number_float(number)).to_le_bytes(),
            _ => number.to_le_bytes(),
        }
    }

    /// The number that these bytes of memory hold.
    pub fn decode(&self, bytes: &[u8]) -> Number {
        let mut padded = [0; 16];
        let length = bytes.len().min(self.bytes);
        padded[..length].copy_from_slice(&bytes[..length]);
        let raw = u128::from_le_bytes(padded);
        match (&self.kind, self.bytes) {
            (ScalarKind::Float, 4) => float_number(f32::from_bits(raw as u32).into()),
            (ScalarKind::Float, 16) => float_number(from_x87(raw)),
            _ => self.wrap(raw as Number),
        }
    }

    /// A bitfield that starts `shift` bits into these bytes.
    pub fn decode_bits(&self, bytes: &[u8], shift: u8) -> Number {
        self.wrap(bytes.iter().take(9).rev().fold(0, |raw: Number, &byte| raw << 8 | Number::from(byte)) >> shift)
    }

    /// A JSON number where one can hold the value; else a string, as for an enumerator's name.
    pub fn to_json(&self, number: Number) -> Json {
        if let ScalarKind::Enum { enumerators, .. } = &self.kind
            && let Some((name, _)) = enumerators.iter().find(|&&(_, value)| value == number)
        {
            return name.as_str().into();
        }
        match (&self.kind, number_float(number)) {
            (ScalarKind::Float, value) if value.is_finite() => value.into(),
            (ScalarKind::Float, value) if value.is_nan() => format!("nan:{:#x}", value.to_bits()).into(),
            (ScalarKind::Float, value) => value.to_string().into(),
            (ScalarKind::Unsigned, _) if number < 0 => (number as u128).to_string().into(),
            _ => serde_json::Number::from_i128(number).map_or_else(|| number.to_string().into(), Json::Number),
        }
    }

    /// `None` if the type cannot hold what the log says.
    pub fn from_json(&self, json: &Json) -> Option<Number> {
        let named = |text: &str| match &self.kind {
            ScalarKind::Enum { enumerators, .. } => {
                enumerators.iter().find(|(name, _)| name == text).map(|&(_, value)| value)
            }
            _ => None,
        };
        let number = match (&self.kind, json) {
            (ScalarKind::Float, Json::String(text)) => match text.strip_prefix("nan:0x") {
                Some(bits) => u64::from_str_radix(bits, 16).ok()?.into(),
                None => float_number(text.parse().ok()?),
            },
            (ScalarKind::Float, _) => float_number(json.as_f64()?),
            (_, Json::Number(number)) => number.as_i128()?,
            (_, Json::Bool(value)) => (*value).into(),
            (_, Json::String(text)) => {
                let huge = || text.parse::<u128>().ok().filter(|_| self.bits == 128).map(|value| value as Number);
                named(text).or_else(|| text.parse().ok()).or_else(huge)?
            }
            _ => return None,
        };
        (self.kind == ScalarKind::Float || self.range().contains(&number)).then(|| self.wrap(number))
    }
}

const X87_BIAS: i32 = 16383;
const X87_SPECIAL: i32 = 0x7fff;

/// The 80-bit format has a sign, 15 bits of exponent, and a mantissa whose leading one is written out.
fn to_x87(value: f64) -> u128 {
    let exponent = (value.to_bits() >> 52) as i32 & 0x7ff;
    let fraction = value.to_bits() << 12 >> 1;
    let (exponent, mantissa) = match exponent {
        0 if fraction == 0 => (0, 0),
        0 => (X87_BIAS - 1022 - fraction.leading_zeros() as i32, fraction << fraction.leading_zeros()),
        0x7ff => (X87_SPECIAL, 1 << 63 | fraction),
        _ => (exponent - 1023 + X87_BIAS, 1 << 63 | fraction),
    };
    u128::from(value.is_sign_negative()) << 79 | (exponent as u128) << 64 | u128::from(mantissa)
}

fn from_x87(raw: u128) -> f64 {
    let exponent = (raw >> 64) as i32 & X87_SPECIAL;
    let mantissa = raw as u64;
    let size = match exponent {
        X87_SPECIAL => f64::from_bits(0x7ff << 52 | mantissa << 1 >> 12),
        // In two steps, since one power of two could leave the range of `f64` when the product does not.
        _ => {
            let power = exponent - X87_BIAS;
            mantissa as f64 / 2f64.powi(63) * 2f64.powi(power / 2) * 2f64.powi(power - power / 2)
        }
    };
    if raw >> 79 & 1 == 1 { -size } else { size }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_survives_memory_and_json() {
        let mut state = 0x243f_6a88_85a3_08d3_1319_8a2e_0370_7344_u128;
        for kind in [ScalarKind::Signed, ScalarKind::Unsigned, ScalarKind::Float] {
            for bytes in [1, 2, 4, 8, 16].into_iter().filter(|&bytes| kind != ScalarKind::Float || bytes >= 4) {
                let ty = ScalarType { kind: kind.clone(), bytes, bits: 8 * bytes as u32 };
                let special = [0.0, -0.0, f64::INFINITY, f64::NAN, f64::MAX, 5e-324].map(float_number);
                let random = std::iter::repeat_with(|| {
                    state = state.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
                    state.rotate_left(64) as Number
                });
                for number in random.take(2000).chain(special).map(|number| ty.wrap(number)) {
                    assert_eq!(ty.decode(&ty.encode(number)), number, "{ty:?}");
                    let text = ty.to_json(number).to_string();
                    assert_eq!(ty.from_json(&serde_json::from_str(&text).unwrap()), Some(number), "{ty:?} {text}");
                }
            }
        }
    }

    #[test]
    fn one_in_x87_has_the_documented_bits() {
        assert_eq!(to_x87(1.0), 0x3fff_8000_0000_0000_0000);
    }

    #[test]
    fn a_number_that_does_not_fit_is_refused() {
        assert_eq!(ScalarType::BYTE.from_json(&256.into()), None);
        assert_eq!(ScalarType::BYTE.from_json(&(-1).into()), None);
    }
}
