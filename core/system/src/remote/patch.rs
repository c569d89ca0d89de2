//! Changes a target's code: hooks that let a function go on, and jumps that replace one.

use std::ops::Range;

use iced_x86::{BlockEncoder, BlockEncoderOptions, InstructionBlock};
use retake_agent::protocol::{FAULT_HOOK, MAX_FAILING, PAGE};
use retake_program::code::{JUMP_BYTES, decode};

use crate::remote::{AddressSpace, Link, Loaded};
use crate::{Error, Result};

/// The opcode of `jmp rel32`.
pub const NEAR_JUMP: u8 = 0xe9;
const STUB_BYTES: usize = 96;
const CODE: i32 = libc::PROT_READ | libc::PROT_EXEC;

/// Changes the protection of the pages that hold these addresses.
pub fn protect(link: &Link, addresses: &Range<u64>, protection: i32) -> Result<()> {
    let start = addresses.start / PAGE * PAGE;
    link.syscall("make code writable", libc::SYS_mprotect, &[start, addresses.end - start, protection as u64]).map(drop)
}

/// Runs `change` while the code is writable.
pub fn while_writable(link: &Link, addresses: Range<u64>, change: impl FnOnce() -> Result<()>) -> Result<()> {
    protect(link, &addresses, CODE | libc::PROT_WRITE)?;
    change()?;
    protect(link, &addresses, CODE)
}

/// Overwrites instructions.
pub fn write_code(link: &Link, address: u64, code: &[u8]) -> Result<()> {
    while_writable(link, address..address + code.len() as u64, || link.write(address, code))
}

/// `movabs r11, target; jmp r11`. No argument travels in r11.
pub fn far_jump(target: u64) -> Vec<u8> {
    [&[0x49, 0xbb][..], &target.to_le_bytes(), &[0x41, 0xff, 0xe3]].concat()
}

fn near_jump(from: u64, to: u64) -> Vec<u8> {
    [&[NEAR_JUMP][..], &(to.wrapping_sub(from + JUMP_BYTES) as u32).to_le_bytes()].concat()
}

fn original_entry(loaded: &Loaded, entry: u64) -> Result<&[u8]> {
    loaded
        .module
        .bytes_at(loaded.file_address(entry))
        .filter(|bytes| bytes.len() >= JUMP_BYTES as usize)
        .ok_or(Error::Replaced)
}

/// Whether the function starts otherwise than in its file.
pub fn is_hooked(link: &Link, loaded: &Loaded, entry: u64) -> bool {
    // A debugger's breakpoint changes the first byte only.
    original_entry(loaded, entry).is_ok_and(|bytes| link.memory().read(entry + 1, 4) != bytes[1..JUMP_BYTES as usize])
}

/// Writes over several entries of one module. Their pages are opened once, for a module with thousands.
fn write_entries(link: &Link, changes: Vec<(u64, Vec<u8>)>) -> Result<()> {
    let (Some(first), Some(last)) =
        (changes.iter().map(|change| change.0).min(), changes.iter().map(|change| change.0).max())
    else {
        return Ok(());
    };
    while_writable(link, first..last + JUMP_BYTES, || link.write_each(&changes))
}

/// Puts back the first instructions of these functions.
pub fn unhook(link: &Link, loaded: &Loaded, entries: impl Iterator<Item = u64>) -> Result<()> {
    write_entries(
        link,
        entries
            .map(|entry| Ok((entry, original_entry(loaded, entry)?[..JUMP_BYTES as usize].to_vec())))
            .collect::<Result<_>>()?,
    )
}

/// Leaves a module's code writable, for the agent's breakpoints.
pub fn open_code(link: &Link, loaded: &Loaded) -> Result<()> {
    let mut code = loaded.module.segments.iter().filter(|segment| segment.executable);
    code.try_for_each(|segment| protect(link, &loaded.placed_range(&segment.addresses), CODE | libc::PROT_WRITE))
}

/// Makes each entry of one module tell the agent its id, and then run as before.
pub fn hook(link: &Link, space: &AddressSpace, loaded: &Loaded, entries: &[(u64, u64)]) -> Result<()> {
    if entries.is_empty() {
        return Ok(());
    }
    let size = ((entries.len() * STUB_BYTES) as u64).next_multiple_of(PAGE);
    let stubs = map_near(link, space, loaded.addresses.start, size)?;
    let agent = space.agent_symbol("retake_hook")?;
    let address_of = |index: usize| stubs + (index * STUB_BYTES) as u64;
    let mut code = Vec::new();
    for (index, &(entry, id)) in entries.iter().enumerate() {
        // A function that has been diverted stays so.
        let is_of_fault = (FAULT_HOOK..FAULT_HOOK + MAX_FAILING as u64).contains(&id);
        let diversion = if is_of_fault { link.memory().read(entry, JUMP_BYTES as usize) } else { Vec::new() };
        let is_diverted = diversion.first() == Some(&NEAR_JUMP);
        let original = if is_diverted { &diversion } else { original_entry(loaded, entry)? };
        code.extend(stub(address_of(index), id, agent, entry, original)?);
    }
    write_code(link, stubs, &code)?;
    write_entries(
        link,
        entries.iter().enumerate().map(|(index, &(entry, _))| (entry, near_jump(entry, address_of(index)))).collect(),
    )
}

/// Hooks a function of the C library or the loader, if the process has one of those.
pub fn hook_runtime(link: &Link, space: &AddressSpace, name: &str, id: u64) -> Result<()> {
    let runtimes = space.modules.iter().filter(|loaded| loaded.module.is_runtime());
    let found = runtimes.filter_map(|loaded| Some((loaded, loaded.symbol(name)?))).next();
    found.map_or(Ok(()), |(loaded, entry)| hook(link, space, loaded, &[(entry, id)]))
}

/// Sends calls of some functions of one module to others, while the byte at `switch` is not zero. Returns for each an
/// address that leads to the function itself.
pub fn divert(
    link: &Link,
    space: &AddressSpace,
    loaded: &Loaded,
    switch: u64,
    entries: &[[u64; 2]],
) -> Result<Vec<u64>> {
    let stubs = map_near(link, space, loaded.addresses.start, PAGE)?;
    let (mut code, mut jumps, mut originals) = (Vec::new(), Vec::new(), Vec::new());
    for &[entry, other] in entries {
        let (start, jump) = (stubs + code.len() as u64, far_jump(other));
        // `mov al, [switch]; test al, al; jz` past the jump. Only a variadic function has an argument in al.
        code.extend([&[0xa0][..], &switch.to_le_bytes(), &[0x84, 0xc0, 0x74, jump.len() as u8], &jump].concat());
        let original = stubs + code.len() as u64;
        code.extend(way_back(original, entry, original_entry(loaded, entry)?)?);
        code.resize(code.len().next_multiple_of(32), 0xcc);
        jumps.push((entry, near_jump(entry, start)));
        originals.push(original);
    }
    write_code(link, stubs, &code)?;
    write_entries(link, jumps).map(|()| originals)
}

/// Code for `address`: the instructions that a jump at `entry` displaces, and a jump back to the rest.
fn way_back(address: u64, entry: u64, original: &[u8]) -> Result<Vec<u8>> {
    let displaced: Vec<_> = decode(original, entry).take_while(|found| found.ip() < entry + JUMP_BYTES).collect();
    let block = InstructionBlock::new(&displaced, address);
    let mut code =
        BlockEncoder::encode(64, block, BlockEncoderOptions::NONE).map_err(std::io::Error::other)?.code_buffer;
    code.extend(near_jump(address + code.len() as u64, displaced.last().map_or(entry, |last| last.next_ip())));
    Ok(code)
}

/// `push id; call agent`, and the way back.
fn stub(address: u64, id: u64, agent: u64, entry: u64, original: &[u8]) -> Result<Vec<u8>> {
    const PRELUDE_BYTES: usize = 11;
    let to_agent_address = (STUB_BYTES - 8 - PRELUDE_BYTES) as u32;
    let mut code = [&[0x68][..], &(id as u32).to_le_bytes(), &[0xff, 0x15], &to_agent_address.to_le_bytes()].concat();
    code.extend(way_back(address + PRELUDE_BYTES as u64, entry, original)?);
    code.resize(STUB_BYTES - 8, 0xcc);
    code.extend(agent.to_le_bytes());
    Ok(code)
}

/// Maps memory that a 32-bit jump reaches, below the module, where neither the heap nor the stack grows.
fn map_near(link: &Link, space: &AddressSpace, module_start: u64, size: u64) -> Result<u64> {
    const REACH: u64 = 1 << 30;
    /// Earlier stubs are not in `space`, so a few places in each gap are tried.
    const TRIES: u64 = 16;
    let below = space.mappings.iter().map(|mapping| mapping.addresses.start).filter(|&start| start <= module_start);
    let places = below.rev().flat_map(|start| (1..=TRIES).filter_map(move |step| start.checked_sub(step * size)));
    let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE) as u64;
    let mut outcome = Err(Error::Remote { action: "place a hook", cause: nix::Error::ENOMEM });
    for place in places.filter(|&place| module_start - place < REACH && space.mapping_at(place).is_none()) {
        outcome = link.syscall("place a hook", libc::SYS_mmap, &[place, size, CODE as u64, flags, u64::MAX, 0]);
        if !matches!(outcome, Err(Error::Remote { .. })) {
            break;
        }
    }
    outcome
}
