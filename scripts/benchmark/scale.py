"""Parts about large programs, long runs and many reports."""

import json
import os
import subprocess
import time
from pathlib import Path

from .fuzzers import RETAKE, Bench
from .libraries import TARGETS, Library, run
from .table import Plan, heading, row


def dedup(bench: Bench, plan: Plan) -> None:
    """CPU time and memory to bucket copies of real reports"""
    heading("Reports", "Buckets", "CPU seconds", "Peak MB")
    out = bench.fresh()
    for library in plan.with_bugs:
        program = bench.driver(library, "old")
        bench.execute([RETAKE, "fuzz", "-f", library.function, "-o", str(out), "--time", "5", "--", str(program)])
    reports = [path.read_text() for path in out.glob("findings/*/report.txt")]
    for count, variants in [(10_000, 10), (100_000, 10), (10_000, 10_000), (100_000, 100_000)]:
        # Build machines have long paths, and every member's name starts with one.
        folder = bench.fresh() / ("workspace-of-a-build-machine/" * 8)
        folder.mkdir(parents=True)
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


def large(bench: Bench, plan: Plan) -> None:
    """`list`, start-up and memory on Lua, and speed beside 1 GB of live heap"""
    heading("Program", "`list`, s", "Start-up, s", "MB", "Executions a second")
    lua, heap, seconds = bench.driver(Library.named("lua"), "fixed"), bench.folder / "live_heap", plan.seconds or 10
    run([RETAKE, "cc", "-O1", str(TARGETS / "live_heap.c"), "-o", str(heap)], env={"RETAKE_CC": "clang"})
    for name, program, function, arguments in [
        ("Lua, one function", lua, "luaL_loadbufferx", []),
        ("Lua, `--all`", lua, "*", []),
        ("1 MB of live heap", heap, "count_digits", ["1"]),
        ("1 GB of live heap", heap, "count_digits", ["1024"]),
    ]:
        started = time.monotonic()
        bench.execute([RETAKE, "list", str(program)])
        listing = time.monotonic() - started
        command = bench.pinned([*bench.retake_command(program, function, "--time", str(seconds)), *arguments])
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as fuzzer:
            time.sleep(0.9 * seconds)
            megabytes, outcome = megabytes_below(fuzzer.pid), json.loads(fuzzer.communicate()[0])
        speed = outcome["executions"] / (outcome["seconds"] - outcome["startup_seconds"])
        row(name, f"{listing:.2f}", f"{outcome['startup_seconds']:.2f}", f"{megabytes:.0f}", f"{speed:,.0f}")
