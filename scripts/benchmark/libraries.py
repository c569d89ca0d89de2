"""Fetches and builds the libraries that scripts/targets describes. Their sources are cached, never committed."""

import hashlib
import os
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TARGETS = Path(__file__).resolve().parent.parent / "targets"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "retake-bench"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
SOURCE_ENDINGS = (".c", ".h", ".h.dist", ".h.generic", ".c.dist", ".inc")

Spec = dict[str, Any]


def run(command: list[str], cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, **(env or {})}, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise SystemExit(f"{shlex.join(command)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def archives_from_cargo(spec: Spec, scratch: Path) -> Iterable[Path]:
    run(["cargo", "info", f"{spec['package']}@{spec['version'].split('+')[0]}"], scratch)
    home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
    return home.glob(f"registry/cache/*/{spec['package']}-{spec['version']}.crate")


def archives_from_debian(spec: Spec, scratch: Path) -> Iterable[Path]:
    """Uses the system's mirror with a private apt state, so that the system's own stays as it is."""
    mirrors = run(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]).split()
    mirror = next((uri for uri in mirrors if uri.rstrip("/").endswith("/debian")), None)
    if mirror is None:
        raise SystemExit("apt has no Debian mirror, from which one library comes")
    for folder in ("lists/partial", "cache/archives/partial", "parts"):
        (scratch / folder).mkdir(parents=True)
    (scratch / "list").write_text(f"deb-src [signed-by={KEYRING}] {mirror} {spec['suite']} main\n")
    places = {"Etc::sourcelist": "list", "Etc::sourceparts": "parts", "State::lists": "lists", "Cache": "cache"}
    apt = ["apt-get", "-q", *(f"-oDir::{key}={scratch / name}" for key, name in places.items())]
    run([*apt, "update"], scratch)
    run([*apt, "source", "--download-only", "--only-source", "--tar-only", spec["package"]], scratch)
    return scratch.glob(f"{spec['package']}_{spec['version']}*.tar.*")


def pinned_archive(spec: Spec, found: Iterable[Path]) -> Path:
    archive = next((path for path in found if hashlib.sha256(path.read_bytes()).hexdigest() == spec["sha256"]), None)
    if archive is None:
        raise SystemExit(f"found no {spec['package']} {spec['version']} with the pinned checksum")
    return archive


def fetch(spec: Spec) -> Path:
    tree = CACHE / f"{spec['package']}-{spec['version']}"
    if tree.is_dir():
        return tree
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        scratch = Path(name)
        found = {"cargo": archives_from_cargo, "debian": archives_from_debian}[spec["registry"]](spec, scratch)
        with tarfile.open(pinned_archive(spec, found)) as members:
            for member in members:
                parts = Path(member.name).parts[1:]
                contents = members.extractfile(member) if member.isfile() else None
                if contents and member.name.endswith(SOURCE_ENDINGS) and parts and ".." not in parts:
                    path = scratch.joinpath("tree", *parts)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(contents.read())
        (scratch / "tree").rename(tree)
    return tree


@dataclass(frozen=True)
class Library:
    name: str
    config: Spec

    @staticmethod
    def named(name: str) -> "Library":
        return Library(name, tomllib.loads((TARGETS / name / "target.toml").read_text()))

    @staticmethod
    def every() -> list["Library"]:
        return [Library.named(path.parent.name) for path in sorted(TARGETS.glob("*/target.toml"))]

    @property
    def function(self) -> str:
        return str(self.config["functions"][0])

    @property
    def bug(self) -> dict[str, str]:
        return dict(self.config["bugs"][0])

    def source(self, name: str) -> Path:
        """The library's own driver or harness, or else the one that serves all."""
        own = TARGETS / self.name / f"{name}.c"
        return own if own.exists() else TARGETS / own.name

    def build(
        self, version: str, main: Path, compiler: list[str], out: Path, env: dict[str, str] | None = None
    ) -> Path:
        """Compiles the `old` or `fixed` version with one more file into the program `out`."""
        spec = {**self.config.get("build", {}), **self.config[version]}
        root = fetch(spec) / spec.get("root", "")
        # What the library's own configure step would write.
        generated = out.with_suffix(".include")
        generated.mkdir(exist_ok=True)
        for name, source in spec.get("copy", {}).items():
            shutil.copyfile(root / source, generated / name)
        for name, text in spec.get("write", {}).items():
            (generated / name).write_text(text)
        flags = [f"-D{define}" for define in spec.get("defines", [])]
        flags += [
            f"-I{folder}"
            for folder in [generated, TARGETS / self.name, *(root / name for name in spec.get("include", ["."]))]
        ]
        sources = [
            str(main),
            *(str((generated if name in spec.get("copy", {}) else root) / name) for name in spec["sources"]),
        ]
        run([*compiler, "-O1", "-g", "-w", *flags, *sources, "-o", str(out), *spec.get("libs", [])], env=env)
        return out
