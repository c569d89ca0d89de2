//! The commands that show registers, memory and instructions.

use anyhow::{Context, bail, ensure};
use iced_x86::Instruction;
use retake_log::{ScalarKind, ScalarType};
use retake_process::remote::Registers;

use super::looking::split_format;
use super::moving::number_or;
use super::stopping::locate;
use super::{Outcome, Repl, say};
use crate::expression::{Scope, Style};
use crate::machine_code::{function_around, instruction_at, symbolic, text};

const MOST_UNITS: u64 = 1 << 16;

pub fn registers(repl: &mut Repl, wanted: &str) -> Outcome {
    repl.in_scope(|scope| {
        let values = scope
            .level
            .as_ref()
            .filter(|_| repl.level > 0)
            .map_or(scope.tracee.registers.for_unwinding(), |level| level.frame.registers);
        let all = Registers::NAMES.into_iter().zip(values).chain([("eflags", Some(scope.tracee.registers.eflags))]);
        let shown: Vec<_> = all
            .filter(|(name, _)| {
                wanted.is_empty() || wanted.split_whitespace().any(|word| word.trim_start_matches('$') == *name)
            })
            .collect();
        ensure!(!shown.is_empty(), "there is no register `{wanted}`");
        for (name, value) in shown {
            let meaning = |value: u64| {
                symbolic(scope.space, value).map_or((value as i64).to_string(), |name| format!("<{name}>"))
            };
            say(format!(
                "{name:7}{}",
                value.map_or("<not saved>".into(), |value| format!("{value:<#20x}{}", meaning(value)))
            ));
        }
        Ok(())
    })
}

fn show_instruction(scope: &Scope, instruction: &Instruction) {
    let is_next = scope.level.as_ref().map_or(scope.tracee.registers.rip, |level| level.frame.program_counter())
        == instruction.ip();
    let name = symbolic(scope.space, instruction.ip()).map(|name| format!(" <{name}>")).unwrap_or_default();
    say(format!(
        "{} {:#x}{name}:  {}",
        if is_next { "=>" } else { "  " },
        instruction.ip(),
        text(scope.tracee, scope.space, instruction)
    ));
}

pub fn examine(repl: &mut Repl, text: &str) -> Outcome {
    let (format, text) = split_format(text);
    let (count, letters) =
        format.split_at(format.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(format.len()));
    let count = number_or(count, 1)?;
    let mut letter = 'x';
    let mut size = None;
    ensure!(count <= MOST_UNITS, "it shows at most {MOST_UNITS} at once");
    for given in letters.chars() {
        match "bhwg".find(given) {
            Some(power) => size = Some(1 << power),
            None if Style::LETTERS.contains(given) || "si".contains(given) => letter = given,
            None => bail!("`{given}` is no format or size; see `help x`"),
        }
    }
    let bytes: usize = size.unwrap_or(if letter == 'c' { 1 } else { 4 });
    repl.in_scope(|scope| {
        let mut address = scope.number(&scope.evaluate_text(text)?)? as u64;
        let mut left = count as usize;
        while left > 0 {
            let missing = || format!("there is no memory at {address:#x}");
            let (units, length) = match letter {
                'i' => instruction_at(scope.tracee, address)
                    .inspect(|found| show_instruction(scope, found))
                    .map(|found| (1, found.len()))
                    .with_context(missing)?,
                's' => {
                    say(format!("{address:#x}:  {}", scope.string(address, 200)));
                    (
                        1,
                        scope
                            .tracee
                            .memory()
                            .read(address, 200)
                            .iter()
                            .position(|&byte| byte == 0)
                            .map_or(200, |end| end + 1),
                    )
                }
                _ => {
                    let row = scope.tracee.memory().read(address, (left * bytes).min(16));
                    let ty = ScalarType { kind: ScalarKind::Unsigned, bytes, bits: 8 * bytes as u32 };
                    ensure!(row.len() >= bytes, missing());
                    let show = |unit: &[u8]| match letter {
                        'x' => format!("{:#0width$x}", ty.decode(unit), width = 2 + 2 * bytes),
                        _ => Style { letter: Some(letter), is_brief: false }.integer(&ty, ty.decode(unit)),
                    };
                    say(format!("{address:#x}:  {}", row.chunks_exact(bytes).map(show).collect::<Vec<_>>().join(" ")));
                    (row.len() / bytes, row.len() / bytes * bytes)
                }
            };
            address = address.wrapping_add(length as u64);
            left -= units;
        }
        Ok(())
    })
}

pub fn disassemble(repl: &mut Repl, place: &str) -> Outcome {
    const AROUND: usize = 10;
    repl.in_scope(|scope| {
        let address = locate(scope, place)?[0];
        let following = || {
            std::iter::successors(instruction_at(scope.tracee, address), |last| {
                instruction_at(scope.tracee, last.next_ip())
            })
            .take(AROUND)
            .collect()
        };
        let code = function_around(scope.tracee, scope.space, address).unwrap_or_else(following);
        ensure!(!code.is_empty(), "there is no code at {address:#x}");
        let middle = code.iter().position(|found| found.ip() == address).filter(|_| place.is_empty());
        let shown =
            middle.map_or(0..code.len(), |middle| middle.saturating_sub(AROUND)..(middle + AROUND).min(code.len()));
        code[shown].iter().for_each(|found| show_instruction(scope, found));
        Ok(())
    })
}
