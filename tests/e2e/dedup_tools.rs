//! `retake dedup` on the logs of other tools than the sanitizers, and on logs that people have cut.

use crate::project::Project;

const PROGRAM: &str = r#"#include <signal.h>
#include <stdlib.h>
void again(int number) { signal(number, SIG_DFL); raise(number); }
void overrun(char *block) { block[4] = 1; }
int stale(char *block) { free(block); return *block; }
void twice(char *block) { free(block); free(block); }
void wild(char *block) { *(long *)((long)block >> 60) = 1; }
int unset(char *block) { if (*block) return 7; return 0; }
int main(int count, char **words) {
    char *block = malloc(4);
    if (count > 2) signal(SIGSEGV, again);
    switch (*words[1]) {
    case 'o': overrun(block); break;
    case 's': stale(block); break;
    case 't': twice(block); break;
    case 'w': wild(block); break;
    case 'u': unset(block);
    }
}"#;

fn built(flags: &str) -> Project {
    let project = Project::new();
    project.write("bugs.c", PROGRAM);
    project.shell(&format!("gcc -g -w {flags} bugs.c -o bugs")).exits(0);
    project
}

/// The kind, the place and the severity of each bucket of a command's output.
fn buckets(project: &Project, command: &str) -> Vec<String> {
    let result = project.shell(&format!("({command}) 2>&1 | retake dedup --json")).json();
    let row = |bucket: &serde_json::Value| {
        ["kind", "place", "severity"].map(|key| bucket[key].as_str().unwrap().to_owned()).join(", ")
    };
    result["buckets"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn valgrinds_errors_get_the_sanitizers_kinds() {
    let project = built("");
    for (bug, expected) in [
        ("o", "heap-buffer-overflow, overrun bugs.c:4, EXPLOITABLE"),
        ("s", "heap-use-after-free, stale bugs.c:5, NOT_EXPLOITABLE"),
        ("t", "double-free, twice bugs.c:6, NOT_EXPLOITABLE"),
        ("w", "SEGV, wild bugs.c:7, PROBABLY_EXPLOITABLE"),
        ("u", "use-of-uninitialized-value, unset bugs.c:8, NOT_EXPLOITABLE"),
    ] {
        assert_eq!(buckets(&project, &format!("valgrind --time-stamp=yes ./bugs {bug}")), [expected]);
    }
    assert!(buckets(&project, "valgrind ./bugs none").is_empty());
    assert_eq!(buckets(&project, "valgrind --leak-check=full ./bugs none").len(), 1);
}

#[test]
fn a_debuggers_backtrace_is_placed_below_any_signal_handler() {
    let project = built("");
    for command in
        ["lldb -b -o run -k bt -k kill -- ./bugs w", "gdb -batch -ex run -ex continue -ex bt --args ./bugs w again"]
    {
        assert_eq!(buckets(&project, command), ["SEGV, wild bugs.c:7, NOT_EXPLOITABLE"], "{command}");
    }
}

#[test]
fn a_report_needs_no_first_line() {
    let project = built("-fsanitize=address");
    let whole = buckets(&project, "./bugs o");
    assert_eq!(buckets(&project, "./bugs o 2>&1 | sed 1,/ERROR/d"), whole);
    let from_stack = buckets(&project, "./bugs o 2>&1 | sed 1,/WRITE/d");
    assert_eq!(from_stack, ["heap-buffer-overflow, overrun bugs.c:4, PROBABLY_EXPLOITABLE"]);
    assert_eq!(buckets(&project, "./bugs none 2>&1 | sed 1,/ERROR/d"), buckets(&project, "./bugs none"));
}

#[test]
fn logs_of_other_systems_are_placed_in_the_users_code() {
    let project = Project::new();
    for (log, expected) in [
        (
            "Signal: 6 (ABRT)\nMessage: Process 5 (app) of user 1 dumped core.\nStack trace of thread 5:\n\
             #0  0x00007f10 n/a (libc.so.6 + 0x10)\n#1  0x00005520 give_up (app + 0x20)\n\n\
             Stack trace of thread 6:\n#0  0x00005530 idle (app + 0x30)",
            "ABRT, give_up, NOT_EXPLOITABLE",
        ),
        (
            "F libc : Fatal signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x8 in tid 9\n\
             F DEBUG : signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x8\n\
             F DEBUG :   #00 pc 00000100  /apex/lib64/bionic/libc.so (strlen+16) (BuildId: ab)\n\
             F DEBUG :   #01 pc 00000200  /data/libapp.so (Song::title(int) const+44) (BuildId: cd)",
            "SEGV, Song::title, NOT_EXPLOITABLE",
        ),
        (
            "[ 1.0] BUG: KASAN: slab-use-after-free in ring_pop+0x10/0x40\n[ 1.1] Write of size 8 at addr ffff10 by task a/1\n\
             [ 1.2] Call Trace:\n[ 1.3]  dump_stack_lvl+0x1/0x2\n[ 1.4]  ? doubted+0x1/0x2\n\
             [ 1.5]  ring_pop+0x10/0x40 lib/ring.c:9\n[ 1.6] Freed by task 2:\n[ 1.7]  ring_drop+0x1/0x2 lib/ring.c:30",
            "heap-use-after-free, ring_pop ring.c:9, EXPLOITABLE",
        ),
        (
            "==1==ERROR: HWAddressSanitizer: tag-mismatch on address 0x40\nWRITE of size 1 at 0x40 tags: 1/2\n\
             #0 __memset_chk in ??:0:0\n#1 wipe(char*) in /src/wipe.cc:3:1",
            "tag-mismatch, wipe wipe.cc:3, EXPLOITABLE",
        ),
        (
            "==1==ERROR: AddressSanitizer: use-after-poison on address 0x40\nREAD of size 1 at 0x40 thread T0\n\
             #0 0x10 in _Copy C:\\Program Files\\VC\\Tools\\MSVC\\14\\include\\xutility:9\n#1 0x20 in A::b C:\\My Code\\a.cpp:5",
            "use-after-poison, A::b a.cpp:5, PROBABLY_EXPLOITABLE",
        ),
        (
            "thread 'main' panicked at src/a.rs:7:2:\nboom\n==1== ERROR: libFuzzer: deadly signal",
            "panic, a.rs:7, NOT_EXPLOITABLE",
        ),
    ] {
        project.write("log", format!("{log}\n"));
        assert_eq!(buckets(&project, "cat log"), [expected]);
        let sarif = project.retake(&["dedup", "log", "--sarif"]).exits(1).json();
        assert!(sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"].is_object(), "{sarif}");
    }
}

#[test]
fn files_with_no_report_are_no_all_clear() {
    let project = Project::new();
    project.write("log", "Segmentation fault\n");
    project.retake(&["dedup", "log"]).exits(2).says("none of the files");
    project.shell("mkdir none && retake dedup none && retake dedup < log").exits(0);
}

fn dump(project: &Project, name: &str, arguments: &str) {
    project
        .shell(&format!("gdb -batch -ex run -ex 'generate-core-file cores/{name}' --args ./bugs {arguments}"))
        .exits(0);
}

#[test]
fn core_files_are_read_with_their_own_program_only() {
    let project = built("");
    project.shell("mkdir cores").exits(0);
    [("one", "w"), ("two", "w handled"), ("three", "t")].iter().for_each(|(name, bug)| dump(&project, name, bug));
    let says_all = |options: &str| {
        let ran = project.shell(&format!("retake dedup cores {options}")).exits(1);
        ran.says_in_order(&["2  ", "SEGV (write)", "wild bugs.c:7", "1  ", "ABRT", "twice bugs.c:6"]);
    };
    says_all("");
    project.shell("mv bugs kept").exits(0);
    project.retake(&["dedup", "cores"]).exits(2).says("which is not here; name that with --program");
    project.shell("gcc -g -w -O1 bugs.c -o bugs").exits(0);
    project.retake(&["dedup", "cores"]).exits(2).says("another build");
    says_all("--program kept");
}

#[test]
fn a_damaged_core_file_gives_a_stack_or_a_reason() {
    use rand::{RngExt, SeedableRng};
    const COPIES: usize = 300;
    let project = built("");
    project.shell("mkdir cores").exits(0);
    dump(&project, "whole", "t");
    let whole = std::fs::read(project.path("cores/whole")).unwrap();
    let notes = whole.windows(5).position(|bytes| bytes == b"CORE\0").unwrap() - 12;
    let random = &mut rand::rngs::Xoshiro256PlusPlus::seed_from_u64(1);
    for number in 1..COPIES {
        let mut copy = whole.clone();
        // The headers, the notes, and the stack, which comes just before those.
        let (start, length) =
            [(18, 1200), (notes, 600), (notes, whole.len() - notes), (notes - 16_384, 12_288)][number % 4];
        for _ in 0..random.random_range(1..60) {
            copy[start + random.random_range(0..length)] = [0, 0xff, 0x7f, random.random()][random.random_range(0..4)];
        }
        copy.truncate(if number % 10 == 0 { random.random_range(18..whole.len()) } else { whole.len() });
        project.write(&format!("cores/{number}"), copy);
    }
    let result = project.shell("ulimit -v 4000000; retake dedup --json cores").exits(1).json();
    let read = result["buckets"].as_array().unwrap().iter().map(|bucket| bucket["members"].as_array().unwrap().len());
    assert_eq!(read.sum::<usize>() + result["skipped"].as_array().unwrap().len(), COPIES);
}

#[test]
fn a_core_file_shows_a_smashed_stack() {
    let project = Project::new();
    let fill = "void fill(int count) { char name[8]; for (int at = 0; at < count; at++) name[at] = 1; }";
    project.write("bugs.c", format!("{fill}\nint main(void) {{ fill(16); }}"));
    project.shell("mkdir cores; gcc -g -fstack-protector-all bugs.c -o bugs").exits(0);
    dump(&project, "one", "");
    project.retake(&["dedup", "cores"]).exits(1).says("stack-smashing").says("fill");
}
