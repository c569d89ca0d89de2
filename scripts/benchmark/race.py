"""The race with libFuzzer and AFL++: speed, and line coverage over time."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from .fuzzers import RETAKE_CC, ROOT, Bench
from .plot import Curve, plot
from .table import Plan, heading, row, speed_of

# Shares of a run at which coverage is measured.
MOMENTS = (1 / 60, 1 / 12, 1 / 3, 1)
PLOT = ROOT / "target/coverage.svg"


def curve(bench: Bench, corpus: Path, started: float, seconds: int, lines: Callable[[Path], int]) -> Curve:
    """Each fuzzer writes an entry as it finds it, so the files' times tell the story."""
    points = []
    for moment in (share * seconds for share in MOMENTS):
        part = bench.fresh() / "corpus"
        part.mkdir()
        # retake finds its program by this.
        for marker in corpus.parent.glob(".project"):
            shutil.copy(marker, part.parent)
        for entry in filter(Path.is_file, corpus.iterdir()):
            if entry.stat().st_mtime <= started + moment or moment == seconds:
                shutil.copy(entry, part)
        points.append((moment, lines(part.parent) if any(part.iterdir()) else 0))
    return points


def search(bench: Bench, plan: Plan) -> None:
    """executions a second and line coverage beside libFuzzer and AFL++; plots target/coverage.svg"""
    seconds, every_ratio = plan.seconds or 60, []
    curves: dict[str, dict[str, Curve]] = {}
    speeds = ("retake/s", "To libFuzzer's", "To AFL++'s")
    heading("Library", *speeds, f"retake, lines at {seconds // 3} s", "At the end", "libFuzzer", "AFL++")
    for library in plan.libraries:
        program, results = bench.driver(library, "fixed"), []
        within = library.config.get("measured", "")
        peer_lines = partial(bench.lines_of_inputs, bench.once(library, RETAKE_CC), within=within)
        bench.harness(library, "fixed")
        for seed in plan.seeds:
            out, started = bench.fresh(), time.time()
            ours = bench.retake(program, library.function, "--seed", str(seed), "--time", str(seconds), "-o", str(out))
            peer_started = time.time()
            theirs, afl = bench.libfuzzer(library, "fixed", seed, seconds), bench.afl_persistent(library, seed, seconds)
            own = curve(bench, out / "corpus", started, seconds, partial(bench.lines, within=within))
            peer = curve(bench, theirs.corpus, peer_started, seconds, peer_lines)
            curves.setdefault(library.name, {"retake": own, "libFuzzer": peer})
            speed, lines = speed_of(ours), (own[-2][1], own[-1][1], peer[-1][1], peer_lines(afl.corpus))
            results.append((speed, speed / theirs.speed, speed / afl.speed, *lines))
        speed, *rest = (geometric_mean(column) for column in zip(*results, strict=True))
        name = library.name + (" (untouched)" if library.config.get("untouched") else "")
        row(name, f"{speed:,.0f}", *(f"{ratio:.2f}" for ratio in rest[:2]), *(f"{count:,.0f}" for count in rest[2:]))
        every_ratio.append((*rest[:2], *(count / rest[4] for count in rest[2:])))
    row("Geometric mean", "", *(f"{geometric_mean(column):.2f}" for column in zip(*every_ratio, strict=True)))
    PLOT.write_text(plot(curves))
