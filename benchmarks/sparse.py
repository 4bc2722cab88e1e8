"""Times sparse x dense products beside SciPy and PyTorch, and prints a table in Markdown.

./dev python --peers -m benchmarks.sparse [--threads N] [--layout coo] [--dtype float64]
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse

import plait

ROUNDS = 5
ROUND_SECONDS = 0.01
# Lets the workers of the engine before stop spinning.
PAUSE_SECONDS = 0.01
WIDTHS = (1, 4, 16, 64, 256)


class Case(NamedTuple):
    size: int
    entries_per_row: int
    spread: str

    def __str__(self) -> str:
        return f"{self.size:,}², {self.entries_per_row} a row, {self.spread}"


CASES = (
    Case(1_000, 10, "uniform"),
    Case(4_000, 400, "uniform"),
    Case(20_000, 5, "uniform"),
    Case(20_000, 50, "power law"),
    Case(200_000, 10, "uniform"),
    Case(200_000, 10, "power law"),
    Case(200_000, 9, "banded"),
)


def _matrix(case: Case, layout: str, dtype: str) -> Any:
    """Square, with int32 indices. COO is in random order."""
    rng = np.random.default_rng(0)
    size, count = case.size, case.size * case.entries_per_row
    if case.spread == "banded":
        rows, offsets = np.divmod(rng.permutation(count), case.entries_per_row)
        columns = (rows + offsets - case.entries_per_row // 2) % size
    else:
        # A node's share of the entries falls with its rank, as rank ** -0.75.
        power = 4 if case.spread == "power law" else 1
        rows, columns = rng.permutation(size)[(size * rng.random((2, count)) ** power).astype(int)]
    values = rng.standard_normal(count).astype(dtype)
    indices = rows.astype(np.int32), columns.astype(np.int32)
    return sparse.coo_array((values, indices), (size, size)).asformat(layout)


def _for_torch(a: Any) -> torch.Tensor:
    """In the same layout."""
    if a.format == "coo":
        return torch.sparse_coo_tensor(np.stack(a.coords), a.data, a.shape, check_invariants=False)
    make = torch.sparse_csr_tensor if a.format == "csr" else torch.sparse_csc_tensor
    parts = map(torch.from_numpy, (a.indptr, a.indices, a.data))
    return make(*parts, a.shape, check_invariants=False)


def _session(a: Any, threads: int, *, constant: bool) -> plait.Session:
    b = plait.Builder(opset=21)
    left = b.constant(a) if constant else b.input("a", a.dtype, [None, None], sparse=True)
    b.output(b.op("MatMul", left, b.input("x", a.dtype), out="y"))
    return plait.Session(b.build(), threads=threads)


def _seconds(call: Callable[[], object]) -> float:
    """Of one call, over a round."""
    time.sleep(PAUSE_SECONDS)
    call()
    calls, start = 0, time.perf_counter()
    while (taken := time.perf_counter() - start) < ROUND_SECONDS:
        call()
        calls += 1
    return taken / calls


def _compare(a: Any, width: int, threads: int) -> list[float]:
    """The median times of SciPy, PyTorch, and Plait with an input and with a constant."""
    shape = (a.shape[1], width) if width > 1 else (a.shape[1],)
    # PyTorch aligns it to a cache line, and all three then read the same memory.
    torch_x = torch.tensor(np.random.default_rng(1).standard_normal(shape).astype(a.dtype))
    x, torch_a = torch_x.numpy(), _for_torch(a)
    fed, held = (_session(a, threads, constant=constant) for constant in (False, True))
    engines: list[Callable[[], Any]] = [
        lambda: a @ x,
        lambda: torch_a @ torch_x,
        lambda: fed.run({"a": a, "x": x})["y"],
        lambda: held.run({"x": x})["y"],
    ]
    expected = a @ x
    for engine in engines[1:]:
        error = np.abs(np.asarray(engine()) - expected).max()
        if not error <= 1e-4 * np.abs(expected).max():
            raise SystemExit(f"a result differs from SciPy's by {error}")
    rounds = [[_seconds(engine) for engine in engines] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Times sparse x dense products.")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--widths", type=int, nargs="+", default=WIDTHS)
    parser.add_argument("--cases", type=int, nargs="+", choices=range(len(CASES)))
    parser.add_argument("--layout", choices=["csr", "csc", "coo"], default="csr")
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse CS. tensor support is in beta")

    print("| matrix | columns | threads | SciPy, µs | PyTorch | Plait, input | Plait, constant |")
    print("| --- | --: | --: | --: | --: | --: | --: |")
    for case in [CASES[i] for i in options.cases] if options.cases else CASES:
        a = _matrix(case, options.layout, options.dtype)
        for width in options.widths:
            for threads in options.threads:
                torch.set_num_threads(threads)
                times = " | ".join(f"{1e6 * t:,.1f}" for t in _compare(a, width, threads))
                print(f"| {case} | {width} | {threads} | {times} |", flush=True)


if __name__ == "__main__":
    main()
