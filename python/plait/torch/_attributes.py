"""The modules' plain attributes, which are not state: their tensors export as constants."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from plait._plait import Error

_BUILT_IN = frozenset(vars(nn.Module()))


def _contents(name: str, value: object, seen: set[int]) -> Iterator[tuple[str, Any]]:
    yield name, value
    if isinstance(value, dict | list | tuple | deque) and id(value) not in seen:
        seen.add(id(value))
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(item, Tensor | dict | list | tuple | deque):
                yield from _contents(f"{name}[{key!r}]", item, seen)


def _attributes(root: nn.Module) -> Iterator[tuple[str, Any]]:
    """Includes what containers hold."""
    seen: set[int] = set()
    for prefix, module in root.named_modules():
        for name, value in vars(module).items():
            if name not in _BUILT_IN:
                yield from _contents(f"{prefix}.{name}".removeprefix("model."), value, seen)


@contextlib.contextmanager
def restoring(root: nn.Module) -> Iterator[None]:
    """Undoes assignments to attributes and within them, such as of a mode or a cached tensor."""
    containers = [vars(module) for module in root.modules()]
    containers += [v for _, v in _attributes(root) if type(v) in (dict, list, deque)]
    saved: list[tuple[Any, Any]] = [(container, container.copy()) for container in containers]
    try:
        yield
    finally:
        for container, before in saved:
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(before)


def _is_dense(value: object) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided


def _tensors(root: nn.Module) -> dict[str, Tensor]:
    return {name: value for name, value in _attributes(root) if _is_dense(value)}


def _refusal(name: str) -> Error:
    return Error(
        f'the forward pass keeps state in the attribute "{name}", which would be exported as a '
        "constant: make it a buffer, with register_buffer"
    )


class _Watch(TorchDispatchMode):
    """Notes which of the tensors are read, and refuses a write before it happens."""

    def __init__(self, tensors: dict[str, Tensor]) -> None:
        super().__init__()
        self._unread = {tensor.untyped_storage() for tensor in tensors.values()}
        self._names = {tensor.untyped_storage(): name for name, tensor in tensors.items()}

    def has_read(self, tensor: Tensor) -> bool:
        return tensor.untyped_storage() not in self._unread

    def __torch_dispatch__(
        self,
        func: Any,
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        for index, formal in enumerate(func._schema.arguments):
            actual = args[index] if index < len(args) else kwargs.get(formal.name)
            for tensor in filter(_is_dense, pytree.tree_leaves(actual)):
                storage = tensor.untyped_storage()
                if formal.is_write and storage in self._names:
                    raise _refusal(self._names[storage])
                self._unread.discard(storage)
        return func(*args, **kwargs)


def refuse_state(root: nn.Module, calls: Iterable[Callable[[], object]]) -> None:
    """An attribute is state if a call both reads and changes it, so a cache or a log is not."""
    with restoring(root):
        for call in calls:
            before = _tensors(root)
            data = {name: tensor.data for name, tensor in before.items()}
            try:
                with _Watch(data) as watch:
                    call()
            finally:
                # An assignment to `.data` is not an op.
                moved = [n for n, tensor in before.items() if not tensor.is_set_to(data[n])]
                for name in moved:
                    before[name].data = data[name]
            after = _tensors(root)
            for name, tensor in before.items():
                if watch.has_read(tensor) and (name in moved or after.get(name) is not tensor):
                    raise _refusal(name)
