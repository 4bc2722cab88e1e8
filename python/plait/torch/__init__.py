"""Runs PyTorch models: for inference as a backend, or as a program of a whole training step.

fast = torch.compile(model, backend="plait")

program = plait.torch.export_training(model, loss_fn, optimizer, args, labels)
session = plait.Session(program)
loss = session.run(feeds)["loss"]
model.load_state_dict(plait.torch.state_dict(session))
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from plait._plait import Error, Program, Session, training_program
from plait.torch import _backend, _check, _eager, _entries, _optimizer
from plait.torch._arrays import to_tensor
from plait.torch._backend import FallbackWarning
from plait.torch._objective import Objective

__all__ = ["FallbackWarning", "backend", "export_training", "state_dict"]


def backend(
    graph: torch.fx.GraphModule,
    example_inputs: Sequence[object],
    *,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """The backend that `torch.compile` knows as "plait". `options` are those of `plait.Session`.

    A graph that needs gradients, draws random numbers or has an op that Plait lacks is left to
    PyTorch, with a `FallbackWarning`.
    """
    return _backend.compile_graph(graph, example_inputs, options or {})


def export_training(
    model: nn.Module,
    loss_fn: Callable[..., Tensor],
    optimizer: torch.optim.Optimizer,
    args: Sequence[object] | Tensor,
    labels: Sequence[Tensor] | Tensor,
    *,
    max_gradient_norm: float | None = None,
    accumulate: bool = False,
    check_finite: bool = True,
    dynamic_axes: Mapping[str, Sequence[int]] | None = None,
    batch_axis: tuple[str, int] | None = None,
) -> Program:
    """Returns a program whose default entry is one step on `loss_fn(model(*args), labels)`.

    Its entries "evaluate" and "predict" run in inference mode on the same state. It is checked
    against eager PyTorch on the example batch, and what differs raises `plait.Error`. The model,
    the optimizer and PyTorch's generator are left as they were.

    Args:
        max_gradient_norm: clips all gradients together, as `clip_grad_norm_` does.
        accumulate: adds the entry "accumulate", for micro-batches that update no parameter.
        check_finite: whether a loss or gradient that is not finite fails the step.
        dynamic_axes: for the inputs that it names, the axes of any size, in place of the first.
        batch_axis: the input and axis whose size weights a micro-batch, where that is not evident.
    """
    objective = Objective(model, loss_fn, args, labels)
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        settings = _optimizer.read(
            optimizer,
            model,
            trained=_eager.rehearse(objective),
            max_gradient_norm=max_gradient_norm,
            accumulate=accumulate,
            check_finite=check_finite,
        )
        entries = _entries.export(objective, dynamic_axes or {})
        if accumulate:
            axis = batch_axis or entries[0].sizes.batch_axis(
                objective.argument_names, objective.feeds
            )
            settings = _optimizer.counting_samples(settings, objective.feeds, axis)
        program = training_program(entries, objective.state, settings)
        _check.check(program, objective, entries, settings.parameters)
    return program


def state_dict(session: Session) -> dict[str, Tensor]:
    """A copy of the model's state between two steps, for its `load_state_dict`."""
    if not isinstance(session, Session) or _entries.STATE_DICT not in session.entry_names:
        raise Error("expected a session of a program that plait.torch.export_training made")
    arrays = session.run({}, entry=_entries.STATE_DICT)
    return {name: to_tensor(array) for name, array in arrays.items()}
