"""Usage: skeleton.py FOLDER; writes each workload there without its weights, for the bundle."""

import json
import math
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from benchmarks import model_cache
from benchmarks.gpu.model import SAFETENSORS_NAMES
from benchmarks.workloads import WORKLOADS

# Floats that few may be bounds or scales, whose exact values matter.
_MOST_KEPT = 16


def _tensor(value: NDArray[Any]) -> dict[str, Any]:
    kind = {"dtype": value.dtype.name, "shape": value.shape}
    if value.dtype.kind != "f" or value.size <= _MOST_KEPT or not np.isfinite(value).all():
        return kind | {"values": value.ravel().tolist()}
    return kind | {"mean": float(value.mean()), "deviation": float(value.std())}


def _attribute(attribute: onnx.AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    return value.decode() if isinstance(value, bytes) else value


def skeleton(model: onnx.ModelProto, inputs: model_cache.Arrays) -> dict[str, Any]:
    graph = model.graph
    constants = {
        tensor.name: _tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer
    }
    rectified = {node.input[0] for node in graph.node if node.op_type in ("Relu", "Clip")}
    ops = []
    for node in graph.node:
        if node.op_type == "Conv":
            # A folded batch norm suits only the weights that it was calibrated on. This scale keeps
            # the activations level with any.
            weights = constants[node.input[1]]
            gain = 2 if node.output[0] in rectified else 1
            weights.update(mean=0, deviation=math.sqrt(gain / math.prod(weights["shape"][1:])))
        if node.op_type == "ConstantOfShape" and not node.attribute:
            # As a constant, it takes whichever float type the model is given.
            shape = constants[node.input[0]]["values"]
            constants[node.output[0]] = {
                "dtype": "float32",
                "shape": shape,
                "mean": 0,
                "deviation": 0,
            }
            continue
        attributes = {attribute.name: _attribute(attribute) for attribute in node.attribute}
        ops.append([node.op_type, list(node.input), list(node.output), attributes])
    return {
        "opset": next(opset.version for opset in model.opset_import if not opset.domain),
        "inputs": {name: _tensor(value) for name, value in inputs.items()},
        "constants": constants,
        "ops": ops,
        "output": graph.output[0].name,
    }


def _load_weights(file: Path) -> model_cache.Arrays:
    dtypes = {stored: name for name, stored in SAFETENSORS_NAMES.items()}
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: np.ndarray(t["shape"], dtypes[t["dtype"]], data, start + t["data_offsets"][0])
        for name, t in json.loads(data[8:start]).items()
    }


def write_step(program: Path, inputs: model_cache.Arrays, file: Path) -> None:
    """The program itself, with its small tensors, goes beside `file`."""
    (weights,) = program.parent.glob(f"{program.name}.*.safetensors")
    bare = {
        "inputs": {name: _tensor(value) for name, value in inputs.items()},
        "weights_file": weights.name,
        "weights": {name: _tensor(value) for name, value in _load_weights(weights).items()},
    }
    file.write_text(json.dumps(bare))
    shutil.copy(program, file.with_suffix(".pb"))


def main() -> None:
    names = [name for name, w in WORKLOADS.items() if not w.group.is_held_out]
    model_cache.generate_missing(names)
    for name in names:
        source, inputs = model_cache.model(name), model_cache.inputs(name)
        file = Path(sys.argv[1], f"{name}.json")
        if WORKLOADS[name].group.is_training:
            write_step(source, inputs, file)
        else:
            file.write_text(json.dumps(skeleton(onnx.load(source), inputs)))


if __name__ == "__main__":
    main()
