"""The measurements. Each prints one Markdown table."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from .fuzzers import RETAKE, Bench
from .libraries import TARGETS, Library, run


@dataclass(frozen=True)
class Plan:
    libraries: list[Library]
    seeds: range
    seconds: int | None


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def speed_of(outcome: dict[str, Any]) -> float:
    return float(outcome["executions"] / outcome["seconds"])


def times(values: list[float | None]) -> str:
    return ", ".join("none" if value is None else f"{value:.1f}" for value in values)


def known_bug(bench: Bench, library: Library, seed: int, seconds: int) -> dict[str, Any] | None:
    """An old version may have other bugs too, so a short run that misses the known one is followed by a full one."""
    for options in (["--stop-on-finding"], []):
        program = bench.driver(library, "old")
        outcome = bench.retake(program, library.function, "--seed", str(seed), "--time", str(seconds), *options)
        for finding in outcome["findings"]:
            if finding["function"] == library.config["bugs"][0]["function"]:
                return dict(finding)
    return None


def bugs(bench: Bench, plan: Plan) -> None:
    """seconds to each library's known bug, and its log on the fixed version"""
    heading("Library", "retake, s to the known bug", "libFuzzer, s to any crash", "Logs on the fixed version")
    seconds = plan.seconds or 60
    for library in plan.libraries:
        found = [known_bug(bench, library, seed, seconds) for seed in plan.seeds]
        peers = [bench.libfuzzer(library, "old", seed, seconds) for seed in plan.seeds]
        replay = [RETAKE, "replay", "--program", str(bench.driver(library, "fixed"))]
        statuses = [bench.execute([*replay, finding["path"]]).returncode for finding in found if finding]
        ours, theirs = [f["seconds"] if f else None for f in found], [p.seconds if p.crashed else None for p in peers]
        row(library.name, times(ours), times(theirs), f"{statuses.count(0)} of {len(statuses)} clean")


def clean(bench: Bench, plan: Plan) -> None:
    """findings on the fixed versions, which should have none"""
    heading("Library", "Function", "Executions", "Findings")
    for library in plan.libraries:
        for function in library.config["functions"]:
            outcome = bench.retake(
                bench.driver(library, "fixed"), function, "--seed", "1", "--time", str(plan.seconds or 60)
            )
            found = ", ".join(f"{finding['kind']} in {finding['function']}" for finding in outcome["findings"])
            row(library.name, f"`{function}`", f"{outcome['executions']:,}", found or "none")


def speed(bench: Bench, plan: Plan) -> None:
    """executions a second beside libFuzzer, and start-up"""
    heading("Library", "retake", "libFuzzer", "Ratio", "retake with gcc", "Start-up, s")
    seconds, ratios = plan.seconds or 10, []
    for library in plan.libraries:
        clang, gcc = (
            [
                bench.retake(program, library.function, "--seed", str(seed), "--time", str(seconds))
                for seed in plan.seeds
            ]
            for program in (bench.driver(library, "fixed"), bench.driver(library, "fixed", "gcc"))
        )
        ours = median(map(speed_of, clang))
        theirs = median(bench.libfuzzer(library, "fixed", seed, seconds).speed for seed in plan.seeds)
        ratios.append(ours / theirs)
        startup = max(outcome["startup_seconds"] for outcome in clang)
        row(
            library.name,
            f"{ours:,.0f}",
            f"{theirs:,.0f}",
            f"{ratios[-1]:.2f}",
            f"{median(map(speed_of, gcc)):,.0f}",
            f"{startup:.2f}",
        )
    row("Geometric mean", "", "", f"{geometric_mean(ratios):.2f}", "", "")


def fork(bench: Bench, plan: Plan) -> None:
    """--isolation fork beside AFL++'s fork server, on cJSON"""
    heading("retake, fork", "AFL++ fork server", "Ratio")
    library, seconds = Library.named("cjson"), plan.seconds or 20
    ours = speed_of(
        bench.retake(bench.driver(library, "fixed"), library.function, "--isolation", "fork", "--time", str(seconds))
    )
    theirs = bench.afl_fork_server(library, seconds).speed
    row(f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}")


def crashes(bench: Bench, plan: Plan) -> None:
    """speed on a function that crashes on half of its inputs"""
    heading("Executions a second", "Findings")
    program = bench.folder / "half_crashing"
    run([RETAKE, "cc", "-O1", str(TARGETS / "half_crashing.c"), "-o", str(program)], env={"RETAKE_CC": "clang"})
    outcome = bench.retake(program, "check", "--time", str(plan.seconds or 5))
    row(f"{speed_of(outcome):,.0f}", len(outcome["findings"]))


def debugger(bench: Bench, plan: Plan) -> None:
    """going backwards in gdb, through a call of 100 million basic blocks"""
    heading("Build", "Recording, s", "reverse-continue halfway, s", "reverse-next, median ms", "slowest ms")
    builds = {
        "`retake cc -O1`, gcc": ([RETAKE, "cc", "-O1"], "gcc"),
        "`retake cc -O1`, clang": ([RETAKE, "cc", "-O1"], "clang"),
        "`retake cc -O0`, gcc": ([RETAKE, "cc", "-O0"], "gcc"),
        "plain `gcc -g -O0`": (["gcc", "-g"], "gcc"),
    }
    program, log = bench.folder / "long_call", bench.folder / "long_call.json"
    call = {"function": "churn", "caller": "main", "ordinal": 1, "process": [1]}
    start = {"command": [str(program)], "folder": str(bench.folder)}
    log.write_text(json.dumps({"version": 1, "start": start, "call": call, "timeout_ms": 10_000, "edits": []}))
    for name, (compiler, real) in builds.items():
        run([*compiler, str(TARGETS / "long_call.c"), "-o", str(program)], env={"RETAKE_CC": real})
        commands = ["python import time", "continue", "watch milestone", "reverse-continue", "delete"]
        commands += ["reverse-next"] * 20
        clock = ["-ex", "python print('clock', time.monotonic())"]
        started = time.monotonic()
        script = [word for command in commands for word in ("-ex", command, *clock)]
        output = bench.execute([RETAKE, "gdb", str(log), "--", "-nx", "-batch", *script]).stdout
        if "Old value = 1" not in output:
            raise SystemExit(f"gdb did not reach the watchpoint:\n{output}")
        clocks = [float(line.split()[1]) for line in output.splitlines() if line.startswith("clock ")]
        took = [after - before for before, after in pairwise([started, *clocks])]
        row(name, f"{took[0]:.1f}", f"{took[3]:.2f}", f"{1000 * median(took[5:]):.0f}", f"{1000 * max(took[5:]):.0f}")


def dedup(bench: Bench, plan: Plan) -> None:
    """CPU time and memory to bucket copies of real reports"""
    heading("Reports", "Buckets", "CPU seconds", "Peak MB")
    out = bench.fresh()
    for library in Library.every():
        program = bench.driver(library, "old")
        bench.execute([RETAKE, "fuzz", "-f", library.function, "-o", str(out), "--time", "5", "--", str(program)])
    reports = [path.read_text() for path in out.glob("findings/*/report.txt")]
    for count, variants in [(10_000, 10), (100_000, 10), (100_000, 100_000)]:
        folder = bench.fresh()
        for number in range(count):
            # Other line numbers make another bug.
            text = reports[number % len(reports)].replace(".c:", f".c:{1 + number % variants}")
            (folder / f"{number}.log").write_text(text)
        command = bench.pinned([RETAKE, "dedup", "--json", str(folder)])
        with (bench.folder / "buckets.json").open("w+") as result:
            child = subprocess.Popen(command, stdout=result, stderr=subprocess.DEVNULL)
            usage = os.wait4(child.pid, 0)[2]
            result.seek(0)
            buckets = sum(line.startswith('{"id"') for line in result)
        row(f"{count:,}", f"{buckets:,}", f"{usage.ru_utime + usage.ru_stime:.2f}", usage.ru_maxrss // 1024)


def megabytes_below(pid: int) -> float:
    """The proportional set size of a process and its descendants."""
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        children = [word for path in Path(f"/proc/{pid}/task").glob("*/children") for word in path.read_text().split()]
    except OSError:
        return 0
    own = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
    return own + sum(megabytes_below(int(child)) for child in children)


def memory(bench: Bench, plan: Plan) -> None:
    """memory of all processes over ten minutes, on cJSON"""
    library, seconds, samples = Library.named("cjson"), plan.seconds or 600, []
    command = bench.pinned(bench.retake_command(bench.driver(library, "fixed"), library.function))
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as fuzzer:
        for _ in range(10):
            time.sleep(seconds / 10)
            samples.append(megabytes_below(fuzzer.pid))
        fuzzer.terminate()
    heading("After", *(f"{seconds * step // 10} s" for step in range(1, 11)))
    row("MB", *(f"{sample:.0f}" for sample in samples))


PARTS: dict[str, Callable[[Bench, Plan], None]] = {
    part.__name__: part for part in (bugs, clean, speed, fork, crashes, debugger, dedup, memory)
}
