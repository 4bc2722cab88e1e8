"""Times models of one op beside ONNX Runtime, and prints a table in Markdown, the worst first.

./dev python --peers -m benchmarks.ops [--threads N] [PATTERN]
"""

import argparse
import itertools
import re
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks import accuracy
from benchmarks.engines import Engine, OnnxRuntime, Outputs, Plait
from benchmarks.model_cache import Arrays
from benchmarks.op_cases import SIZES, Case, Weight, cases
from benchmarks.report import number_text, ratio_text, table
from benchmarks.worker import median_ms

IR_VERSION = 11
TURNS = 2
TURN_SECONDS = 0.015


class Row(NamedTuple):
    title: str
    size: str
    plait_ms: float
    peer_ms: float

    @property
    def speedup(self) -> float:
        return self.peer_ms / self.plait_ms


def _save(case: Case, path: Path) -> Arrays:
    """Writes the model, and returns what to feed it."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(case.operands)]
    feeds, constants = {}, []
    for name, operand in zip(names, case.operands, strict=True):
        if isinstance(operand, np.ndarray):
            feeds[name] = np.ascontiguousarray(operand)
        elif operand is not None:
            array = operand.array if isinstance(operand, Weight) else np.array(operand, np.int64)
            constants.append(numpy_helper.from_array(array, name))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    results = [f"y{i}" for i in range(case.outputs)]
    node = helper.make_node(case.op, names, results, **case.attributes)
    outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    graph = helper.make_graph([node], case.op, inputs, outputs, constants)
    opsets = [helper.make_opsetid("", case.opset)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), path)
    return feeds


def _turn(engine: Engine, model: Path, feeds: Arrays) -> tuple[float, Outputs]:
    """The session ends with its turn, so that its threads do not spin through the next."""
    run = engine.load(model)
    outputs = engine.outputs(run(feeds))
    return median_ms(run, itertools.repeat(feeds), TURN_SECONDS), outputs


def _measure(case: Case, model: Path, threads: int) -> tuple[float, float]:
    """The milliseconds of Plait's best turn, and of ONNX Runtime's best at any setting."""
    feeds = _save(case, model)
    plait_ms, peer_ms = [], []
    for _ in range(TURNS):
        for peer_threads in {1, threads}:
            taken, expected = _turn(OnnxRuntime(peer_threads), model, feeds)
            peer_ms.append(taken)
        taken, actual = _turn(Plait(threads), model, feeds)
        plait_ms.append(taken)
    try:
        accuracy.check(actual, expected)
    except accuracy.MismatchError as error:
        raise SystemExit(f"{case.title}: {error}") from error
    return min(plait_ms), min(peer_ms)


def _markdown(rows: list[Row]) -> str:
    cells = [
        [
            r.title,
            r.size,
            number_text(1e3 * r.plait_ms),
            number_text(1e3 * r.peer_ms),
            ratio_text(r.speedup),
        ]
        for r in sorted(rows, key=lambda row: row.speedup)
    ]
    mean = statistics.geometric_mean(row.speedup for row in rows)
    cells.append([f"**geometric mean, {len(rows)} calls**", "", "", "", ratio_text(mean)])
    return table(["µs per call", "size", Plait.TITLE, OnnxRuntime.TITLE, "speed-up"], cells)


def main() -> None:
    parser = argparse.ArgumentParser(description="Times single ops beside ONNX Runtime.")
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for titles")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            Row(case.title, size.name, *_measure(case, Path(folder, "op.onnx"), options.threads))
            for size in SIZES
            for case in cases(size)
            if re.search(options.pattern, case.title)
        ]
    if not rows:
        parser.error(f"no title matches {options.pattern!r}")
    print(_markdown(rows))


if __name__ == "__main__":
    main()
