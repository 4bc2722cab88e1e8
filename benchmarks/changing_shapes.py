"""Times calls whose shapes keep changing, and control flow, beside ONNX Runtime.

./dev python --peers -m benchmarks.changing_shapes
"""

import functools
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnx.parser

from benchmarks import accuracy
from benchmarks.contest import TURNS
from benchmarks.engines import Engine, OnnxRuntime, Plait
from benchmarks.model_cache import Arrays
from benchmarks.worker import REST_SECONDS
from tests.pretrained import decoding, export

ENGINES = Plait(2), OnnxRuntime(2), OnnxRuntime(1)
TOKENS = 64
TRIPS = 1000
PROMPT = np.array([[464, 3139, 286, 4881, 318]])

RECURRENCE = """<ir_version: 10, opset_import: ["": 21]>
g (float[N,64] x, float[64] h0, float[64,64] w) => (float[64] h, float[N,64] y) {
    h, y = Scan(h0, x) <num_scan_inputs = 1, body = b (float[64] s, float[64] row) => (t, seen) {
        product = MatMul(s, w)
        sum = Add(product, row)
        t = Tanh(sum)
        seen = Identity(t)
    }>
}"""

Run = Callable[[Arrays], Arrays]
# Returns milliseconds for the same work done twice, and a result to check.
Trial = Callable[[Run], tuple[float, float, Any]]


def _load(engine: Engine, model: Path) -> Run:
    names = [output.name for output in onnx.load(model, load_external_data=False).graph.output]
    run = engine.load(model)
    return lambda feeds: dict(zip(names, engine.outputs(run(feeds)), strict=True))


def _ms(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return 1e3 * (time.perf_counter() - start)


def _decode(run: Run) -> tuple[float, float, Any]:
    """A batch of two comes first, so that the weights are packed but no shape has been seen."""
    decoding.continue_text(run, PROMPT.repeat(2, 0), np.ones((2, 5), np.int64), 2)
    generate = functools.partial(decoding.continue_text, run, PROMPT, np.ones_like(PROMPT), TOKENS)
    return _ms(generate) / TOKENS, _ms(generate) / TOKENS, generate()


def _sentences(batch: int, tokens: int) -> Arrays:
    ids = np.arange(1000, 1000 + batch * tokens).reshape(batch, tokens)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


def _embed(run: Run) -> tuple[float, float, Any]:
    result = run(_sentences(1, 3))
    calls = [functools.partial(run, _sentences(1, tokens)) for tokens in range(4, 44)]
    new, again = zip(*((_ms(call), _ms(call)) for call in calls), strict=True)
    return statistics.median(new), statistics.median(again), result["last_hidden_state"]


def _scan(run: Run) -> tuple[float, float, Any]:
    random = np.random.default_rng(0)
    shapes = {"x": (TRIPS, 64), "h0": (64,), "w": (64, 64)}
    feeds = {name: random.standard_normal(shape, np.float32) / 16 for name, shape in shapes.items()}
    call = functools.partial(run, feeds)
    return _ms(call), statistics.median(_ms(call) for _ in range(20)), call()["y"]


def _compare(title: str, model: Path, trial: Trial) -> str:
    """Each turn has a session of its own. The best turn counts, and the peer's best setting."""
    times: dict[str, list[tuple[float, float]]] = {}
    results = {}
    for engine in ENGINES * TURNS:
        time.sleep(REST_SECONDS)
        first, again, results[engine.NAME] = trial(_load(engine, model))
        times.setdefault(engine.NAME, []).append((first, again))
    accuracy.check([results[Plait.NAME]], [results[OnnxRuntime.NAME]], accuracy.TOLERANCE)
    cells = (
        f"{min(column):.3g}" for turns in times.values() for column in zip(*turns, strict=True)
    )
    return f"| {title} | {' | '.join(cells)} |"


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def _resident_after_many_shapes(model: Path) -> Iterator[str]:
    run = _load(Plait(2), model)
    shapes = [(batch, tokens) for batch in range(1, 513) for tokens in range(1, 512 // batch + 1)]
    run(_sentences(1, 512))
    before = _resident_bytes()
    for count, index in enumerate(np.random.default_rng(0).permutation(len(shapes)), 1):
        run(_sentences(*shapes[index]))
        if count in (10, 300, 1000, len(shapes)):
            yield f"| {count:,} | {_resident_bytes() - before >> 20} |"


def main() -> None:
    minilm = Path(huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    print("| shapes of MiniLM seen | MiB more than after the largest alone |\n| ---: | ---: |")
    print(*_resident_after_many_shapes(minilm), sep="\n")

    print("\n| ms | Plait, new shapes | again | ONNX Runtime, new shapes | again |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for exporter in export.EXPORTERS:
        model = export.exported("distilgpt2", exporter) / "model.onnx"
        print(_compare(f"distilgpt2 from {exporter}, a token", model, _decode))
    print(_compare("MiniLM, a sentence of 4 to 43 tokens", minilm, _embed))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(RECURRENCE), model := Path(folder, "scan.onnx"))
        print(_compare(f"a Scan of {TRIPS:,} steps of width 64", model, _scan))


if __name__ == "__main__":
    main()
