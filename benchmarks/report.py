"""The results of a run, as Markdown. A dash stands for what was not measured."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.contest import Entry, Result
from benchmarks.engines import PEERS, OnnxRuntime, OpenVino, Plait
from benchmarks.workloads import WORKLOADS, Group

ENGINES = (Plait, OnnxRuntime, OpenVino)
# The peers that a ratio is taken against, under the heading of its column.
RIVALS = {f"vs {OnnxRuntime.TITLE}": (OnnxRuntime.NAME,), "vs best peer": PEERS}
# Turns whose core-to-core latencies are further apart than this are not like for like.
LIKE_LATENCY = 1.5
ABSENT = "-"


@dataclass(frozen=True)
class Run:
    processor: str
    threads: int
    turn_seconds: float
    peak_gflops: float
    memory_gb_per_second: float
    versions: dict[str, str]
    results: list[Result]


def _number(value: float | None) -> str:
    if not value:
        return ABSENT
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def _ratio(value: float | None) -> str:
    return f"{value:.2f}x" if value else ABSENT


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    first, *rest = (max(map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    return "\n".join(
        f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, rest)])} |"
        for name, *cells in lines
    )


def _speedup(result: Result, peers: Sequence[str]) -> float | None:
    plait, peer = result.best(Plait.NAME), result.best(*peers)
    return peer.best_turn.median_ms / plait.best_turn.median_ms if plait and peer else None


def _mean_speedup(results: list[Result], peers: Sequence[str]) -> float | None:
    """None if any is missing, since leaving out a failure would flatter the rest."""
    speedups = [speedup for result in results if (speedup := _speedup(result, peers))]
    return statistics.geometric_mean(speedups) if len(speedups) == len(results) else None


def _best_entries(result: Result) -> list[Entry | None]:
    return [result.best(engine.NAME) for engine in ENGINES]


def _latencies(result: Result) -> str:
    latencies = [e.best_turn.core_latency_ns if e else None for e in _best_entries(result)]
    known = [latency for latency in latencies if latency]
    unlike = known and max(known) > LIKE_LATENCY * min(known)
    text = " / ".join(f"{latency:.0f}" if latency else ABSENT for latency in latencies)
    return f"{text} (unlike)" if unlike else text


def _times(results: list[Result]) -> str:
    header = ["ms per call", *(engine.TITLE for engine in ENGINES), *RIVALS]
    header += ["FMA floor", "read floor", "core latency, ns"]
    rows = []
    for group in Group:
        members = [result for result in results if WORKLOADS[result.workload].group == group]
        rows += [
            [
                f"`{result.workload}`",
                *(_number(e.best_turn.median_ms if e else None) for e in _best_entries(result)),
                *(_ratio(_speedup(result, peers)) for peers in RIVALS.values()),
                _number(result.arithmetic_floor_ms),
                _number(result.bandwidth_floor_ms),
                _latencies(result),
            ]
            for result in members
        ]
        if len(members) > 1:
            means = [_ratio(_mean_speedup(members, peers)) for peers in RIVALS.values()]
            label = f"**geometric mean, {len(members)} {group}**"
            rows.append([label, *[""] * len(ENGINES), *means, "", "", ""])
    return _table(header, rows)


def _details(result: Result) -> list[str]:
    plait, onnxruntime = result.best(Plait.NAME), result.best(OnnxRuntime.NAME)
    memory = result.memory
    return [
        f"`{result.workload}`",
        *(_number(e.load_ms if e else None) for e in _best_entries(result)),
        onnxruntime.setting if onnxruntime else ABSENT,
        f"{plait.error:.1e}" if plait else ABSENT,
        f"{memory.arena_bytes:,}" if memory else ABSENT,
        f"{memory.live_bytes:,}" if memory else ABSENT,
    ]


def _failures(results: list[Result]) -> str:
    return "\n".join(
        f"- `{result.workload}`: {entry.engine} ({entry.setting}) is left out: {entry.failure}"
        for result in results
        for entry in result.entries
        if entry.failure
    )


def markdown(run: Run) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    details = ["ms to load", *(engine.TITLE for engine in ENGINES)]
    details += [f"{OnnxRuntime.TITLE} setting", "Plait's error", "arena bytes", "live bytes"]
    sections = [
        f"{run.processor}, threads: {run.threads}, peak {run.peak_gflops:.0f} GFLOP/s, "
        f"memory {run.memory_gb_per_second:.0f} GB/s. {versions}.",
        _times(run.results),
        _table(details, map(_details, run.results)),
        _failures(run.results),
    ]
    return "\n\n".join(filter(None, sections))
