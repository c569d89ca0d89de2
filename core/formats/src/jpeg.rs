//! JPEG's segments, by annex B of ITU-T T.81: a marker, a length that counts itself, and the contents.

use super::{Format, Parts, Span, odd_text};
use crate::random::{Draw, Random};

const START_OF_SCAN: u8 = 0xda;
const END_OF_IMAGE: u8 = 0xd9;

pub struct Jpeg;

fn is_frame_header(marker: u8) -> bool {
    matches!(marker, 0xc0..=0xcf) && !matches!(marker, 0xc4 | 0xc8 | 0xcc)
}

/// A scan includes its coded data.
fn segments(data: &[u8]) -> Option<Vec<Span>> {
    let mut segments = Vec::new();
    let mut at = data.starts_with(b"\xff\xd8").then_some(2)?;
    while let [0xff, marker, high, low, ..] = data[at..]
        && marker != END_OF_IMAGE
    {
        let mut end = Some(at + 2 + usize::from(u16::from_be_bytes([high, low])))
            .filter(|&end| (at + 4..=data.len()).contains(&end))?;
        if marker == START_OF_SCAN {
            end += data[end..]
                .windows(2)
                .position(|pair| pair[0] == 0xff && !matches!(pair[1], 0 | 0xd0..=0xd7))
                .unwrap_or(data.len() - end);
        }
        segments.push(std::mem::replace(&mut at, end)..end);
    }
    Some(segments).filter(|segments| !segments.is_empty())
}

impl Format for Jpeg {
    fn name(&self) -> &'static str {
        "JPEG"
    }

    fn outline(&self, data: &[u8]) -> Option<Parts> {
        let mut parts = Parts::default();
        let tables = segments(data)?.into_iter().take_while(|segment| data[segment.start + 1] != START_OF_SCAN);
        parts.add_list(tables.filter(|segment| !is_frame_header(data[segment.start + 1])).collect(), b"");
        Some(parts)
    }

    fn escape(&self, text: &[u8]) -> Vec<u8> {
        text.into()
    }

    fn special(&self, _: &Parts, data: &mut Vec<u8>, random: &mut Random) -> Option<bool> {
        const LIMITS: [u16; 10] = [1, 2, 3, 8, 0xff, 0x100, 0x7fff, 0x8000, 0xfffe, 0xffff];
        let all = segments(data)?;
        let segment = random.among(&all)?.clone();
        let limit = LIMITS[random.below(LIMITS.len())];
        let frame = all.iter().find(|segment| is_frame_header(data[segment.start + 1]) && segment.len() >= 10);
        let contents = segment.start + 4;
        let mut put = |at: usize, value: u16| data[at..at + 2].copy_from_slice(&value.to_be_bytes());
        match (random.below(8), frame) {
            // The height or the width.
            (0 | 1, Some(frame)) => put(frame.start + 5 + 2 * random.below(2), limit),
            (2, _) => {
                put(
                    segment.start + 2,
                    if random.one_in(2) { limit - 1 } else { (segment.len() + random.below(9)).wrapping_sub(6) as u16 },
                );
                return Some(false);
            }
            // The counts and selectors of tables and components come first.
            (3, _) if segment.len() > 4 => {
                data[contents + random.below((segment.len() - 4).min(18))] = (limit >> (8 * random.below(2))) as u8;
                return Some(false);
            }
            (4, _) => {
                data.splice(segment.clone(), data[segment].repeat(2 * random.below(2)));
                return Some(false);
            }
            (kind, _) => {
                // A comment or an application's segment: a new one, or one that grows.
                let grows = kind == 5 && matches!(data[segment.start + 1], 0xe0..=0xef | 0xfe);
                let (marker, old) = if grows {
                    (data[segment.start + 1], &data[contents..segment.end])
                } else {
                    ([0xfe, 0xfe, 0xe1, 0xec][random.below(4)], &[][..])
                };
                let mut text = [old, &odd_text(random, b"", &[], 0xfffd)].concat();
                text.truncate(0xfffd);
                data.splice(
                    if grows { segment } else { all[0].end..all[0].end },
                    [&[0xff, marker], &(text.len() as u16 + 2).to_be_bytes(), &text[..]].concat(),
                );
            }
        }
        Some(true)
    }
}
