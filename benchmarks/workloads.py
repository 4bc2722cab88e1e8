"""The workloads, and which generator makes each."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field


class Group(enum.StrEnum):
    """Workloads that share a geometric mean."""

    SMALL = "small graphs"
    REAL = "real models"
    TRAINING = "training steps"
    # Off by default. They show whether a gain on the others carries over to other shapes.
    HELD_OUT = "held-out models"
    HELD_OUT_TRAINING = "held-out training steps"

    @property
    def is_training(self) -> bool:
        return self in (Group.TRAINING, Group.HELD_OUT_TRAINING)

    @property
    def is_held_out(self) -> bool:
        return self in (Group.HELD_OUT, Group.HELD_OUT_TRAINING)


@dataclass(frozen=True)
class Workload:
    name: str
    group: Group
    # MODULE:FUNCTION in `benchmarks.generators`, called with `arguments`.
    generator: str
    arguments: Mapping[str, int | str] = field(default_factory=dict)
    # Peers that may fail to compile it within the limits without failing the run.
    optional_peers: tuple[str, ...] = ()


def _cnn(name: str, group: Group, architecture: str, batch: int = 1, size: int = 224) -> Workload:
    return Workload(
        name, group, "vision:cnn", {"architecture": architecture, "batch": batch, "size": size}
    )


def _bert(name: str, group: Group, **sizes: int) -> Workload:
    return Workload(name, group, "text:bert", sizes)


def _step(name: str, group: Group, batch: int) -> Workload:
    return Workload(f"train_{name}", group, f"training:{name}", {"batch": batch})


_ALL = [
    Workload("chain10k", Group.SMALL, "long_graphs:chain", optional_peers=("openvino",)),
    Workload("dag10k", Group.SMALL, "long_graphs:dag", optional_peers=("openvino",)),
    Workload("towers", Group.SMALL, "small_models:towers"),
    Workload("unrolled_lstm", Group.SMALL, "small_models:unrolled_lstm"),
    Workload("recommender", Group.SMALL, "small_models:recommender"),
    _cnn("shufflenet_v2", Group.REAL, "shufflenet_v2_x1_0"),
    _cnn("mobilenet_v2", Group.REAL, "mobilenet_v2"),
    _cnn("googlenet", Group.REAL, "googlenet"),
    _cnn("resnet50", Group.REAL, "resnet50"),
    _bert("minilm_16", Group.REAL, layers=6, width=384, heads=12, batch=1, tokens=16),
    _bert("minilm_128", Group.REAL, layers=6, width=384, heads=12, batch=1, tokens=128),
    _cnn("resnet18_4x160", Group.HELD_OUT, "resnet18", batch=4, size=160),
    _cnn("efficientnet_b0", Group.HELD_OUT, "efficientnet_b0"),
    _cnn("squeezenet", Group.HELD_OUT, "squeezenet1_1", size=227),
    _cnn("densenet121", Group.HELD_OUT, "densenet121"),
    _cnn("regnet_x_800mf", Group.HELD_OUT, "regnet_x_800mf", size=190),
    _cnn("mobilenet_v3_2x171", Group.HELD_OUT, "mobilenet_v3_small", batch=2, size=171),
    _bert("bert_3x37", Group.HELD_OUT, layers=3, width=312, heads=12, batch=3, tokens=37),
    Workload("odd_mlp", Group.HELD_OUT, "small_models:odd_mlp"),
    _step("mlp", Group.TRAINING, batch=64),
    _step("lenet", Group.TRAINING, batch=64),
    _step("unrolled_lstm", Group.TRAINING, batch=16),
    _step("recommender", Group.TRAINING, batch=128),
    _step("gpt_small", Group.TRAINING, batch=8),
    _step("resnet18", Group.TRAINING, batch=32),
    _step("depthwise", Group.HELD_OUT_TRAINING, batch=19),
    _step("tied_gpt", Group.HELD_OUT_TRAINING, batch=5),
    _step("odd_mlp", Group.HELD_OUT_TRAINING, batch=37),
]

WORKLOADS = {workload.name: workload for workload in _ALL}
