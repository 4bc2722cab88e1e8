"""Runs one engine on one workload in a process of its own, under a memory cap and a time-out.

A crash or hang then costs one cell of the table, and no engine inherits another's heap or threads.
"""

import contextlib
import itertools
import multiprocessing
import re
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

from benchmarks import accuracy, model_cache
from benchmarks.engines import Engine, Outputs
from benchmarks.workloads import WORKLOADS

T = TypeVar("T")

MIN_CALLS = 3
# Long enough for spinning threads to park: the last engine's, or those that an import starts.
REST_SECONDS = 0.15


@dataclass(frozen=True)
class Limits:
    memory_bytes: int
    # For loading, and for a turn to overrun.
    timeout_seconds: float


class WorkerError(Exception):
    pass


def median_ms(run: Callable[[T], Any], batches: Iterator[T], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    inputs = next(batches)
    while (start := time.perf_counter()) < end or len(times) < MIN_CALLS:
        run(inputs)
        times.append(time.perf_counter() - start)
        inputs = next(batches)
    return 1e3 * statistics.median(times)


def _serve(parent: Connection, engine: Engine, name: str, memory_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    try:
        engine.library()
        model, batches = model_cache.model(name), itertools.cycle(model_cache.batches(name))
        time.sleep(REST_SECONDS)
        start = time.perf_counter()
        run = engine.load(model)
        # Engines differ in how much they leave to the first call.
        first = run(next(batches))
        load_ms = 1e3 * (time.perf_counter() - start)
        if WORKLOADS[name].group.is_training:
            checked = [first, *map(run, itertools.islice(batches, accuracy.CHECKED_STEPS - 1))]
        else:
            # A later call's result, like those that are timed.
            checked = [run(next(batches))]
        parent.send((load_ms, [output for result in checked for output in engine.outputs(result)]))
        while True:
            parent.send(median_ms(run, batches, parent.recv()))
    except EOFError:
        return
    except Exception as error:
        parent.send(WorkerError(f"{type(error).__name__}: {error}"))


class Worker:
    """The parent's end. `load` and `turn` raise WorkerError, after which only `close` is of use."""

    def __init__(self, engine: Engine, name: str, limits: Limits) -> None:
        context = multiprocessing.get_context("spawn")
        self._timeout = limits.timeout_seconds
        self._load_timeout = limits.timeout_seconds + engine.COMPILE_SECONDS
        self._pipe, child = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(child, engine, name, limits.memory_bytes)
        )
        self._process.start()
        child.close()

    def load(self) -> tuple[float, Outputs]:
        """Waits for the milliseconds from file to first result, and for the outputs."""
        load_ms, outputs = self._receive(self._load_timeout)
        return load_ms, outputs

    def turn(self, seconds: float) -> float:
        """Has the model called for this long, and returns the median milliseconds per call."""
        # If the process has gone, `_receive` says how.
        with contextlib.suppress(BrokenPipeError):
            self._pipe.send(seconds)
        return float(self._receive(seconds + self._timeout))

    def peak_mib(self) -> float:
        """The most memory that the process has had resident."""
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        (kib,) = re.findall(r"VmHWM:\s*(\d+)", status)
        return int(kib) / 1024

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _receive(self, timeout: float) -> Any:
        if not self._pipe.poll(timeout):
            # Left running, it would take a core from the other engines' turns.
            self._process.kill()
            raise WorkerError(f"timed out after {timeout:g} s")
        try:
            reply = self._pipe.recv()
        except (EOFError, ConnectionResetError):
            self._process.join()
            raise WorkerError(f"its process ended with status {self._process.exitcode}") from None
        if isinstance(reply, WorkerError):
            raise reply
        return reply
