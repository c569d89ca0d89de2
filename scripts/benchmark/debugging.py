"""The part about going backwards."""

import json
import time
from itertools import pairwise
from statistics import median

from .fuzzers import RETAKE, Bench
from .libraries import TARGETS, run
from .table import Plan, heading, row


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
