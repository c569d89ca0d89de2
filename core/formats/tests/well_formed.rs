//! Mutants that are meant to keep a document well-formed do, by another parser.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use retake_formats::well_formed_mutants;

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 16, ..Config::default() })]

    #[test]
    fn text_stays_text(text in "(\\PC{1,8}[ \n]){2,8}", seed: u64) {
        for mutant in well_formed_mutants(text.as_bytes(), seed).take(8) {
            prop_assert!(str::from_utf8(&mutant).is_ok());
        }
    }

    #[test]
    fn json_stays_json(words: Vec<String>, number: i32, seed: u64) {
        let document = serde_json::json!({"words": words, "inner": {"number": number}}).to_string();
        for mutant in well_formed_mutants(document.as_bytes(), seed).take(8) {
            prop_assert!(serde_json::from_slice::<serde::de::IgnoredAny>(&mutant).is_ok());
        }
    }
}
