"""Measures loading, planning and running programs of N and of 10 N ops, and prints a table."""

import argparse
import pickle
import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import plait
from benchmarks import accuracy
from benchmarks.engines import Outputs
from benchmarks.generators.graph_forms import FORMS

T = TypeVar("T")
LATER_RUNS = 5
PHASES = ("load", "plan", "run")


@dataclass(frozen=True)
class Cost:
    """For each phase. Planning is the first run, less a later one."""

    cpu_seconds: tuple[float, float, float]
    # How far the process's peak had risen by the end of it.
    peak_bytes: tuple[int, int, int]


def _apart(function: Callable[..., T], *arguments: Any) -> T:
    """Calls `function` in a new process, whose heap and peak owe nothing to earlier work."""
    context = get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.engines", "benchmarks.generators.graph_forms"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def _write(form: str, ops: int, folder: Path) -> Path:
    model, inputs = FORMS[form](ops, folder)
    (folder / "inputs").write_bytes(pickle.dumps(inputs))
    return model


def _peak_bytes() -> int:
    (kib,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kib) * 1024


def _warm_up(threads: int) -> None:
    """Takes on what any program would cost, such as the table of ops."""
    b = plait.Builder(opset=21)
    b.output(b.op("Softmax", b.input("x")))
    plait.Session(b.build(), threads=threads).run({"x": np.zeros(1, np.float32)})


def _measure(model: Path, threads: int, kernels: str = "tuned") -> tuple[Cost, Outputs]:
    inputs = pickle.loads((model.parent / "inputs").read_bytes())
    _warm_up(threads)
    idle = _peak_bytes()

    def phase(work: Callable[[], T]) -> tuple[T, float, int]:
        start = time.process_time()
        return work(), time.process_time() - start, _peak_bytes() - idle

    session, load, loaded = phase(lambda: plait.Session(model, threads=threads, kernels=kernels))
    outputs, first, planned = phase(lambda: session.run(inputs))
    run = min(phase(lambda: session.run(inputs))[1] for _ in range(LATER_RUNS))
    cost = Cost((load, first - run, run), (loaded, planned, _peak_bytes() - idle))
    return cost, list(outputs.values())


def _costs(form: str, ops: int, threads: list[int], check: bool) -> list[Cost]:
    with tempfile.TemporaryDirectory() as folder:
        model = _apart(_write, form, ops, Path(folder))
        measured = [_apart(_measure, model, count) for count in threads]
        if check:
            _, expected = _apart(_measure, model, 1, "reference")
            for _, outputs in measured:
                accuracy.check(outputs, expected, accuracy.TOLERANCE)
    return [cost for cost, _ in measured]


def _row(form: str, threads: int, small: Cost, large: Cost) -> str:
    def cells(before: tuple[float, ...], after: tuple[float, ...], unit: float) -> list[str]:
        pairs = zip(before, after, strict=True)
        return [f"{b / unit:,.{int(b < 10 * unit)}f} ({b / max(a, 1e-9):.0f}x)" for a, b in pairs]

    times = cells(small.cpu_seconds, large.cpu_seconds, 1e-3)
    peaks = cells(small.peak_bytes, large.peak_bytes, 2**20)
    return f"| `{form}` | {threads} | {' | '.join(times + peaks)} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev python -m benchmarks.scaling", description=__doc__)
    add = parser.add_argument
    add("forms", nargs="*", metavar="FORM", help=f"default: all of {', '.join(FORMS)}")
    add("--ops", type=int, default=10_000, metavar="N", help="default: %(default)s")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: %(default)s")
    arguments = parser.parse_args()
    if unknown := [form for form in arguments.forms if form not in FORMS]:
        parser.error(f"unknown forms: {', '.join(unknown)}; known: {', '.join(FORMS)}")

    print(f"CPU time and peak memory at {10 * arguments.ops:,} ops, and against a tenth of that\n")
    columns = [f"{phase} {unit}" for unit in ("ms", "MiB") for phase in PHASES]
    print(f"| form | threads | {' | '.join(columns)} |\n| --- |{' ---: |' * (1 + len(columns))}")
    for form in arguments.forms or FORMS:
        small = _costs(form, arguments.ops, arguments.threads, check=True)
        large = _costs(form, 10 * arguments.ops, arguments.threads, check=False)
        for threads, before, after in zip(arguments.threads, small, large, strict=True):
            print(_row(form, threads, before, after), flush=True)


if __name__ == "__main__":
    main()
