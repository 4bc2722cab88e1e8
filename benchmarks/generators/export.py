"""Exports a module as its user would: through PyTorch's default exporter, with its defaults."""

import torch
from torch import nn

from benchmarks.generators import Example


def export(module: nn.Module, **inputs: torch.Tensor) -> Example:
    """The keywords name the model's inputs, in the order that `module` takes them."""
    program = torch.onnx.export(
        module.eval(),
        tuple(inputs.values()),
        input_names=list(inputs),
        output_names=["output"],
        verbose=False,
    )
    assert program is not None
    return program.model_proto, {name: value.numpy() for name, value in inputs.items()}


def perturb_affine_parameters(module: nn.Module) -> None:
    """Moves biases off 0 and the scales of norms off 1, as training would.

    Otherwise the exporter drops or merges them, and a runtime that ignored them would be right.
    """
    for name, parameter in module.named_parameters():
        if name.endswith("bias"):
            nn.init.normal_(parameter, std=0.1)
        elif parameter.ndim == 1:
            nn.init.uniform_(parameter, 0.75, 1.25)
