//! retake.toml, dictionaries and hooks.

use crate::project::{COMPILERS, Project};

const CONTRACTS: &str = r#"
[function.target.values]
"request->version" = { freeze = true }
"request->slot" = { range = [0, 7] }
"request->mode" = { one_of = [10, 20] }
"request->body" = { length = "request->quota", prefix = "RQ", size = [2, 64] }
"#;

#[test]
fn stated_contracts_are_kept_and_null_can_be_allowed() {
    for compiler in COMPILERS {
        let project = Project::with("steering/assumptions", compiler);
        project.fuzz("--runs 5000 -o unsteered").exits(0).says("target assumes that request->mode");
        project.write("retake.toml", CONTRACTS.replace('\n', "\r\n"));
        let steered = project.fuzz("--runs 100000").exits(0).says("has the length request->quota");
        assert_eq!(steered.json()["assumptions"], serde_json::json!([]));
        project.write("retake.toml", format!("{CONTRACTS}label = {{ nullable = true }}\n"));
        assert_eq!(project.fuzz("--runs 100000").findings()[0]["broke"], serde_json::json!([]));
    }
}

#[test]
fn a_slip_gets_its_line_and_a_suggestion() {
    let project = Project::with("steering/assumptions", "gcc");
    for (config, line, advice) in [
        ("\nmax_bufer = 4", 2, "did you mean `max_buffer`"),
        ("[function.target.values]\nlabel = { frezee = true }", 2, "did you mean `freeze`"),
        ("[function.target.values]\n\n\"request->slto\" = { freeze = true }", 3, "did you mean `slot`"),
        ("[function.tagret]\nresize_rate = 0.1", 1, "did you mean `target`"),
        ("mutation_rate = 7.0", 1, "from 0 to 1"),
        ("[function.target.values]\n\"request->slot\" = { range = [9, 1] }", 2, "ends before it starts"),
    ] {
        project.write("retake.toml", config);
        project.fuzz("--runs 100").exits(2).says(&format!("retake.toml:{line}:")).says(advice);
    }
}

#[test]
fn the_written_config_holds_the_inferred_contracts_and_is_read_back() {
    let project = Project::with("contracts/length", "gcc");
    project.fuzz("--runs 100 --write-config retake.toml").exits(0);
    assert!(project.read("retake.toml").contains("= { length = "));
    project.fuzz("--runs 20000").exits(0);
    project.fuzz("--runs 100 --write-config retake.toml").exits(2).says("exists");
}

#[test]
fn a_dictionary_supplies_what_no_comparison_shows() {
    let project = Project::with("steering/hashed_word", "clang");
    project.fuzz("--runs 50000").exits(0);
    project.write("words.dict", "# spells\r\nspell@1=\"xyzzy\\x01plugh\"\r\n\"other\"\r\n");
    project.find("--dict words.dict");
    project.write("retake.toml", "dictionary = \"words.dict\"\nenvironment = [\"TMPDIR\"]");
    let finding = project.find("-o second");
    assert!(project.read(&format!("{finding}/log.json")).contains("TMPDIR"));
}

#[test]
fn a_hook_repairs_a_checksum_and_its_logs_stand_alone() {
    for compiler in COMPILERS {
        let project = Project::with("steering/checksum", compiler);
        project.fuzz("--runs 50000").exits(0);
        let skeleton = project.retake(&["hook", "-f", "target", "./program"]).exits(0).stdout;
        let import = "uint64_t (*seal_of)(const struct packet *) IMPORT(seal_of);\nvoid target_hook";
        let hook = skeleton.replace("void target_hook", import);
        project.write("retake.toml", "[function.target]\nhook = \"hook.c\"");
        project.write(
            "hook.c",
            hook.replace("    target(packet);", "    packet->seal = seal_of(packet);\n    target(packet);"),
        );
        let finding = project.find("");
        project.write("hook.c", hook.replace("    target(packet);", "    *(volatile char *)0 = 1;"));
        project.fuzz("--runs 100 -o careless").exits(0).says("it crashed in the hook");
        project.write("hook.c", "this is not C");
        project.retake(&["replay", &finding]).exits(1);
        project.fuzz("--runs 100").exits(2).says("hook").says("error");
    }
}

#[test]
fn sizes_rates_and_closed_types_are_kept() {
    let project = Project::with("steering/sizes", "gcc");
    let crashes = |config: &str| {
        project.write("retake.toml", config);
        project.shell("rm -rf retake-out").exits(0);
        let findings = project.fuzz("--runs 50000").findings();
        let mut places: Vec<_> =
            findings.iter().map(|finding| finding["function"].as_str().unwrap().to_owned()).collect();
        places.sort();
        places
    };
    assert_eq!(crashes(""), ["long_text", "other_level"]);
    assert_eq!(crashes("max_buffer = 16"), ["other_level"]);
    assert_eq!(crashes("[function.target]\nresize_rate = 0.0\nclosed = [\"settings\"]"), [""; 0]);
}

#[test]
fn an_opaque_type_can_be_opened() {
    let project = Project::new();
    project.write("user.c", "struct settings *make(void);\nvoid target(const char *, unsigned long, struct settings *);\nint main(void) { target(\"ab\", 2, make()); }\n");
    project.cc("gcc", &["-O1", "-DLIBRARY", "user.c", &crate::project::source("steering/sizes"), "-o", "program"]);
    project.write("retake.toml", "max_buffer = 16");
    project.fuzz("--runs 20000").exits(0).says("settings is left alone");
    project.write("retake.toml", "max_buffer = 16\nopen = [\"settings\"]");
    project.find("");
}
