//! What the newest compilers, and distributions' flags, do differently.

use crate::project::{COMPILERS, Project, Ran, source};

const NEWEST_CLANG: &str = "clang-22";

#[test]
fn rare_types_are_passed_as_the_abi_says() {
    for case in [1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12] {
        let project = Project::new();
        project.cc(
            NEWEST_CLANG,
            &["-w", "-std=gnu23", "-O1", &format!("-DK={case}"), &source("toolchains/abi"), "-o", "program"],
        );
        project.fuzz("--runs 3000").exits(0);
    }
    let project = Project::new();
    project.cc(NEWEST_CLANG, &["-w", "-std=gnu23", "-mavx", "-DK=3", &source("toolchains/abi"), "-o", "program"]);
    project.retake(&["list", "program"]).says("`w` has a type that retake cannot pass");
}

#[test]
fn a_safe_local_keeps_its_size_and_a_crash_is_placed_in_the_users_code() {
    Project::with("toolchains/safe_local", NEWEST_CLANG).fuzz("--runs 10000").exits(0);
    for case in [1, 2, 4, 11] {
        let project = Project::new();
        project.cc(NEWEST_CLANG, &["-w", &format!("-DK={case}"), &source("toolchains/interceptors"), "-o", "program"]);
        assert_eq!(project.fuzz("--runs 50000 --stop-on-finding").findings()[0]["function"], "target", "{case}");
    }
}

#[test]
fn fortify_hides_no_overflow() {
    for compiler in ["gcc", NEWEST_CLANG] {
        let project = Project::new();
        project.cc(compiler, &["-O2", "-Wp,-D_FORTIFY_SOURCE=2", &source("toolchains/fortify"), "-o", "program"]);
        let ran = project.fuzz("--runs 80000").says("heap-buffer-overflow (write)").says("buffer-overflow (read)");
        assert!(!ran.stderr.contains("ABRT"), "{}", ran.stderr);
    }
}

#[test]
fn flags_that_would_undo_the_build_are_dropped_in_any_spelling() {
    let project = Project::new();
    project.write("library.c", "int fourth(char *p) { return p[3]; }");
    for flags in ["-z defs", "-Wl,-z -Wl,defs", "-Wl,-z,relro,-z,defs", "-Xlinker --no-undefined"] {
        project
            .cc(NEWEST_CLANG, &format!("-fPIC -shared library.c {flags} -o library.so").split(' ').collect::<Vec<_>>());
    }
    project.write(
        "flags",
        format!("-O2 -gsplit-dwarf=split -Wl,--icf=all,-s\r\n'{}' -o program\r\n", source("calls/static_recursive")),
    );
    project.cc(NEWEST_CLANG, &["@flags"]);
    project.find("");
}

#[test]
fn a_library_that_plain_gcc_has_linked_finds_the_programs_hooks() {
    let project = Project::new();
    project.cc("gcc", &["-c", "-fPIC", &source("calls/opaque_library"), "-o", "library.o"]);
    project.run("gcc", &["-shared", "library.o", "-o", "library.so"]).exits(0);
    project.cc("gcc", &[&source("calls/opaque_user"), "./library.so", "-o", "program"]);
    project.find("");
}

#[test]
fn an_export_of_old_code_compiles_as_old_and_new_c() {
    let project = Project::new();
    project.cc(
        "gcc",
        &["-std=gnu17", &source("toolchains/before_c23"), &source("toolchains/test_before_c23"), "-o", "program"],
    );
    project.write("test.c", project.retake(&["export", &project.find("")]).exits(0).stdout);
    for standard in ["-std=gnu99", "-std=gnu23"] {
        Ran::of(project.command(NEWEST_CLANG).args([standard, "-Werror", "-fsyntax-only", "test.c"])).exits(0);
    }
}

#[test]
fn a_call_with_a_misaligned_stack_is_intercepted() {
    let project = Project::new();
    project.shell(&format!("gcc -g -O2 {} -o program", source("calls/misaligned"))).exits(0);
    project.retake(&["replay", &project.log_with("index", 2)]).exits(0);
    project.retake(&["replay", &project.log_with("index", 0)]).exits(1).says("FPE");
}

#[test]
fn an_overflow_of_a_block_that_is_only_freed_is_not_optimised_away() {
    for compiler in COMPILERS {
        let project = Project::new();
        let body = "char *block = malloc(4); for (int at = 0; at < count; at++) block[at] = 1; free(block);";
        project.write(
            "unread.c",
            format!("#include <stdlib.h>\nvoid target(int count) {{ {body} }}\nint main(void) {{ target(4); }}"),
        );
        project.cc(compiler, &["-O2", "unread.c", "-o", "program"]);
        project.retake(&["replay", &project.log_with("count", 4)]).exits(0);
        project.retake(&["replay", &project.log_with("count", 5)]).exits(1);
    }
}
