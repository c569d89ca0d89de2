"""Parts about the speed of single features."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from .fuzzers import AFL_CC, RETAKE, Bench
from .libraries import TARGETS, Library, run
from .table import Plan, heading, row, speed_of


def fork(bench: Bench, plan: Plan) -> None:
    """--isolation fork beside AFL++'s fork server, on cJSON"""
    heading("retake, fork", "AFL++ fork server", "Ratio")
    library, seconds = Library.named("cjson"), plan.seconds or 10
    program, peer, speeds = bench.driver(library, "fixed"), bench.once(library, AFL_CC), []
    for seed in plan.seeds:
        options = ["--isolation", "fork", "--seed", str(seed), "--time", str(seconds)]
        outcome = bench.retake(program, library.function, *options)
        speeds.append((speed_of(outcome), bench.afl(peer, bench.seeds(library), seconds, seed).speed))
    ours, theirs = map(geometric_mean, zip(*speeds, strict=True))
    row(f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}")


def crashes(bench: Bench, plan: Plan) -> None:
    """speed on a function that crashes on half of its inputs"""
    heading("Executions a second", "Findings")
    program = bench.folder / "half_crashing"
    run([RETAKE, "cc", "-O1", str(TARGETS / "half_crashing.c"), "-o", str(program)], env={"RETAKE_CC": "clang"})
    outcome = bench.retake(program, "check", "--time", str(plan.seconds or 5))
    row(f"{speed_of(outcome):,.0f}", len(outcome["findings"]))


def jobs(bench: Bench, plan: Plan) -> None:
    """two jobs on two cores beside one on one, and beside two runs that share nothing"""
    heading("Library", "One job", "Two jobs", "Ratio", "Two separate runs", "Ratio")
    other = replace(bench, cores=str(int(bench.cores) ^ 1))
    both = replace(bench, cores=f"{bench.cores},{other.cores}")
    ratios = []
    for library in plan.libraries:
        program, speeds = bench.driver(library, "fixed"), []
        for seed in plan.seeds:
            speed = partial(speed_on, program, library, ["--seed", str(seed), "--time", str(plan.seconds or 10)])
            # Cores that share a cache or a host give less than twice one, whatever runs on them.
            with ThreadPoolExecutor() as pool:
                speeds.append((speed(bench), speed(both), sum(pool.map(speed, (bench, other)))))
        one, two, apart = map(geometric_mean, zip(*speeds, strict=True))
        ratios.append((two / one, apart / one))
        row(library.name, f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}", f"{apart:,.0f}", f"{apart / one:.2f}")
    two, apart = map(geometric_mean, zip(*ratios, strict=True))
    row("Geometric mean", "", "", f"{two:.2f}", "", f"{apart:.2f}")


def speed_on(program: Path, library: Library, options: list[str], bench: Bench) -> float:
    return speed_of(bench.retake(program, library.function, *options))
