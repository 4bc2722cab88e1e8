"""Measures one workload: every engine loads it, is checked, and then takes its turns."""

import contextlib
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from benchmarks import accuracy, floors, memory, model_cache
from benchmarks.engines import Engine, Outputs, Plait, peer_settings
from benchmarks.machine import Probe
from benchmarks.worker import REST_SECONDS, Limits, Worker, WorkerError
from benchmarks.workloads import WORKLOADS

TURNS = 3


@dataclass(frozen=True)
class Options:
    peers: list[str]
    threads: int
    turn_seconds: float
    limits: Limits


@dataclass(frozen=True)
class Turn:
    median_ms: float
    core_latency_ns: float | None


@dataclass
class Entry:
    """One engine at one setting."""

    engine: str
    setting: str
    load_ms: float | None = None
    peak_mib: float | None = None
    # Against the first peer that ran, relative to the output's norm. None for that peer itself.
    error: float | None = None
    turns: list[Turn] = field(default_factory=list)
    failure: str | None = None

    @property
    def best_turn(self) -> Turn:
        return min(self.turns, key=lambda turn: turn.median_ms)


@dataclass(frozen=True)
class Result:
    workload: str
    entries: list[Entry]
    flops: float
    bandwidth_floor_ms: float
    memory: memory.Memory | None

    def best(self, *engines: str) -> Entry | None:
        """The fastest entry of these engines, if any was timed."""
        timed = [entry for entry in self.entries if entry.engine in engines and not entry.failure]
        return min(timed, key=lambda entry: entry.best_turn.median_ms, default=None)

    @property
    def failed(self) -> bool:
        optional = WORKLOADS[self.workload].optional_peers
        return any(entry.failure and entry.engine not in optional for entry in self.entries)


@contextlib.contextmanager
def _recording_failure(entry: Entry) -> Iterator[None]:
    try:
        yield
    except (WorkerError, accuracy.MismatchError, subprocess.SubprocessError) as error:
        entry.failure = str(error)


def _compete(name: str, engines: list[Engine], options: Options, probe: Probe) -> list[Entry]:
    entries = [Entry(engine.NAME, engine.setting) for engine in engines]
    with contextlib.ExitStack() as stack:
        workers: list[Worker] = []
        expected: Outputs | None = None
        is_training = WORKLOADS[name].group.is_training
        tolerance = accuracy.LOSS_TOLERANCE if is_training else accuracy.TOLERANCE
        for engine, entry in zip(engines, entries, strict=True):
            workers.append(Worker(engine, name, options.limits))
            stack.callback(workers[-1].close)
            with _recording_failure(entry):
                entry.load_ms, outputs = workers[-1].load()
                if expected is not None:
                    entry.error = accuracy.check(outputs, expected, tolerance)
                elif isinstance(engine, Plait):
                    entry.failure = "no peer gave a result to check against"
                else:
                    expected = outputs

        for _ in range(TURNS):
            for worker, entry in zip(workers, entries, strict=True):
                if not entry.failure:
                    time.sleep(REST_SECONDS)
                    latency = probe.core_latency_ns()
                    with _recording_failure(entry):
                        entry.turns.append(Turn(worker.turn(options.turn_seconds), latency))
                        entry.peak_mib = worker.peak_mib()
    return entries


def _load_again(name: str, engines: list[Engine], entries: list[Entry], limits: Limits) -> None:
    """A first load also pays for a cold file cache, and for memory that a host has yet to back."""
    for _ in range(TURNS - 1):
        for engine, entry in zip(engines, entries, strict=True):
            if entry.load_ms is not None and not entry.failure:
                worker = Worker(engine, name, limits)
                with contextlib.closing(worker), _recording_failure(entry):
                    entry.load_ms = min(entry.load_ms, worker.load()[0])


def measure(name: str, options: Options, probe: Probe) -> Result:
    peers = peer_settings(options.peers, options.threads, WORKLOADS[name].group)
    engines = [*peers, Plait(options.threads)]
    entries = _compete(name, engines, options, probe)
    if not WORKLOADS[name].group.is_training:
        _load_again(name, engines, entries, options.limits)

    plait, plan_memory = entries[-1], None
    if not plait.failure:
        with _recording_failure(plait):
            plan_memory = memory.at_one_thread(name, options.limits.timeout_seconds)

    work = floors.count(model_cache.model(name))
    bandwidth = probe.bytes_per_second(options.threads, work.weight_bytes)
    return Result(
        workload=name,
        entries=entries,
        flops=work.flops,
        bandwidth_floor_ms=1e3 * work.weight_bytes / bandwidth,
        memory=plan_memory,
    )
