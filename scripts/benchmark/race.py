"""The race with libFuzzer: speed, and line coverage over time."""

import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from .fuzzers import RETAKE_CC, ROOT, Bench
from .libraries import Library
from .plot import Curve, plot
from .table import Plan, heading, row, speed_of

# Shares of a run at which the first seed's coverage is plotted.
MOMENTS = (1 / 60, 1 / 20, 1 / 6, 1 / 2, 1)
# Speed settles within this many seconds, and gcc builds are run for speed alone.
GCC_SECONDS = 10
PLOT = ROOT / "target/coverage.svg"


def curve(bench: Bench, corpus: Path, started: float, seconds: int, lines: Callable[[Path], int]) -> Curve:
    """Each fuzzer writes an entry as it finds it, so the files' times tell the story."""
    points = []
    for moment in (share * seconds for share in MOMENTS):
        part = bench.fresh() / "corpus"
        part.mkdir()
        for entry in corpus.iterdir():
            if entry.stat().st_mtime <= started + moment or moment == seconds:
                shutil.copy(entry, part)
        points.append((moment, lines(part.parent)))
    return points


def search(bench: Bench, plan: Plan) -> None:
    """executions a second and line coverage beside libFuzzer; plots target/coverage.svg"""
    heading("Library", "retake/s", "libFuzzer/s", "Ratio", "retake, lines", "libFuzzer, lines", "Ratio", "gcc to clang")
    seconds, every_ratio, curves = plan.seconds or 60, [], {}
    for library in plan.libraries:
        program, results = bench.driver(library, "fixed"), []
        peer_lines = partial(bench.lines_of_inputs, bench.once(library, RETAKE_CC))
        bench.harness(library, "fixed")
        for seed in plan.seeds:
            out, started = bench.fresh(), time.time()
            ours = bench.retake(program, library.function, "--seed", str(seed), "--time", str(seconds), "-o", str(out))
            peer_started = time.time()
            theirs = bench.libfuzzer(library, "fixed", seed, seconds)
            results.append((speed_of(ours), theirs.speed, bench.lines(out), peer_lines(theirs.corpus)))
            if library.name not in curves:
                curves[library.name] = {
                    "retake": curve(bench, out / "corpus", started, seconds, bench.lines),
                    "libFuzzer": curve(bench, theirs.corpus, peer_started, seconds, peer_lines),
                }
        means = [geometric_mean(column) for column in zip(*results, strict=True)]
        ratios = (means[0] / means[1], means[2] / means[3], gcc_share(bench, library, min(seconds, GCC_SECONDS)))
        cells = [f"{mean:,.0f}" for mean in means]
        row(library.name, *cells[:2], f"{ratios[0]:.2f}", *cells[2:], f"{ratios[1]:.3f}", f"{ratios[2]:.2f}")
        every_ratio.append(ratios)
    speed, lines, gcc = (geometric_mean(column) for column in zip(*every_ratio, strict=True))
    row("Geometric mean", "", "", f"{speed:.2f}", "", "", f"{lines:.3f}", f"{gcc:.2f}")
    PLOT.write_text(plot(curves))


def gcc_share(bench: Bench, library: Library, seconds: int) -> float:
    gcc, clang = (
        speed_of(
            bench.retake(bench.driver(library, "fixed", name), library.function, "--seed", "1", "--time", str(seconds))
        )
        for name in ("gcc", "clang")
    )
    return gcc / clang
