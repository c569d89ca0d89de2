//! The few instructions that counting needs. None of them changes a flag or touches the program's stack.

use iced_x86::{Encoder, Instruction, Register};

pub const INT3: u8 = 0xcc;
pub const NOP: u8 = 0x90;

pub struct Emitter {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Emitter {
    pub fn here(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// An instruction that ends with the distance to `target`. Returns the address of that distance.
    pub fn relative(&mut self, opcode: &[u8], target: u64) -> u64 {
        self.raw(opcode);
        let field = self.here();
        self.raw(&distance(field, target));
        field
    }

    /// Points an earlier `relative` at the next instruction.
    pub fn land(&mut self, field: u64) {
        let at = (field - self.start) as usize;
        let bytes = distance(field, self.here());
        self.bytes[at..at + 4].copy_from_slice(&bytes);
    }

    pub fn jump(&mut self, target: u64) -> u64 {
        self.relative(&[0xe9], target)
    }

    /// This and the next three take one of the first eight registers.
    pub fn store(&mut self, slot: u64, register: Register) {
        self.relative(&[0x48, 0x89, 5 | (register.number() as u8) << 3], slot);
    }

    pub fn load(&mut self, register: Register, slot: u64) {
        self.relative(&[0x48, 0x8b, 5 | (register.number() as u8) << 3], slot);
    }

    pub fn load_address(&mut self, register: Register, slot: u64) {
        self.relative(&[0x48, 0x8d, 5 | (register.number() as u8) << 3], slot);
    }

    pub fn constant(&mut self, register: Register, value: u64) {
        self.raw(&[0x48, 0xb8 | register.number() as u8]);
        self.raw(&value.to_le_bytes());
    }

    pub fn encode(&mut self, instruction: &Instruction) -> Option<()> {
        let mut encoder = Encoder::new(64);
        encoder.encode(instruction, self.here()).ok()?;
        self.raw(&encoder.take_buffer());
        Some(())
    }
}

pub fn distance(field: u64, target: u64) -> [u8; 4] {
    (target.wrapping_sub(field + 4) as u32).to_le_bytes()
}
