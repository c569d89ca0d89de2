//! For each byte of memory, the value that it holds.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Id, Origin, Source};
use crate::step::Tracee;

const PAGE: usize = 4096;
/// The ids from here on are those of bytes that have come from outside the traced stretch.
pub const FIRST_SOURCE: u32 = 1 << 31;

pub struct Shadow {
    pages: FxHashMap<u64, Box<[Id; PAGE]>>,
    /// Each with the id of its first byte, in order.
    sources: Vec<(u32, Source)>,
    source_bytes: u32,
    /// The process as it was at the start of the stretch.
    first: Tracee,
    /// The sources that were addresses then.
    pointers: FxHashSet<Id>,
}

impl Shadow {
    pub fn new(first: Tracee) -> Self {
        let (pages, sources, source_bytes, pointers) = Default::default();
        Self { pages, sources, source_bytes, first, pointers }
    }

    /// Returns whether it is one: whether it lies where Linux and ASan put code, heaps and stacks.
    pub fn note_if_pointer(&mut self, id: Id, value: u64) -> bool {
        (0x5000_0000_0000..1 << 47).contains(&value) && id != Id::CONSTANT && self.pointers.insert(id)
    }

    pub fn is_pointer(&self, id: Id) -> bool {
        id.0 >= FIRST_SOURCE && self.pointers.contains(&id)
    }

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
            let mut page: Box<[Id; PAGE]> = Box::new(std::array::from_fn(|_| ids.next().unwrap_or_default()));
            let bytes = self.first.memory().read(start, PAGE);
            for (ids, word) in page.as_chunks_mut::<8>().0.iter_mut().zip(bytes.as_chunks().0) {
                if self.note_if_pointer(ids[0], u64::from_le_bytes(*word)) {
                    *ids = [ids[0]; 8];
                }
            }
            self.pages.insert(start, page);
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
