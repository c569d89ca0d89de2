//! The solver, while fuzzing and as `flip`.

use rand::rngs::Xoshiro256PlusPlus as Random;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::project::{COMPILERS, Project, RETAKE, Ran, line_of, source};

const PROGRAM: &str = "solver/scrambled";
/// Enough for coverage to stall, and for the solver's first questions.
const SOME_RUNS: &str = "--runs 1500000";

fn scrambled(compiler: &str, case: u32, more: &str) -> Project {
    let project = Project::new();
    project.write("sample", "S01234567");
    project
        .shell(&format!("RETAKE_CC={compiler} retake cc -w -O1 -DCASE={case} {more} {} -o program", source(PROGRAM)))
        .exits(0);
    project
}

fn line(comment: &str) -> usize {
    line_of(PROGRAM, &format!("/* {comment} */"))
}

#[track_caller]
fn solves(compiler: &str, case: u32, question: &str, comment: &str) {
    let project = scrambled(compiler, case, "");
    let ran = project.fuzz("--runs 8000000 --stop-on-finding");
    project.retake(&["replay", &ran.finding()]).exits(1);
    let solved = json!({"question": question, "at": format!("scrambled.c:{}", line(comment)), "crashed": true});
    assert_eq!(ran.json()["solved"].as_array().unwrap().last(), Some(&solved), "{compiler}, case {case}");
}

#[test]
fn it_passes_equations_switches_tables_and_comparisons() {
    let cases =
        [(1, "branch", "decides"), (2, "switch", "switches"), (3, "branch", "weighs"), (7, "branch", "compares")];
    for ((case, question, comment), compiler) in cases.into_iter().zip(COMPILERS.iter().cycle()) {
        solves(compiler, case, question, comment);
    }
}

#[test]
fn it_asks_whether_a_passing_run_could_go_wrong() {
    let cases = [(4, "wrap", "allocates"), (5, "divisor", "divides"), (6, "bounds", "indexes")];
    for ((case, question, comment), compiler) in cases.into_iter().zip(COMPILERS.iter().cycle()) {
        solves(compiler, case, question, comment);
        scrambled(compiler, case, "-DFIXED").fuzz(SOME_RUNS).exits(0);
    }
}

#[test]
fn it_solves_for_numbers_files_and_callbacks() {
    solves("clang", 8, "branch", "sums");
    solves("gcc", 9, "branch", "decides");
    solves("clang", 10, "branch", "decides");
}

#[test]
fn it_works_on_a_stripped_program() {
    let project = Project::new();
    project.shell(&format!("gcc -w -O2 -s -DCASE=5 {} -o program; printf 01234567 > seed", source(PROGRAM))).exits(0);
    let ran = project.search("--input seed --runs 8000000 --stop-on-finding -- ./program -").exits(1);
    assert_eq!(ran.json()["solved"][0]["question"], "divisor");
}

#[test]
fn one_seed_gives_one_run() {
    let [first, second] = [(); 2].map(|()| scrambled("gcc", 1, "").fuzz("--runs 8000000 --stop-on-finding").exits(1));
    assert_eq!(first.findings()[0]["executions"], second.findings()[0]["executions"]);
}

fn with_path(project: &Project, folder: &str) -> Ran {
    let arguments =
        format!("fuzz --seed 1 --json --stop-on-finding --runs 4000000 -f target -o {folder}/out -- ./program");
    Ran::of(project.command(RETAKE).env("PATH", project.path(folder)).args(arguments.split(' ')))
}

#[test]
fn fuzzing_goes_on_with_no_solver_or_one_that_dies() {
    let project = scrambled("gcc", 1, "");
    assert_eq!(project.fuzz(&format!("{SOME_RUNS} --no-solver")).exits(0).json()["questions"], 0);

    project.shell("mkdir empty dying").exits(0);
    let ran = with_path(&project, "empty").exits(0);
    assert_eq!(ran.stderr.matches("z3 is not installed").count(), 1, "{}", ran.stderr);

    let z3 = project.shell("command -v z3").exits(0).stdout;
    let marker = project.path("has-died");
    project
        .write("dying/z3", format!("#!/bin/sh\n[ -e {0} ] && exec {1} \"$@\"\n: > {0}\n", marker.display(), z3.trim()));
    project.shell("chmod +x dying/z3").exits(0);
    with_path(&project, "dying").exits(1);
    assert!(marker.exists());
}

fn debug(project: &Project, commands: &str) -> Ran {
    project.write("commands", commands.replace("; ", "\n"));
    project.shell(&format!("retake debug {} < commands 2>&1", project.log_with("size", 8))).exits(0)
}

#[test]
fn flip_opens_the_run_that_goes_the_other_way() {
    for (compiler, level) in [("gcc", "-O0"), ("clang", "-O0")] {
        let project = scrambled(compiler, 1, level);
        let again = format!("restart; b {0}; c; flip", line("decides"));
        debug(&project, &format!("b scramble; c; flip; d; {again}; d; {again}; edits save flipped.json"))
            .says_in_order(&[
                "no branch in the rest of this line depends",
                "the other way, and the call has returned",
                "the other way, and the call crashes: heap-buffer-overflow",
            ]);
        project.retake(&["replay", "flipped.json"]).exits(1);
    }
}

/// `OPAQUE` keeps a compiler from turning arithmetic on a comparison into a branch.
const PRELUDE: &str = r#"#include <stddef.h>
#include <stdint.h>
#include <string.h>
#define OPAQUE(x) ({ __auto_type value = x; __asm__("" : "+r"(value)); value; })
static uint32_t rotate(uint32_t x, uint32_t y) { return x << (y & 31) | x >> (-y & 31); }
static int32_t smaller(int32_t x, int32_t y) { __asm__("cmp %1, %0; cmovg %1, %0" : "+r"(x) : "r"(y) : "cc"); return x; }
volatile uint64_t hits, differs, A, B, C;"#;

/// An expression with no branch and no undefined behaviour, in the variables `a`, `b` and `c`.
fn expression(random: &mut Random, depth: u32) -> String {
    const TYPES: [&str; 8] = ["int8_t", "uint8_t", "int16_t", "uint16_t", "int32_t", "uint32_t", "int64_t", "uint64_t"];
    const FORMS: [&str; 21] = [
        "X + Y",
        "X - Y",
        "X * Y",
        "X & Y",
        "X | Y",
        "X ^ Y",
        "~X + -Y",
        "X << (Y & 31)",
        "X >> (Y & 31)",
        "X / ((Y & 0x7fff) + 1)",
        "X % ((Y & 0x7fff) + 1)",
        "X / 10 + Y % 7",
        "X < Y",
        "X >= Y",
        "-OPAQUE(X != Y)",
        "rotate(X, Y)",
        "__builtin_bswap32(X) + Y",
        "(uint64_t)((unsigned __int128)X * Y >> 64)",
        "X * 5 + Y + 9",
        "OPAQUE(X > Y) - OPAQUE(Y == 3)",
        "smaller(X, Y)",
    ];
    let ty = TYPES.choose(random).unwrap();
    if depth == 0 {
        return format!("({ty}){}", ["a", "b", "c"].choose(random).unwrap());
    }
    let (x, y) = (expression(random, depth - 1), expression(random, depth - 1));
    format!("({ty})OPAQUE({})", FORMS.choose(random).unwrap().replace('Y', &y).replace('X', &x))
}

/// The processor works out each function for secret numbers. A branch is taken only if the input is those numbers and
/// the functions give the same for it, so the solver can take it only if its formulas agree with the processor.
#[test]
fn formulas_agree_with_the_processor() {
    const GROUPS: usize = 4;
    const FUNCTIONS: usize = 16;
    for (seed, build) in (0..).zip(["gcc -O0", "gcc -O2", "clang -O1", "clang -O2", "gcc -Os"]) {
        let random = &mut Random::seed_from_u64(seed);
        let mut lines = vec![PRELUDE.to_owned()];
        let mut body = Vec::new();
        for group in 0..GROUPS {
            let [a, b, c]: [u64; 3] = random.random();
            body.push(format!(
                "memcpy(&a, data + {0}, 8), memcpy(&b, data + {0} + 8, 8), memcpy(&c, data + {0} + 16, 8);",
                24 * group
            ));
            body.push(format!("A = {a}u, B = {b}u, C = {c}u, differs = (a ^ A) | (b ^ B) | (c ^ C);"));
            for number in group * FUNCTIONS..(group + 1) * FUNCTIONS {
                let result = expression(random, 3);
                lines.push(format!("__attribute__((noinline)) uint64_t f{number}(uint64_t a, uint64_t b, uint64_t c) {{ return {result}; }}"));
                body.push(format!("differs |= f{number}(a, b, c) ^ f{number}(A, B, C);"));
            }
            body.push("if (!differs) hits++;".into());
        }
        let text = format!(
            "{}\n__attribute__((noinline)) void target(const unsigned char *data, volatile size_t size, volatile int unused) {{\nuint64_t a, b, c;\n{}\n}}\n\
             unsigned char data[] = {{{}}};\nint main(void) {{ target(data, sizeof data, 0); }}\n",
            lines.join("\n"),
            body.join("\n"),
            (0..24 * GROUPS).map(|_| random.random::<u8>().to_string()).collect::<Vec<_>>().join(", ")
        );
        let project = Project::new();
        project.write("formulas.c", &text);
        project.shell(&format!("{build} -g -w -fwrapv formulas.c -o program")).exits(0);
        let branches = (1..).zip(text.lines()).filter(|(_, line)| line.starts_with("if "));
        let commands: String = branches.map(|(number, _)| format!("tbreak {number}\nc\nflip\n")).collect();
        project.write("commands", commands + "c\np hits\n");
        let ran = project.shell(&format!("retake debug {} < commands 2>&1", project.log_with("unused", 1))).exits(0);
        assert!(ran.stdout.contains(&format!("hits = {GROUPS}")), "{build}, seed {seed}: {}", ran.stdout);
    }
}
