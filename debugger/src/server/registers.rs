//! x86-64 Linux as gdb describes it. With gdbstub's own shorter description, lldb sees no registers.

use std::fmt::Write;
use std::sync::LazyLock;

use gdbstub::arch::Arch;
use retake_process::remote::{FloatRegisters, Registers};

const GENERAL: [&str; 17] = [
    "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "rip",
];
const SEGMENTS: [&str; 6] = ["cs", "ss", "ds", "es", "fs", "gs"];
/// Each with its offset and size in the `fxsave` area.
const X87_CONTROL: [(&str, usize, usize); 8] = [
    ("fctrl", 0, 2),
    ("fstat", 2, 2),
    ("ftag", 4, 1),
    ("fiseg", 12, 4),
    ("fioff", 8, 4),
    ("foseg", 20, 4),
    ("fooff", 16, 4),
    ("fop", 6, 2),
];

enum Source {
    /// By DWARF's number.
    General(usize),
    Flags,
    Fixed(fn(&Registers) -> u64),
    /// In the `xsave` area.
    Float {
        offset: usize,
        size: usize,
    },
    /// gdb wants two bits for each x87 register, where that area has one.
    Tags,
}

const TAGS_OFFSET: usize = 4;
/// Where the upper halves of the AVX registers are.
const AVX_OFFSET: usize = 576;

/// For one of gdb's numbers of a general register.
pub fn dwarf_number(number: usize) -> Option<usize> {
    Registers::NAMES.iter().position(|name| Some(name) == GENERAL.get(number))
}

fn full_tags(state: &[u8]) -> u16 {
    let top = usize::from(state[3] >> 3 & 7);
    let tag = |physical: usize| {
        let value = &state[32 + 16 * ((physical + 8 - top) % 8)..][..10];
        let exponent = u16::from_le_bytes([value[8], value[9]]) & 0x7fff;
        // Empty, zero, valid, special.
        match exponent {
            _ if state[TAGS_OFFSET] >> physical & 1 == 0 => 3,
            0 if value[..8] == [0; 8] => 1,
            1..0x7fff if value[7] & 0x80 != 0 => 0,
            _ => 2,
        }
    };
    (0..8).map(|physical| tag(physical) << (2 * physical)).sum()
}

struct Register {
    feature: &'static str,
    name: String,
    bytes: usize,
    ty: &'static str,
    source: Source,
}

static REGISTERS: LazyLock<Vec<Register>> = LazyLock::new(|| {
    let mut all = Vec::new();
    let mut add =
        |feature, name: &str, bytes, ty, source| all.push(Register { feature, name: name.into(), bytes, ty, source });
    for name in GENERAL {
        let ty = match name {
            "rip" => "code_ptr",
            "rsp" | "rbp" => "data_ptr",
            _ => "int64",
        };
        add(
            "core",
            name,
            8,
            ty,
            Source::General(Registers::NAMES.iter().position(|known| *known == name).expect("the same names")),
        );
    }
    add("core", "eflags", 4, "flags", Source::Flags);
    let segments: [fn(&Registers) -> u64; 6] = [|r| r.cs, |r| r.ss, |r| r.ds, |r| r.es, |r| r.fs, |r| r.gs];
    SEGMENTS.into_iter().zip(segments).for_each(|(name, read)| add("core", name, 4, "int32", Source::Fixed(read)));
    (0..8).for_each(|index| {
        add("core", &format!("st{index}"), 10, "i387_ext", Source::Float { offset: 32 + 16 * index, size: 10 })
    });
    X87_CONTROL.into_iter().for_each(|(name, offset, size)| {
        add("core", name, 4, "int", if offset == TAGS_OFFSET { Source::Tags } else { Source::Float { offset, size } })
    });
    (0..16).for_each(|index| {
        add("sse", &format!("xmm{index}"), 16, "vec128", Source::Float { offset: 160 + 16 * index, size: 16 })
    });
    add("sse", "mxcsr", 4, "int", Source::Float { offset: 24, size: 4 });
    add("linux", "orig_rax", 8, "int", Source::Fixed(|r| r.orig_rax));
    add("segments", "fs_base", 8, "int", Source::Fixed(|r| r.fs_base));
    add("segments", "gs_base", 8, "int", Source::Fixed(|r| r.gs_base));
    for index in (0..16).filter(|_| std::arch::is_x86_feature_detected!("avx")) {
        add("avx", &format!("ymm{index}h"), 16, "uint128", Source::Float { offset: AVX_OFFSET + 16 * index, size: 16 });
    }
    all
});

static DESCRIPTION: LazyLock<String> = LazyLock::new(|| {
    const FLAGS: [(&str, u8); 8] =
        [("CF", 0), ("PF", 2), ("AF", 4), ("ZF", 6), ("SF", 7), ("IF", 9), ("DF", 10), ("OF", 11)];
    const VECTORS: [(&str, &str, u8); 6] = [
        ("v4_float", "ieee_single", 4),
        ("v2_double", "ieee_double", 2),
        ("v16_int8", "int8", 16),
        ("v8_int16", "int16", 8),
        ("v4_int32", "int32", 4),
        ("v2_int64", "int64", 2),
    ];
    let mut xml = String::from(
        r#"<?xml version="1.0"?><target version="1.0"><architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>"#,
    );
    for registers in REGISTERS.chunk_by(|left, right| left.feature == right.feature) {
        _ = write!(xml, r#"<feature name="org.gnu.gdb.i386.{}">"#, registers[0].feature);
        if registers[0].feature == "core" {
            let fields = FLAGS.map(|(name, bit)| format!(r#"<field name="{name}" start="{bit}" end="{bit}"/>"#));
            _ = write!(xml, r#"<flags id="flags" size="4">{}</flags>"#, fields.concat());
        } else if registers[0].feature == "sse" {
            let vectors =
                VECTORS.map(|(name, ty, count)| format!(r#"<vector id="{name}" type="{ty}" count="{count}"/>"#));
            let fields = VECTORS.map(|(name, ..)| format!(r#"<field name="{name}" type="{name}"/>"#));
            _ = write!(
                xml,
                r#"{}<union id="vec128">{}<field name="uint128" type="uint128"/></union>"#,
                vectors.concat(),
                fields.concat()
            );
        }
        for Register { name, bytes, ty, .. } in registers {
            _ = write!(xml, r#"<reg name="{name}" bitsize="{}" type="{ty}"/>"#, 8 * bytes);
        }
        xml += "</feature>";
    }
    xml + "</target>"
});

/// All registers, as they travel.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Packed(Vec<u8>);

impl Packed {
    pub fn new(registers: Registers, float: &[u8]) -> Self {
        let pack = |register: &Register| {
            let mut bytes = match register.source {
                Source::General(number) => registers.general()[number].to_le_bytes().to_vec(),
                Source::Flags => registers.eflags.to_le_bytes().to_vec(),
                Source::Fixed(read) => read(&registers).to_le_bytes().to_vec(),
                Source::Float { offset, size } => float.get(offset..offset + size).unwrap_or_default().to_vec(),
                Source::Tags => full_tags(float).to_le_bytes().to_vec(),
            };
            bytes.resize(register.bytes, 0);
            bytes
        };
        Self(REGISTERS.iter().flat_map(pack).collect())
    }

    pub fn unpack(&self, registers: &mut Registers, float: &mut FloatRegisters) {
        let mut rest = &self.0[..];
        for register in REGISTERS.iter() {
            let Some(bytes) = rest.split_off(..register.bytes) else { return };
            let word = bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
            match register.source {
                Source::General(number) => *registers.general_mut()[number] = word,
                Source::Flags => registers.eflags = word,
                Source::Fixed(_) | Source::Float { offset: AVX_OFFSET.., .. } => {}
                Source::Tags => {
                    float[TAGS_OFFSET] =
                        (0..8).map(|physical| u8::from(word >> (2 * physical) & 3 != 3) << physical).sum()
                }
                Source::Float { offset, size } => float[offset..offset + size].copy_from_slice(&bytes[..size]),
            }
        }
    }
}

impl gdbstub::arch::Registers for Packed {
    type ProgramCounter = u64;

    fn pc(&self) -> u64 {
        self.0.as_chunks().0.get(GENERAL.len() - 1).map_or(0, |&bytes| u64::from_le_bytes(bytes))
    }

    fn gdb_serialize(&self, write_byte: impl FnMut(Option<u8>)) {
        self.0.iter().copied().map(Some).for_each(write_byte);
    }

    fn gdb_deserialize(&mut self, bytes: &[u8]) -> Result<(), ()> {
        self.0 = bytes.to_vec();
        Ok(())
    }
}

pub enum Linux64 {}

impl Arch for Linux64 {
    type Usize = u64;
    type Registers = Packed;
    type BreakpointKind = usize;
    type RegId = ();

    fn target_description_xml() -> Option<&'static str> {
        Some(&DESCRIPTION)
    }
}
