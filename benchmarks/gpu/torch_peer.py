"""Times PyTorch on a workload's ops, called one by one and replayed as a CUDA graph.

Usage: torch_peer.py SKELETON EXPECTED.npy DEVICE RUNS; prints a line of JSON for each result.
"""

from __future__ import annotations

import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.gpu import model

Call = Callable[..., Any]

WARM_UP_RUNS = 3

_PLAIN: dict[str, Call] = {
    "Add": torch.add,
    "And": torch.logical_and,
    "GatherND": lambda x, indices: x[indices.unbind(-1)],
    "Gelu": functional.gelu,
    "Gemm": functional.linear,
    "IsNaN": torch.isnan,
    "MatMul": torch.matmul,
    "Max": torch.maximum,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Where": torch.where,
}


def _translate(op: str, a: dict[str, Any], known: list[Any], results: int) -> Call:
    """PyTorch's call for an op with attributes `a`, in the forms that the workloads use.

    `known` has the value of each operand that is a small constant. Any other form of an op gives a
    result that the check refuses.
    """
    if op == "Gather" and isinstance(known[1], int):
        return lambda x, _: x.select(a["axis"], known[1])
    calls: dict[str, Any] = {
        "Cast": lambda x: x.bool(),
        "Clip": lambda x, *_: x.clamp(known[1], known[2]),
        "Concat": lambda *parts: torch.cat(parts, a["axis"]),
        "Conv": lambda x, w, bias=None: functional.conv2d(
            x, w, bias, a["strides"], a["pads"][:2], a["dilations"], a["group"]
        ),
        "Gather": lambda table, indices: functional.embedding(indices, table),
        "LayerNormalization": lambda x, scale, bias: functional.layer_norm(
            x, scale.shape, scale, bias, a["epsilon"]
        ),
        "MaxPool": lambda x: functional.max_pool2d(
            x, a["kernel_shape"], a["strides"], a["pads"][:2], ceil_mode=bool(a["ceil_mode"])
        ),
        "ReduceMean": lambda x, _: x.mean(known[1], bool(a["keepdims"])),
        "Reshape": lambda x, _: x.reshape(known[1]),
        "Softmax": lambda x: x.softmax(-1),
        "Split": lambda x: x.chunk(results, a["axis"]),
        "Transpose": lambda x: x.permute(a["perm"]),
    }
    return _PLAIN.get(op) or calls[op]


class Network:
    """Like Plait's, a call takes its inputs from the host and brings its result back."""

    def __init__(self, source: model.Model, device: str, precision: str) -> None:
        def convert(value: Any) -> Tensor:
            tensor = torch.from_numpy(value)
            if not tensor.is_floating_point():
                return tensor
            tensor = tensor.to(getattr(torch, precision))
            # Tensor cores want the channels last.
            if precision == "bfloat16" and tensor.ndim == 4:
                return tensor.contiguous(memory_format=torch.channels_last)
            return tensor

        self._device = device
        self._output = source.output
        self._inputs = {name: convert(value) for name, value in source.inputs.items()}
        self._constants = {name: convert(v).to(device) for name, v in source.constants.items()}
        known = {name: v.tolist() for name, v in source.constants.items() if v.size <= 8}
        self._steps = [
            (_translate(op, a, [known.get(name) for name in ins], len(outs)), ins, outs)
            for op, ins, outs, a in source.ops
        ]

    def _upload(self) -> dict[str, Tensor]:
        return {name: value.to(self._device) for name, value in self._inputs.items()}

    def _forward(self, inputs: dict[str, Tensor]) -> Tensor:
        values = self._constants | inputs
        for call, operands, results in self._steps:
            result = call(*[values[name] for name in operands])
            if len(results) == 1:
                values[results[0]] = result
            else:
                values.update(zip(results, result))
        return values[self._output]

    def eager(self) -> Callable[[], Tensor]:
        return lambda: self._forward(self._upload()).cpu()

    def graph(self) -> Callable[[], Tensor]:
        return captured(
            lambda *values: self._forward(dict(zip(self._inputs, values))),
            list(self._inputs.values()),
            self._device,
        )


def captured(call: Call, on_host: list[Tensor], device: str) -> Callable[[], Tensor]:
    """Makes the call `WARM_UP_RUNS` times, and returns a replay of it, from host to host."""
    inputs = [value.to(device) for value in on_host]
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    # Libraries set themselves up on first use, which cannot be captured.
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            call(*inputs)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = call(*inputs)

    def replay() -> Tensor:
        for target, value in zip(inputs, on_host):
            target.copy_(value, non_blocking=True)
        graph.replay()
        return output.cpu()

    # The graph holds no reference to the memory that it uses.
    replay.__dict__["call"] = call
    return replay


def median_ms(run: Callable[[], Tensor], runs: int) -> float:
    """Of `runs` runs, or of as many as fit in a second."""
    times: list[float] = []
    while len(times) < runs and sum(times) < 1:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def set_up(device: str) -> None:
    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    if device.startswith("cuda:"):
        torch.cuda.set_device(device)


def main() -> None:
    skeleton, expected, device, runs = sys.argv[1:]
    set_up(device)
    source = model.Model(Path(skeleton))
    for precision in model.PRECISIONS:
        for mode in ["eager", "graph"] if device.startswith("cuda") else ["eager"]:
            line: dict[str, Any] = {"kind": precision, "mode": mode}
            try:
                with torch.inference_mode():
                    run = getattr(Network(source, device, precision), mode)()
                    for _ in range(WARM_UP_RUNS):
                        result = run().float().numpy()
                    line["error"] = model.check(
                        result, model.load_floats(Path(expected)), precision
                    )
                    line["ms"] = median_ms(run, int(runs))
            except (RuntimeError, ValueError) as error:
                line["failure"] = str(error)
            print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
