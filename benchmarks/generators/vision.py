"""torchvision's classifiers, untrained, with activations of the size that trained ones have."""

import torch
import torchvision
from torch import nn

from benchmarks.generators import Example
from benchmarks.generators.export import export, perturb_affine_parameters

OPTIONS = {"googlenet": {"aux_logits": False, "init_weights": True}}
CALIBRATION_BATCH = 4


def _calibrate(model: nn.Module, images: torch.Tensor) -> None:
    """Gives each batch norm the statistics of this batch, or activations fade into denormals."""
    model.eval()
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
            module.train()
    with torch.no_grad():
        model(images)


def cnn(architecture: str, batch: int, size: int) -> Example:
    model = torchvision.models.get_model(architecture, **OPTIONS.get(architecture, {}))
    perturb_affine_parameters(model)
    _calibrate(model, torch.randn(CALIBRATION_BATCH, 3, size, size))
    return export(model, image=torch.randn(batch, 3, size, size))
