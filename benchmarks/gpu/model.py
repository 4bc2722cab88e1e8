"""A workload, grown from its skeleton: the same ops and shapes, with weights drawn from a seed."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The largest error that a result may have, as a fraction of the norm of the float32 one.
TOLERANCES = {"float32": 1e-4, "bfloat16": 5e-2, "training": 1e-2}
PRECISIONS = ["float32", "bfloat16"]

SAFETENSORS_NAMES = {"float32": "F32", "bfloat16": "BF16", "int64": "I64", "bool": "BOOL"}


def draw(tensor: dict[str, Any], rng: np.random.Generator) -> NDArray[Any]:
    if "values" in tensor:
        value = np.array(tensor["values"], tensor["dtype"])
    else:
        count = int(np.prod(tensor["shape"]))
        value = rng.standard_normal(count, np.float32) * tensor["deviation"] + tensor["mean"]
    return value.reshape(tensor["shape"])


def _draw_coarse(tensor: dict[str, Any], rng: np.random.Generator) -> NDArray[Any]:
    """Floats are cut to what bfloat16 holds, so that both precisions run the same model."""
    value = draw(tensor, rng)
    if value.dtype == np.float32:
        value.view(np.uint32)[...] &= np.uint32(0xFFFF0000)
    return value


def _stored(value: NDArray[Any], precision: str) -> tuple[str, NDArray[Any]]:
    """The dtype's name, and the array to save. NumPy writes bfloat16 as two raw bytes."""
    if value.dtype != np.float32 or precision == "float32":
        return value.dtype.name, value
    return precision, np.asarray(value.view(np.uint32) >> np.uint32(16), np.uint16).view("V2")


def save_weights(file: Path, weights: dict[str, NDArray[Any]], precision: str) -> None:
    header, data = {}, bytearray()
    for name, value in weights.items():
        dtype, stored = _stored(value, precision)
        header[name] = {
            "dtype": SAFETENSORS_NAMES[dtype],
            "shape": value.shape,
            "data_offsets": [len(data), len(data) + stored.nbytes],
        }
        data += stored.tobytes()
    text = json.dumps(header).encode()
    file.write_bytes(len(text).to_bytes(8, "little") + text + data)


def load_floats(file: Path) -> NDArray[np.float32]:
    value = np.load(file)
    if value.dtype.kind == "V":
        value = (value.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.asarray(value, np.float32)


def check(actual: NDArray[Any], expected: NDArray[Any], kind: str) -> float:
    """Returns the error, or raises ValueError if it is too large."""
    if actual.shape != expected.shape:
        raise ValueError(f"the result has shape {actual.shape}, not {expected.shape}")
    wide = expected.astype(np.float64)
    error = float(np.linalg.norm(actual - wide) / np.linalg.norm(wide))
    if not error <= TOLERANCES[kind]:
        raise ValueError(f"the result is off by {error:.1e} of its norm")
    return error


def _attribute(key: str, value: Any) -> str:
    field = {int: "i", float: "f", str: "s", list: "ints"}[type(value)]
    return f'attrs {{ key: "{key}" value {{ {field}: {json.dumps(value)} }} }}'


class Model:
    def __init__(self, skeleton_file: Path) -> None:
        skeleton = json.loads(skeleton_file.read_text())
        rng = np.random.default_rng(0)
        self.opset: int = skeleton["opset"]
        self.inputs = {name: _draw_coarse(spec, rng) for name, spec in skeleton["inputs"].items()}
        self.constants = {
            name: _draw_coarse(spec, rng) for name, spec in skeleton["constants"].items()
        }
        # The type, inputs, outputs and attributes of each.
        self.ops: list[tuple[str, list[str], list[str], dict[str, Any]]] = skeleton["ops"]
        self.output: str = skeleton["output"]

    def write(self, folder: Path, precision: str) -> None:
        """Makes `folder`, with model.pbtxt, its weights, and NAME.npy for each input."""
        folder.mkdir()
        lines = [f'version: 1 opset: {self.opset} weights: "model.safetensors"']

        def declaration(name: str, dtype: str, value: NDArray[Any]) -> str:
            return f'name: "{name}" dtype: {dtype.upper()} shape: {list(value.shape)}'

        for name, value in self.constants.items():
            dtype, _ = _stored(value, precision)
            lines.append(f'constants {{ {declaration(name, dtype, value)} key: "{name}" }}')
        save_weights(folder / "model.safetensors", self.constants, precision)

        lines.append("blocks {")
        for name, value in self.inputs.items():
            dtype, stored = _stored(value, precision)
            lines.append(f"inputs {{ {declaration(name, dtype, value)} }}")
            np.save(folder / f"{name}.npy", stored)
        for op, inputs, outputs, attributes in self.ops:
            operands = f"inputs: {json.dumps(inputs)} outputs: {json.dumps(outputs)}"
            settings = " ".join(_attribute(key, value) for key, value in attributes.items())
            lines.append(f'ops {{ type: "{op}" {operands} {settings} }}')
        lines.append(f'outputs: "{self.output}" }}')
        (folder / "model.pbtxt").write_text("\n".join(lines))
