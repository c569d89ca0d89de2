"""Parts that fuzz whole projects through their own test suites, with no option."""

import json
import shutil
import subprocess
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .fuzzers import PEER_ASAN, RETAKE, Bench
from .libraries import CACHE, TARGETS, Spec, archives_from_debian, pinned_archive, run
from .table import Plan, heading, row

PROJECTS = TARGETS.with_name("projects")
RETAKE_TOOLS = {"CC": f"{RETAKE} cc", "CXX": f"{RETAKE} c++", "CFLAGS": "-O1"}


@dataclass(frozen=True)
class Project:
    name: str
    spec: Spec

    @staticmethod
    def named(name: str) -> "Project":
        return Project(name, tomllib.loads((PROJECTS / f"{name}.toml").read_text()))

    @staticmethod
    def every() -> list["Project"]:
        return [Project.named(path.stem) for path in sorted(PROJECTS.glob("*.toml"))]

    def tarball(self) -> Path:
        cached = CACHE / str(self.spec["tarball"])
        if not cached.exists():
            CACHE.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                pinned_archive(self.spec, archives_from_debian(self.spec, Path(scratch))).rename(cached)
        return cached

    def build(self, tree: Path, bugs: list[Spec], tools: dict[str, str] = RETAKE_TOOLS) -> Path:
        """Returns the folder in which its tests run."""
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir()
        run(["tar", "-xf", str(self.tarball()), "--strip-components=1", "--no-same-owner"], tree)
        for bug in bugs:
            lines = (tree / bug["file"]).read_bytes().split(b"\n")
            lines[bug["line"] - 1] = lines[bug["line"] - 1].replace(bug["old"].encode(), bug["new"].encode())
            (tree / bug["file"]).write_bytes(b"\n".join(lines))
        run(["sh", "-ec", self.spec["build"]], tree, tools)
        return tree / str(self.spec.get("test_folder", "."))

    def retake(self, bench: Bench, folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        return Bench(folder, bench.cores).execute([RETAKE, *arguments], self.spec.get("environment"))

    def fuzz(self, bench: Bench, folder: Path, out: Path, seed: int, seconds: int) -> dict[str, Any]:
        options = ["--json", "-j1", "--seed", str(seed), "--time", str(seconds), "-o", str(out)]
        done = self.retake(bench, folder, "fuzz", *options, "--", *self.spec["test"])
        if not done.stdout:
            raise SystemExit(done.stderr)
        return dict(json.loads(done.stdout))


def untouched(bench: Bench, plan: Plan) -> None:
    """findings and assumptions on whole projects as they are released"""
    heading("Project", "Findings of known bugs", "Other findings", "Assumptions")
    for project in Project.every():
        folder = project.build(bench.fresh(), [])
        outcome = project.fuzz(bench, folder, bench.fresh(), 1, plan.seconds or 60)
        known = {function for bug in project.spec.get("real", []) for function in bug["functions"]}
        places = [finding["function"] for finding in outcome["findings"]]
        others = ", ".join(place for place in places if place not in known)
        row(project.name, sum(place in known for place in places), others or "none", len(outcome["assumptions"]))


def planted(bench: Bench, plan: Plan) -> None:
    """the bugs planted in whole projects that one run finds, and their exported programs"""
    heading("Project", "Found", "Missed", "Findings whose export crashes the same way")
    for project in Project.every():
        tree, bugs = bench.fresh(), project.spec["planted"]
        folder = project.build(tree, bugs)
        found = project.fuzz(bench, folder, bench.fresh(), 1, plan.seconds or 60)["findings"]
        proved = sum("Proved" in project.retake(bench, folder, "export", each["path"]).stderr for each in found)
        project.build(tree, [])
        fixed = {
            each["function"] for each in found if project.retake(bench, folder, "replay", each["path"]).returncode == 0
        }
        names = {f"{bug['name']} ({bug['route']})": bool(fixed & set(bug["functions"])) for bug in bugs}
        lists = (", ".join(name for name in names if names[name] == wanted) for wanted in (True, False))
        row(project.name, *lists, f"{proved} of {len(found)}")


def streams(bench: Bench, plan: Plan) -> None:
    """libpng's lines from pngtest alone, beside libFuzzer with a reading harness and the same picture"""
    heading("Seed", "retake", "libFuzzer")
    project, harness, seconds = Project.named("libpng"), str(PROJECTS / "png_harness.c"), plan.seconds or 60
    ours = project.build(bench.fresh(), [])
    theirs = project.build(bench.fresh(), [], {"CC": "clang", "CFLAGS": "-O1 -g -fsanitize=address,fuzzer-no-link"})
    linked = ["-O1", "-I.", harness, ".libs/libpng16.a", "-lz", "-lm", "-o", "harness"]
    run(["clang", "-fsanitize=address,fuzzer", *linked], theirs)
    run([RETAKE, "cc", str(TARGETS / "run_harness_once.c"), *linked], ours)

    def lines(out: Path) -> int:
        files = json.loads(run([RETAKE, "cov", "--json", str(out)], ours))["files"]
        own = (path for path in map(Path, files) if path.parent == ours and path.name != "pngtest.c")
        return sum(files[str(path)]["reached"] for path in own)

    for seed in plan.seeds:
        out, corpus, replayed = bench.fresh(), bench.fresh(), bench.fresh()
        project.fuzz(bench, ours, out, seed, seconds)
        shutil.copy(ours / "pngtest.png", corpus)
        options = [f"-seed={seed}", f"-max_total_time={seconds}", str(corpus)]
        bench.execute([str(theirs / "harness"), *options], {"ASAN_OPTIONS": PEER_ASAN})
        project.retake(
            bench, ours, "fuzz", "--input", str(corpus), "--runs", "1", "-o", str(replayed), "--", "./harness"
        )
        row(seed, lines(out), lines(replayed))
