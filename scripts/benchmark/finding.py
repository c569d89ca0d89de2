"""Parts about finding the known bugs, and nothing else."""

from statistics import geometric_mean, median
from typing import Any

from .fuzzers import RETAKE, Bench
from .libraries import Library
from .table import Plan, heading, row, times


def known_bug(bench: Bench, library: Library, seed: int, seconds: int, *aim: str) -> dict[str, Any] | None:
    """An old version may have other bugs too, so a short run that misses the known one is followed by a full one."""
    for options in (["--stop-on-finding"], []):
        program = bench.driver(library, "old")
        outcome = bench.retake(program, library.function, "--seed", str(seed), "--time", str(seconds), *aim, *options)
        for finding in outcome["findings"]:
            if finding["function"] == library.bug["function"]:
                return dict(finding)
    return None


def bugs(bench: Bench, plan: Plan) -> None:
    """seconds to each library's known bug, and its log on the fixed version"""
    heading("Library", "retake, s to the known bug", "libFuzzer, s to any crash", "On the fixed version")
    seconds, ratios = plan.seconds or 60, []
    for library in plan.with_bugs:
        found = [known_bug(bench, library, seed, seconds) for seed in plan.seeds]
        peers = [bench.libfuzzer(library, "old", seed, seconds) for seed in plan.seeds]
        replay = [RETAKE, "replay", "--program", str(bench.driver(library, "fixed"))]
        statuses = [bench.execute([*replay, finding["path"]]).returncode for finding in found if finding]
        ours, theirs = [f["seconds"] if f else None for f in found], [p.seconds if p.crashed else None for p in peers]
        row(library.name, times(ours), times(theirs), f"{statuses.count(0)} of {len(statuses)} logs clean")
        ratios += [(own or seconds) / (other or seconds) for own, other in zip(ours, theirs, strict=True)]
    row("Geometric mean", f"{geometric_mean(ratios):.2f} of libFuzzer's", "", "")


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


def everything(bench: Bench, plan: Plan) -> None:
    """--all: the known bug's place in the list, and findings on the fixed version"""
    heading("Library", "Place of the known bug", "Findings on the fixed version", "Leads")
    seconds = str(plan.seconds or 20)
    for library in plan.with_bugs:
        places = []
        for seed in plan.seeds:
            found = bench.retake(bench.driver(library, "old"), "*", "--seed", str(seed), "--time", seconds)["findings"]
            names = [finding["function"] for finding in found]
            places.append(str(1 + names.index(library.bug["function"])) if library.bug["function"] in names else "none")
        fixed = bench.retake(bench.driver(library, "fixed"), None, "--all", "--seed", "1", "--time", seconds)
        public = [f"{finding['kind']} by `{finding['fuzzed']}`" for finding in fixed["findings"]]
        row(library.name, ", ".join(places), ", ".join(public) or "none", len(fixed["leads"]))


def export(bench: Bench, plan: Plan) -> None:
    """each known bug as an exported test, built with plain AddressSanitizer"""
    heading("Library", "Old version", "Fixed version")
    for library in plan.with_bugs:
        finding, test, outcomes = known_bug(bench, library, 1, plan.seconds or 60), bench.folder / "exported.c", []
        test.write_text(bench.execute([RETAKE, "export", finding["path"]]).stdout if finding else "")
        for version in ("old", "fixed"):
            program = library.build(version, test, ["gcc", "-fsanitize=address"], bench.folder / "exported")
            done = bench.execute([str(program)])
            is_known = "ERROR: AddressSanitizer" in done.stderr and f" in {library.bug['function']} " in done.stderr
            outcomes.append("crashes there" if is_known else "fails otherwise" if done.returncode else "passes")
        row(library.name, *outcomes)


def direction(bench: Bench, plan: Plan) -> None:
    """executions to the known bug, with and without --target at its line"""
    heading("Library", "Target", "Not aimed, median", "Aimed, median", "Ratio")
    for library in (library for library in plan.with_bugs if "line" in library.bug):
        medians = []
        for aim in ([], ["--target", library.bug["line"]]):
            found = [known_bug(bench, library, seed, plan.seconds or 60, *aim) for seed in plan.seeds]
            medians.append(median(finding["executions"] if finding else float("inf") for finding in found))
        row(library.name, library.bug["line"], *(f"{each:,.0f}" for each in medians), f"{medians[1] / medians[0]:.2f}")
