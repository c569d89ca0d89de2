//! Copies one path through the program's code. Each way out of it subtracts the instructions that have run.

use iced_x86::{Code, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use super::cache::*;
use super::emit::{Emitter, INT3, NOP, distance};
use super::{Detail, Guard, Tracee};

/// A run overshoots its budget by less than this. It fits a signed byte.
pub const MAX_TRACE: usize = 48;

/// A conditional branch that is taken.
struct SideExit {
    field: u64,
    target: u64,
    count: usize,
    logged: Option<u64>,
}

struct Trace {
    code: Emitter,
    sites: Vec<Site>,
    side_exits: Vec<SideExit>,
    /// Return addresses, each with the `push` that reads it.
    constants: Vec<(u64, u64)>,
    exits: Vec<(u64, Exit)>,
    detail: Option<Detail>,
}

/// Where a trace goes after an instruction.
enum Next {
    At(u64),
    /// To `TARGET`, with rcx borrowed.
    Indirect,
}

/// Whether the result depends on more than registers and memory.
fn is_unpredictable(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(
        instruction.mnemonic(),
        Rdtsc | Rdtscp | Rdrand | Rdseed | Rdpid | Rdpmc | Xbegin | Cpuid | Xgetbv | Lsl | Syscall | Sysenter
    )
}

impl Cache {
    /// Returns the first site, or `None` if not even one instruction can be copied.
    pub fn translate(&mut self, tracee: &Tracee, start: u64) -> Option<usize> {
        let code = Emitter { start: self.free.next_multiple_of(16), bytes: Vec::new() };
        let mut trace = Trace {
            code,
            sites: Vec::new(),
            side_exits: Vec::new(),
            constants: Vec::new(),
            exits: Vec::new(),
            detail: self.detail,
        };
        let bucket = TABLE + 8 * (start & 0xffff);
        trace.check_target(start, self.word(bucket));
        let mut next = Next::At(start);
        let mut logged = None;
        let mut just_pushed = None;
        while let Next::At(address) = next {
            let loops = trace.sites.iter().any(|site| site.original == address && site.can_enter);
            let is_special = self.end_at(address).is_some() || self.vdso.contains(&address);
            if trace.sites.len() == MAX_TRACE || loops || is_special || logged.is_some() {
                break;
            }
            let Some((instruction, bytes)) = self.decode(tracee, address) else { break };
            if !trace.sites.is_empty() && (self.is_fleeting(address) || self.is_fleeting(start)) {
                break;
            }
            let mark = self.marked.get(&address).copied();
            let before = trace.code.bytes.len();
            let Some(after) = trace.copy(&instruction, &bytes, just_pushed, mark, self.guards.get(&address)) else {
                trace.code.bytes.truncate(before);
                break;
            };
            (next, logged, just_pushed) = (after, mark, instruction.is_call_near().then(|| instruction.next_ip()));
        }
        let first = self.sites.len();
        let entry = trace.sites.first()?.copy.start;
        let length = trace.sites.len();
        trace.finish(next, logged);

        self.put(trace.code.start, &trace.code.bytes);
        self.free = trace.code.here();
        let is_kept = !self.is_fleeting(start);
        if is_kept {
            self.set_word(bucket, trace.code.start);
            self.traces.insert(start, entry);
        }
        // Each link that is made now saves a stop later.
        for (_, exit) in &trace.exits {
            if let Exit::To { target, link: Some(field) } = exit
                && let Some(&copy) = self.traces.get(target)
            {
                self.put(*field, &distance(*field, copy));
            }
        }
        self.exits.extend(trace.exits);
        for site in trace.sites {
            if is_kept {
                self.by_original.entry(site.original).or_default().push(self.sites.len());
            }
            let first_byte = trace.code.bytes[(site.copy.start - trace.code.start) as usize];
            self.sites.push(Site { trace_length: length as u8, first_byte, ..site });
            self.settle(self.sites.len() - 1);
        }
        Some(first)
    }
}

impl Trace {
    /// Where an indirect branch arrives: it may be meant for an older trace with the same low bits.
    fn check_target(&mut self, start: u64, older: u64) {
        self.code.load(Register::RCX, TARGET);
        self.code.constant(Register::RDX, start.wrapping_neg());
        // lea rcx, [rcx + rdx]; jrcxz past the jump
        self.code.raw(&[0x48, 0x8d, 0x0c, 0x11, 0xe3, 0x05]);
        self.code.jump(older);
        self.code.load(Register::RCX, SPILL);
        self.code.load(Register::RDX, SECOND_SPILL);
    }

    /// `just_pushed` is the return address if the instruction before was a call.
    fn copy(
        &mut self,
        instruction: &Instruction,
        bytes: &[u8],
        just_pushed: Option<u64>,
        logged: Option<u64>,
        guard: Option<&Guard>,
    ) -> Option<Next> {
        let start = self.code.here();
        let guard_holds = guard.map(|guard| {
            self.code.raw(&[NOP]);
            self.code.jump(start);
            guard.emit(&mut self.code)
        });
        let body = self.code.here();
        if let Some(detail) = self.detail {
            super::footprint::emit(&mut self.code, instruction, self.sites.len() as u8, detail);
        }
        let mut borrowed = None;
        let mut can_enter = true;
        let target = instruction.near_branch_target();
        let count = self.sites.len() + 1;
        let next = match (instruction.flow_control(), instruction.code()) {
            _ if is_unpredictable(instruction) => return None,
            (FlowControl::Next, _) => {
                borrowed = self.plain(instruction, bytes)?;
                Next::At(instruction.next_ip())
            }
            (FlowControl::ConditionalBranch, _) if instruction.op0_kind() == OpKind::NearBranch64 => {
                let field = if instruction.is_jcc_short_or_near() {
                    self.code.relative(&[0x0f, 0x7f + instruction.condition_code() as u8], start)
                } else {
                    // `loop` and `jrcxz` reach only a little way.
                    self.code.raw(&[&bytes[..bytes.len() - 1], &[0x02, 0xeb, 0x05]].concat());
                    self.code.jump(start)
                };
                self.side_exits.push(SideExit { field, target, count, logged });
                Next::At(instruction.next_ip())
            }
            (_, Code::Jmp_rel8_64 | Code::Jmp_rel32_64) => {
                self.code.raw(&[NOP]);
                Next::At(target)
            }
            (_, Code::Call_rel32_64) => {
                self.push(instruction.next_ip());
                Next::At(target)
            }
            // Instrumented code calls an empty function in every block.
            (_, Code::Retnq) if let Some(address) = just_pushed => {
                self.drop_from_stack(8);
                can_enter = false;
                Next::At(address)
            }
            (_, Code::Retnq | Code::Retnq_imm16 | Code::Jmp_rm64 | Code::Call_rm64) => {
                borrowed = Some(Register::RCX);
                self.indirect(instruction)?;
                Next::Indirect
            }
            _ => return None,
        };
        let original = instruction.ip();
        let copy = start..self.code.here();
        self.sites.push(Site {
            original,
            copy,
            index: count as u8 - 1,
            trace_length: 0,
            borrowed,
            can_enter,
            first_byte: 0,
            body,
            guard_holds,
        });
        Some(next)
    }

    /// Returns the register that it borrows, to reach an operand that is relative to the original's address.
    fn plain(&mut self, instruction: &Instruction, bytes: &[u8]) -> Option<Option<Register>> {
        if !instruction.is_ip_rel_memory_operand() {
            // A string instruction can stop halfway, and must then not look as if it had not started.
            self.code.raw(&[if instruction.is_string_instruction() { &[NOP][..] } else { &[] }, bytes].concat());
            return Some(None);
        }
        let mut factory = InstructionInfoFactory::new();
        let used = factory.info(instruction).used_registers();
        let is_free = |register: &Register| used.iter().all(|used| used.register().full_register() != *register);
        let spare = [Register::RSI, Register::RDI, Register::RBX, Register::RCX].into_iter().find(is_free)?;
        self.code.store(SPILL, spare);
        self.through(spare, *instruction)?;
        self.code.load(spare, SPILL);
        Some(Some(spare))
    }

    fn through(&mut self, spare: Register, mut instruction: Instruction) -> Option<()> {
        if instruction.is_ip_rel_memory_operand() {
            self.code.constant(spare, instruction.ip_rel_memory_address());
            instruction.set_memory_base(spare);
            instruction.set_memory_displacement64(0);
            instruction.set_memory_displ_size(0);
        }
        self.code.encode(&instruction)
    }

    fn push(&mut self, address: u64) {
        let field = self.code.relative(&[0xff, 0x35], self.code.start);
        self.constants.push((address, field));
    }

    fn drop_from_stack(&mut self, bytes: u32) {
        // lea rsp, [rsp + bytes]
        self.code.raw(&[&[0x48, 0x8d, 0xa4, 0x24][..], &bytes.to_le_bytes()].concat());
    }

    fn indirect(&mut self, instruction: &Instruction) -> Option<()> {
        self.code.store(SPILL, Register::RCX);
        if instruction.flow_control() == FlowControl::Return {
            // mov rcx, [rsp]
            self.code.raw(&[0x48, 0x8b, 0x0c, 0x24]);
            self.drop_from_stack(instruction.stack_pointer_increment() as u32);
        } else {
            let mut load = *instruction;
            load.set_code(Code::Mov_r64_rm64);
            load.set_has_repne_prefix(false);
            load.set_op1_kind(instruction.op0_kind());
            load.set_op1_register(instruction.op0_register());
            load.set_op0_kind(OpKind::Register);
            load.set_op0_register(Register::RCX);
            self.through(Register::RCX, load)?;
        }
        if instruction.code() == Code::Call_rm64 {
            self.push(instruction.next_ip());
        }
        self.code.store(TARGET, Register::RCX);
        Some(())
    }

    fn finish(&mut self, next: Next, logged: Option<u64>) {
        match next {
            Next::At(target) => self.leave(target, self.sites.len(), logged),
            Next::Indirect => {
                self.count(self.sites.len(), logged, Exit::Indirect);
                // movzx ecx, word [TARGET]
                self.code.relative(&[0x0f, 0xb7, 0x0d], TARGET);
                self.code.store(SECOND_SPILL, Register::RDX);
                self.code.load_address(Register::RDX, TABLE);
                // jmp [rdx + 8 * rcx]
                self.code.raw(&[0xff, 0x24, 0xca]);
            }
        }
        for SideExit { field, target, count, logged } in std::mem::take(&mut self.side_exits) {
            self.code.land(field);
            self.leave(target, count, logged);
        }
        for (address, field) in std::mem::take(&mut self.constants) {
            self.code.land(field);
            self.code.raw(&address.to_le_bytes());
        }
    }

    fn leave(&mut self, target: u64, count: usize, logged: Option<u64>) {
        self.code.store(SPILL, Register::RCX);
        if logged.is_some() {
            self.code.constant(Register::RCX, target);
            self.code.store(TARGET, Register::RCX);
        }
        self.count(count, logged, Exit::To { target, link: None });
        self.code.load(Register::RCX, SPILL);
        let link = Some(self.code.jump(self.code.here() + 5));
        self.trap(Exit::To { target, link });
    }

    fn trap(&mut self, exit: Exit) {
        self.exits.push((self.code.here(), exit));
        self.code.raw(&[INT3]);
    }

    fn count(&mut self, count: usize, logged: Option<u64>, exit: Exit) {
        self.code.load(Register::RCX, LEFT);
        // lea rcx, [rcx - count]
        self.code.raw(&[0x48, 0x8d, 0x49, (count as u8).wrapping_neg()]);
        self.code.store(LEFT, Register::RCX);
        if let Some(branch) = logged {
            self.log(branch);
        }
        // movzx ecx, byte [LEFT + 7]; jrcxz past the trap
        self.code.relative(&[0x0f, 0xb6, 0x0d], LEFT + 7);
        self.code.raw(&[0xe3, 0x01]);
        self.trap(exit);
    }

    fn log(&mut self, branch: u64) {
        // mov [rdx + offset], rcx
        let field = |offset: u8| [0x48, 0x89, 0x4a, offset];
        self.code.store(SECOND_SPILL, Register::RDX);
        self.code.load(Register::RDX, LOG_END);
        self.code.raw(&field(8));
        self.code.load(Register::RCX, TARGET);
        self.code.raw(&field(0));
        self.code.constant(Register::RCX, branch);
        self.code.raw(&field(16));
        // lea rdx, [rdx + LOG_ENTRY_BYTES]
        self.code.raw(&[0x48, 0x8d, 0x52, LOG_ENTRY_BYTES as u8]);
        self.code.store(LOG_END, Register::RDX);
        self.code.load(Register::RDX, SECOND_SPILL);
    }
}
