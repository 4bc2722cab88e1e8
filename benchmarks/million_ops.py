"""Times the CLI from its start to the first result of a program of a million ops."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import accuracy
from benchmarks.engines import Outputs

OPS = 1_000_000
TURNS = 3


def _generate(shape: str, folder: Path) -> None:
    from benchmarks.generators import Example, long_graphs

    generator: Callable[[int], Example] = getattr(long_graphs, shape)
    model, inputs = generator(OPS)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    for name, value in inputs.items():
        np.save(folder / name, value)


def _run(folder: Path, kernels: str, threads: int) -> tuple[float, float, Outputs]:
    """Seconds, peak GiB and results."""
    results = folder / kernels
    command: list[str | Path] = [os.environ["PLAIT_CLI"], "run", folder / "model.onnx"]
    command += ["--input-dir", folder, "--output-dir", results]
    command += ["--kernels", kernels, "--threads", str(threads)]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return seconds, usage.ru_maxrss / 2**20, list(map(np.load, sorted(results.glob("*.npy"))))


def markdown(threads: int) -> str:
    """The best of three turns, each checked against the reference tier."""
    lines = ["| a million ops | s to the first result | peak GiB |", "| --- | ---: | ---: |"]
    for shape in ("chain", "dag"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # A child's peak starts from that of the process which forks it.
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                pool.submit(_generate, shape, folder).result()
            *_, expected = _run(folder, "reference", threads)
            seconds, peaks, results = zip(
                *(_run(folder, "tuned", threads) for _ in range(TURNS)), strict=True
            )
        for outputs in results:
            accuracy.check(outputs, expected, accuracy.TOLERANCE)
        lines.append(f"| `{shape}` | {min(seconds):.1f} | {max(peaks):.2f} |")
    return "\n".join(lines)
