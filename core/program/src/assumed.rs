//! The functions of a module that has no debug info, from its unwinding tables.

use std::ops::Range;

use gimli::{BaseAddresses, CieOrFde, EhFrame, LittleEndian, UnwindSection};
use iced_x86::{Mnemonic, Register};

use crate::{FileAddr, Function, Module, TypeId, code};

/// `main`, and where glibc starts it from. The start-up code passes the one to the other.
fn start_up(module: &Module) -> Option<(FileAddr, FileAddr)> {
    let mut main = None;
    for instruction in code::decode(module.bytes_at(module.entry)?, module.entry.0).take(32) {
        match (instruction.mnemonic(), instruction.op0_register().full_register()) {
            (Mnemonic::Lea, Register::RDI) => main = Some(instruction.ip_rel_memory_address()),
            (Mnemonic::Mov, Register::RDI) => main = instruction.try_immediate(1).ok(),
            (Mnemonic::Call, _) => return Some((FileAddr(main?), FileAddr(instruction.near_branch_target()))),
            _ => {}
        }
    }
    None
}

impl Module {
    /// In a static program, the part that is not the C library: the linker puts the user's objects first.
    pub fn own_code(&self) -> Option<Range<FileAddr>> {
        let (main, libc) = start_up(self).filter(|_| !self.is_dynamic)?;
        // Its helper comes just before `__libc_start_main`.
        let helper = self.unwound_ranges().into_iter().map(|range| range.start).filter(|&start| start < libc).max();
        Some(main.min(self.entry)..helper.filter(|&helper| helper > main.max(self.entry)).unwrap_or(libc))
    }

    fn unwound_ranges(&self) -> Vec<Range<FileAddr>> {
        let Some((address, data)) = self.section(".eh_frame") else { return Vec::new() };
        let frames = EhFrame::new(data, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(address.0);
        let mut entries = frames.entries(&bases);
        let described = std::iter::from_fn(|| entries.next().ok()?).filter_map(|entry| match entry {
            CieOrFde::Fde(partial) => partial.parse(EhFrame::cie_from_offset).ok(),
            CieOrFde::Cie(_) => None,
        });
        described.map(|entry| FileAddr(entry.initial_address())..FileAddr(entry.end_address())).collect()
    }

    pub(crate) fn assumed_functions(&self) -> Vec<Function> {
        let text = self.section(".text").map(|(address, bytes)| address..address + bytes.len() as u64);
        let own = self.own_code().or(text).unwrap_or(FileAddr(0).span(u64::MAX));
        let main = start_up(self).map(|(main, _)| main);
        let function = |range: Range<FileAddr>| {
            let named = self.symbol_at(range.start).map(|symbol| symbol.name.clone());
            Function {
                name: if Some(range.start) == main {
                    "main".into()
                } else {
                    named.unwrap_or_else(|| format!("sub_{:x}", range.start))
                },
                ranges: vec![range],
                result: TypeId::VOID,
                parameters: Vec::new(),
                variadic: false,
                prototyped: true,
                is_cxx: false,
                is_private: false,
                has_result_address: false,
                external: true,
                source: None,
                line: None,
                unit: 0,
                entry_offset: gimli::UnitOffset(0),
                may_have_lost_parameters: false,
            }
        };
        self.unwound_ranges()
            .into_iter()
            .filter(|range| own.contains(&range.start) && !range.is_empty())
            .map(function)
            .collect()
    }
}
