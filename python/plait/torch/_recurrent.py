"""Spells nn.LSTM, nn.GRU and nn.RNN as loops over their cells."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from plait._plait import Error


def _sweep(
    cell: Callable[..., Any], steps: Sequence[Tensor], state: Any, weights: Sequence[Tensor]
) -> tuple[list[Tensor], Any]:
    """Each step's output, and the last state. An LSTM's is a pair."""
    outputs = []
    for step in steps:
        state = cell(step, state, *weights)
        outputs.append(state if isinstance(state, Tensor) else state[0])
    return outputs, state


def unroll(
    cell: Callable[..., Any],
    input: Tensor,
    initial: Tensor | Sequence[Tensor],
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    dropout: float,
    training: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    """After `cell`, this has the signature of `torch.lstm` and its kin."""
    directions = (1, -1) if bidirectional else (1,)
    count = 4 if has_biases else 2
    if not isinstance(has_biases, bool) or len(weights) != layers * len(directions) * count:
        raise Error("a recurrent layer with a packed sequence or proj_size cannot be exported")
    is_pair = not isinstance(initial, Tensor)
    x = input.transpose(0, 1) if batch_first else input
    finals: list[Any] = []
    for layer in range(layers):
        if layer:
            x = torch.dropout(x, dropout, training)
        halves = []
        for direction in directions:
            i = len(finals)
            state = [part[i] for part in initial] if is_pair else initial[i]
            own = weights[i * count : (i + 1) * count]
            outputs, state = _sweep(cell, x.unbind()[::direction], state, own)
            halves.append(torch.stack(outputs[::direction]))
            finals.append(state if is_pair else [state])
        x = torch.cat(halves, dim=2)
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*finals, strict=True))
