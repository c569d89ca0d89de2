//! Ctrl-C and its kin: the first asks for an orderly end, the second ends at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

#[derive(Clone, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    pub fn watch() -> std::io::Result<Self> {
        let interrupt = Self::default();
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, interrupt.0.clone())?;
            signal_hook::flag::register(signal, interrupt.0.clone())?;
        }
        Ok(interrupt)
    }

    /// For when Ctrl-C belongs to a debugger that shares the terminal.
    pub fn ignore() -> std::io::Result<Self> {
        signal_hook::flag::register(SIGINT, Arc::default())?;
        Ok(Self::default())
    }

    /// A flag that each Ctrl-C sets, for a REPL that clears it again.
    pub fn note() -> std::io::Result<Arc<AtomicBool>> {
        let flag = Arc::<AtomicBool>::default();
        signal_hook::flag::register(SIGINT, flag.clone()).map(|_| flag)
    }

    pub fn make_next_final(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn has_come(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}
