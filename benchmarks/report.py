"""The results of a run, as Markdown. A dash stands for what was not measured."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.contest import Entry, Result
from benchmarks.engines import Engine, Plait, peers_of
from benchmarks.workloads import WORKLOADS, Group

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


def number_text(value: float | None) -> str:
    if not value:
        return ABSENT
    return f"{value:.0f}" if value >= 100 else f"{value:#.3g}".rstrip(".")


def ratio_text(value: float | None) -> str:
    return f"{value:.2f}x" if value else ABSENT


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    first, *rest = (max(map(len, column)) for column in zip(*lines, strict=True))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
    return "\n".join(
        f"| {' | '.join([name.ljust(first), *map(str.rjust, cells, rest)])} |"
        for name, *cells in lines
    )


def speedup(result: Result, peers: Sequence[str]) -> float | None:
    plait, peer = result.best(Plait.NAME), result.best(*peers)
    return peer.best_turn.median_ms / plait.best_turn.median_ms if plait and peer else None


def _mean_speedup(results: list[Result], peers: Sequence[str]) -> float | None:
    """None if any is missing, since leaving out a failure would flatter the rest."""
    speedups = [ratio for result in results if (ratio := speedup(result, peers))]
    return statistics.geometric_mean(speedups) if len(speedups) == len(results) else None


def _engines(result: Result) -> tuple[type[Engine], ...]:
    return (Plait, *peers_of(WORKLOADS[result.workload].group))


def _best_entries(result: Result) -> list[Entry | None]:
    return [result.best(engine.NAME) for engine in _engines(result)]


def _latencies(result: Result) -> str:
    latencies = [e.best_turn.core_latency_ns if e else None for e in _best_entries(result)]
    known = [latency for latency in latencies if latency]
    unlike = known and max(known) > LIKE_LATENCY * min(known)
    text = " / ".join(f"{latency:.0f}" if latency else ABSENT for latency in latencies)
    return f"{text} (unlike)" if unlike else text


def _times(results: list[Result], peak_gflops: float) -> str:
    engines = _, *peers = _engines(results[0])
    # The peers that a ratio is taken against, under the heading of its column.
    rivals = {f"vs {peers[0].TITLE}": [peers[0].NAME], "vs best peer": [p.NAME for p in peers]}
    header = ["ms per call", *(engine.TITLE for engine in engines), *rivals]
    header += ["FMA floor", "read floor", "core latency, ns"]
    rows = []
    for group in Group:
        members = [result for result in results if WORKLOADS[result.workload].group == group]
        rows += [
            [
                f"`{result.workload}`",
                *(number_text(e.best_turn.median_ms if e else None) for e in _best_entries(result)),
                *(ratio_text(speedup(result, names)) for names in rivals.values()),
                number_text(result.flops / peak_gflops / 1e6),
                number_text(result.bandwidth_floor_ms),
                _latencies(result),
            ]
            for result in members
        ]
        if len(members) > 1:
            means = [ratio_text(_mean_speedup(members, names)) for names in rivals.values()]
            label = f"**geometric mean, {len(members)} {group}**"
            rows.append([label, *[""] * len(engines), *means, "", "", ""])
    return table(header, rows)


def _details_row(result: Result) -> list[str]:
    plait, peer, *_ = _best_entries(result)
    memory = result.memory
    return [
        f"`{result.workload}`",
        *(number_text(e.load_ms if e else None) for e in _best_entries(result)),
        " / ".join(f"{e.peak_mib:.0f}" if e else ABSENT for e in _best_entries(result)),
        peer.setting if peer else ABSENT,
        f"{plait.error:.1e}" if plait else ABSENT,
        f"{memory.arena_bytes:,}" if memory else ABSENT,
        f"{memory.live_bytes:,}" if memory else ABSENT,
    ]


def _details(results: list[Result]) -> str:
    engines = _engines(results[0])
    header = ["ms to load", *(engine.TITLE for engine in engines)]
    header += ["peak MiB", f"{engines[1].TITLE} setting", "Plait's error"]
    header += ["arena bytes", "live bytes"]
    return table(header, map(_details_row, results))


def _failures(results: list[Result]) -> str:
    return "\n".join(
        f"- `{result.workload}`: {entry.engine} ({entry.setting}) is left out: {entry.failure}"
        for result in results
        for entry in result.entries
        if entry.failure
    )


def markdown(run: Run) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in run.versions.items())
    by_engines: dict[object, list[Result]] = {}
    for result in run.results:
        by_engines.setdefault(_engines(result), []).append(result)
    sections = [
        f"{run.processor}, threads: {run.threads}, peak {run.peak_gflops:.0f} GFLOP/s, "
        f"memory {run.memory_gb_per_second:.0f} GB/s. {versions}.",
        *(
            f"{_times(results, run.peak_gflops)}\n\n{_details(results)}"
            for results in by_engines.values()
        ),
        _failures(run.results),
    ]
    return "\n\n".join(filter(None, sections))
