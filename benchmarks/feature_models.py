"""A small and a large model for each feature, of sizes that suit no vector or tile."""

import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx.parser
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from benchmarks import model_cache
from benchmarks.model_cache import Arrays


@dataclass(frozen=True)
class Case:
    # Writes the model to a path, and returns its inputs.
    write: Callable[[Path], Arrays]
    # The float32 workload that it approximates, if any.
    original: str | None = None


def _from_text(text: str, path: Path) -> Arrays:
    """Every input is drawn at random, and those with a capital letter become weights."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    random = np.random.default_rng(0)
    feeds = {}
    for declared in list(model.graph.input):
        shape = [axis.dim_value for axis in declared.type.tensor_type.shape.dim]
        value = random.standard_normal(shape, np.float32)
        if declared.name.islower():
            feeds[declared.name] = value
        else:
            weights = value / np.sqrt(shape[-1], dtype=np.float32)
            model.graph.initializer.append(onnx.numpy_helper.from_array(weights, declared.name))
            model.graph.input.remove(declared)
    onnx.save(model, path)
    return feeds


def _loop(steps: int, batch: int, width: int) -> str:
    return f"""g (float[{batch},{width}] x, float[{width},{width}] W) => (float[?,?] y) {{
        trips = Constant<value_int = {steps}>()
        y = Loop(trips, "", x) <body = b (int64 i, bool go, float[?,?] h) => (on, t) {{
            on = Identity(go)
            product = MatMul(h, W)
            sum = Add(product, x)
            t = Tanh(sum)
        }}>
    }}"""


def _scan(steps: int, batch: int, width: int) -> str:
    return f"""g (float[{steps},{batch},{width}] x, float[{batch},{width}] h,
                  float[{width},{width}] W) => (float[?,?] last, float[?,?,?] y) {{
        last, y = Scan(h, x) <num_scan_inputs = 1, body = b (s, row) => (t, seen) {{
            product = MatMul(s, W)
            sum = Add(product, row)
            t = Tanh(sum)
            seen = Identity(t)
        }}>
    }}"""


def _if(batch: int, width: int) -> str:
    return f"""g (float[{batch},{width}] x, float[{width},{width}] W) => (float[?,?] y) {{
        h = MatMul(x, W)
        mean = ReduceMean<keepdims = 0>(h)
        zero = Constant<value_float = 0.0>()
        positive = Greater(mean, zero)
        chosen = If(positive) <
            then_branch = a () => (float[?,?] t) {{ p = MatMul(h, W) t = Tanh(p) }},
            else_branch = b () => (float[?,?] e) {{ q = MatMul(h, W) e = Relu(q) }}>
        y = Add(chosen, x)
    }}"""


def _recurrent(op: str, steps: int, batch: int, width: int, directions: int) -> str:
    """A GRU is as PyTorch exports it."""
    gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[op] * width
    direction = "bidirectional" if directions == 2 else "forward"
    more = ", linear_before_reset = 1" if op == "GRU" else ""
    return f"""g (float[{steps},{batch},{width + 6}] x, float[{directions},{gates},{width + 6}] W,
                  float[{directions},{gates},{width}] R, float[{directions},{2 * gates}] B)
                  => (float[?,?,?,?] y) {{
        y = {op}<hidden_size = {width}, direction = "{direction}"{more}>(x, W, R, B)
    }}"""


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds: Arrays) -> None:
        self._left = [feeds]

    def get_next(self) -> Arrays | None:
        return self._left.pop() if self._left else None


def _dynamic(model: onnx.ModelProto, _feeds: Arrays, path: Path) -> None:
    quantization.quantize_dynamic(model, path, weight_type=quantization.QuantType.QUInt8)


def _static(model: onnx.ModelProto, feeds: Arrays, path: Path, **options: Any) -> None:
    quantization.quantize_static(model, path, _Calibration(feeds), per_channel=True, **options)


def _float16(model: onnx.ModelProto, _feeds: Arrays, path: Path) -> None:
    converted = convert_float_to_float16(model, keep_io_types=True)
    quantization.onnx_model.ONNXModel(converted).save_model_to_file(path)


Conversion = Callable[[onnx.ModelProto, Arrays, Path], None]

CONVERSIONS: dict[str, Conversion] = {
    "dynamic uint8": _dynamic,
    "QDQ int8": _static,
    # ONNX Runtime is quicker with these than with its default.
    "QDQ uint8": functools.partial(_static, activation_type=quantization.QuantType.QUInt8),
    # For other ops the quantizer would use a domain of ONNX Runtime's own.
    "QLinear uint8": functools.partial(
        _static,
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
        op_types_to_quantize=["Conv", "MatMul", "Relu", "Clip", "MaxPool"],
    ),
    "float16": _float16,
}
ORIGINALS = "odd_mlp", "minilm_16", "bert_3x37", "squeezenet", "mobilenet_v2", "resnet18_4x160"


def _converted(convert: Conversion, original: str, path: Path) -> Arrays:
    logging.disable(logging.WARNING)  # The quantizer has advice for every model.
    model_cache.generate_missing([original])
    model, feeds = onnx.load(model_cache.model(original)), model_cache.inputs(original)
    del model.graph.value_info[:]
    convert(model, feeds, path)
    return feeds


# Sizes are steps x batch x width.
_TEXTS = {
    "Loop 101x1x19": _loop(101, 1, 19),
    "Loop 37x53x301": _loop(37, 53, 301),
    "Scan 101x1x19": _scan(101, 1, 19),
    "Scan 37x53x301": _scan(37, 53, 301),
    "If 1x19": _if(1, 19),
    "If 211x517": _if(211, 517),
} | {
    f"{op} {steps}x{batch}x{width}{' bidirectional' * (directions - 1)}": _recurrent(
        op, steps, batch, width, directions
    )
    for op in ("LSTM", "GRU", "RNN")
    for steps, batch, width, directions in ((23, 1, 37, 1), (101, 1, 301, 2), (53, 19, 301, 2))
}

CASES = {name: Case(functools.partial(_from_text, text)) for name, text in _TEXTS.items()} | {
    f"{form} {original}": Case(functools.partial(_converted, convert, original), original)
    for form, convert in CONVERSIONS.items()
    for original in ORIGINALS
}
# It has only Gemm, which has no QLinear form in ONNX.
del CASES["QLinear uint8 odd_mlp"]
