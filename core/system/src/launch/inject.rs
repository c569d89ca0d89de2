//! Loads the agent into a static program, which has no loader to preload it.

use nix::sys::ptrace;
use nix::unistd::Pid;
use retake_agent::protocol::PAGE;
use retake_program::{Bias, FileAddr, Module};

use crate::remote::Traced;
use crate::{Error, Result};

/// The process has stopped under `ptrace` at its first instruction. It is let go.
pub fn load_agent(pid: Pid, agent: &Module, agent_path: &str) -> Result<()> {
    let mut tracee = Traced::after_exec(pid)?;
    let entry = tracee.registers.rip;
    let text = tracee.registers.rsp - PAGE;
    let original = tracee.memory().read(entry, 2);
    tracee.write(entry, &[0x0f, 0x05])?;
    tracee.write(text, format!("{agent_path}\0").as_bytes())?;
    let mut call = |number, arguments: &[u64]| match tracee.inject(number, arguments)? {
        error @ -4095..0 => Err(Error::Remote { action: "load the agent", cause: nix::Error::from_raw(-error as i32) }),
        result => Ok(result as u64),
    };
    let writable = (libc::PROT_READ | libc::PROT_WRITE) as u64;
    let private = libc::MAP_PRIVATE as u64;
    let size = agent.segments.iter().map(|segment| segment.addresses.end.0).max().unwrap_or(0);
    let file = call(libc::SYS_open, &[text])?;
    let base = call(libc::SYS_mmap, &[0, size, writable, private | libc::MAP_ANONYMOUS as u64, u64::MAX])?;
    let bias = Bias::between(FileAddr(0), base);
    // Code comes from the file, so that its mapping has the agent's name. The rest is copied.
    for segment in agent.segments.iter().filter(|segment| segment.executable) {
        let start = FileAddr(segment.addresses.start.0 / PAGE * PAGE);
        let code = (libc::PROT_READ | libc::PROT_EXEC) as u64;
        call(
            libc::SYS_mmap,
            &[
                bias.placed(start),
                segment.addresses.end - start,
                code,
                private | libc::MAP_FIXED as u64,
                file,
                segment.file_offset / PAGE * PAGE,
            ],
        )?;
    }
    call(libc::SYS_close, &[file])?;
    for segment in agent.segments.iter().filter(|segment| !segment.executable) {
        tracee
            .write(bias.placed(segment.addresses.start), agent.bytes_at(segment.addresses.start).unwrap_or_default())?;
    }
    let symbol = |name| agent.symbol(name).map(|symbol| bias.placed(symbol.address)).ok_or(Error::NoAgent);
    for relocation in agent.relocations() {
        let value = if relocation.symbol.is_some() {
            symbol("retake_nothing")?
        } else {
            base.wrapping_add_signed(relocation.addend)
        };
        tracee.write(bias.placed(relocation.address), &value.to_le_bytes())?;
    }
    tracee.write(entry, &original)?;
    (tracee.registers.r12, tracee.registers.rip) = (entry, symbol("retake_start_static")?);
    ptrace::setregs(pid, *tracee.registers)?;
    Ok(ptrace::detach(pid, None)?)
}
