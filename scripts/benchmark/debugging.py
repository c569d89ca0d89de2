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


SQL = """create table t(a, b);
with recursive c(x) as (select 1 union all select x + 1 from c where x < 400000)
insert into t select x, hex(x * 7919 % 10007) from c;
create index i on t(b);
select count(*), sum(a) from t group by b order by 2 desc limit 1;"""


def recording(bench: Bench, plan: Plan) -> None:
    """recording the system's own programs, beside their plain runs"""
    heading("Program", "Instructions", "Plain, s", "Recording, s", "Ratio", "reverse-continue to the start, s")
    (bench.folder / "lines").write_text("".join(f"{number * 7919 % 1000003}\n" for number in range(400_000)))
    commands = [
        ["xz", "-kf", "-T1", "lines"],
        ["sqlite3", ":memory:", SQL],
        ["/usr/bin/python3", "-c", "print(sum(len(str(n)) for n in range(3000000)))"],
        ["sort", "--parallel=4", "-S", "100M", "-o", "sorted", "lines"],
    ]

    def timed(command: list[str]) -> tuple[float, str]:
        started = time.monotonic()
        output = bench.execute(command).stdout
        return time.monotonic() - started, output

    for command in commands:
        plain = median(timed(command)[0] for _ in plan.seeds)
        runs = [timed([RETAKE, "debug", "--", *command]) for _ in plan.seeds]
        recorded = median(seconds for seconds, _ in runs)
        instructions = int(runs[0][1].split("After ")[1].split()[0])
        clock = "python import time; print('clock', time.monotonic())"
        script = [word for line in ("continue", clock, "reverse-continue", clock) for word in ("--ex", line)]
        output = bench.execute([RETAKE, "gdb", "--gdb=-nx", "--gdb=-batch", *script, "--", *command]).stdout
        start, end = (float(line.split()[1]) for line in output.splitlines() if line.startswith("clock "))
        figures = (f"{figure:.2f}" for figure in (plain, recorded, recorded / plain, end - start))
        row(command[0].split("/")[-1], f"{instructions:,}", *figures)
