"""Compares thread counts in a process that has one processor.

./dev python -m benchmarks.one_cpu LIMIT

It reports processor time, which is all that a run has to spend there, and which other work on the
machine disturbs far less than it does the clock.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterable

import numpy as np

import plait

LIMITS = {
    "mask": "it takes an affinity mask of one processor before it makes any session",
    "later": "it takes that mask once some sessions have run on all processors",
    "outer": "it is started under a quota or a mask",
}
TURNS = 9
TURN_SECONDS = 0.05

Model = tuple[plait.Program, tuple[int, ...]]


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32) / 16


def _towers(count: int, depth: int, batch: int, width: int) -> Model:
    b = plait.Builder(opset=21)
    x = b.input("x")
    for tower in range(count):
        y = x
        for _ in range(depth):
            y = b.op("Tanh", b.op("MatMul", y, _noise(width, width) * (1 + tower)))
        b.output(y)
    return b.build(), (batch, width)


def _convolutions() -> Model:
    b = plait.Builder(opset=21)
    y = b.input("x")
    for _ in range(6):
        y = b.op("Relu", b.op("Conv", y, _noise(32, 32, 3, 3), pads=[1, 1, 1, 1]))
    b.output(y)
    return b.build(), (1, 32, 56, 56)


MODELS: dict[str, Callable[[], Model]] = {
    "40 small products in a row": lambda: _towers(1, 40, 32, 128),
    "8 towers of 4 products": lambda: _towers(8, 4, 8, 128),
    "6 large products": lambda: _towers(1, 6, 128, 512),
    "6 convolutions": _convolutions,
}


def _take_one_processor() -> None:
    one = {min(os.sched_getaffinity(0))}
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), one)


def _runner(model: Model, threads: int) -> Callable[[], object]:
    program, shape = model
    session, feeds = plait.Session(program, threads=threads), {"x": _noise(*shape)}
    session.run(feeds)
    return lambda: session.run(feeds)


def _turn(run: Callable[[], object]) -> float:
    time.sleep(0.01)  # Until the last turn's workers sleep.
    runs, start = 0, time.process_time()
    while (spent := time.process_time() - start) < TURN_SECONDS:
        run()
        runs += 1
    return spent / runs


def _row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares thread counts on one processor.")
    meanings = "; ".join(f"{name}: {meaning}" for name, meaning in LIMITS.items())
    parser.add_argument("limit", choices=LIMITS, help=meanings)
    limit = parser.parse_args().limit

    models = {name: make() for name, make in MODELS.items()}
    earlier = {name: _runner(model, 0) for name, model in models.items() if limit == "later"}
    if limit != "outer":
        _take_one_processor()
    settings = {"default": 0, "2 threads": 2, "8 threads": 8}
    columns = ["1 thread, µs", *settings, *(["default, made before"] if earlier else [])]
    _row(["processor time, and its ratio to that", *columns])
    _row(["---", *["---:"] * len(columns)])
    for name, model in models.items():
        runners = [_runner(model, threads) for threads in (1, *settings.values())]
        runners += [earlier[name]] if earlier else []
        turns = [list(map(_turn, runners)) for _ in range(TURNS)]
        alone, *others = np.median(turns, axis=0)
        _row([name, f"{alone * 1e6:.0f}", *(f"{other / alone:.2f}" for other in others)])


if __name__ == "__main__":
    main()
