//! The packets that gdbstub does not know.

use std::rc::Rc;

use super::conditions::guard_of;
use super::target::Server;

const FAILED: &[u8] = b"E01";

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// Binary data as it travels.
fn escaped(bytes: &[u8]) -> Vec<u8> {
    bytes.iter().flat_map(|&byte| if b"#$}*".contains(&byte) { vec![b'}', byte ^ 0x20] } else { vec![byte] }).collect()
}

impl Server<'_> {
    /// `None` for a packet that is gdbstub's.
    pub fn answer(&mut self, packet: &str) -> Option<Vec<u8>> {
        let reply = if let Some(rest) = packet.strip_prefix("qGetTLSAddr:") {
            self.thread_local_address(rest).map(|address| format!("{address:x}").into())
        } else if let Some(rest) = packet.strip_prefix("qXfer:siginfo:read::") {
            self.signal_info(rest)
        } else if let Some(rest) = packet.strip_prefix("Z0,").or_else(|| packet.strip_prefix("Z1,")) {
            self.hardware_breakpoints.extend(rest.split(',').next().and_then(hex).filter(|_| packet.starts_with("Z1")));
            self.set_breakpoint(rest).map(|()| b"OK".into())
        } else {
            return None;
        };
        Some(reply.unwrap_or_else(|| FAILED.into()))
    }

    /// For `THREAD,OFFSET,LINK_MAP`.
    fn thread_local_address(&self, text: &str) -> Option<u64> {
        const DYNAMIC_SECTION_IN_LINK_MAP: u64 = 16;
        let [thread, offset, map] = text.split(',').collect::<Vec<_>>()[..] else { return None };
        let (tracee, space) = (self.session.timeline.tracee(), self.session.timeline.space());
        let registers = tracee.context_of(hex(thread.rsplit('.').next()?)? as u32).ok()?.registers;
        let dynamic = tracee.memory().word(hex(map)? + DYNAMIC_SECTION_IN_LINK_MAP);
        let loaded = dynamic.and_then(|dynamic| space.module_at(dynamic)).unwrap_or(&space.modules[0]);
        space.thread_data(tracee.memory(), registers.fs_base, loaded)?.checked_add(hex(offset)?)
    }

    /// For `OFFSET,LENGTH`.
    fn signal_info(&self, text: &str) -> Option<Vec<u8>> {
        let (offset, length) = text.split_once(',')?;
        let bytes = self.session.timeline.signal().unwrap_or_default().0.map(u64::to_le_bytes).concat();
        let rest = bytes.get(hex(offset)? as usize..).unwrap_or_default();
        let part = &rest[..rest.len().min(hex(length)? as usize)];
        Some([if part.len() == rest.len() { b"l" } else { b"m" }, &escaped(part)[..]].concat())
    }

    /// For `ADDRESS,KIND`, and perhaps `;` and conditions.
    fn set_breakpoint(&mut self, text: &str) -> Option<()> {
        let address = hex(text.split(',').next()?)?;
        Rc::make_mut(&mut self.traps.breakpoints).insert(address);
        let guards = Rc::make_mut(&mut self.traps.guards);
        _ = match text.split_once(';').and_then(|(_, conditions)| guard_of(conditions, address)) {
            Some(guard) => guards.insert(address, guard),
            None => guards.remove(&address),
        };
        Some(())
    }
}
