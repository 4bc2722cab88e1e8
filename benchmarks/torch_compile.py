"""Times `torch.compile` with Plait and with Inductor, against eager PyTorch, on one thread.

./dev python --peers -m benchmarks.torch_compile
"""

import statistics
import time
from collections.abc import Callable, Iterator

import torch
import transformers
from torch import Tensor, nn

ROUNDS = 9
SETTINGS = {
    "Plait": ("plait", {}),
    "Inductor": ("inductor", {"compile_threads": 1}),
}

Model = Callable[[Tensor], object]


def _workloads() -> Iterator[tuple[str, Model, Tensor, int]]:
    """With the number of calls in a round."""
    yield "x + 1", lambda x: x + 1, torch.ones(4), 2000
    layers = nn.Linear(64, 256), nn.GELU(), nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 10)
    yield "MLP", nn.Sequential(*layers), torch.randn(4, 64), 1000
    bert = transformers.BertModel.from_pretrained("google-bert/bert-base-uncased")
    yield "BERT base", bert, torch.randint(1000, (1, 32)), 3


def _microseconds(model: Model, x: Tensor, calls: int) -> float:
    model(x)
    start = time.process_time()
    for _ in range(calls):
        model(x)
    return (time.process_time() - start) / calls * 1e6


def main() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    for name, model, x, calls in _workloads():
        times: dict[str, list[float]] = {"eager": []} | {engine: [] for engine in SETTINGS}
        variants = {"eager": model} | {
            engine: torch.compile(model, backend=backend, options=options)
            for engine, (backend, options) in SETTINGS.items()
        }
        for _ in range(ROUNDS):
            for engine, variant in variants.items():
                times[engine].append(_microseconds(variant, x, calls))
        medians = (f"{engine} {statistics.median(t):,.1f} µs" for engine, t in times.items())
        print(f"{name}: {', '.join(medians)}", flush=True)


if __name__ == "__main__":
    main()
