"""Reads the settings and the state of a `torch.optim` optimizer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from plait._plait import Error
from plait.torch._objective import Tensors

# A subclass may step in some other way.
_KINDS = {torch.optim.SGD: "sgd", torch.optim.Adam: "adam", torch.optim.AdamW: "adamw"}
# Other flags, such as `fused`, choose only how PyTorch computes the same update.
_REFUSED_FLAGS = ("amsgrad", "maximize", "differentiable")
_MOMENTS = ("momentum_buffer", "exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Group:
    parameters: list[str]
    learning_rate: float
    weight_decay: float
    momentum: float
    dampening: float
    nesterov: bool
    beta1: float
    beta2: float
    epsilon: float


@dataclass(frozen=True)
class Optimizer:
    """As `OptimizerOptions` in train/optimizer.h."""

    kind: str
    groups: list[Group]
    max_gradient_norm: float | None
    accumulate: bool
    check_finite: bool
    # The first values of the variables that the optimizer adds, where it has already stepped.
    state: Tensors
    batch_input: int = 0
    batch_axis: int = 0

    @property
    def parameters(self) -> list[str]:
        return [name for group in self.groups for name in group.parameters]


def _kind(optimizer: torch.optim.Optimizer) -> str:
    if type(optimizer) not in _KINDS:
        raise Error(f"optimizer: expected SGD, Adam or AdamW, got {type(optimizer).__name__}")
    if optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise Error("optimizer: a step hook cannot be exported")
    for flag in _REFUSED_FLAGS:
        if any(group.get(flag) for group in optimizer.param_groups):
            raise Error(f"optimizer: {flag}=True is not supported")
    decoupled = {group.get("decoupled_weight_decay") for group in optimizer.param_groups}
    if len(decoupled) > 1:
        raise Error("optimizer: decoupled_weight_decay must be the same in every group")
    return "adamw" if decoupled == {True} else _KINDS[type(optimizer)]


def _group(settings: Mapping[str, Any], parameters: list[str]) -> Group:
    beta1, beta2 = settings.get("betas", (0.9, 0.999))
    return Group(
        parameters=parameters,
        learning_rate=float(settings["lr"]),
        weight_decay=float(settings["weight_decay"]),
        momentum=float(settings.get("momentum", 0)),
        dampening=float(settings.get("dampening", 0)),
        nesterov=bool(settings.get("nesterov")),
        beta1=float(beta1),
        beta2=float(beta2),
        epsilon=float(settings.get("eps", 1e-8)),
    )


def _carried_state(histories: Mapping[str, Mapping[str, Any]]) -> Tensors:
    # SGD keeps no count, and needs to know only whether a step is the first.
    steps = {
        int(history.get("step", history.get("momentum_buffer") is not None)): name
        for name, history in histories.items()
    }
    if len(steps) > 1:
        counts = " and ".join(f'"{name}" after {count}' for count, name in steps.items())
        raise Error(f"optimizer: all parameters must be after the same step, but it has {counts}")
    moments = {
        f"{name}.{moment}": history[moment].detach().to_dense().cpu()
        for name, history in histories.items()
        for moment in _MOMENTS
        if history.get(moment) is not None
    }
    return moments | {"step": torch.tensor(max(steps, default=0))}


def read(
    optimizer: torch.optim.Optimizer,
    model: nn.Module,
    *,
    trained: set[str],
    max_gradient_norm: float | None,
    accumulate: bool,
    check_finite: bool,
) -> Optimizer:
    """Keeps only the parameters in `trained`, as PyTorch skips those with no gradient."""
    kind = _kind(optimizer)
    if not isinstance(max_gradient_norm, int | float | None):
        raise Error(f"max_gradient_norm: expected a number, got {max_gradient_norm!r}")
    names = {parameter: name for name, parameter in model.named_parameters()}
    groups: list[Group] = []
    histories: dict[str, Mapping[str, Any]] = {}
    for index, settings in enumerate(optimizer.param_groups):
        if any(parameter not in names for parameter in settings["params"]):
            raise Error(f"optimizer: group {index} has a parameter that the model does not")
        members = {names[p]: p for p in settings["params"] if names[p] in trained}
        groups.append(_group(settings, list(members)))
        if kind != "sgd" or groups[-1].momentum:
            histories |= {name: optimizer.state.get(p, {}) for name, p in members.items()}
    if not any(group.parameters for group in groups):
        raise Error("optimizer: none of its parameters gets a gradient from the loss")
    state = _carried_state(histories)
    return Optimizer(kind, groups, max_gradient_norm, bool(accumulate), bool(check_finite), state)


def counting_samples(optimizer: Optimizer, feeds: Tensors, batch_axis: object) -> Optimizer:
    match batch_axis:
        case (str(name), int(axis)) if name in feeds and 0 <= axis < feeds[name].dim():
            return replace(optimizer, batch_input=list(feeds).index(name), batch_axis=axis)
    raise Error(
        f"batch_axis: expected one of the inputs {', '.join(feeds)} and an axis that it has, "
        f"got {batch_axis!r}"
    )
