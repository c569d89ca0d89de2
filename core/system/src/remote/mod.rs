//! Another process as retake reaches it: its agent, its memory, its code and its stack.

mod adopted;
pub mod areas;
mod cause;
mod core_file;
mod gone;
mod link;
mod memory;
pub mod patch;
mod registers;
mod signals;
mod space;
pub mod stack;
mod traced;
mod waiting;

pub use adopted::Adopted;
pub use cause::{Access, BadAccess, Cause, Stop};
pub use core_file::{CoreError, CoreFile};
pub use gone::gone;
pub use link::{Link, Listener};
pub use memory::{Memory, memory_file};
pub use registers::{FloatRegisters, Registers};
pub use retake_agent::protocol::shadow_of;
pub use signals::{Disposition, SYNCHRONOUS_SIGNALS, SignalInfo, signal_bit};
pub use space::{AGENT_NAME, HOOK_FILE_PREFIX};
pub use space::{AddressSpace, Loaded, Mapping, Modules, read_mappings};
pub use traced::{SYSCALL_BYTES, Traced};
pub use waiting::{Status, Until, resume, wait_for};
