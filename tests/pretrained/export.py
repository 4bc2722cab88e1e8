"""Exports pretrained models into the user's cache, with the defaults of either exporter.

python -m tests.pretrained.export MODEL EXPORTER
"""

import fcntl
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from devtools import toolchain
from tests.pretrained import models

EXPORTERS = ("dynamo", "torchscript")


class _Flat(torch.nn.Module):
    """Takes and returns tensors by position, as the exporters want."""

    def __init__(self, model, graph):
        super().__init__()
        self.model, self.graph = model, graph

    def named(self, tensors):
        return self.graph.forward(self.model, **dict(zip(self.graph.inputs, tensors, strict=True)))

    def forward(self, *tensors):
        return tuple(self.named(tensors).values())


def _write(model, graph, exporter, path):
    module = _Flat(model, graph).eval()
    examples, axes = zip(*graph.inputs.values(), strict=True)
    if exporter == "dynamo":
        shapes = tuple(dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes)
        options = {"dynamic_shapes": (shapes,), "verbose": False}
    else:
        options = {"dynamic_axes": dict(zip(graph.inputs, axes, strict=True)), "dynamo": False}
    names = {"input_names": list(graph.inputs), "output_names": list(module.named(examples))}
    torch.onnx.export(module, examples, path, **names, **options)


def _folder(name, exporter):
    """It exists only once it is whole, and its path holds a hash of all that decides it."""
    sources = [__file__, models.__file__, toolchain.PINS / "test.txt", toolchain.PINS / "peers.txt"]
    digest = toolchain.digest(*(Path(source).read_text() for source in sources))
    return toolchain.CACHE / f"pretrained-{digest}" / f"{name}-{exporter}"


def exported(name, exporter):
    """The folder of a model's GRAPH.onnx files. Another process exports, and frees its memory."""
    if not _folder(name, exporter).exists():
        command = [sys.executable, "-m", __spec__.name, name, exporter]
        subprocess.run(command, check=True, cwd=toolchain.ROOT)
    return _folder(name, exporter)


def _main(name, exporter):
    folder = _folder(name, exporter)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as partial:
                for part, graph in models.graphs(name).items():
                    _write(models.load(name), graph, exporter, Path(partial) / f"{part}.onnx")
                Path(partial).rename(folder)
    print(folder)


if __name__ == "__main__":
    _main(*sys.argv[1:])
