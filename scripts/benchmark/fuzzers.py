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

from .libraries import Library, run

ROOT = Path(__file__).resolve().parent.parent.parent
RETAKE = os.environ.get("RETAKE") or str(ROOT / "target/release/retake")
PEER_ASAN = "detect_leaks=0:allocator_may_return_null=1:symbolize=0"


@dataclass(frozen=True)
class Result:
    executions: int
    seconds: float
    crashed: bool

    @property
    def speed(self) -> float:
        return self.executions / self.seconds


@dataclass(frozen=True)
class Bench:
    folder: Path
    core: int

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def pinned(self, command: list[str]) -> list[str]:
        return ["taskset", "-c", str(self.core), *command]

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
        return out if out.exists() else library.build(version, "driver", [RETAKE, "cc"], out, {"RETAKE_CC": compiler})

    def harness(self, library: Library, version: str) -> Path:
        out = self.folder / f"{library.name}-{version}-libfuzzer"
        return out if out.exists() else library.build(version, "harness", ["clang", "-fsanitize=address,fuzzer"], out)

    def seeds(self, library: Library) -> Path:
        """The driver's own inputs, so that every fuzzer starts from the same."""
        seeds = self.fresh()
        run([str(self.harness(library, "fixed"))], env={"WRITE_SEEDS": str(seeds), "ASAN_OPTIONS": PEER_ASAN})
        return seeds

    def retake_command(self, program: Path, function: str, *options: str) -> list[str]:
        return [RETAKE, "fuzz", "--json", "-f", function, "-o", str(self.fresh()), *options, "--", str(program)]

    def retake(self, program: Path, function: str, *options: str) -> dict[str, Any]:
        done = self.execute(self.retake_command(program, function, *options))
        if done.returncode > 1:
            raise SystemExit(done.stderr)
        return dict(json.loads(done.stdout))

    def libfuzzer(self, library: Library, version: str, seed: int, seconds: int) -> Result:
        options = [f"-seed={seed}", f"-max_total_time={seconds}", "-timeout=10", "-print_final_stats=1"]
        command = [str(self.harness(library, version)), *options, str(self.seeds(library))]
        started = time.monotonic()
        done = self.execute(command, {"ASAN_OPTIONS": PEER_ASAN})
        executions = re.search(r"number_of_executed_units: (\d+)", done.stderr)
        return Result(int(executions[1]) if executions else 0, time.monotonic() - started, done.returncode != 0)

    def afl_fork_server(self, library: Library, seconds: int) -> Result:
        program = self.folder / f"{library.name}-afl"
        compiler = ["afl-clang-fast", "-fsanitize=address", str(ROOT / "scripts/targets/run_harness_once.c")]
        library.build("fixed", "harness", compiler, program)
        out = self.fresh()
        quiet = ["AFL_NO_UI", "AFL_SKIP_CPUFREQ", "AFL_NO_AFFINITY", "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES"]
        command = ["afl-fuzz", "-i", str(self.seeds(library)), "-o", str(out), "-V", str(seconds), "--", str(program)]
        self.execute(command, dict.fromkeys(quiet, "1"))
        stats = dict(re.findall(r"(\w+) *: (\S+)", (out / "default/fuzzer_stats").read_text()))
        return Result(int(stats["execs_done"]), float(stats["run_time"]), stats["saved_crashes"] != "0")
