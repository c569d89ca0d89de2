//! Fuzzes retake's own readers: none may panic, hang, or allocate without bound.

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::project::{Project, Ran, source};

/// `$DAMAGE` multiplies the rounds, for a longer search.
fn rounds(usual: usize) -> std::ops::Range<usize> {
    0..usual * std::env::var("DAMAGE").map_or(1, |factor| factor.parse().unwrap())
}

#[track_caller]
fn ends_well(ran: Ran, what: &str) -> Ran {
    assert!(
        (0..=2).contains(&ran.status) && !ran.stderr.contains("panicked"),
        "{what}: {}\n{}",
        ran.status,
        ran.stderr
    );
    ran
}

fn damage(text: &str, random: &mut Random) -> Vec<u8> {
    const ODD: [&str; 16] = [
        "é",
        "\0",
        "\\",
        "\\x",
        "\"",
        "[",
        "]",
        "[*]",
        "->",
        "*",
        "(",
        ".",
        "-1",
        "1e999",
        "99999999999999999999",
        "\n",
    ];
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.random_range(1..4) {
        let start = random.random_range(0..=bytes.len());
        let end = (start + random.random_range(0..4)).min(bytes.len());
        bytes.splice(
            start..end,
            ODD.choose(random).unwrap().repeat(*[0, 1, 1, 1, 2, 3000].choose(random).unwrap()).bytes(),
        );
    }
    bytes
}

#[test]
fn damaged_elf_and_dwarf() {
    let project = Project::new();
    let random = &mut Random::seed_from_u64(1);
    for compiler in ["gcc -gdwarf-5", "clang -gdwarf-4"] {
        project
            .shell(&format!("{compiler} -O1 {} {} -o whole", source("export/shapes"), source("export/test_shapes")))
            .exits(0);
        let (whole, table) = (std::fs::read(project.path("whole")).unwrap(), project.shell("objdump -h whole").stdout);
        let section = |line: &str| {
            let [size, start] =
                [2, 5].map(|column| usize::from_str_radix(line.split_whitespace().nth(column)?, 16).ok());
            Some(start?..start? + size?)
                .filter(|_| [".debug_", ".dyn", ".eh_frame", ".rela"].iter().any(|name| line.contains(name)))
        };
        let parts: Vec<_> =
            table.lines().filter_map(section).chain([0..800, whole.len() - 2500..whole.len()]).collect();
        for round in rounds(150) {
            let mut bytes = whole.clone();
            let part = parts.choose(random).unwrap();
            for _ in 0..random.random_range(1..12) {
                let at = random.random_range(part.start..part.end);
                let any = random.random();
                let end = (at + random.random_range(1..9)).min(part.end);
                bytes[at..if round % 2 == 0 { at + 1 } else { end }]
                    .fill(*[0, 0x7f, 0xff, any, any].choose(random).unwrap());
            }
            project.write("program", bytes);
            for command in ["list", "list --faults", "hook -f target"] {
                let ran = project.shell(&format!("ulimit -v 1000000; timeout 20 retake {command} ./program"));
                ends_well(ran, &format!("{compiler}, round {round}, {command}"));
            }
        }
    }
}

/// Replaces, drops or damages one value somewhere below.
fn damage_json(value: &mut Value, random: &mut Random) {
    let mut below: Vec<_> = match value {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if !below.is_empty() && random.random_ratio(9, 10) {
        return damage_json(below.swap_remove(random.random_range(0..below.len())), random);
    }
    let odd = [json!(null), json!([]), json!(""), json!(0), json!(-1), json!(u32::MAX), json!(u64::MAX), json!(1e300)];
    *value = match value.as_str() {
        Some(text) => String::from_utf8_lossy(&damage(text, random)).into(),
        None => odd.choose(random).unwrap().clone(),
    };
}

#[test]
fn damaged_logs() {
    let project = Project::new();
    let random = &mut Random::seed_from_u64(2);
    project.cc("gcc", &["-O1", &source("export/shapes"), &source("export/test_shapes"), "-o", "program"]);
    let mut log: Value = serde_json::from_str(&project.read(&project.log_with("origin.x", 3))).unwrap();
    log["edits"] = json!([
        {"path": "names[0]", "replace": {"data": "a\\x01", "zeros": 1}},
        {"path": "shapes->corners", "resize": {"from": 2, "to": 3}, "with": [{"path": "shapes->corner_count", "set": 3}]},
        {"path": "shapes->label", "fill": "abc"},
        {"path": "shapes->next->kind", "set": "STAR"},
        {"path": "shapes->next->next", "point": {"into": "shapes", "bytes": 0}},
    ]);
    project.write("log.json", log.to_string());
    project.retake(&["replay", "log.json"]).exits(1);
    for round in rounds(150) {
        let mut damaged = log.clone();
        damage_json(&mut damaged[*["edits", "edits", "edits", "call"].choose(random).unwrap()], random);
        project.write(
            "log.json",
            if round % 8 == 0 { damage(&log["edits"].to_string(), random) } else { damaged.to_string().into() },
        );
        for command in ["show", "replay"] {
            ends_well(project.run("timeout", &["20", "retake", command, "log.json"]), &format!("{command} {damaged}"));
        }
    }
}

#[test]
fn damaged_configs_and_dictionaries() {
    const CONFIG: &str = "max_buffer = 64\ndictionary = 'words'\nclosed = ['other']\n[function.target.values]\n\
        'request->slot' = { range = [0, 7] }\n'request->mode' = { one_of = [10, 20] }\n\
        'request->body' = { length = 'request->quota', prefix = 'RQ\\x01', size = [2, 64] }\nlabel = { prefix = 2 }";
    const WORDS: &str = "# words\nfirst@1=\"a\\x01\\\\\"\n\"second\"\n";
    let project = Project::with("steering/assumptions", "gcc");
    let random = &mut Random::seed_from_u64(3);
    for round in rounds(200) {
        project.write("retake.toml", if round % 4 == 0 { CONFIG.into() } else { damage(CONFIG, random) });
        project.write("words", if round % 4 == 0 { damage(WORDS, random) } else { WORDS.into() });
        let ran = project.shell("timeout 20 retake fuzz -f target --runs 8 -j 1 -- ./program");
        ends_well(ran, &String::from_utf8_lossy(&std::fs::read(project.path("retake.toml")).unwrap()));
    }
}

#[test]
fn damaged_repl_commands() {
    const COMMANDS: [&str; 20] = [
        "print shapes->next->corners[1].y",
        "print *shapes",
        "print (names[0][1] + 2) / origin.x % 0",
        "print &shapes[1] - 1 << 3",
        "x/4gx shapes",
        "x/2s names[0]",
        "break shapes.c:9",
        "watch shapes->kind",
        "delete 1",
        "list 5",
        "frame 1",
        "step 2",
        "reverse-stepi 3",
        "continue",
        "reverse-continue",
        "why second",
        "disassemble",
        "edits 1",
        "help print",
        "backtrace 2",
    ];
    let project = Project::new();
    let random = &mut Random::seed_from_u64(4);
    project.cc("gcc", &["-O0", &source("export/shapes"), &source("export/test_shapes"), "-o", "program"]);
    let line = |round: usize| {
        let command = *COMMANDS.choose(random).unwrap();
        if round.is_multiple_of(4) { command.into() } else { damage(command, random) }
    };
    let lines: Vec<_> = rounds(1500).map(line).chain([b"print 6 * 7".into()]).collect();
    project.write("commands", lines.join(&b'\n'));
    let ran = project.shell(&format!("timeout 300 retake debug {} < commands", project.log_with("origin.x", 3)));
    assert!(ends_well(ran, "the REPL").stdout.trim_end().ends_with("42"));
}
