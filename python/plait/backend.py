"""Plait as an ONNX back end. This module is itself an `onnx.backend.base.Backend`.

outputs = plait.backend.prepare(onnx.load("model.onnx")).run([x])
"""

import functools
import sys
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from plait import Builder, Error, Program, Session


class BackendRep(base.BackendRep):
    """A loaded model."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._outputs = base.namedtupledict("Outputs", session.output_names)

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Takes a mapping, a list in declared order, or a lone array. Results index by name too."""
        results = self.session.run(_by_name(self.session.input_names, inputs), **options)
        outputs: tuple[Any, ...] = self._outputs(*map(results.get, self.session.output_names))
        return outputs


class Backend(base.Backend):
    """A device is "CPU", "CUDA:1" and so on."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """Takes `Session`'s options. It ignores the tolerances that ONNX's test runner adds."""
        if not isinstance(device, str):
            raise Error(f'device: expected a string such as "CPU", but got {device!r}')
        options = {key: value for key, value in options.items() if key not in ("rtol", "atol")}
        return BackendRep(Session(Program.from_onnx(model), device.lower(), **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        opset_version: int | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """Takes a value for each input that has a name. The opset is by default onnx's newest."""
        feeds = _by_name([name for name in node.input if name], inputs)
        graph = onnx.helper.make_graph(
            [node],
            "node",
            [onnx.helper.make_value_info(name, _type_of(value)) for name, value in feeds.items()],
            [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = onnx.helper.make_opsetid("", opset_version or onnx.defs.onnx_opset_version())
        model = onnx.helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **options).run(feeds)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> bool:
        """Whether the model loads."""
        try:
            cls.prepare(model, device, **options)
        except Error:
            return False
        return True

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return isinstance(device, str) and _opens(device.lower())


@functools.cache
def _opens(device: str) -> bool:
    probe = Builder(opset=21)
    probe.output(probe.op("Neg", probe.input("x")))
    try:
        Session(probe.build(), device, threads=1)
    except Error:
        return False
    return True


def _by_name(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error(f"expected {len(names)} inputs, {names}, but got {len(values)}")
    return dict(zip(names, values, strict=True))


def _type_of(value: Any) -> onnx.TypeProto:
    """Of any rank. A value with no elements to go by is taken to be of float32."""
    if value is None:
        return onnx.helper.make_optional_type_proto(_type_of(np.float32()))
    if isinstance(value, list):
        return onnx.helper.make_sequence_type_proto(_type_of(value[0] if value else np.float32()))
    sparse = hasattr(value, "tocsr")
    try:
        dtype = value.dtype if sparse else np.asarray(value).dtype
        dtype = np.dtype(object) if dtype.kind in "UST" else dtype.newbyteorder("=")
        element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    except (KeyError, TypeError, ValueError) as error:
        raise Error(f"an input has no ONNX type: {error}") from None
    if sparse:
        return onnx.helper.make_sparse_tensor_type_proto(element, None)
    return onnx.helper.make_tensor_type_proto(element, None)


prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
is_compatible = Backend.is_compatible
supports_device = Backend.supports_device

sys.modules[__name__].__class__ = type("BackendModule", (types.ModuleType, Backend), {})
