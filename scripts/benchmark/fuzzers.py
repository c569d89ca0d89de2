"""Builds and runs each fuzzer, pinned to one core."""

import json
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .libraries import CACHE, Library, run

ROOT = Path(__file__).resolve().parent.parent.parent
RETAKE = os.environ.get("RETAKE") or str(ROOT / "target/release/retake")
RETAKE_CC = [RETAKE, "cc"]
AFL_CC = ["afl-clang-fast", "-fsanitize=address"]
PEER_ASAN = "detect_leaks=0:allocator_may_return_null=1:symbolize=0"


@dataclass(frozen=True)
class Result:
    executions: int
    seconds: float
    crashed: bool
    corpus: Path

    @property
    def speed(self) -> float:
        return self.executions / self.seconds


@dataclass(frozen=True)
class Bench:
    folder: Path
    cores: str

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def pinned(self, command: list[str]) -> list[str]:
        return ["taskset", "-c", self.cores, *command]

    def execute(self, command: list[str], env: dict[str, str] | None = None) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            self.pinned(command),
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )

    def driver(self, library: Library, version: str, compiler: str = "clang") -> Path:
        out = self.folder / f"{library.name}-{version}-{compiler}"
        if not out.exists():
            library.build(version, library.source("driver"), RETAKE_CC, out, {"RETAKE_CC": compiler})
        return out

    def harness(self, library: Library, version: str) -> Path:
        out = self.folder / f"{library.name}-{version}-libfuzzer"
        if not out.exists():
            library.build(version, library.source("harness"), ["clang", "-fsanitize=address,fuzzer"], out)
        return out

    def once(self, library: Library, compiler: list[str]) -> Path:
        """The harness as a program that reads standard input."""
        out = self.folder / f"{library.name}-once-{Path(compiler[0]).name}"
        if not out.exists():
            command = [*compiler, str(library.source("run_harness_once"))]
            library.build("fixed", library.source("harness"), command, out, {"RETAKE_CC": "clang"})
        return out

    def seeds(self, library: Library) -> Path:
        """The driver's own inputs, so that every fuzzer starts from the same."""
        seeds = self.fresh()
        run([str(self.harness(library, "fixed"))], env={"WRITE_SEEDS": str(seeds), "ASAN_OPTIONS": PEER_ASAN})
        return seeds

    def retake_command(self, program: Path, function: str | None, *options: str) -> list[str]:
        out = [] if "-o" in options else ["-o", str(self.fresh())]
        return [RETAKE, "fuzz", "--json", *(["-f", function] if function else []), *out, *options, "--", str(program)]

    def retake(self, program: Path, function: str | None, *options: str) -> dict[str, Any]:
        done = self.execute(self.retake_command(program, function, *options))
        if done.returncode > 1:
            raise SystemExit(done.stderr)
        return dict(json.loads(done.stdout))

    def libfuzzer(self, library: Library, version: str, seed: int, seconds: int) -> Result:
        options = [f"-seed={seed}", f"-max_total_time={seconds}", "-timeout=10", "-print_final_stats=1"]
        harness, corpus = self.harness(library, version), self.seeds(library)
        started = time.monotonic()
        done = self.execute([str(harness), *options, str(corpus)], {"ASAN_OPTIONS": PEER_ASAN})
        executions = re.search(r"number_of_executed_units: (\d+)", done.stderr)
        return Result(int(executions[1]) if executions else 0, time.monotonic() - started, done.returncode != 0, corpus)

    def afl_persistent(self, library: Library, seed: int, seconds: int) -> Result:
        """The harness in AFL++'s own loop, with a second build that logs comparisons."""
        program, logging = (self.folder / f"{library.name}-{name}" for name in ("afl", "cmplog"))
        if not program.exists():
            library.build("fixed", library.source("harness"), [*AFL_CC, "-fsanitize=fuzzer"], program)
            compiler = [AFL_CC[0], "-fsanitize=fuzzer"]
            library.build("fixed", library.source("harness"), compiler, logging, {"AFL_LLVM_CMPLOG": "1"})
        return self.afl(program, self.seeds(library), seconds, seed, "-c", str(logging))

    def afl(self, program: Path, seeds: Path, seconds: int, seed: int, *more: str) -> Result:
        out = self.fresh()
        quiet = ["AFL_NO_UI", "AFL_SKIP_CPUFREQ", "AFL_NO_AFFINITY", "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES"]
        options = ["-i", str(seeds), "-o", str(out), "-V", str(seconds), "-s", str(seed), *more]
        self.execute(["afl-fuzz", *options, "--", str(program)], dict.fromkeys(quiet, "1"))
        stats = dict(re.findall(r"(\w+) *: (\S+)", (out / "default/fuzzer_stats").read_text()))
        crashed = stats["saved_crashes"] != "0"
        return Result(int(stats["execs_done"]), float(stats["run_time"]), crashed, out / "default/queue")

    def lines(self, out: Path, within: str = "") -> int:
        """How many of the library's lines an output folder's corpus reaches, in the paths that hold `within`."""
        files = json.loads(run([RETAKE, "cov", "--json", str(out)]))["files"]
        own = (path for path in files if Path(path).is_relative_to(CACHE) and within in path)
        return sum(files[path]["reached"] for path in own)

    def lines_of_inputs(self, program: Path, inputs: Path, within: str = "") -> int:
        """The same measure for another fuzzer's corpus, on a `retake cc` build that reads standard input."""
        out = self.fresh()
        self.retake(program, None, "--input", str(inputs), "--runs", "1", "--seed", "1", "-o", str(out))
        return self.lines(out, within)
