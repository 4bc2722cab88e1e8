"""The calls that the sweep of ops makes: each op as real models use it, at awkward sizes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import TensorProto


class Size(NamedTuple):
    name: str
    tokens: tuple[int, int, int]  # Batch, length, features.
    image: tuple[int, int, int, int]  # Batch, channels, height, width.


SIZES = (
    Size("small", (1, 37, 100), (1, 20, 13, 17)),
    Size("large", (3, 197, 772), (1, 68, 87, 93)),
)


class Weight(NamedTuple):
    array: NDArray[Any]


# An array is fed with each run. A Weight and a list of integers are constants. None is left out.
Operand = NDArray[Any] | Weight | list[int] | None


class Case:
    def __init__(
        self, title: str, *operands: Operand, outputs: int = 1, opset: int = 23, **attributes: Any
    ) -> None:
        """The title is the op's name, and then maybe a comma and what sets this call apart."""
        self.title = title
        self.op = title.partition(",")[0]
        self.operands = operands
        self.outputs = outputs
        self.opset = opset
        self.attributes = attributes


def _normal(*shape: int) -> NDArray[np.float32]:
    return _RNG.standard_normal(shape, np.float32)


def _below(limit: int, *shape: int, dtype: DTypeLike = np.int64) -> NDArray[Any]:
    return _RNG.integers(limit, size=shape).astype(dtype)


def _weight(*shape: int) -> Weight:
    return Weight(_normal(*shape))


def _floats(value: float | list[float]) -> Weight:
    return Weight(np.array(value, np.float32))


_RNG = np.random.default_rng(0)


def _elementwise(size: Size) -> Iterator[Case]:
    shape = size.tokens
    x, y = _normal(*shape), _normal(*shape)
    i, j = _below(1000, *shape), 1 + _below(1000, *shape)
    p, q, positive = x > 0, y > 0, np.abs(x) + np.float32(0.1)
    families: dict[str, tuple[Operand, ...]] = {
        "Abs Atan Ceil Cos Elu Erf Exp Floor Gelu HardSigmoid HardSwish LeakyRelu Mish Neg Relu "
        "Round Sigmoid Sign Sin Softplus Tanh": (x,),
        "IsNaN": (np.where(p, x, np.float32("nan")),),
        "IsInf": (np.where(p, x, np.float32("inf")),),
        "Log Reciprocal Sqrt": (positive,),
        "Add Div Greater GreaterOrEqual Less LessOrEqual Max Min Mul Sub": (x, y),
        "Equal": (np.round(x), np.round(y)),
        "And Or": (p, q),
        "Not": (p,),
        "Where": (p, x, y),
        "Clip": (x, _floats(0), _floats(1)),
    }
    for ops, operands in families.items():
        yield from (Case(op, *operands) for op in ops.split())
    for op in ("Add", "BitwiseAnd", "Div", "Equal", "Less", "Min", "Mod", "Mul"):
        yield Case(f"{op}, int64", i, j)
    yield Case("Add, int32", i.astype(np.int32), j.astype(np.int32))
    yield Case("Add, float64", x.astype(np.float64), y.astype(np.float64))
    yield Case("Add, row", x, _normal(shape[2]))
    yield Case("Mul, column", x, _normal(*shape[:2], 1))
    yield Case("Gelu, tanh", x, approximate="tanh")
    yield Case("PRelu", _normal(*size.image), _weight(size.image[1], 1, 1))
    yield Case("Pow, 2", x, _floats(2))
    yield Case("Pow, 3", x, _floats(3))
    yield Case("Pow, 0.5", positive, _floats(0.5))
    yield Case("Pow, any", positive, y)
    yield Case("Where, mask", p[:, :1], x, _floats(-1e4))
    yield Case("Where, int64", p, i, j)
    for source, to in (i, "FLOAT"), (i, "INT32"), (i, "BOOL"), (p, "FLOAT"), (9 * x, "INT64"):
        yield Case(f"Cast, {source.dtype} to {to.lower()}", source, to=getattr(TensorProto, to))
    yield Case("Cast, uint8 to float", _below(256, *shape, dtype=np.uint8), to=TensorProto.FLOAT)


def _reductions(size: Size) -> Iterator[Case]:
    x, image = _normal(*size.tokens), _normal(*size.image)
    features, channels = size.tokens[2], size.image[1]
    for op in ("ReduceL2", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceSum"):
        yield Case(f"{op}, last axis", x, [-1])
    yield Case("ReduceSum, middle axis", x, [1])
    yield Case("ReduceSum, all axes", np.abs(x))
    yield Case("ReduceSum, int64", _below(2, *size.tokens), [-1])
    yield Case("ReduceMax, int64", _below(1000, *size.tokens), [-1])
    yield Case("ReduceMean, two axes", image, [2, 3])
    yield Case("ReduceMean, axes apart", image, [1, 3])
    yield Case("ArgMax, last axis", x, axis=-1)
    yield Case("ArgMax, channels", image, axis=1)
    yield Case("TopK, 5", x, [5], outputs=2)
    yield Case("TopK, 50", x, [50], outputs=2)
    yield Case("TopK, 300 of all", x.reshape(1, -1), [300], outputs=2)
    yield Case("TopK, middle axis", x, [5], outputs=2, axis=1)
    yield Case("CumSum, last axis", x, Weight(np.array(-1)))
    yield Case("CumSum, middle axis", x, Weight(np.array(1)))
    yield Case("CumSum, int64", _below(2, *size.tokens), Weight(np.array(-1)))
    yield Case("Softmax", x)
    yield Case("Softmax, channels", image, axis=1)
    yield Case("LogSoftmax", x)
    yield Case("LayerNormalization", x, _weight(features), _weight(features))
    yield Case("RMSNormalization", x, _weight(features))
    yield Case("LRN", image, size=5)
    yield Case("LpNormalization", x)
    affine = _weight(channels), _weight(channels)
    variance = Weight(1 + np.abs(_normal(channels)))
    yield Case("BatchNormalization", image, *affine, _weight(channels), variance)
    yield Case("InstanceNormalization", image, *affine)
    yield Case("GroupNormalization", image, *affine, num_groups=4)


def _movement(size: Size) -> Iterator[Case]:
    batch, length, features = size.tokens
    x, image = _normal(*size.tokens), _normal(*size.image)
    _, channels, height, width = size.image
    yield Case("Transpose, last axes", x, perm=[0, 2, 1])
    yield Case("Transpose, heads", x.reshape(batch, length, 4, -1), perm=[0, 2, 1, 3])
    yield Case("Transpose, uint8", _below(256, height, width, 3, dtype=np.uint8), perm=[2, 0, 1])
    yield Case("Concat", x, x, axis=-1)
    yield Case("Concat, pairs", x[..., None], x[..., None], axis=-1)
    yield Case("Split", x, outputs=2, axis=-1, num_outputs=2)
    yield Case("Slice", x, [3], [-5], [-1])
    yield Case("Slice, step 2", x, [1], [features], [-1], [2])
    yield Case("Expand", x[:, :1].copy(), list(size.tokens))
    yield Case("Expand, bool", x[:, :1] > 0, list(size.tokens))
    yield Case("Tile", x, [1, 2, 2])
    margins = [0, 0, 1, 2] * 2
    yield Case("Pad, zeros", image, margins)
    yield Case("Pad, ones", image, margins, _floats(1))
    yield Case("Pad, reflect", image, margins, mode="reflect")
    yield Case("Pad, edge", image, margins, mode="edge")
    yield Case("Trilu", x)
    yield Case("DepthToSpace", image, blocksize=2, mode="CRD")
    yield Case("SpaceToDepth", _normal(1, channels, height + 1, width + 1), blocksize=2)
    yield Case("Gather, rows", _weight(5003, features), _below(5003, batch, length))
    yield Case("Gather, last axis", x, _below(features, features // 2), axis=-1)
    yield Case("Gather, one index", x, Weight(np.array(3)), axis=-1)
    yield Case("GatherElements", x, _below(features, *size.tokens), axis=-1)
    places = np.argwhere(np.ones((batch, length)))
    rows = _RNG.permutation(places)[: len(places) // 2]
    yield Case("GatherND, rows", x, rows)
    yield Case("GatherND, elements", x, np.argwhere(x > 0))
    yield Case("ScatterND, rows", x, rows, _normal(len(rows), features))
    yield Case("ScatterND, elements", x, np.argwhere(x > 0), x[x > 0] + 1)
    chosen = np.argsort(x)[..., : features // 4].copy()
    yield Case("ScatterElements", x, chosen, _normal(*chosen.shape), axis=-1)
    yield Case("OneHot", _below(features, batch, length), [features], _floats([0, 1]))
    yield Case("NonZero", x > 1)


def _products(size: Size) -> Iterator[Case]:
    batch, length, features = size.tokens
    x, heads = _normal(*size.tokens), _normal(batch, 3, length, 64)
    yield Case("MatMul, weights", x, _weight(features, features + 3))
    yield Case("MatMul, one row", x[0, :1], _weight(features, 3 * features))
    yield Case("MatMul, batched", heads, _normal(batch, 3, 64, length))
    yield Case("Gemm", x[0], _weight(features + 3, features), _weight(features + 3), transB=1)
    yield Case("Einsum, scores", heads, heads, equation="bhid,bhjd->bhij")
    yield Case("Einsum, outer", x[0, 0], x[0, 1], equation="i,j->ij")
    yield Case("Attention", heads, heads, heads)
    yield Case("Attention, causal", heads, heads, heads, is_causal=1)
    rotation = heads, _weight(length, 32), _weight(length, 32), _below(length, batch, length)
    yield Case("RotaryEmbedding", *rotation)
    yield Case("RotaryEmbedding, interleaved", *rotation, interleaved=1)


def _images(size: Size) -> Iterator[Case]:
    _, c, height, width = size.image
    x, signal = _normal(*size.image), _normal(1, c, height * width)
    same: dict[str, Any] = {"pads": [1] * 4}
    halved: dict[str, Any] = same | {"strides": [2, 2]}
    yield Case("Conv, 1x1", x, _weight(c + 3, c, 1, 1), _weight(c + 3))
    yield Case("Conv, 3x3", x, _weight(c + 3, c, 3, 3), _weight(c + 3), **same)
    yield Case("Conv, stride 2", x, _weight(c + 3, c, 3, 3), **halved)
    yield Case("Conv, depthwise", x, _weight(c, 1, 3, 3), group=c, **same)
    yield Case("Conv, 4 groups", x, _weight(c, c // 4, 3, 3), group=4, **same)
    yield Case("Conv, 1-D", signal, _weight(c, c, 5), dilations=[3])
    yield Case("Conv, 1-D depthwise", signal, _weight(c, 1, 7), group=c)
    yield Case("Conv, 3-D", x.reshape(1, 4, -1, height, width), _weight(8, 4, 3, 3, 3))
    yield Case("ConvTranspose, 2x2", x, _weight(c, c // 2, 2, 2), strides=[2, 2])
    yield Case("ConvTranspose, 4x4", x, _weight(c, c // 2, 4, 4), _weight(c // 2), **halved)
    yield Case("ConvTranspose, 1-D", signal, _weight(c, c // 2, 8), strides=[4], pads=[2, 2])
    yield Case("ConvTranspose, depthwise", x, _weight(c, 1, 4, 4), group=c, **halved)
    yield Case("Col2Im", _normal(1, 36, height * width), [height, width], [3, 3], **same)
    yield Case("MaxPool", x, kernel_shape=[3, 3], **halved)
    yield Case("MaxPool, 1-D", signal, kernel_shape=[3], strides=[2])
    yield Case("AveragePool", x, kernel_shape=[3, 3], **halved)
    yield Case("GlobalAveragePool", x)
    yield Case("GlobalMaxPool", x)
    for mode in ("nearest", "linear", "cubic"):
        yield Case(f"Resize, {mode}, twice", x, None, _floats([1, 1, 2, 2]), mode=mode)
    yield Case(
        "Resize, linear, 3 channels",
        _normal(1, 3, 4 * height, 4 * width),
        None,
        _floats([1, 1, 1.5, 1.5]),
        mode="linear",
    )
    smaller = [1, c, height * 2 // 3, width * 2 // 3]
    yield Case("Resize, linear, smaller", x, None, None, smaller, mode="linear")
    yield Case("GridSample", x, np.tanh(_normal(1, height, width, 2)))
    corners = height / 2 * _RNG.random((c * height, 2), np.float32)
    boxes = np.hstack([corners, corners + 3 + _RNG.random(corners.shape, np.float32) * height / 4])
    pooled: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield Case("RoiAlign", x, boxes[:height], _below(1, height), opset=16, **pooled)
    scores = _normal(1, 1, len(boxes))
    yield Case("NonMaxSuppression", boxes[None], scores, [100], _floats([0.5]), _floats([0]))


def cases(size: Size) -> Iterator[Case]:
    for family in (_elementwise, _reductions, _movement, _products, _images):
        yield from family(size)
