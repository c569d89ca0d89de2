//! How much memory lies behind a pointer.

use retake_agent::protocol::shadow_of;
use retake_contract::observed::Extent;
use retake_program::{MAX_TYPE_DEPTH, Type, TypeId, Types};

use crate::remote::{AddressSpace, Memory};

/// Nothing is captured beyond this many bytes of one block.
pub const MAX_BLOCK_BYTES: usize = 4 << 20;

/// `None` for a pointer to nothing readable. A freed block, like the end of a live one, has no bytes.
pub fn measure(
    space: &AddressSpace,
    memory: Memory,
    has_asan: bool,
    address: u64,
    element_bytes: usize,
) -> Option<Extent> {
    let mapping = space.mapping_at(address).filter(|mapping| mapping.allows(libc::PROT_READ))?;
    let mut end = mapping.addresses.end;
    while let Some(next) = space.mapping_at(end).filter(|next| next.protection == mapping.protection) {
        end = next.addresses.end;
    }
    let loaded = space.module_at(address);
    let mut extent = Extent {
        bytes: (end - address).min(MAX_BLOCK_BYTES as u64 + 1) as usize,
        exact: false,
        at_start: false,
        writable: mapping.allows(libc::PROT_WRITE),
        in_module: loaded.is_some(),
    };
    if has_asan {
        if let Some(bytes) = unpoisoned(memory, address, extent.bytes) {
            (extent.bytes, extent.exact) = (bytes, true);
        }
        extent.at_start = unpoisoned(memory, address - 1, 1) == Some(0);
    }
    let declared = loaded.and_then(|loaded| {
        let at = loaded.file_address(address);
        let described = loaded.module.user_debug_info().and_then(|debug| {
            let global = debug.global_at(at)?;
            innermost(&debug.types, global.ty, at - global.address, element_bytes as u64)
        });
        described.or_else(|| loaded.module.symbol_at(at).map(|symbol| (at - symbol.address, symbol.size)))
    });
    if let Some((offset, size)) = declared.filter(|(offset, size)| size - offset <= extent.bytes as u64) {
        extent.bytes = (size - offset) as usize;
        extent.exact = true;
        extent.at_start = offset == 0;
    }
    Some(extent)
}

/// The distance to the first byte that ASan forbids, if there is one within `limit`.
fn unpoisoned(memory: Memory, address: u64, limit: usize) -> Option<usize> {
    let (mut granule, mut chunk) = (address & !7, 64);
    while granule < address + limit as u64 {
        let shadow = memory.read(shadow_of(granule), chunk);
        if let Some(index) = shadow.iter().position(|&state| state != 0) {
            // A positive value says how many of the eight bytes are allowed.
            let poison = granule + 8 * index as u64 + (shadow[index] as i8).max(0) as u64;
            return Some(poison.saturating_sub(address) as usize).filter(|&distance| distance <= limit);
        }
        if shadow.len() < chunk {
            return None;
        }
        (granule, chunk) = (granule + 8 * chunk as u64, (chunk * 8).min(1 << 16));
    }
    None
}

/// In a value of type `ty`, the array or member that a pointer at `offset` means: the offset in it, and its size.
fn innermost(types: &Types, mut ty: TypeId, mut offset: u64, element_bytes: u64) -> Option<(u64, u64)> {
    for _ in 0..MAX_TYPE_DEPTH {
        let size = types.size(ty).filter(|&size| offset < size)?;
        (ty, offset) = match types.plain(ty) {
            Type::Array { element, .. }
                if types.record(*element).is_some() && types.size(*element)? > element_bytes =>
            {
                (*element, offset % types.size(*element)?)
            }
            Type::Record(record) if size > element_bytes && !record.is_union => {
                let member = record.members.iter().rfind(|member| member.offset <= offset)?;
                let is_array = matches!(types.plain(member.ty), Type::Array { .. });
                // A pointer to bytes at the start of a struct means the whole struct, unless an array is there.
                if element_bytes == 1 && offset == 0 && !is_array {
                    return Some((0, size));
                }
                (member.ty, offset - member.offset)
            }
            _ => return Some((offset, size)),
        };
    }
    None
}
