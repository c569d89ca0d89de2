//! `retake export`

use crate::project::{COMPILERS, Project, source, sources_in};

#[test]
fn an_exported_test_crashes_the_old_code_and_passes_on_the_fixed() {
    for compiler in COMPILERS {
        let project = Project::new();
        let library = source("export/shapes");
        project.cc(compiler, &["-O1", &library, &source("export/test_shapes"), "-o", "program"]);
        let exported = project.retake(&["export", &project.find("")]).exits(0).says("`log` points to a handle");
        project.write("test.c", exported.stdout);
        let run = |flags| {
            project
                .shell(&format!("{compiler} -Wall -Werror -fsanitize=address {flags} test.c {library} -o test; ./test"))
        };
        run("").exits(1).says("heap-buffer-overflow").says("in target");
        run("-DFIXED").exits(0);
    }
}

#[test]
fn every_kind_of_type_is_rebuilt() {
    // A variadic tail has no types to rebuild it by.
    for name in sources_in("types").iter().filter(|name| !name.ends_with("variadic")) {
        let project = Project::with(name, "gcc");
        let finding = project.fuzz("--runs 2000000 --stop-on-finding").findings()[0].clone();
        let test = project.retake(&["export", finding["path"].as_str().unwrap()]).exits(0).stdout;
        project.write("test.c", &test);
        let own = if test.contains("retake_replaced_main") { String::new() } else { source(name) };
        let ran =
            project.shell(&format!("gcc -fsanitize=address test.c {own} -o test; ASAN_OPTIONS=symbolize=0 ./test"));
        assert!(ran.stderr.contains(finding["kind"].as_str().unwrap()), "{name}\n{test}\n{}", ran.stderr);
    }
}
