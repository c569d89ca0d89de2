"""The command line of scripts/bench."""

import argparse
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from . import debugging, finding, inputs, projects, race, scale, solving, speed
from .fuzzers import ROOT, Bench
from .libraries import Library, run
from .table import Plan

PARTS: dict[str, Callable[[Bench, Plan], None]] = {
    part.__name__: part
    for part in (
        *(race.search, finding.bugs, finding.clean, finding.everything, finding.export, finding.direction),
        solving.solver,
        *(projects.untouched, projects.planted, projects.streams),
        *(speed.fork, speed.crashes, speed.jobs, inputs.afl, inputs.tokens, inputs.formats),
        *(debugging.debugger, debugging.recording, scale.dedup, scale.memory, scale.large),
    )
}


def main() -> None:
    listing = "\n".join(f"  {name:12}{part.__doc__}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description="Measures retake beside its peers, on one core. $RETAKE names another build to measure.",
        epilog=f"parts:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", help="default: all, which takes about three hours")
    parser.add_argument("--library", action="append", choices=[library.name for library in Library.every()])
    parser.add_argument("--seeds", type=int, default=5, help="default: 5")
    parser.add_argument("--seconds", type=int, help="the length of each run; each part has its own default")
    parser.add_argument("--core", type=int, default=0)
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no part {', '.join(unknown)}; choose from {', '.join(PARTS)}")
    if missing := [tool for tool in ("clang", "gcc", "afl-fuzz", "taskset") if not shutil.which(tool)]:
        parser.error(f"no {', '.join(missing)}; on Debian: apt-get install clang libclang-rt-dev gcc afl++")

    if not os.environ.get("RETAKE"):
        run(["cargo", "build", "--release"], ROOT)
    libraries = [Library.named(name) for name in arguments.library] if arguments.library else Library.every()
    plan = Plan(libraries, range(1, arguments.seeds + 1), arguments.seconds)
    with tempfile.TemporaryDirectory(prefix="retake-bench-") as folder:
        for name in arguments.parts or PARTS:
            PARTS[name](Bench(Path(folder), str(arguments.core)), plan)
