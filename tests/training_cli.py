"""Runs `plait train` in the current folder, and reads what it wrote."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from tests.cli import plait

DTYPES = {"F32": np.float32, "F64": np.float64, "I64": np.int64}


def arguments(*flags, model="m.onnx", out="out"):
    return ["train", model, "--input-dir", ".", "--output-dir", out, *flags]


def train(*flags, status=0, **places):
    return plait(*arguments(*flags, **places), status=status)


def save(**arrays):
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)


def model(text, opset=21, **initializers):
    """Writes m.onnx from a graph in ONNX's text syntax."""
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> m {text}')
    for name, value in initializers.items():
        proto.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    onnx.save(proto, "m.onnx")
    return proto


def read_safetensors(path="out/weights.safetensors"):
    data = Path(path).read_bytes()
    (size,) = struct.unpack_from("<Q", data)
    header = json.loads(data[8 : 8 + size])
    header.pop("__metadata__", None)
    return {
        name: np.frombuffer(
            data[8 + size :][slice(*entry["data_offsets"])], DTYPES[entry["dtype"]]
        ).reshape(entry["shape"])
        for name, entry in header.items()
    }


def write_safetensors(path, **arrays):
    codes = {np.dtype(dtype): code for code, dtype in DTYPES.items()}
    header, data = {}, b""
    for name, array in arrays.items():
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": codes[array.dtype], "shape": array.shape, "data_offsets": offsets}
        data += array.tobytes()
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def listed(result):
    """What the run said would become of each weight."""
    lines = re.findall(r"^(train|frozen|statistic|constant) +(\S+) +\w+\[", result.stdout, re.M)
    return {name: treatment for treatment, name in lines}


def figures(result, name):
    """One of the figures of each epoch's line."""
    return [float(x) for x in re.findall(rf"^epoch .* {name} ([^\s%]+)", result.stdout, re.M)]


def predict(path="out/trained.onnx", **feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, feeds)[0]
