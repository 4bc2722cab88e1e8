"""The report, in Markdown. It is written anew after each step, so an interrupted run leaves one."""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from pathlib import Path

PLAIT = "Plait"
ONE_STREAM = "Plait, 1 stream"
PEERS = {"eager": "PyTorch eager", "graph": "PyTorch graph"}

_RIVALS = [ONE_STREAM, *PEERS.values()]


@dataclass(frozen=True)
class Result:
    """One engine on one workload. `error` is None if it failed, and `ms` if it was not timed."""

    error: float | None = None
    ms: float | None = None


Row = dict[str, Result]  # By engine.


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def _time(result: Result | None) -> str:
    if result is not None and result.error is None:
        return "FAILED"
    return "not measured" if result is None or result.ms is None else f"{result.ms:.4g}"


def _ratio(row: Row, rival: str) -> float | None:
    ours, theirs = (row.get(engine, Result()).ms for engine in (PLAIT, rival))
    return theirs / ours if ours and theirs else None


def _benchmarks(rows: dict[str, Row]) -> str:
    def shown(number: float | None, form: str) -> str:
        return "" if number is None else format(number, form)

    def mean(rival: str) -> float | None:
        ratios = [ratio for row in rows.values() if (ratio := _ratio(row, rival))]
        return statistics.geometric_mean(ratios) if len(ratios) == len(rows) else None

    engines = [PLAIT, *_RIVALS]
    lines = [
        [
            name,
            *(_time(row.get(engine)) for engine in engines),
            *(shown(_ratio(row, rival), ".2f") for rival in _RIVALS),
            shown(row.get(PLAIT, Result()).error, ".1e"),
        ]
        for name, row in rows.items()
    ]
    means = [shown(mean(rival), ".2f") for rival in _RIVALS]
    lines.append(["geometric mean", *[""] * len(engines), *means, ""])
    return _table(
        ["workload", *engines, *(f"vs {rival}" for rival in _RIVALS), "Plait's error"], lines
    )


@dataclass
class Report:
    file: Path
    # The command and the machine.
    setting: str = ""
    suites: list[list[str]] = field(default_factory=list)
    # By "training" or the precision of inference, then by workload.
    benchmarks: dict[str, dict[str, Row]] = field(default_factory=dict)
    # What failed, and why.
    failures: list[tuple[str, str]] = field(default_factory=list)

    def row(self, kind: str, workload: str) -> Row:
        return self.benchmarks.setdefault(kind, {}).setdefault(workload, {})

    def write(self, verdict: str = "Unfinished.") -> None:
        parts = ["# Plait on a device", verdict, f"```\n{self.setting.strip()}\n```", "## Tests"]
        parts.append(_table(["suite", "result", "passed", "failed", "skipped", "s"], self.suites))
        for kind, rows in self.benchmarks.items():
            title = "Training steps" if kind == "training" else f"Inference in {kind}"
            legend = "Median ms for a call. A ratio above 1 means that Plait is faster."
            parts += [f"## {title}", legend, _benchmarks(rows)]
        for step, why in self.failures:
            parts += [f"## Failed: {step}", f"```\n{why}\n```"]
        self.file.write_text("\n\n".join(parts) + "\n", encoding="utf-8")
