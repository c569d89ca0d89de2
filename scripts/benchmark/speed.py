"""Parts about the speed of single features."""

from dataclasses import replace

from .fuzzers import AFL_CC, RETAKE, Bench
from .libraries import TARGETS, Library, run
from .table import Plan, heading, row, speed_of


def fork(bench: Bench, plan: Plan) -> None:
    """--isolation fork beside AFL++'s fork server, on cJSON"""
    heading("retake, fork", "AFL++ fork server", "Ratio")
    library, seconds = Library.named("cjson"), plan.seconds or 20
    ours = speed_of(
        bench.retake(bench.driver(library, "fixed"), library.function, "--isolation", "fork", "--time", str(seconds))
    )
    theirs = bench.afl(bench.once(library, AFL_CC), bench.seeds(library), seconds, 1).speed
    row(f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}")


def crashes(bench: Bench, plan: Plan) -> None:
    """speed on a function that crashes on half of its inputs"""
    heading("Executions a second", "Findings")
    program = bench.folder / "half_crashing"
    run([RETAKE, "cc", "-O1", str(TARGETS / "half_crashing.c"), "-o", str(program)], env={"RETAKE_CC": "clang"})
    outcome = bench.retake(program, "check", "--time", str(plan.seconds or 5))
    row(f"{speed_of(outcome):,.0f}", len(outcome["findings"]))


def jobs(bench: Bench, plan: Plan) -> None:
    """two jobs on two cores beside one on one"""
    heading("Library", "One job", "Two jobs", "Ratio")
    both = replace(bench, cores=f"{bench.cores},{int(bench.cores) ^ 1}")
    for library in plan.libraries:
        options = ["--seed", "1", "--time", str(plan.seconds or 10)]
        program = bench.driver(library, "fixed")
        one, two = (speed_of(each.retake(program, library.function, *options)) for each in (bench, both))
        row(library.name, f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}")
