//! For each byte of memory, the value that it holds.

use rustc_hash::FxHashMap;

use super::{Id, Origin, Source};

const PAGE: usize = 4096;
/// The ids from here on are those of bytes that have come from outside the traced stretch.
pub const FIRST_SOURCE: u32 = 1 << 31;

#[derive(Default)]
pub struct Shadow {
    pages: FxHashMap<u64, Box<[Id; PAGE]>>,
    /// Each with the id of its first byte, in order.
    sources: Vec<(u32, Source)>,
    source_bytes: u32,
}

impl Shadow {
    /// Ids for so many bytes from one source. Once there are no more, they count as constants.
    pub fn add_source(&mut self, source: Source, length: usize) -> impl Iterator<Item = Id> + use<> {
        let first = FIRST_SOURCE + self.source_bytes;
        let fits = u32::try_from(length).is_ok_and(|length| first.checked_add(length).is_some());
        if fits {
            self.sources.push((first, source));
            self.source_bytes += length as u32;
        }
        (0..length as u32).map(move |offset| if fits { Id(first + offset) } else { Id::CONSTANT })
    }

    pub fn source(&self, Id(id): Id) -> Option<Source> {
        let (first, source) = self.sources[..self.sources.partition_point(|(first, _)| *first <= id)].last()?;
        Some(Source { offset: source.offset + u64::from(id - first), ..*source })
    }

    /// From the address to the end of its page.
    fn rest_of_page(&mut self, address: u64) -> &mut [Id] {
        let start = address / PAGE as u64 * PAGE as u64;
        if !self.pages.contains_key(&start) {
            let mut ids = self.add_source(Source { origin: Origin::Memory, offset: start }, PAGE);
            self.pages.insert(start, Box::new(std::array::from_fn(|_| ids.next().unwrap_or_default())));
        }
        self.pages.get_mut(&start).map_or(&mut [], |page| &mut page[(address - start) as usize..])
    }

    pub fn read(&mut self, mut address: u64, mut ids: &mut [Id]) {
        while !ids.is_empty() {
            let page = self.rest_of_page(address);
            let (part, rest) = ids.split_at_mut(page.len().min(ids.len()));
            part.copy_from_slice(&page[..part.len()]);
            (address, ids) = (address.wrapping_add(part.len() as u64), rest);
        }
    }

    pub fn write(&mut self, mut address: u64, mut ids: &[Id]) {
        while !ids.is_empty() {
            let page = self.rest_of_page(address);
            let (part, rest) = ids.split_at(page.len().min(ids.len()));
            page[..part.len()].copy_from_slice(part);
            (address, ids) = (address.wrapping_add(part.len() as u64), rest);
        }
    }
}
