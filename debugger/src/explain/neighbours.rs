//! Runs the crash again with its input changed a little, and finds the values that tell crashing runs from passing ones.

use retake_log::{Number, ScalarType};
use retake_process::Result;
use retake_trace::step::{End, Halt, Tracee, Traps};

use super::Step;
use super::bytes::Arrival;
use crate::Session;
use crate::machine_code::{Holder, instruction_at, result_holder};

/// So many bytes or numbers of the input are changed, one at a time.
const MOST_INPUTS: usize = 4;
/// For all runs together: a few tenths of a second.
const MOST_INSTRUCTIONS: u64 = 400_000_000;
/// A fork of a program with ASan takes as long as this many instructions.
const COST_OF_A_RUN: u64 = 4_000_000;
/// Each stop at a breakpoint costs tens of microseconds, so a later turn of an instruction is not watched.
const MOST_TURNS: u32 = 32;

/// A variable, as one turn of one instruction leaves it.
pub struct Probe {
    pub step: Step,
    pub position: u64,
    pub address: u64,
    pub name: String,
    pub ty: ScalarType,
}

/// A bound on a variable that all crashing runs keep, and no passing one.
pub struct Condition {
    /// Where the variable gets that value.
    pub step: Step,
    /// As in C: `len > 64`.
    pub test: String,
    /// How many runs have got there, and crashed.
    pub crashing: usize,
    /// How many have got there, and not crashed.
    pub passing: usize,
}

struct Run {
    has_crashed: bool,
    /// For each probe.
    values: Vec<Option<Number>>,
}

/// The runs that start at one position.
struct Trials<'a> {
    session: &'a mut Session,
    probes: &'a [Probe],
    /// For each probe, which turn of its instruction counts. `None` if it is not watched.
    turns: Vec<Option<u32>>,
    budget: &'a mut u64,
    runs: &'a mut Vec<Run>,
}

fn number_in(tracee: &Tracee, holder: Holder) -> u64 {
    match holder {
        Holder::Register(number) => tracee.registers.general()[number],
        Holder::Memory { address, .. } => tracee.memory().value::<u8>(address).unwrap_or(0).into(),
    }
}

impl Trials<'_> {
    /// Counts the turns in an unchanged run.
    fn count_turns(&mut self) -> Result<()> {
        let start = self.session.timeline.position();
        for probe in self.probes {
            let mut turn = 0;
            let mut neighbour = self.session.timeline.neighbour()?;
            let traps = Traps::at([probe.address]);
            while turn < MOST_TURNS
                && neighbour.tracee.position < probe.position
                && neighbour.run(probe.position + 1, &traps)? == Halt::Breakpoint
            {
                turn += 1;
            }
            self.turns.push((neighbour.tracee.position == probe.position && probe.position > start).then_some(turn));
        }
        Ok(())
    }

    /// Whether it crashes with this number in the holder. `None` once the budget is spent.
    fn crashes_with(&mut self, holder: Holder, number: u64) -> Result<Option<bool>> {
        /// Enough for a sanitizer to get from its check to its report.
        const SLACK: u64 = 2_000_000;
        let timeline = &mut self.session.timeline;
        let (start, end) = (timeline.position(), timeline.end().clone());
        let distance = timeline.length() - start;
        if *self.budget < distance + COST_OF_A_RUN || !(timeline.go_on)() {
            return Ok(None);
        }
        let mut neighbour = timeline.neighbour()?;
        match holder {
            Holder::Register(register) => *neighbour.tracee.registers.general_mut()[register] = number,
            Holder::Memory { address, .. } => neighbour.tracee.write(address, &[number as u8])?,
        }
        let (mut left, mut values) = (self.turns.clone(), vec![None; self.probes.len()]);
        let halt = loop {
            let watched = self.probes.iter().zip(&left).filter(|(_, left)| left.is_some());
            let traps = Traps::at(watched.map(|(probe, _)| probe.address));
            let halt = neighbour.run(start + 2 * distance + SLACK, &traps)?;
            if halt != Halt::Breakpoint {
                break halt;
            }
            let address = neighbour.tracee.registers.rip;
            let Some(index) = self.probes.iter().position(|probe| probe.address == address) else { continue };
            left[index] = left[index].map(|turns| turns - 1).filter(|&turns| turns > 0);
            if let (None, Some(instruction)) = (left[index], instruction_at(&neighbour.tracee, address)) {
                let result = result_holder(&instruction, neighbour.tracee.registers);
                neighbour.run(neighbour.tracee.position + 1, &Traps::default())?;
                values[index] = result.decode(&neighbour.tracee, &self.probes[index].ty);
            }
        };
        *self.budget = self.budget.saturating_sub(neighbour.tracee.position - start + COST_OF_A_RUN);
        let has_crashed = match (&halt, &end) {
            (Halt::End(End::Signal { signal, .. }), End::Signal { signal: wanted, .. }) if signal == wanted => true,
            (Halt::End(End::Sanitizer), End::Sanitizer) => true,
            // Another kind of crash, or a run that cannot be followed, says nothing either way.
            (Halt::End(End::Signal { .. } | End::Sanitizer | End::Cut(_)), _) => return Ok(Some(true)),
            _ => false,
        };
        self.runs.push(Run { has_crashed, values });
        Ok(Some(has_crashed))
    }

    /// Looks for a passing number on each side of the crashing one, and narrows the gap between them.
    fn vary(&mut self, holder: Holder) -> Result<()> {
        let own = number_in(self.session.timeline.tracee(), holder);
        let largest = if matches!(holder, Holder::Register(_)) { own.saturating_mul(2).max(255) } else { 255 };
        let below = [own.saturating_sub(1), own / 2, 1, 0].into_iter().filter(|&number| number < own).collect();
        let above = [own.saturating_add(1), largest].into_iter().filter(|number| (own..=largest).contains(number));
        self.crashes_with(holder, own)?;
        for mut side in [below, above.filter(|&number| number != own).collect::<Vec<_>>()] {
            side.dedup();
            let (mut crashing, mut passing) = (own, None);
            let mut side = side.into_iter();
            while let Some(number) = passing.map_or_else(|| side.next(), |passing| Some(crashing.midpoint(passing))) {
                if number == crashing || Some(number) == passing {
                    break;
                }
                match self.crashes_with(holder, number)? {
                    Some(true) => crashing = number,
                    Some(false) => passing = Some(number),
                    None => return Ok(()),
                }
            }
        }
        Ok(())
    }
}

/// `None` unless one comparison tells all crashing values from all passing ones.
fn separating(name: &str, crashing: &[Number], passing: &[Number]) -> Option<String> {
    let bounds = |values: &[Number]| Some((*values.iter().min()?, *values.iter().max()?));
    let ((least, most), (least_passing, most_passing)) = (bounds(crashing)?, bounds(passing)?);
    match () {
        _ if least == most_passing + 1 => Some(format!("{name} > {most_passing}")),
        _ if least > most_passing => Some(format!("{name} >= {least}")),
        _ if most + 1 == least_passing => Some(format!("{name} < {least_passing}")),
        _ if most < least_passing => Some(format!("{name} <= {most}")),
        _ => (least == most && !passing.contains(&least)).then(|| format!("{name} == {least}")),
    }
}

impl Session {
    /// The best supported first. It leaves the session anywhere.
    pub(super) fn conditions(&mut self, arrivals: &[Arrival], probes: &[Probe]) -> Result<Vec<Condition>> {
        let (mut budget, mut runs) = (MOST_INSTRUCTIONS, Vec::new());
        if probes.is_empty() || self.timeline.has_threads() || *self.timeline.end() == End::Hung {
            return Ok(Vec::new());
        }
        let chosen = &arrivals[..arrivals.len().min(MOST_INPUTS)];
        for together in chosen.chunk_by(|left, right| left.position == right.position) {
            self.timeline.seek(together[0].position)?;
            let mut trials = Trials { session: self, probes, turns: Vec::new(), budget: &mut budget, runs: &mut runs };
            trials.count_turns()?;
            together.iter().try_for_each(|arrival| trials.vary(arrival.holder))?;
        }
        let condition = |(index, probe): (usize, &Probe)| {
            let [crashing, passing] = [true, false].map(|has_crashed| {
                let alike = runs.iter().filter(|run| run.has_crashed == has_crashed);
                alike.filter_map(|run| run.values[index]).collect::<Vec<_>>()
            });
            let test = separating(&probe.name, &crashing, &passing)?;
            Some(Condition { step: probe.step.clone(), test, crashing: crashing.len(), passing: passing.len() })
        };
        let mut conditions: Vec<_> = probes.iter().enumerate().filter_map(condition).collect();
        conditions.sort_by_key(|condition| std::cmp::Reverse(condition.crashing + condition.passing));
        Ok(conditions)
    }
}
