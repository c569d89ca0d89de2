//! Files of tagged chunks that each give their length, as PNG, RIFF and ISO media files are.

use super::{Format, Parts, many};
use crate::random::{Draw, Random};

pub struct Chunks;

/// How a file frames its chunks. The length and the tag take four bytes each.
#[derive(Clone, Copy)]
struct Framing {
    /// Where the first chunk starts.
    start: usize,
    length_at: usize,
    is_big_endian: bool,
    /// The bytes of a chunk that its length does not count.
    uncounted: usize,
}

const HEADER_BYTES: usize = 8;
const FRAMINGS: [Framing; 4] = [
    Framing { start: 8, length_at: 0, is_big_endian: true, uncounted: 12 },
    Framing { start: 0, length_at: 0, is_big_endian: true, uncounted: 12 },
    Framing { start: 12, length_at: 4, is_big_endian: false, uncounted: 8 },
    Framing { start: 0, length_at: 0, is_big_endian: true, uncounted: 0 },
];

impl Framing {
    /// The chunks, as far as they are whole. `None` unless there are two, and they make up most of the data.
    fn chunks(self, data: &[u8]) -> Option<Vec<super::Span>> {
        let mut chunks = Vec::new();
        let mut at = self.start;
        while let Some(header) = data.get(at..at + HEADER_BYTES) {
            let word = *header[self.length_at..].first_chunk()?;
            let size = self.uncounted
                + if self.is_big_endian { u32::from_be_bytes(word) } else { u32::from_le_bytes(word) } as usize;
            let has_tag =
                header[4 - self.length_at..][..4].iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b' ');
            if !has_tag || size < HEADER_BYTES || at + size > data.len() {
                break;
            }
            chunks.push(at..at + size);
            at += size;
        }
        (chunks.len() > 1 && 2 * at > data.len()).then_some(chunks)
    }
}

impl Format for Chunks {
    fn name(&self) -> &'static str {
        "chunks"
    }

    fn outline(&self, data: &[u8]) -> Option<Parts> {
        let mut parts = Parts::default();
        parts.add_list(FRAMINGS.iter().find_map(|framing| framing.chunks(data))?, b"");
        Some(parts)
    }

    fn escape(&self, text: &[u8]) -> Vec<u8> {
        text.into()
    }

    /// Changes the inside of one chunk, each as likely as the next whatever its size, and puts its length right.
    fn special(&self, _: &Parts, data: &mut Vec<u8>, random: &mut Random) -> Option<bool> {
        let (framing, chunks) = FRAMINGS.iter().find_map(|framing| Some((framing, framing.chunks(data)?)))?;
        let chunk = random.among(&chunks)?.clone();
        let (start, end) = (chunk.start + HEADER_BYTES, chunk.end - framing.uncounted.saturating_sub(HEADER_BYTES));
        let reach = (end - start).min(16 << random.below(8));
        let at = start + random.below(reach);
        let before = data.len();
        match random.below(8) {
            0 => _ = data.drain(at..end),
            1 => _ = data.drain(at..end.min(at + random.length(8))),
            2 => _ = data.splice(at..at, vec![data[at.min(before - 1)]; many(random, 2048)]),
            _ if at == end => return None,
            3 => {
                let zeros: Vec<_> = (start..end).filter(|&index| data[index] == 0).collect();
                data[*random.among(&zeros)?] = b'a';
            }
            4 | 5 => data[at] = [0, 1, 2, 3, 4, 8, 16, 0x7f, 0x80, 0xff][random.below(10)],
            _ => data[at] = random.below(256) as u8,
        }
        let length = (chunk.len() + data.len() - before - framing.uncounted) as u32;
        let word = if framing.is_big_endian { length.to_be_bytes() } else { length.to_le_bytes() };
        data[chunk.start + framing.length_at..][..4].copy_from_slice(&word);
        Some(true)
    }
}
