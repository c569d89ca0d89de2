"""Parts about fuzzing a program's input."""

import csv
import io
import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from xml.parsers import expat

from .fuzzers import AFL_CC, RETAKE, RETAKE_CC, ROOT, Bench
from .libraries import Library, run
from .table import Plan, heading, row, speed_of

MUTANTS = 500


def afl(bench: Bench, plan: Plan) -> None:
    """--input beside AFL++, on the same program and seeds"""
    heading("Library", "retake/s", "AFL++/s", "retake, lines", "AFL++, lines")
    seconds = plan.seconds or 30
    for library in plan.libraries:
        program, seeds, results = bench.once(library, RETAKE_CC), bench.seeds(library), []
        for seed in plan.seeds:
            out = bench.fresh()
            options = ["--input", str(seeds), "--seed", str(seed), "--time", str(seconds), "-o", str(out)]
            ours, theirs = (
                bench.retake(program, None, *options),
                bench.afl(bench.once(library, AFL_CC), seeds, seconds, seed),
            )
            results.append(
                (speed_of(ours), theirs.speed, bench.lines(out), bench.lines_of_inputs(program, theirs.corpus))
            )
        row(library.name, *(f"{geometric_mean(column):,.0f}" for column in zip(*results, strict=True)))


def tokens(bench: Bench, plan: Plan) -> None:
    """lines of the Lua interpreter from empty input, with and without `retake learn` first"""
    heading("AFL++", "retake", "retake, a third of the time in `learn`")
    lua, seconds, empty, results = Library.named("lua"), plan.seconds or 45, bench.fresh(), []
    (empty / "blank").write_text(" ")
    program, peer = (
        lua.build("fixed", lua.source("interpreter"), compiler, bench.fresh() / "lua", {"RETAKE_CC": "clang"})
        for compiler in (RETAKE_CC, AFL_CC)
    )
    for seed in plan.seeds:
        lines = [bench.lines_of_inputs(program, bench.afl(peer, empty, seconds, seed).corpus)]
        for learning in (0, seconds // 3):
            out = ["-o", str(bench.fresh())]
            if learning:
                bench.execute([RETAKE, "learn", "--time", str(learning), *out, "--", str(program)])
            bench.retake(
                program, None, "--input", str(empty), "--seed", str(seed), "--time", str(seconds - learning), *out
            )
            lines.append(bench.lines(Path(out[1])))
        results.append(lines)
    row(*(f"{geometric_mean(column):,.0f}" for column in zip(*results, strict=True)))


def is_table(path: Path) -> bool:
    csv.field_size_limit(1 << 20)
    return bool(list(csv.reader(io.StringIO(path.read_bytes().decode(), newline=""), strict=True)))


def passes(*command: str) -> Callable[[Path], bool]:
    """Exit status 2 of djpeg is a warning about the picture, such as too few pixels for its size."""
    tolerated = {"djpeg": (0, 2), "qpdf": (0,)}[command[0]]
    return lambda path: (
        subprocess.run(
            [*command, str(path)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False
        ).returncode
        in tolerated
    )


PARSERS: dict[str, tuple[str, Callable[[Path], object]]] = {
    "txt": ("Python, as UTF-8", lambda path: path.read_bytes().decode() is not None),
    "csv": ("Python's csv, strict", is_table),
    "json": ("Python's json", lambda path: json.loads(path.read_bytes()) is not None),
    "xml": ("Expat", lambda path: expat.ParserCreate().Parse(path.read_bytes(), True)),
    "jpg": ("`djpeg`", passes("djpeg", "-scale", "1/8", "-crop", "1x1+0+0")),
    "pdf": ("`qpdf`, with no warning", passes("qpdf", "--json=1", "--json-key=objects")),
}


def formats(bench: Bench, plan: Plan) -> None:
    """the share of structure-keeping mutants that another parser accepts"""
    heading("Format", "Parser", "Accepted")
    run([str(ROOT / "scripts/require"), "djpeg:libjpeg-turbo-progs", "qpdf"])
    for ending, (name, parse) in PARSERS.items():
        folder, accepted = bench.fresh(), 0
        example = ["cargo", "run", "--package", "retake-formats", "--example", "well_formed_mutants"]
        run([*example, str(ROOT / f"tests/documents/seed.{ending}"), str(folder), str(MUTANTS)], ROOT)
        for path in folder.iterdir():
            try:
                accepted += bool(parse(path))
            except (ValueError, RecursionError, csv.Error, expat.ExpatError):
                continue
        row(ending.upper(), name, f"{accepted / MUTANTS:.1%}")
