"""Takes the same training steps in eager PyTorch and in Plait, for the tests to compare."""

import copy
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

import plait
import plait.torch

TOLERANCE = 1e-8


def feeds(session: plait.Session, batch: Iterable[Tensor]) -> dict[str, Tensor]:
    return dict(zip(session.input_names, batch, strict=True))


def assert_close(actual: object, expected: Tensor, name: str = "") -> None:
    np.testing.assert_allclose(
        np.asarray(actual), expected.detach().numpy(), 0, TOLERANCE, err_msg=name, strict=True
    )


def assert_same_state(session: plait.Session, model: nn.Module) -> None:
    state = plait.torch.state_dict(session)
    assert list(state) == list(model.state_dict())
    for name, expected in model.state_dict().items():
        assert_close(state[name], expected, name)


def assert_same_step(
    session: plait.Session,
    model: nn.Module,
    loss_fn: Callable[..., Tensor],
    optimizer: torch.optim.Optimizer,
    batch: Sequence[Tensor],
) -> None:
    """The last tensor of the batch has the labels."""
    optimizer.zero_grad()
    loss = loss_fn(model(*batch[:-1]), batch[-1])
    loss.backward()
    expected = {"loss": loss} | {
        f"{name}.grad": parameter.grad.to_dense().clone()
        for name, parameter in model.named_parameters()
        if parameter.grad is not None
    }
    optimizer.step()
    for name, actual in session.run(feeds(session, batch), fetch=list(expected)).items():
        assert_close(actual, expected[name], name)
    assert_same_state(session, model)


def assert_trains_alike(
    model: nn.Module, loss_fn: Callable[..., Tensor], *batch: Tensor
) -> plait.Session:
    """Two steps in float64 on a copy of the model, the second on one sample fewer.

    Weight decay shows up any parameter that only one side updates.
    """
    model = copy.deepcopy(model).double()
    batch = tuple(t.double() if t.is_floating_point() else t for t in batch)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, weight_decay=0.1)
    program = plait.torch.export_training(model, loss_fn, optimizer, batch[:-1], batch[-1])
    session = plait.Session(program, threads=1)
    assert_same_step(session, model, loss_fn, optimizer, batch)
    assert_same_step(session, model, loss_fn, optimizer, [t[1:] for t in batch])
    return session
