"""The user's model and loss, as one pure function of named tensors."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from plait._plait import Error
from plait.torch._attributes import restoring

Tensors = dict[str, Tensor]


@dataclass(frozen=True)
class Outcome:
    loss: Tensor
    outputs: Tensors
    # The parameters and buffers afterwards.
    state: Tensors


class _Whole(nn.Module):
    """Brings the loss within `functional_call`, so that a penalty may read the model's weights."""

    def __init__(self, model: nn.Module, loss_fn: Callable[..., Tensor]) -> None:
        super().__init__()
        self.model = model
        self.loss_fn = loss_fn

    def forward(self, args: list[object], labels: list[Tensor]) -> tuple[Tensor, object]:
        output = self.model(*args)
        return self.loss_fn(output, *labels), output


def _as_list(name: str, values: object) -> list[Any]:
    if isinstance(values, Tensor):
        return [values]
    if not isinstance(values, tuple | list):
        raise Error(f"{name}: expected a tensor or a tuple, got {type(values).__name__}")
    for index, value in enumerate(values):
        if not isinstance(value, Tensor | int | float | str | None):
            raise Error(f"{name}[{index}]: expected a tensor, got {type(value).__name__}")
    return list(values)


def _argument_names(model: nn.Module, count: int) -> list[str]:
    named = [
        parameter.name
        for parameter in inspect.signature(model.forward).parameters.values()
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    ]
    return [named[i] if i < len(named) else f"args_{i}" for i in range(count)]


def _output_name(path: Sequence[Any]) -> str:
    """ "output" for a lone tensor, "output_0" in a tuple, and the key in a dict or a record."""
    parts = [str(step).strip("[].'") for step in path]
    return "_".join(parts if parts and not parts[0].isdigit() else ["output", *parts])


def _unique(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name


class Objective:
    """Every input, output and state variable has a name of its own."""

    def __init__(self, model: object, loss_fn: object, args: object, labels: object) -> None:
        if not isinstance(model, nn.Module):
            raise Error(f"model: expected a torch.nn.Module, got {type(model).__name__}")
        if not callable(loss_fn):
            raise Error(f"loss_fn: expected a function, got {type(loss_fn).__name__}")
        self.model = model
        self.whole = _Whole(model, loss_fn)
        self.parameters: Tensors = dict(model.named_parameters())
        self.buffers: Tensors = dict(model.named_buffers())
        self.state = {n: t.detach().cpu() for n, t in (self.parameters | self.buffers).items()}

        self._taken = {"loss", "step", "learning_rate", *self.state}
        arguments, targets = _as_list("args", args), _as_list("labels", labels)
        self._args = self._name(_argument_names(model, len(arguments)), arguments)
        suffixes = [""] if len(targets) == 1 else [f"_{i}" for i in range(len(targets))]
        self._labels = self._name([f"labels{suffix}" for suffix in suffixes], targets)
        # The example batch. Any other argument is fixed.
        self.feeds: Tensors = {
            name: value.detach().cpu().contiguous()
            for name, value in (self._args | self._labels).items()
            if isinstance(value, Tensor)
        }
        self.argument_names = [name for name in self._args if name in self.feeds]

    def _name(self, names: list[str], values: list[Any]) -> dict[str, Any]:
        return {_unique(n, self._taken): value for n, value in zip(names, values, strict=True)}

    def at(self, state: Tensors, feeds: Tensors) -> "Objective":
        """The same function, with another example."""
        other = copy.copy(self)
        other.state, other.feeds = state, feeds
        return other

    def __call__(self, state: Tensors, feeds: Mapping[str, Tensor], *, training: bool) -> Outcome:
        """May write to the tensors that it is given. Training leaves each module in its mode."""
        with restoring(self.whole):
            return self.run(state, feeds, training=training)

    def run(self, state: Tensors, feeds: Mapping[str, Tensor], *, training: bool) -> Outcome:
        """A call that leaves its marks on the modules' attributes."""
        args, labels = (
            [feeds.get(name, fixed) for name, fixed in values.items()]
            for values in (self._args, self._labels)
        )
        # This also receives the buffers that the model replaces.
        scoped = {f"model.{name}": value for name, value in state.items()}
        for module in self.whole.modules():
            # An override of `eval` might rewrite the user's weights.
            module.training &= training
        loss, output = torch.func.functional_call(self.whole, scoped, (args, labels))
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.is_floating_point():
            raise Error("loss_fn must return a floating-point tensor of one element")
        taken = set(self._taken)
        outputs = {
            _unique(_output_name(path), taken): value
            for path, value in pytree.tree_leaves_with_path(output)
            if isinstance(value, Tensor)
        }
        return Outcome(loss, outputs, {name: scoped[f"model.{name}"] for name in state})
