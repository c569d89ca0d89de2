//! A function in a process.

use retake_program::{DebugInfo, Function};

use crate::remote::{AddressSpace, Loaded};

/// A function in a process.
#[derive(Clone)]
pub struct Target {
    /// The module that has it.
    pub loaded: Loaded,
    pub(crate) index: usize,
}

impl Target {
    /// The function that starts at this address.
    pub fn at(space: &AddressSpace, entry: u64) -> Option<Self> {
        let loaded = space.module_at(entry)?;
        Some(Self {
            index: loaded.module.user_debug_info()?.index_at(loaded.file_address(entry))?,
            loaded: loaded.clone(),
        })
    }

    /// That module's debug info.
    pub fn debug_info(&self) -> &DebugInfo {
        self.loaded.module.user_debug_info().expect("a target is found in debug info")
    }

    /// What that says of it.
    pub fn function(&self) -> &Function {
        &self.debug_info().functions[self.index]
    }

    /// Where it starts in the process.
    pub fn entry(&self) -> u64 {
        self.loaded.placed(self.function().entry().expect("a target has code"))
    }

    /// Its declaration, as C.
    pub fn signature(&self) -> String {
        self.debug_info().types.signature(self.function())
    }
}
