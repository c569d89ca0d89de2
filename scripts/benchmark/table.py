"""What each part is told, and how it prints."""

from dataclasses import dataclass
from typing import Any

from .libraries import Library


@dataclass(frozen=True)
class Plan:
    libraries: list[Library]
    seeds: range
    seconds: int | None

    @property
    def with_bugs(self) -> list[Library]:
        return [library for library in self.libraries if "old" in library.config]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def speed_of(outcome: dict[str, Any]) -> float:
    return float(outcome["executions"] / outcome["seconds"])


def times(values: list[float | None]) -> str:
    return ", ".join("none" if value is None else f"{value:.1f}" for value in values)
