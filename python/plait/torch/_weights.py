"""Keeps a session's state equal to PyTorch's parameters, so that it can pack them."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, fx, nn
from torch.optim.optimizer import register_optimizer_step_post_hook

from plait._plait import Session
from plait.torch._arrays import Exported
from plait.torch._partition import is_view

aten = torch.ops.aten

_PRODUCTS = (aten.addmm.default, aten.bmm.default, aten.convolution.default, aten.mm.default)
_SAMPLES = 64


def _is_multiplied(node: fx.Node) -> bool:
    return any(u.target in _PRODUCTS or (is_view(u) and _is_multiplied(u)) for u in node.users)


def is_worth_packing(argument: fx.Node) -> bool:
    """Any other is better read in place."""
    shape = getattr(argument.meta["val"], "shape", ())
    return len(shape) > 1 and all(type(size) is int for size in shape) and _is_multiplied(argument)


def is_tracked(tensor: Tensor) -> bool:
    """Whether it is a parameter with a version counter, which none made in inference mode has."""
    try:
        return (
            isinstance(tensor, nn.Parameter) and not tensor.is_inference() and tensor._version >= 0
        )
    except RuntimeError:
        # It was made there, and has been given other data since.
        return False


@functools.cache
def _stepped_stamps() -> "weakref.WeakSet[_Stamp]":
    """A stamp in this set expires when an optimizer steps its tensor.

    Fused optimizers, and those that write through `.data`, leave the version counter as it was.
    """
    stamps: weakref.WeakSet[_Stamp] = weakref.WeakSet()

    def expire(optimizer: torch.optim.Optimizer, *_: object) -> None:
        stepped = {id(p) for group in optimizer.param_groups for p in group["params"]}
        for stamp in list(stamps):
            stamp.has_expired |= stamp.owner in stepped

    register_optimizer_step_post_hook(torch.compiler.disable(expire))
    return stamps


class _Stamp:
    """Tells whether a tensor has changed, without reading all of it.

    A write through `.data` or NumPy escapes the version counter, so some elements are compared too.
    """

    def __init__(self, tensor: Tensor) -> None:
        self._address = tensor.const_data_ptr()
        self._version = tensor._version
        axes = zip(tensor.shape, tensor.stride(), strict=True)
        span = 1 + sum((size - 1) * stride for size, stride in axes) if tensor.numel() else 0
        memory = (ctypes.c_char * (span * tensor.itemsize)).from_address(self._address)
        # An odd step does not keep to one column.
        self._sample = np.frombuffer(memory, f"u{tensor.itemsize}")[:: span // _SAMPLES | 1]
        self._sampled = self._sample.tobytes()
        # So that the address cannot come to mean another tensor's memory.
        self._storage = tensor.untyped_storage()
        self.owner, self.has_expired = id(tensor), False
        _stepped_stamps().add(self)

    def fits(self, tensor: Tensor) -> bool:
        return bool(
            not self.has_expired
            and tensor.const_data_ptr() == self._address
            and tensor._version == self._version
            and self._sample.tobytes() == self._sampled
        )


class Sessions:
    """One session for each set of parameters, for as long as they live.

    Instances of a class share a compiled graph, and would otherwise take turns to be copied in.
    """

    def __init__(self, create: Callable[[], Session], names: Sequence[str]) -> None:
        self._create, self._names = create, names
        self._entries: dict[tuple[int, ...], tuple[Session, dict[str, _Stamp], object]] = {}

    def holding(self, parameters: Sequence[Tensor]) -> Session:
        """The session whose state has the present values of `parameters`."""
        key = tuple(map(id, parameters))
        if key not in self._entries:
            watches = [weakref.ref(p, lambda _: self._entries.pop(key, None)) for p in parameters]
            self._entries[key] = self._create(), {}, watches
        session, stamps, _ = self._entries[key]
        for name, parameter in zip(self._names, parameters, strict=True):
            if name not in stamps or not stamps[name].fits(parameter):
                stamp = _Stamp(parameter)
                session.state[name] = Exported(parameter)
                stamps[name] = stamp
        return session
