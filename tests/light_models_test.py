"""The onnx package's nine real architectures, with random weights, against ONNX Runtime."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import external_data_helper, helper, numpy_helper

import plait
from benchmarks import accuracy
from benchmarks.engines import OnnxRuntime

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
ARCHITECTURES = [
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
]

# By the op and operand position that a weight ends up in. Any other is a bias or a mean.
FILTERS = {("Conv", 1), ("Gemm", 1)}
POSITIVE = {("BatchNormalization", 1), ("BatchNormalization", 4), ("Mul", 1)}


def weight_shapes(graph):
    """Most weights are ConstantOfShape ops. The smallest are initializers."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return {name: value.shape for name, value in stored.items() if value.dtype == np.float32} | {
        node.output[0]: tuple(stored[node.input[0]].tolist())
        for node in graph.node
        if node.op_type == "ConstantOfShape"
    }


def reader(name, readers, past):
    """The first op beyond those of the types in `past` to read a value, and at which operand."""
    node, position = readers.get(name, (onnx.NodeProto(), 0))
    return reader(node.output[0], readers, past) if node.op_type in past else (node, position)


def random_weight(rng, name, shape, readers):
    node, position = reader(name, readers, past=("Reshape", "Unsqueeze"))
    role = node.op_type, position
    if role in FILTERS:
        # He's bound keeps the size of activations. Inception's last matrix has leading ones.
        activation, _ = reader(node.output[0], readers, past=("BatchNormalization", "Mul", "Add"))
        gain = 2 if activation.op_type == "Relu" else 1
        fan_in = math.prod(shape) // next(size for size in shape if size > 1)
        centre, radius = 0, math.sqrt(3 * gain / fan_in)
    else:
        centre, radius = (1, 0.3) if role in POSITIVE else (0, 0.05)
    weight = rng.random(shape, np.float32)
    weight *= 2 * radius
    weight += centre - radius
    return weight


def write_with_random_weights(architecture, path, rng):
    """Leaves off the softmax, which would hide errors. Returns the name of the input."""
    model = onnx.load(LIGHT / f"light_{architecture}.onnx")
    graph = model.graph
    nodes = [node for node in graph.node if node.op_type not in ("ConstantOfShape", "Softmax")]
    readers = {name: (node, i) for node in nodes for i, name in enumerate(node.input)}
    shapes = {name: shape for name, shape in weight_shapes(graph).items() if name in readers}
    stored = {tensor.name for tensor in graph.initializer}
    (image,) = (value for value in graph.input if value.name not in stored)

    constants = [c for c in graph.initializer if c.name in readers and c.name not in shapes]
    # VGG's weights take 550 MB, so they go to a file one by one.
    with path.with_suffix(".data").open("wb") as data:
        for name, shape in shapes.items():
            offset = data.tell()
            length = data.write(random_weight(rng, name, shape, readers))
            weight = onnx.TensorProto(
                name=name, data_type=onnx.TensorProto.FLOAT, dims=shape, raw_data=b""
            )
            external_data_helper.set_external_data(weight, Path(data.name).name, offset, length)
            weight.ClearField("raw_data")
            constants.append(weight)

    # At these models' IR version, every initializer is listed as an input too.
    inputs = [
        image,
        *(helper.make_tensor_value_info(c.name, c.data_type, c.dims) for c in constants),
    ]
    graph.output[0].name = nodes[-1].output[0]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, graph.output, constants))
    onnx.save(model, path)
    return image.name


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_matches_onnxruntime(architecture, tmp_path, request):
    rng = np.random.default_rng(0)
    path = tmp_path / "model.onnx"
    name = write_with_random_weights(architecture, path, rng)
    # pytest keeps the folders of its last three runs.
    request.addfinalizer(path.with_suffix(".data").unlink)
    feeds = [{name: scale * rng.standard_normal((1, 3, 224, 224), np.float32)} for scale in (1, 2)]

    expected = list(map(OnnxRuntime(threads=2).load(path), feeds))
    (first,), (second,) = expected
    # The comparison means something only if the image reaches the output at a sane size.
    assert 1e-2 < first.std() < 1e3
    assert np.linalg.norm(first - second) > 100 * accuracy.TOLERANCE * np.linalg.norm(first)

    session = plait.Session(path, threads=2)
    for inputs, outputs in zip(feeds, expected, strict=True):
        accuracy.check(session.run(inputs).values(), outputs)
