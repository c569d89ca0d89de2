//! Takes the place of UBSan's handler for an index outside its array.
//!
//! An ordinary run goes on, so that ASan reports the access if it can: its report says more.

use crate::protocol::*;
use crate::state::{private, update_result};
use crate::{call, coverage, memory, stop};

/// UBSan's `OutOfBoundsData`. A type is two bytes for its kind, two for its width and sign, and its name.
#[repr(C)]
#[derive(Clone, Copy)]
struct Place {
    file: u64,
    line: u32,
    column: u32,
    array_type: u64,
    index_type: u64,
}

#[unsafe(no_mangle)]
extern "C" fn retake_out_of_bounds(place: u64, index: u64) {
    let place: Place = memory::read(place);
    if super::trial().check != check::BOUNDS || !private().in_call.load(core::sync::atomic::Ordering::Relaxed) {
        update_result(|result| result.has_bad_index = 1);
        return coverage::add_edge(extend_key(place.line.into(), place.column.into()) as u16);
    }
    call::end_if_excused(ending::UBSAN, 0);
    let (record, name) = (stop::clear(), memory::string(place.array_type + 4, DESCRIPTION_BYTES));
    record.description.set(core::array::from_fn(|index| name.get(index).copied().unwrap_or(0)));
    let form: u16 = memory::read(place.index_type + 2);
    let spare_bits = if form & 1 == 1 { 64u32.saturating_sub(1 << (form >> 1).min(6)) } else { 0 };
    record.fault_address.set(((index << spare_bits) as i64 >> spare_bits) as u64);
    stop::unwind(ending::OUT_OF_BOUNDS);
    call::end(ending::OUT_OF_BOUNDS)
}
