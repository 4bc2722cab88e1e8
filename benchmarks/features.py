"""Times each feature through Python, the CLI and the C API, beside ONNX Runtime or safetensors.

./dev python --peers -m benchmarks.features [PATTERN]
"""

import argparse
import functools
import itertools
import json
import math
import operator
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

import plait
from benchmarks import accuracy, c_api, model_cache
from benchmarks.engines import Engine, OnnxRuntime, Outputs, Plait
from benchmarks.feature_models import CASES, Case
from benchmarks.model_cache import Arrays
from benchmarks.worker import REST_SECONDS, median_ms
from devtools import bazel

THREADS = 2
TURNS = 2
TURN_SECONDS = 0.1
# How many variables, and the shape of each.
CHECKPOINTS = (7, (37, 53)), (61, (517, 1031))

Work = Callable[[], object]


def _turn_ms(work: Work) -> float:
    time.sleep(REST_SECONDS)
    return median_ms(operator.call, itertools.repeat(work), TURN_SECONDS)


def _best_ms(*works: Work) -> list[float]:
    """They take turns, and each one's best counts."""
    turns = [[_turn_ms(work) for work in works] for _ in range(TURNS)]
    return [min(times) for times in zip(*turns, strict=True)]


def _row(name: str, peer: float, *doors: float | None) -> str:
    slowest = max(ms for ms in doors if ms)
    cells = " | ".join(f"{ms:#.3g}".rstrip(".") if ms else "-" for ms in (*doors, peer))
    return f"| {name} | {cells} | {peer / slowest:.2f}x |"


def _bind(engine: Engine, model: Path, feeds: Arrays) -> tuple[Work, Outputs]:
    work = functools.partial(engine.load(model), feeds)
    return work, engine.outputs(work())


def _cli(model: Path, steps: int) -> tuple[float, Outputs]:
    """The inputs lie beside the model."""
    folder = model.with_name("outputs")
    command = [os.environ["PLAIT_CLI"], "bench", str(model), "--json", f"--threads={THREADS}"]
    command += [f"--steps={steps}", f"--input-dir={model.parent}", f"--output-dir={folder}"]
    time.sleep(REST_SECONDS)
    ms = json.loads(subprocess.check_output(command))["median_ms"]
    return ms, [np.load(folder / f"{name}.npy") for name in plait.Session(model).output_names]


def _tolerance(case: Case, feeds: Arrays, expected: Outputs) -> float:
    """Runtimes round in different places, so two may differ by what each differs from float32."""
    if case.original is None:
        return accuracy.TOLERANCE
    _, exact = _bind(OnnxRuntime(THREADS), model_cache.model(case.original), feeds)
    return 2 * accuracy.check(expected, exact, math.inf)


def _model_row(name: str, folder: Path, library: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    feeds = CASES[name].write(model := folder / "model.onnx")
    for input_name, value in feeds.items():
        np.save(folder / f"{input_name}.npy", value)

    python, from_python = _bind(Plait(THREADS), model, feeds)
    c, from_c = (_session := c_api.Session(library, model, THREADS)).bind(feeds)
    (one, expected), (two, _) = (_bind(OnnxRuntime(n), model, feeds) for n in (1, THREADS))
    python_ms, c_ms, *peer_ms = _best_ms(python, c, one, two)
    cli_ms, from_cli = _cli(model, steps=3 + int(1e3 * TURNS * TURN_SECONDS / python_ms))
    tolerance = _tolerance(CASES[name], feeds, expected)
    for outputs in from_python, from_cli, from_c:
        accuracy.check(outputs, expected, tolerance)
    return _row(name, min(peer_ms), python_ms, cli_ms, c_ms)


def _save_durably(arrays: Arrays, path: Path) -> None:
    """As a checkpoint is: the old file stays whole until the new one is on the disk."""
    safetensors.numpy.save_file(arrays, draft := path.with_suffix(".draft"))
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def _checkpoint_rows(
    count: int, shape: tuple[int, int], folder: Path, library: Path
) -> Iterator[str]:
    """The CLI saves and loads only as a part of training."""
    random = np.random.default_rng(0)
    arrays = {f"w{i}": random.standard_normal(shape, np.float32) for i in range(count)}
    builder = plait.Builder(opset=21)
    builder.output(*(builder.state(name, value) for name, value in arrays.items()))
    builder.build().save(model := folder / "state.pb")
    python, c = plait.Session(model, threads=THREADS), c_api.Session(library, model, THREADS)
    ours, theirs = folder / "plait.safetensors", folder / "peer.safetensors"
    verbs: dict[str, tuple[Work, ...]] = {
        "save": (
            lambda: _save_durably(arrays, theirs),
            lambda: python.save_state(ours),
            lambda: c.save_state(ours),
        ),
        "load": (
            lambda: safetensors.numpy.load_file(theirs),
            lambda: python.load_state(ours),
            lambda: c.load_state(ours),
        ),
    }
    for verb, works in verbs.items():
        peer_ms, python_ms, c_ms = _best_ms(*works)
        name = f"checkpoint {verb} {ours.stat().st_size / 1e6:.3g} MB"
        yield _row(name, peer_ms, python_ms, None, c_ms)
    for kept in safetensors.numpy.load_file(ours), python.state.snapshot():
        accuracy.check((kept[name] for name in arrays), arrays.values(), tolerance=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pattern", nargs="?", default="", help="times only the rows that match")
    parser.add_argument("--keep", type=Path, help="a folder to leave the models and inputs in")
    options = parser.parse_args()
    wanted = re.compile(options.pattern).search
    [library] = bazel.build(c_api.LIBRARY)

    print(
        "| ms | Python | CLI | C | peer | peer / slowest |\n| --- | --: | --: | --: | --: | --: |"
    )
    with tempfile.TemporaryDirectory() as scratch:
        root = options.keep or Path(scratch)
        for name in filter(wanted, CASES):
            print(_model_row(name, root / name.replace(" ", "_"), library), flush=True)
        for count, shape in CHECKPOINTS if wanted("checkpoint") else ():
            print(*_checkpoint_rows(count, shape, Path(scratch), library), sep="\n", flush=True)


if __name__ == "__main__":
    main()
