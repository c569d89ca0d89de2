//! `retake export`

use crate::project::{COMPILERS, Project, source, sources_in};

#[test]
fn an_exported_test_crashes_the_old_code_and_passes_on_the_fixed() {
    for compiler in COMPILERS {
        let project = Project::new();
        let library = source("export/shapes");
        project.cc(compiler, &["-O1", &library, &source("export/test_shapes"), "-o", "program"]);
        let exported =
            project.retake(&["export", &project.find("")]).exits(0).says("Proved").says("#include \"shapes.h\"");
        project.write("test.c", exported.stdout);
        let run = |flags| {
            project
                .shell(&format!("{compiler} -Wall -Werror -fsanitize=address {flags} -I$(dirname {library}) test.c {library} -o test; ./test"))
        };
        run("").exits(1).says("heap-buffer-overflow").says("in target");
        run("-DFIXED").exits(0);
    }
}

#[test]
fn every_kind_of_type_is_rebuilt() {
    for name in sources_in("types") {
        let project = Project::with(&name, "gcc");
        let finding = project.fuzz("--runs 2000000 --stop-on-finding").findings()[0].clone();
        project.export(finding["path"].as_str().unwrap()).says(finding["kind"].as_str().unwrap());
    }
}

#[test]
fn an_allocation_that_fails_does_so_in_the_export_too() {
    let project = Project::new();
    project.write("text.h", "char *target(const char *text);\n");
    project.write(
        "text.c",
        "#include <stdlib.h>\n#include <string.h>\n\
         char *target(const char *text) { char *copy = malloc(strlen(text) + 1); copy[0] = text[0]; return copy; }\n",
    );
    project.write("test.c", "#include <stdlib.h>\n#include \"text.h\"\nint main(void) { free(target(\"abc\")); }\n");
    project.build_sources("gcc", "");
    project.export(&project.find("--faults")).says("SEGV").says("in target");
}

#[test]
fn the_export_of_an_input_starts_the_program_with_it() {
    let project = Project::with("input/four_branches", "gcc");
    project.write("seed", "some words\n");
    let finding = project.search("--input seed --runs 3000000 --stop-on-finding").finding();
    project.write("start.c", project.retake(&["export", &finding]).exits(0).stdout);
    project.shell("gcc -Wall -Wextra -Werror start.c -o start; ./start").says("AddressSanitizer");
}

#[test]
fn the_build_command_finds_a_shared_library_that_a_wrapper_has_named() {
    let project = Project::new();
    let (library, test) = (source("export/shapes"), source("export/test_shapes"));
    project
        .shell(&format!(
            "mkdir libs && retake cc -shared -fPIC {library} -o libs/libshapes.so && \
             retake cc {test} -Llibs -lshapes -o program"
        ))
        .exits(0);
    project.shell("LD_LIBRARY_PATH=libs retake fuzz --seed 1 --runs 2000000 --stop-on-finding -- ./program").exits(1);
    project.shell("LD_LIBRARY_PATH=libs retake export retake-out").exits(0).says("Proved").says("-Wl,-rpath,libs");
}

#[test]
fn the_export_of_an_uninitialised_value_names_a_tool_that_shows_it() {
    let library = "#include <stdio.h>\n#include \"hours.h\"\nint minutes_of(const char *text) { int hours, minutes;\n\
        if (sscanf(text, \"%d:%d\", &hours, &minutes) < NEEDED || minutes > 59) return -1;\nreturn hours * 60 + minutes; }\n";
    let project = Project::new();
    project.write("hours.h", "int minutes_of(const char *text);\n");
    project.write("hours.c", library);
    project.write("test.c", "#include \"hours.h\"\nint main(void) { return minutes_of(\"7:30\") != 450; }\n");
    project.build_sources("gcc", "-DNEEDED=1");
    project.search("--runs 20000").exits(1).says("use-of-uninitialized-value");
    project.shell("retake export retake-out/findings/* > exported.c").exits(0).says("run it under valgrind");
    for (needed, status) in [(1, 9), (2, 0)] {
        let build = format!("gcc -g -DNEEDED={needed} exported.c hours.c -o exported");
        project.shell(&format!("{build} && valgrind --error-exitcode=9 ./exported")).exits(status);
    }
}
