//! What counts as a finding, and the bugs that one call cannot reach.

use serde_json::json;

use crate::project::{COMPILERS, Project};

#[test]
fn correct_libraries_have_no_finding() {
    let cases = [
        ("capacity_argument", "-f stack_init"),
        ("capacity_of_structs", "--all"),
        ("flags_edited", "-f table_last"),
        ("format_argument", "-f path_for"),
        ("hang_count", "-f pad --timeout 100ms"),
        ("internal_number", "--all"),
        ("number_as_length", "-f copy_value"),
        ("offset_plus_length", "-f same_from"),
        ("schema_abort", "-f schema_load"),
        ("test_callback", "-f run_line"),
        ("test_overstates_length", "-f pull"),
        ("two_strings_one_block", "-f note_size"),
        ("wrong_length", "-f label"),
    ];
    for (name, options) in cases {
        for compiler in COMPILERS {
            let ran =
                Project::with_folder(&format!("sound/{name}"), compiler, "").search(&format!("{options} --runs 10000"));
            assert_eq!(
                (ran.status, &ran.json()["executions"]),
                (0, &json!(10000)),
                "{name} {compiler}\n{}",
                ran.stderr
            );
        }
    }
}

/// Finds the bug with no option, proves it without retake, and finds none once it is fixed.
#[track_caller]
fn finds(name: &str, function: &str, shown: &str) {
    for compiler in COMPILERS {
        let project = Project::with_folder(&format!("beyond/{name}"), compiler, "");
        let ran = project.search("--runs 1000000 --stop-on-finding");
        let finding = ran.findings()[0]["path"].as_str().unwrap().to_owned();
        assert_eq!(ran.findings()[0]["function"], function);
        project.retake(&["show", &finding]).says(shown);
        project.retake(&["minimize", &finding]).exits(0);
        project.retake(&["replay", &finding]).exits(1).says(function);
        project.retake(&["debug", &finding]).says(function);
        project.export(&finding).says(function);
        for standard in ["c99", "c23"] {
            project.shell(&format!("clang-22 -std={standard} -Wall -Wextra -Werror -fsyntax-only exported.c")).exits(0);
        }
        project.shell("rm exported.c").exits(0);

        project.build_sources(compiler, "-DFIXED");
        project.retake(&["replay", &finding]).exits(0);
        project.search("--runs 30000 -o fixed").exits(0);
    }
}

#[test]
fn a_file_that_the_test_has_written_is_edited() {
    finds("file", "palette_brightness", "<descriptor 3> = \"PAL");
}

#[test]
fn a_read_callback_is_edited() {
    finds("callback", "track_distance", "<callback ");
}

#[test]
fn an_option_breaks_a_later_call() {
    finds("option", "table_row_width", "the test goes on");
}

#[test]
fn a_pointer_dangles_until_a_later_call() {
    finds("later_use", "playlist_append", "playlist_");
}

#[test]
fn a_call_is_inserted_after_the_tests_last() {
    finds("sequence", "builder_add", "is called");
}

#[test]
fn a_checksum_is_repaired() {
    finds("text_checksum", "meter_fields", "Because");
}

#[test]
fn an_assumption_is_settled_either_way() {
    let project = Project::new();
    project.write("table.c", "static int cells[4] = {1, 2};\nint cell(int index) { return cells[index]++; }\n");
    project.write("test.c", "int cell(int);\nint main(void) { return cell(1) - 2; }\n");
    project.build_sources("gcc", "");
    let ran = project.search("--runs 5000").exits(0).says("cell assumes that index is from 0 to 3");
    let assumption = &ran.json()["assumptions"][0];
    project.retake(&["replay", assumption["path"].as_str().unwrap()]).exits(1);
    project.search("--runs 5000 --break-contracts -o broken").exits(1);

    project.write("retake.toml", assumption["to_report"].as_str().unwrap());
    let bucket = project.search("--runs 5000 -o reported").exits(1).findings()[0]["bucket"].clone();
    project
        .write("retake.toml", format!("accept = [{bucket}, \"cell\"]\n{}", assumption["to_report"].as_str().unwrap()));
    project.search("--runs 5000 -o reported").exits(0);
    project.write("retake.toml", "function.cell.values.index = { range = [0, 3] }");
    assert_eq!(project.search("--runs 5000 -o kept").exits(0).json()["assumptions"], json!([]));
}

#[test]
fn only_functions_that_callers_can_see_are_inserted() {
    let library = "#include <stdlib.h>\n#include \"list.h\"\nstruct list { char *cells; };\n\
        struct list *list_new(void) { struct list *l = malloc(sizeof *l); l->cells = calloc(4, 1); return l; }\n\
        int list_get(struct list *l, unsigned i) { return i + l->cells[3]; }\n\
        int list_shrink(struct list *l) { free(l->cells); return !(l->cells = calloc(1, 1)); }\n";
    let header = "struct list *list_new(void);\nint list_get(struct list *, unsigned);\n";
    for (declaration, status) in [("/* list_shrink is private */", 0), ("int list_shrink(struct list *);", 1)] {
        let project = Project::new();
        project.write("list.c", library);
        project.write("list.h", format!("{header}{declaration}\n"));
        project.write("test.c", "#include \"list.h\"\nint main(void) { struct list *l = list_new(); return list_get(l, 2) + list_get(l, 3); }");
        project.build_sources("gcc", "");
        project.search("--runs 20000").exits(status);
    }
}

/// A library whose header declares `box_other`, which the test does not call.
fn with_untested(definition: &str) -> Project {
    let project = Project::new();
    let signature = definition.split('{').next().unwrap();
    project.write("box.h", format!("struct box *box_new(void);\nvoid box_put(struct box *, int);\n{signature};\n"));
    let library = "#include <stdlib.h>\n#include <string.h>\n#include \"box.h\"\nstruct box { int used; char *cells; };\n\
        struct box *box_new(void) { struct box *b = calloc(1, sizeof *b); b->cells = calloc(8, 1); return b; }\n\
        void box_put(struct box *b, int value) { b->used = value > 0; }\n";
    project.write("box.c", format!("{library}{definition}\n"));
    project.write(
        "test.c",
        "#include \"box.h\"\nint main(void) { struct box *b = box_new(); box_put(b, 3); box_put(b, 4); }",
    );
    project.build_sources("gcc", "");
    project
}

#[test]
fn the_argument_of_an_untested_function_is_blamed_and_can_be_settled_either_way() {
    for definition in [
        "int box_other(struct box *b, const char *key) { if (*key < 'a') key += 2; return strlen(key) + b->used; }",
        "int box_other(struct box *b, const char *key) { return strchr(key, ':')[1] + b->used; }",
        "int box_other(struct box *b, int key) { return b->cells[key]; }",
    ] {
        let project = with_untested(definition);
        let assumptions = project.search("--runs 20000").exits(0).json()["assumptions"].clone();
        let [assumption] = &assumptions.as_array().unwrap()[..] else { panic!("{definition}\n{assumptions:#}") };
        assert!(assumption["says"].as_str().unwrap().starts_with("box_other assumes that key is"), "{assumption:#}");

        project.write("retake.toml", assumption["to_keep"].as_str().unwrap());
        assert_eq!(project.search("--runs 20000 -o kept").exits(0).json()["assumptions"], json!([]), "{definition}");
        project.write("retake.toml", assumption["to_report"].as_str().unwrap());
        project.search("--runs 20000 -o reported").exits(1).says("retake.toml allows any key for box_other");
    }
}

#[test]
fn an_untested_function_that_needs_another_call_first_assumes_an_order() {
    let project =
        with_untested("int box_other(struct box *b, const char *key) { return (b->used ? b->cells : 0)[0] + *key; }");
    project.search("--runs 20000").exits(0).says("the library assumes an order of calls");
}

#[test]
fn allowing_any_value_hides_no_finding_in_an_untested_function() {
    let project = with_untested("void box_other(struct box *b, const char *key) { strcpy(b->cells, key); }");
    project.write("retake.toml", "function.box_other.values.key = { any = true }");
    project.search("--runs 20000").exits(1).says("heap-buffer-overflow (write) in box_other");
}
