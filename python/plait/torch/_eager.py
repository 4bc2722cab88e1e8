"""Runs the user's step in eager PyTorch, on copies of its tensors."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from plait._plait import Error
from plait.torch._attributes import refuse_state
from plait.torch._objective import Objective, Outcome, Tensors


def copies(objective: Objective, nudge: float = 0) -> tuple[Tensors, Tensors]:
    """The state and the example batch, for one call of the objective.

    `nudge` moves each parameter's elements by about that fraction, along a fixed direction.
    """
    generator = torch.Generator().manual_seed(0)
    state = {name: value.clone() for name, value in objective.state.items()}
    for name, parameter in objective.parameters.items():
        if nudge and parameter.is_floating_point():
            state[name] += nudge * state[name] * torch.randn(parameter.shape, generator=generator)
        state[name].requires_grad_(parameter.requires_grad)
    return state, {name: value.clone() for name, value in objective.feeds.items()}


def gradients(objective: Objective, outcome: Outcome) -> Tensors:
    """Those of the parameters that get one."""
    if outcome.loss.requires_grad:
        outcome.loss.backward()
    found = {name: outcome.state[name].grad for name in objective.parameters}
    return {name: gradient.to_dense() for name, gradient in found.items() if gradient is not None}


def _custom_backwards(loss: Tensor) -> Iterator[str]:
    pending, seen = [loss.grad_fn], set()
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [source for source, _ in node.next_functions]
            if isinstance(node, torch.autograd.function.BackwardCFunction):
                yield node.name().removesuffix("Backward")


def rehearse(objective: Objective) -> set[str]:
    """Returns the parameters that get a gradient. Refuses what no exported graph could express."""
    for name, parameter in objective.parameters.items():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            raise Error(f'parameter "{name}" has a gradient hook, which cannot be exported')
    for name, module in objective.model.named_modules():
        if module._backward_hooks or module._backward_pre_hooks:
            raise Error(f'module "{name}" has a backward hook, which cannot be exported')
        tracks = module.training and getattr(module, "track_running_stats", False)
        if tracks and getattr(module, "momentum", 0) is None:
            raise Error(f'module "{name}" has momentum=None, which cannot be exported')
    try:
        # It may take a first call to create an attribute.
        modes = (True, True, False, False)
        calls = (partial(objective.run, *copies(objective), training=mode) for mode in modes)
        refuse_state(objective.whole, calls)
        outcome = objective(*copies(objective), training=True)
        custom = sorted(set(_custom_backwards(outcome.loss)))
        trained = set(gradients(objective, outcome))
    except Error:
        raise
    except Exception as error:
        raise Error(f"PyTorch itself fails on the example batch: {error}") from error
    if custom:
        raise Error(f"a custom backward cannot be exported: autograd.Function {', '.join(custom)}")
    for name in objective.parameters:
        if not torch.allclose(outcome.state[name], objective.state[name], 0, 0, equal_nan=True):
            raise Error(f'the forward pass writes to parameter "{name}", which cannot be exported')
    return trained
