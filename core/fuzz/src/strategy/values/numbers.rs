//! Mutates one number.

use std::ops::RangeInclusive;

use rand::{Rng, RngExt};
use retake_log::{Number, ScalarKind, ScalarType, float_number, number_float};

use super::Dictionary;
use retake_formats::random::{Draw, Random, boundary};

pub fn mutate(random: &mut Random, ty: &ScalarType, number: Number, dictionary: &Dictionary) -> Number {
    match &ty.kind {
        ScalarKind::Bool => Number::from(number == 0),
        ScalarKind::Enum { enumerators, .. } => random.among(enumerators).map_or(number, |&(_, value)| value),
        ScalarKind::Float => float_number(float(random, number_float(number), dictionary)),
        _ => integer(random, ty, number, dictionary),
    }
}

fn small_step(random: &mut Random) -> Number {
    let size = random.length(32) as Number;
    if random.one_in(2) { size } else { -size }
}

pub fn integer(random: &mut Random, ty: &ScalarType, number: Number, dictionary: &Dictionary) -> Number {
    ty.wrap(match random.below(12) {
        0..3 => number.wrapping_add(small_step(random)),
        3 => number ^ (1 << random.below(ty.bits as usize)),
        4 => random.below(18) as Number - 1,
        5 | 6 => boundary(random, ty.bits),
        7 => [number.wrapping_mul(2), number / 2, number.wrapping_neg(), !number][random.below(4)],
        8 => random.length(4096) as Number,
        9 => number ^ (Number::from(random.random::<u8>()) << (8 * random.below(ty.bytes))),
        10 if ty.bytes > 8 && !dictionary.numbers.is_empty() && random.one_in(2) => {
            let upper = dictionary.numbers[random.below(dictionary.numbers.len())];
            Number::from(upper) << 64 | Number::from(number as u64)
        }
        10 if !dictionary.numbers.is_empty() => {
            Number::from(dictionary.numbers[random.below(dictionary.numbers.len())]) + [0, 0, 1, -1][random.below(4)]
        }
        _ => random.random(),
    })
}

/// Another number in the range, which is often one of its ends.
pub fn within(random: &mut Random, number: Number, limits: RangeInclusive<Number>) -> Number {
    let (least, most) = limits.into_inner();
    let chosen = match random.below(6) {
        0 => least,
        1 => most,
        2 | 3 => number.saturating_add(small_step(random)),
        _ => least + random.below((most - least).clamp(0, u32::MAX.into()) as usize + 1) as Number,
    };
    chosen.clamp(least, most.max(least))
}

pub fn float_within(random: &mut Random, limits: RangeInclusive<Number>) -> Number {
    let share = [0.0, 1.0, random.random(), random.random()][random.below(4)];
    float_number(number_float(*limits.start()) * (1.0 - share) + number_float(*limits.end()) * share)
}

fn float(random: &mut Random, value: f64, dictionary: &Dictionary) -> f64 {
    const SPECIAL: [f64; 12] = [
        0.0,
        -0.0,
        1.0,
        0.5,
        f64::NAN,
        f64::INFINITY,
        f64::MAX,
        f64::MIN_POSITIVE,
        5e-324,
        f64::EPSILON,
        f32::MAX as f64,
        1e-40,
    ];
    let sign = if random.one_in(3) { -1.0 } else { 1.0 };
    match random.below(10) {
        0 => sign * SPECIAL[random.below(SPECIAL.len())],
        1 => value + small_step(random) as f64,
        2 => value + sign * random.random::<f64>(),
        3 => value * [2.0, 0.5, 10.0, 0.1, -1.0][random.below(5)],
        4 => value * (0.5 + random.random::<f64>()),
        5 => boundary(random, 64) as f64,
        6 => sign * 10f64.powi(random.below(24) as i32 - 8) * random.random::<f64>(),
        7 => f64::from_bits(value.to_bits() ^ (1 << random.below(64))),
        8 => random
            .among(&dictionary.floats)
            .map_or(value.round(), |&near| near + sign * random.below(2) as f64 * random.random::<f64>()),
        _ => f64::from_bits(random.next_u64()),
    }
}
