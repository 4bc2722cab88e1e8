"""Compares a program with eager PyTorch on the example batch, and on variations of it."""

import contextlib
import math
import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from plait._plait import Error, Program, Session
from plait.torch import _eager
from plait.torch._arrays import to_tensor
from plait.torch._draws import Replay
from plait.torch._entries import Entry
from plait.torch._objective import Objective, Tensors
from plait.torch._sizes import resize

# Relative to a value's norm. Even in float64, ONNX keeps attributes such as epsilon as float32.
_TOLERANCE = {torch.float64: 1e-6, torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}
# Rounding alone can put a ReLU on the other side of zero and move a gradient by 1%. So a value may
# also differ by a multiple of what it moves in PyTorch when the parameters are nudged by these
# fractions of the tolerance. That is well above rounding, so one of each opposite pair crosses any
# kink that rounding might.
_NUDGES = (0.005, -0.005, 0.02, -0.02)
_MARGIN = 3
# A value that moves by its own size is nothing but rounding, like the gradient of a bias before a
# batch norm. How much there is depends on the order and precision of each sum.
_MARGIN_FOR_NOISE = 1000
_SMALL = 0.01
_MOST_LISTED = 8


def _distance(a: Tensor, b: Tensor) -> float:
    """Infinite for different types. Equal infinities and NaNs count as the same."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return math.inf
    same = (a == b) | (a.isnan() & b.isnan())
    return float((a.double() - b.double()).masked_fill(same, 0).norm().nan_to_num(math.inf))


def _norm(value: Tensor) -> float:
    return float(value.double().nan_to_num(0, 0, 0).norm())


def agrees(actual: Tensor, expected: Tensor) -> bool:
    """For results of inference. One that is nearly zero may be nothing but rounding."""
    scale = max(_norm(expected), _SMALL * math.sqrt(expected.numel()))
    return _distance(actual, expected) <= _TOLERANCE.get(expected.dtype, 0) * scale


def _allowance(expected: Tensor, nudged: Tensor) -> float:
    move = _distance(nudged, expected)
    margin = _MARGIN_FOR_NOISE if _MARGIN * move > _norm(expected) else _MARGIN
    return margin * move if math.isfinite(move) else 0


def _differences(actual: Tensors, eager: Callable[[float], Tensors], weights: Tensors) -> list[str]:
    """`eager` gives PyTorch's values for a nudge."""
    expected = eager(0)
    tolerance = max(_TOLERANCE.get(t.dtype, 0) for t in [*weights.values(), *expected.values()])
    errors = {name: _distance(actual[name], value) for name, value in expected.items()}
    wrong = [name for name in expected if errors[name] > tolerance * _norm(expected[name])]
    for nudge in _NUDGES:
        if wrong:
            nudged = eager(nudge * tolerance)
            wrong = [n for n in wrong if errors[n] > _allowance(expected[n], nudged[n])]
    return [
        f"{name} is off by {errors[name]:.2g}, where PyTorch's has a norm of "
        f"{_norm(expected[name]):.2g}"
        for name in wrong
    ]


def _compare(
    session: Session, objective: Objective, entry: Entry, parameters: list[str]
) -> list[str]:
    """Only "train" has `parameters` to differentiate."""
    training = bool(parameters)
    buffers = list(objective.buffers) if training else []
    fetch = [*entry.outputs, *(f"{name}.grad" for name in parameters)]
    fetch += [draw.variable for draw in entry.draws]
    session.state.update(objective.state)
    arrays = session.run(objective.feeds, fetch=fetch, entry=entry.name)
    arrays |= {name: session.state[name] for name in buffers}
    actual = {name: to_tensor(array) for name, array in arrays.items()}
    lost: set[str] = set()

    def eager(nudge: float) -> Tensors:
        state, feeds = _eager.copies(objective, nudge)
        # Or the draws that the program lacks would pass for the effect of the nudge.
        torch.default_generator.manual_seed(0)
        with Replay(entry.draws, actual) as replay:
            outcome = objective(state, feeds, training=training)
        lost.update(f"the export lacks PyTorch's random {call}" for call in replay.unmatched)
        gradients = _eager.gradients(objective, outcome) if training else {}
        values = (
            {"loss": outcome.loss}
            | ({} if training else outcome.outputs)
            | {f"{name}.grad": gradients[name] for name in parameters}
            | {name: outcome.state[name] for name in buffers}
        )
        return {name: value.detach() for name, value in values.items()}

    differences = _differences(actual, eager, objective.parameters)
    if (rest := len(differences) - _MOST_LISTED) > 1:
        differences[_MOST_LISTED:] = [f"and {rest} more"]
    return differences and [*differences, *sorted(lost)]


def _without_zeros(objective: Objective) -> Tensors:
    """Random values for the parameters that are all zeros, which hide every gradient upstream."""
    generator = torch.Generator().manual_seed(0)
    values = {}
    for name in objective.parameters:
        zeros = objective.state[name]
        if zeros.is_floating_point() and zeros.numel() and not zeros.any():
            uniform = torch.rand(zeros.shape, generator=generator)
            # A matrix as `nn.Linear` starts. A scale or a rate may have to be positive.
            matrix = zeros.dim() > 1
            value = (2 * uniform - 1) / zeros[0].numel() ** 0.5 if matrix else (1 + uniform) / 10
            values[name] = value.to(zeros.dtype)
    return values


def _is_defined(objective: Objective, *, training: bool) -> bool:
    try:
        outcome = objective(*_eager.copies(objective), training=training)
        gradients = _eager.gradients(objective, outcome) if training else {}
    except Exception:
        return False
    return all(gradient.isfinite().all() for gradient in gradients.values())


def _check_entry(
    session: Session, objective: Objective, entry: Entry, parameters: list[str]
) -> None:
    def refuse(differences: list[str], where: str, *advice: str) -> None:
        if differences:
            heading = f'the entry "{entry.name}" differs from eager PyTorch {where}:'
            raise Error("\n  ".join([heading, *differences, *advice]))

    def compare_at(state: Tensors, feeds: Tensors) -> list[str]:
        """Nothing is silently wrong where either side fails."""
        variation = objective.at(state, feeds)
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(Error):
            if _is_defined(variation, training=bool(parameters)):
                return _compare(session, variation, entry, parameters)
        return []

    refuse(_compare(session, objective, entry, parameters), "on the example batch")
    state = objective.state | (replaced := _without_zeros(objective))
    if replaced:
        refuse(compare_at(state, objective.feeds), "once no parameter is all zeros")
    for resizing in entry.sizes.doubtful():
        sizes = [f'axis {axis} of "{name}" has size {n}' for (name, axis), n in resizing.items()]
        refuse(
            compare_at(state, resize(objective.feeds, resizing)),
            f"when {' and '.join(sizes)}",
            "a branch on a size cannot be exported: remove it, or fix the size with dynamic_axes",
        )


def check(
    program: Program, objective: Objective, entries: list[Entry], parameters: list[str]
) -> None:
    """Raises an error that names each output, gradient and buffer that differs."""
    train, evaluate, *_ = entries
    session = Session(program, threads=torch.get_num_threads())
    _check_entry(session, objective, evaluate, [])
    _check_entry(session, objective, train, parameters)
