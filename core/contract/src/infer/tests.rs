//! Inference and verdicts on plain data, with a few lines of Rust in the place of the C function.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use retake_log::{Number, ScalarKind, ScalarType, ValuePath};

use crate::observed::*;
use crate::*;

const INT: ScalarType = ScalarType { kind: ScalarKind::Signed, bytes: 4, bits: 32 };
const BLOCK_ADDRESS: u64 = 0x1000;

/// Given the block `data` and the numbers by their names, it says how many bytes of the block it would read.
type Function = fn(&[u8], &BTreeMap<String, Number>) -> usize;

/// A call of `f(const char *data, int NAME...)`.
struct Simulated {
    data: Vec<u8>,
    numbers: BTreeMap<String, Number>,
    function: Function,
}

impl Oracle for Simulated {
    fn run(&mut self, model: &Model, mutant: &Mutant, more: &[Action]) -> Option<Run> {
        let (mut block, mut numbers) = (self.data.clone(), self.numbers.clone());
        let mut apply = |action: Action| match action {
            Action::Store(place, Store::Set { number, .. }) => _ = numbers.insert(place.path.to_string(), number),
            Action::Store(_, Store::Replace { data, zeros, .. }) => block = [data, &vec![0; zeros]].concat(),
            Action::Store(_, Store::Fill { data, .. }) => block[..data.len()].copy_from_slice(data),
            _ => unreachable!("the call has only bytes and numbers"),
        };
        model.expand(mutant, &mut |action, _| apply(action));
        more.iter().copied().for_each(apply);
        let reach = (self.function)(&block, &numbers);
        let crash = (reach > block.len()).then(|| Crash {
            kind: CrashKind::OverRead,
            place: 1,
            address: BLOCK_ADDRESS + reach as u64 - 1,
            object: BLOCK_ADDRESS..BLOCK_ADDRESS + block.len() as u64,
            owner: if model.made_blocks(mutant).is_empty() { Owner::Caller } else { Owner::Edit(0) },
            is_in_caller: false,
            is_in_format: false,
            is_elsewhere: false,
        });
        Some(Run { edges: [1].into(), crash, ..Run::default() })
    }

    fn journal(&mut self, _: &Model, _: &Mutant, _: u64) -> Vec<SeenCall> {
        Vec::new()
    }
}

impl Simulated {
    fn new(data: &[u8], numbers: &[(&str, Number)], function: Function) -> Self {
        let numbers = numbers.iter().map(|&(name, value)| (name.to_owned(), value)).collect();
        Self { data: data.into(), numbers, function }
    }

    fn graph(&self) -> Graph {
        let place = |name: &str, index: u32| Place {
            path: ValuePath::parameter(name),
            offsets: vec![8 * index],
            form: Form::Stored,
        };
        let numbers = (1..)
            .zip(&self.numbers)
            .map(|(index, (name, &value))| (place(name, index), Node::Number { ty: INT, value, is_size: false }));
        let block = Block {
            address: Some(BLOCK_ADDRESS),
            extent: Extent { bytes: self.data.len(), exact: true, at_start: true, writable: true, in_module: false },
            element_bytes: 1,
            is_const: true,
            is_librarys: false,
            was_passed_before: false,
            elements: Elements::Data(Data {
                ty: ScalarType::BYTE,
                is_text: true,
                is_void: false,
                is_size: false,
                bytes: self.data.clone(),
                is_masked: false,
                first_address: None,
            }),
        };
        let parameters = [(place("data", 0), Node::Block(0))].into_iter().chain(numbers).collect();
        Graph { function: "f".into(), parameters, blocks: vec![block], has_tail: false }
    }

    /// The graph goes through its serialised form, which must hold all that inference needs.
    fn model(&mut self) -> Model {
        let graph = &serde_json::from_value(serde_json::to_value(self.graph()).unwrap()).unwrap();
        let steering = &Steering::default();
        let call = Inference { graph, own_call: None, read_descriptors: &[], steering, break_contracts: false };
        infer(&call, &mut Knowledge::default(), self).unwrap()
    }

    fn verdict(&mut self, change: impl Fn(&Model, &mut Mutant)) -> String {
        let (model, mut mutant) = (&self.model(), Mutant::default());
        change(model, &mut mutant);
        let (config, knowledge) = (&crate::config::Config::default(), &Knowledge::default());
        let subject =
            Subject { function: "f", model, mutant: &mutant, config, untested: &[], usual_calls: &[], knowledge };
        match judge(&subject, self).expect("it crashes") {
            Verdict::Finding(because) => format!("finding: {because}"),
            Verdict::Assumption(rule) => format!("assumption: {}", rule.says),
            Verdict::WrongContract(rule) => format!("wrong contract: {}", rule.says),
            Verdict::Neither => "neither".into(),
        }
    }
}

fn to_terminator(data: &[u8]) -> usize {
    1 + data.iter().position(|&byte| byte == 0).unwrap_or(data.len())
}

#[test]
fn a_length_is_the_number_that_the_reach_follows_whatever_the_names() {
    let mut call = Simulated::new(b"abcdef", &[("length", 6), ("q", 6)], |_, numbers| numbers["q"] as usize);
    insta::assert_snapshot!(call.model().contracts().join("; "), @"data has the length q");
}

#[test]
fn data_is_a_string_if_the_call_reads_to_its_terminator() {
    let mut call = Simulated::new(b"abcdef\0", &[("flags", 6)], |data, _| to_terminator(data));
    insta::assert_snapshot!(call.model().contracts().join("; "), @"data is a NUL-terminated string");
}

#[test]
fn reading_past_a_true_length_is_a_finding() {
    let skips_after_backslash: Function = |data, numbers| {
        let length = numbers["n"] as usize;
        length + usize::from(length > 0 && data.get(length - 1) == Some(&b'\\'))
    };
    let mut call = Simulated::new(b"abcdef", &[("n", 6)], skips_after_backslash);
    let verdict = call.verdict(|model, mutant| mutant.edit(model, 0).bytes = b"a\\".into());
    insta::assert_snapshot!(verdict, @"finding: data is only data, and n is its true length");
}

#[test]
fn an_index_that_is_taken_on_trust_is_an_assumption() {
    let mut call = Simulated::new(b"abcdef", &[("at", 2)], |_, numbers| numbers["at"].unsigned_abs() as usize + 1);
    let verdict = call.verdict(|model, mutant| mutant.edit(model, model.slots.len() - 1).number = 6);
    insta::assert_snapshot!(verdict, @"assumption: f assumes that at is from 0 to 5");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_repaired_mutant_crashes_a_correct_function(bytes: Vec<u8>, other: i32, is_string: bool) {
        let mut call = if is_string {
            Simulated::new(b"abcdef\0", &[("mode", 1)], |data, _| to_terminator(data))
        } else {
            Simulated::new(b"abcdef", &[("mode", 1), ("n", 6)], |_, numbers| numbers["n"] as usize)
        };
        let (model, mut mutant) = (call.model(), Mutant::default());
        mutant.edit(&model, 0).bytes = bytes;
        mutant.edit(&model, 1).number = other.into();
        Repair::new(&model).apply(&model, &mut mutant);
        prop_assert!(call.survives(&model, &mutant));
    }
}
