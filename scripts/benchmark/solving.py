"""The part that runs retake with its solver and without."""

from statistics import geometric_mean, mean

from .finding import known_bug
from .fuzzers import Bench
from .libraries import Library
from .table import Plan, heading, row


def search(bench: Bench, library: Library, seed: int, seconds: int, *options: str) -> tuple[int, int, int]:
    """The lines that one run reaches, the questions that it asks, and how many of those gain something."""
    out = bench.fresh()
    limits = ("--seed", str(seed), "--time", str(seconds), "-o", str(out))
    outcome = bench.retake(bench.driver(library, "fixed"), library.function, *limits, *options)
    return bench.lines(out, library.config.get("measured", "")), outcome["questions"], len(outcome["solved"])


def seconds_to_bug(bench: Bench, plan: Plan, library: Library, *options: str) -> float:
    seconds = plan.seconds or 60
    found = (known_bug(bench, library, seed, seconds, *options) for seed in plan.seeds)
    return geometric_mean(finding["seconds"] if finding else seconds for finding in found)


def solver(bench: Bench, plan: Plan) -> None:
    """lines and time to the known bugs, with the solver and without"""
    heading("Library", "Lines without", "With", "Ratio", "Questions", "That gained", "To the bug without, s", "With, s")
    for library in plan.libraries:
        both = [
            [search(bench, library, seed, plan.seconds or 60, *options) for seed in plan.seeds]
            for options in (["--no-solver"], [])
        ]
        without, solving = ([mean(column) for column in zip(*runs, strict=True)] for runs in both)
        bug = ["", ""]
        if library in plan.with_bugs:
            bug = [f"{seconds_to_bug(bench, plan, library, *options):.2f}" for options in (["--no-solver"], [])]
        lines = f"{without[0]:,.0f}", f"{solving[0]:,.0f}", f"{solving[0] / without[0]:.3f}"
        row(library.name, *lines, f"{solving[1]:.0f}", f"{solving[2]:.1f}", *bug)
