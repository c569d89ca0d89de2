//! Whatever a log holds comes back from its file, and no damage to that makes reading panic.

use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use retake_log::*;

fn edit() -> impl Strategy<Value = Edit> {
    let bytes = || any::<Vec<u8>>().prop_map(Bytes);
    let change = prop_oneof![
        any::<i64>().prop_map(|number| Change::Set(number.into())),
        (bytes(), any::<u32>()).prop_map(|(data, zeros)| Change::Replace { data: Elements::Bytes(data), zeros }),
        any::<[u32; 3]>().prop_map(|[from, to, zeros]| Change::Resize { from, to, zeros }),
        Just(Change::Point(None)),
    ];
    let how = prop_oneof![Just(How::Before), any::<u32>().prop_map(How::Change)];
    prop_oneof![
        change.prop_map(|change| Edit::Value(ValueEdit::new(ValuePath::parameter("p").index(1), change))),
        (any::<u32>(), bytes())
            .prop_map(|(number, data)| Edit::Stream(StreamEdit { stream: Stream::Descriptor(number), data })),
        (how, bytes()).prop_map(|(how, data)| {
            Edit::Call(CallEdit { call: "add".into(), how, arguments: vec![Argument::Block { data, zeros: 1 }] })
        }),
    ]
}

fn log() -> impl Strategy<Value = Log> {
    (any::<Vec<u8>>(), prop::collection::vec(edit(), 0..4)).prop_map(|(word, edits)| Log {
        start: Start { command: vec![Bytes(word)], ..Start::default() },
        timeout_ms: 1000,
        edits,
        ..Log::default()
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_log_reads_back_the_same(log in log()) {
        prop_assert_eq!(Log::parse(&log.to_json(), Path::new("log.json")).unwrap(), log);
    }

    #[test]
    fn a_log_that_is_cut_short_is_refused(log in log(), end: prop::sample::Index) {
        let json = log.to_json();
        prop_assert!(Log::parse(&json[..end.index(json.len() - 2)], Path::new("log.json")).is_err());
    }
}
