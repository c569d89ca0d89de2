//! Lets the agent hear of every way in which a call can end.

use retake_agent::protocol::LONGJMP_HOOK;

use super::replace;
use crate::Result;
use crate::remote::{AddressSpace, Link, patch};

pub fn catch_endings(link: &Link, space: &AddressSpace) -> Result<()> {
    replace(link, space, "__asan_on_error", "retake_asan_error")?;
    replace(link, space, "__ubsan_on_report", "retake_ubsan_error")?;
    for set_callback in space.symbols("__sanitizer_set_death_callback") {
        link.call(set_callback, &[space.agent_symbol("retake_sanitizer_dies")?])?;
    }
    let exit = space.libc_symbol("exit")?;
    patch::write_code(link, exit, &patch::far_jump(space.agent_symbol("retake_exit")?))?;
    // `_longjmp` and `siglongjmp` are other names of the first.
    let jumps = ["longjmp", "__longjmp_chk"].into_iter().filter_map(|name| space.libc_symbol(name).ok());
    let entries: Vec<_> = jumps.map(|entry| (entry, LONGJMP_HOOK)).collect();
    space.module_at(exit).map_or(Ok(()), |libc| patch::hook(link, space, libc, &entries))
}

/// A newer ASan lists the modules before it reports an error, which takes more memory than most calls may map, and a
/// millisecond. So it does that now, once for all calls.
pub fn prepare_reports(link: &Link, space: &AddressSpace) -> Result<()> {
    let is_newer = space.symbols("___interceptor_malloc").next().is_some();
    let look_up = space.symbols("__sanitizer_get_module_and_offset_for_pc").next().filter(|_| is_newer);
    // No module has the address 0, so it writes no result.
    look_up.map_or(Ok(()), |look_up| link.call(look_up, &[0; 4]).map(drop))
}

pub fn catch_bad_indices(link: &Link, space: &AddressSpace) -> Result<()> {
    replace(link, space, "__retake_out_of_bounds", "retake_out_of_bounds")
}
