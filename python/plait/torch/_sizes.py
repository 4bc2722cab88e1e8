"""What a trace assumed about the sizes of its inputs, of which ONNX keeps nothing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from plait._plait import Error
from plait.torch._objective import Tensors

# An input's name, and one of its axes.
Axis = tuple[str, int]
# For the dynamic axes that differ from the example's.
Resizing = dict[Axis, int]

# PyTorch's own kernels put bounds from here up on sizes, which say nothing about the model.
_LARGE = 1 << 15
_NEAR = range(-4, 5)


@dataclass(frozen=True)
class _Size:
    example: int
    # SymPy expressions: the axis's own symbol, and what the trace found that it must equal.
    symbol: Any
    solved: Any


def resize(feeds: Tensors, resizing: Resizing) -> Tensors:
    """Cuts the example short, or repeats it."""
    feeds = dict(feeds)
    for (name, axis), size in resizing.items():
        feeds[name] = feeds[name].index_select(axis, torch.arange(size) % feeds[name].shape[axis])
    return feeds


class Sizes:
    def __init__(self, traced_feeds: Mapping[str, Tensor]) -> None:
        nodes = {
            (name, axis): size.node
            for name, feed in traced_feeds.items()
            for axis, size in enumerate(feed.shape)
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols
        }
        self._sizes = {axis: _Size(n.hint, n._expr, n.expr) for axis, n in nodes.items()}
        environments = {node.shape_env for node in nodes.values()}
        self._guards = [guard.expr for found in environments for guard in found.guards]
        self._fixed = {
            symbol: value
            for found in environments
            for symbol, value in found.replacements.items()
            if value.is_number
        }

    def _groups(self) -> Iterator[tuple[Axis, ...]]:
        """Axes that may have to change together. The trace does not always find that they must."""
        sizes = self._sizes.items()
        for (_, position), size in sizes:
            yield tuple(a for a, s in sizes if s.solved.free_symbols & size.solved.free_symbols)
            yield tuple(a for a, s in sizes if s.example == size.example and a[1] == position)
            yield tuple(a for a, s in sizes if s.example == size.example)

    def _shifted(self, group: Iterable[Axis], shift: int) -> Resizing:
        return {axis: self._sizes[axis].example + shift for axis in group}

    def _breaks(self, guard: Any, resizing: Resizing) -> bool:
        values = {s.symbol: resizing.get(axis, s.example) for axis, s in self._sizes.items()}
        try:
            holds = guard.xreplace(self._fixed | values)
        except ZeroDivisionError:
            return True
        return not getattr(holds, "free_symbols", None) and not holds

    def _doubtful_shifts(self, group: tuple[Axis, ...]) -> Iterator[int]:
        examples = [self._sizes[axis].example for axis in group]
        least = min(examples)
        # PyTorch treats a size of 1 apart, and does not always record that it did.
        yield 1 if least == 1 else 1 - least
        symbols = {self._sizes[axis].symbol for axis in group}
        for guard in dict.fromkeys(g for g in self._guards if g.free_symbols & symbols):
            marks = {least, *(1 << power for power in range(_LARGE.bit_length()))}
            marks |= {abs(int(atom)) for atom in guard.atoms() if atom.is_Integer}
            near = {mark + step for mark in marks for step in _NEAR}
            shifts = sorted((size - least for size in near if 0 < size < _LARGE), key=abs)
            broken = (s for s in shifts if self._breaks(guard, self._shifted(group, s)))
            # Two branches often agree where they meet.
            yield from filter(None, (next(broken, 0), next(broken, 0)))

    def doubtful(self) -> list[Resizing]:
        """The nearest sizes at which the trace may not hold. Most often it does all the same."""
        return [
            self._shifted(group, shift)
            for group in dict.fromkeys(self._groups())
            for shift in dict.fromkeys(self._doubtful_shifts(group))
        ]

    def batch_axis(self, arguments: list[str], feeds: Tensors) -> Axis:
        """The one size that varies in both the arguments and the labels, if there are any."""
        if not self._sizes:
            return next((name for name, feed in feeds.items() if feed.dim()), ""), 0
        labels = {name for name, feed in feeds.items() if feed.dim()}.difference(arguments)
        in_labels = {size.solved for (name, _), size in self._sizes.items() if name in labels}
        shared = {
            size.solved: axis
            for axis, size in self._sizes.items()
            if axis[0] in arguments and (size.solved in in_labels or not labels)
        }
        if len(shared) != 1:
            raise Error(
                "accumulate: cannot tell which axis counts the samples: name it, as in "
                f'batch_axis=("{next(iter(feeds))}", 0)'
            )
        return next(iter(shared.values()))
