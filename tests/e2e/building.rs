//! `retake cc` under real build systems, and programs that it did not build.

use crate::project::{COMPILERS, Project, source};

/// A library and its test, as sources in the project's folder.
fn library_project() -> Project {
    let project = Project::new();
    project.write("library.c", format!("#include \"{}\"\n", source("calls/opaque_library")));
    project.write("test.c", format!("#include \"{}\"\n", source("calls/opaque_user")));
    project
}

#[test]
fn make_builds_a_shared_library_at_every_level() {
    for (compiler, level) in
        COMPILERS.into_iter().flat_map(|compiler| ["-O0", "-O1", "-O2"].map(|level| (compiler, level)))
    {
        let project = library_project();
        let rules = "program: test.o libtable.so\n\t$(CC) -s -o $@ test.o -L. -ltable -Wl,-rpath,'$$ORIGIN'\n\
                     libtable.so: library.o\n\t$(CC) -shared -Wl,--no-undefined -o $@ $^\n";
        project.write("Makefile", rules);
        project
            .shell(&format!(
                "RETAKE_CC={compiler} CC='retake cc' CFLAGS='{level} -fPIC -Werror -MMD' make && ./program"
            ))
            .exits(0);
        project.retake(&["list", "program"]).says("int target(struct table *table, int key)");
        project.fuzz("--runs 5000").says("table is left alone: a handle").finding();
    }
}

#[test]
fn cmake_accepts_it() {
    for compiler in COMPILERS {
        let project = library_project();
        let lists = "cmake_minimum_required(VERSION 3.13)\nproject(table C)\nadd_library(table SHARED library.c)\n\
                     add_executable(program test.c)\ntarget_link_libraries(program table)\n";
        project.write("CMakeLists.txt", lists);
        project
            .shell(&format!("export RETAKE_CC={compiler}; CC='retake cc' cmake -DCMAKE_BUILD_TYPE=Release . && make"))
            .exits(0);
        project.find("");
    }
}

#[test]
fn autotools_accept_it_and_libtools_wrapper_script_is_followed() {
    let project = library_project();
    project.write("configure.ac", "AC_INIT([table], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nLT_INIT\nAC_CHECK_SIZEOF([long])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n");
    project.write("Makefile.am", "lib_LTLIBRARIES = libtable.la\nlibtable_la_SOURCES = library.c\nbin_PROGRAMS = program\nprogram_SOURCES = test.c\nprogram_LDADD = libtable.la\n");
    project.shell("autoreconf -i").exits(0);
    for compiler in COMPILERS {
        project
            .shell(&format!("export RETAKE_CC={compiler}; ./configure CC='retake cc' && make clean all"))
            .exits(0)
            .says("size of long... 8");
        assert!(project.read("program").starts_with("#!"));
        project.find(&format!("-o out-{compiler}"));
    }
}

#[test]
fn optimisation_keeps_static_functions_and_inline_definitions_working() {
    for (compiler, name) in COMPILERS
        .into_iter()
        .flat_map(|compiler| ["calls/static_recursive", "calls/c99_inline"].map(|name| (compiler, name)))
    {
        let project = Project::new();
        project.cc(compiler, &["-O2", &source(name), "-o", "program"]);
        project.run("./program", &[]).exits(0);
        project.find("");
    }
}

#[test]
fn programs_from_other_builds_get_coverage_from_breakpoints() {
    let builds = [
        "gcc -g -O0 -fsanitize=address -fprofile-arcs",
        "clang -g -O0 -fsanitize=address -fprofile-arcs",
        "clang -g -O0 -fsanitize=address -shared-libasan",
        "gcc -gdwarf-4 -O2 -fno-inline -fsanitize=address -no-pie -fcf-protection",
        "clang -gdwarf-4 -O1 -fno-inline -fsanitize=address -fno-pie -no-pie",
        "gcc -gdwarf-5 -gz -fsanitize=address -fdebug-types-section",
    ];
    for (build, name) in
        builds.into_iter().flat_map(|build| ["types/integers", "types/packed_anonymous"].map(|name| (build, name)))
    {
        let project = Project::new();
        project.shell(&format!("{build} {} -o program", source(name))).exits(0);
        let ran = project.fuzz("--runs 3000000 --stop-on-finding");
        assert_eq!(ran.status, 1, "{build} {name}\n{}", ran.stderr);
        assert!(ran.json()["edges"].as_u64() > Some(3));
    }
}

#[test]
fn debug_info_may_be_in_a_file_of_its_own() {
    let project = Project::with("calls/static_recursive", "gcc");
    project.shell("objcopy --only-keep-debug --compress-debug-sections program program.debug; objcopy --strip-all --add-gnu-debuglink=program.debug program").exits(0);
    let finding = project.find("");
    project.retake(&["show", &finding]).says("static_recursive.c:7");
}

#[test]
fn a_program_without_a_sanitizer_gets_a_report_from_retake() {
    let project = Project::new();
    project.shell(&format!("gcc -g {} -o program", source("search/two_bugs"))).exits(0);
    let finding = project.fuzz("--runs 300000").says("no AddressSanitizer").finding();
    project.retake(&["replay", &finding]).exits(1).says("ERROR: retake: ABRT").says("in target");
}

#[test]
fn undefined_behaviour_is_a_finding() {
    for compiler in COMPILERS {
        let project = Project::new();
        project.write("shift.c", "int target(int by) { return 1 << by; }\nint main(void) { return !target(1); }\n");
        project.cc(compiler, &["-fsanitize=undefined", "shift.c", "-o", "program"]);
        project.fuzz("--runs 2000").exits(1).says("undefined-behavior in target shift.c:1");
    }
}

#[test]
fn the_demo_finds_and_shows_its_bug() {
    let project = Project::new();
    for _ in 0..2 {
        project.retake(&["demo"]).exits(0).says_in_order(&[
            "SONGS",
            "in playlist_current",
            "playlist.c:17 in playlist_read: its check",
        ]);
    }
}
