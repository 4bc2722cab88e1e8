"""Compares a program with eager PyTorch on the example batch."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from plait._plait import Error, Program, Session
from plait.torch import _eager
from plait.torch._arrays import to_tensor
from plait.torch._draws import Draw, Replay
from plait.torch._objective import Objective, Tensors

# Relative to a value's norm. Even in float64, ONNX keeps attributes such as epsilon as float32.
_TOLERANCE = {torch.float64: 1e-6, torch.float32: 1e-3, torch.float16: 2e-2, torch.bfloat16: 1e-1}
# Rounding alone can put a ReLU on the other side of zero and move a gradient by 1%, or be all there
# is to a gradient that should be zero. So a value may also differ by a multiple of what it moves
# in PyTorch when the parameters are nudged by these fractions of the tolerance. That is well above
# rounding, so one of each opposite pair crosses any kink that rounding might.
_NUDGES = (0.005, -0.005, 0.02, -0.02)
_MARGIN = 3
_MOST_LISTED = 8


def _distance(a: Tensor, b: Tensor) -> float:
    """Infinite for different types. Equal infinities and NaNs count as the same."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return math.inf
    same = (a == b) | (a.isnan() & b.isnan())
    return float((a.double() - b.double()).masked_fill(same, 0).norm().nan_to_num(math.inf))


def _norm(value: Tensor) -> float:
    return float(value.double().nan_to_num(0, 0, 0).norm())


def _differences(actual: Tensors, eager: Callable[[float], Tensors]) -> list[str]:
    """`eager` gives PyTorch's values for a nudge."""
    expected = eager(0)
    errors = {name: _distance(actual[name], value) for name, value in expected.items()}
    tolerances = {name: _TOLERANCE.get(value.dtype, 0) for name, value in expected.items()}
    wrong = [name for name in expected if errors[name] > tolerances[name] * _norm(expected[name])]
    for nudge in _NUDGES:
        if wrong:
            nudged = eager(nudge * min(max(tolerances.values()), _TOLERANCE[torch.float32]))
            moves = {name: _distance(nudged[name], expected[name]) for name in wrong}
            wrong = [name for name in wrong if not errors[name] < _MARGIN * moves[name]]
    return [
        f"{name} is off by {errors[name]:.2g}, where PyTorch's has a norm of "
        f"{_norm(expected[name]):.2g}"
        for name in wrong
    ]


def _refuse(entry: str, differences: list[str], notes: Iterable[str] = ()) -> None:
    if differences:
        lines = differences[:_MOST_LISTED]
        if rest := len(differences) - len(lines):
            lines.append(f"and {rest} more")
        heading = f'the exported entry "{entry}" differs from eager PyTorch on the example batch:'
        raise Error("\n  ".join([heading, *lines, *notes]))


def _tensors(arrays: Mapping[str, NDArray[Any]]) -> Tensors:
    return {name: to_tensor(array) for name, array in arrays.items()}


def _check_inference(session: Session, objective: Objective) -> None:
    def eager(nudge: float) -> Tensors:
        outcome = objective(*_eager.copies(objective, nudge), training=False)
        return {n: t.detach() for n, t in ({"loss": outcome.loss} | outcome.outputs).items()}

    actual = _tensors(session.run(objective.feeds, entry="evaluate"))
    _refuse("evaluate", _differences(actual, eager))


def _check_training(
    session: Session, objective: Objective, parameters: list[str], draws: list[Draw]
) -> None:
    fetch = ["loss", *(f"{name}.grad" for name in parameters), *(d.variable for d in draws)]
    actual = _tensors(session.run(objective.feeds, fetch=fetch))
    actual |= _tensors({name: session.state[name] for name in objective.buffers})
    lost: set[str] = set()

    def eager(nudge: float) -> Tensors:
        state, feeds = _eager.copies(objective, nudge)
        with Replay(draws, actual) as replay:
            outcome = objective(state, feeds, training=True)
        lost.update(f"the export lacks PyTorch's random {call}" for call in replay.unmatched)
        gradients = _eager.gradients(objective, outcome)
        return (
            {"loss": outcome.loss.detach()}
            | {f"{name}.grad": gradients[name] for name in parameters}
            | {name: outcome.state[name].detach() for name in objective.buffers}
        )

    _refuse("train", _differences(actual, eager), sorted(lost))


def check(program: Program, objective: Objective, parameters: list[str], draws: list[Draw]) -> None:
    """Raises an error that names each output, gradient and buffer that differs."""
    session = Session(program, threads=torch.get_num_threads())
    _check_inference(session, objective)
    _check_training(session, objective, parameters, draws)
