"""Spells nn.LSTM, nn.GRU and nn.RNN with ONNX's recurrent ops, one for each layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from plait._plait import Error


@dataclass(frozen=True)
class _Layer:
    op_type: str
    # Where PyTorch keeps each of ONNX's gates.
    gates: tuple[int, ...]
    activations: tuple[str, ...] = ()
    attributes: dict[str, int] = field(default_factory=dict)

    def _stack(self, directions: Sequence[Tensor]) -> Tensor:
        """One weight or bias of each direction, with its gates in ONNX's order."""
        parts = [weight.chunk(len(self.gates)) for weight in directions]
        joined = torch.cat([own[gate] for own in parts for gate in self.gates])
        return joined.unflatten(0, (len(directions), -1))

    def _run(self, x: Tensor, weights: list[Tensor], states: list[Tensor]) -> Sequence[Tensor]:
        w, r, *biases = weights
        directions, _, size = r.shape
        attributes: dict[str, Any] = self.attributes | {"hidden_size": size}
        if directions == 2:
            attributes["direction"] = "bidirectional"
        if self.activations:
            attributes["activations"] = list(self.activations * directions)
        bias = torch.cat(biases, dim=1) if biases else w.new_zeros(directions, 2 * w.shape[1])
        lengths = None
        results: Sequence[Tensor] = torch.onnx.ops.symbolic_multi_out(
            self.op_type,
            (x, w, r, bias, lengths, *states),
            attributes,
            dtypes=[x.dtype] * (1 + len(states)),
            shapes=[(x.shape[0], directions, x.shape[1], size), *(s.shape for s in states)],
        )
        return results

    def __call__(
        self,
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
        """This has the signature of `torch.lstm` and its kin."""
        directions = 2 if bidirectional else 1
        count = 4 if has_biases is True else 2
        if not isinstance(has_biases, bool) or len(weights) != layers * directions * count:
            raise Error("a recurrent layer with a packed sequence or proj_size cannot be exported")
        states = [initial] if isinstance(initial, Tensor) else initial
        x = input.transpose(0, 1) if batch_first else input
        finals = []
        for layer in range(layers):
            if layer:
                x = torch.dropout(x, dropout, training)
            begin, end = layer * directions, (layer + 1) * directions
            own = weights[begin * count : end * count]
            stacked = [self._stack(own[i::count]) for i in range(count)]
            y, *last = self._run(x, stacked, [state[begin:end] for state in states])
            x = torch.cat(y.unbind(1), dim=2)
            finals.append(last)
        return x.transpose(0, 1) if batch_first else x, *map(torch.cat, zip(*finals, strict=True))


RECURRENT_REWRITES: dict[object, Callable[..., Any]] = {
    torch.gru: _Layer("GRU", (1, 0, 2), attributes={"linear_before_reset": 1}),
    torch.lstm: _Layer("LSTM", (0, 3, 1, 2)),
    torch.rnn_relu: _Layer("RNN", (0,), ("Relu",)),
    torch.rnn_tanh: _Layer("RNN", (0,)),
}
