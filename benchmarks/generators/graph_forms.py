"""Programs of about a given number of ops, in each form that could make compiling superlinear."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

import plait
from benchmarks.generators import Example, long_graphs
from benchmarks.model_cache import Arrays

# Writes a program of so many ops into a folder, and returns its path and its inputs.
Form = Callable[[int, Path], tuple[Path, Arrays]]
Body = Callable[[plait.Builder, str, int], Arrays | None]

WIDTH = 16
FORMS: dict[str, Form] = {}


def _row(seed: int, width: int = WIDTH) -> np.typing.NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal((1, width), np.float32)


def _add_onnx(generator: Callable[[int], Example]) -> None:
    def write(count: int, folder: Path) -> tuple[Path, Arrays]:
        model, inputs = generator(count)
        onnx.save(model, folder / "model.onnx")
        return folder / "model.onnx", inputs

    FORMS[generator.__name__] = write


def _form(body: Body) -> Body:
    """`body` gets a builder with the input `x`, and returns any further inputs."""

    def write(count: int, folder: Path) -> tuple[Path, Arrays]:
        b = plait.Builder(opset=21)
        inputs = body(b, b.input("x", np.float32, [1, WIDTH]), count) or {}
        b.build().save(folder / "model.pb")
        return folder / "model.pb", {"x": _row(0), **inputs}

    FORMS[body.__name__] = write
    return body


def _numbered(b: plait.Builder, x: str, count: int) -> list[str]:
    return [b.op("Mul", x, (i + 1) / count) for i in range(count)]


_add_onnx(long_graphs.chain)
_add_onnx(long_graphs.dag)


@_form
def unfused(b: plait.Builder, x: str, count: int) -> None:
    for _ in range(count):
        x = b.op("Softmax", x)
    b.output(x)


@_form
def layers(b: plait.Builder, x: str, count: int) -> None:
    """Each product has weights of its own to pack."""
    for i in range(count // 2):
        x = b.op("Sigmoid", b.op("MatMul", x, _row(i, WIDTH * WIDTH).reshape(WIDTH, WIDTH) / 8))
    b.output(x)


@_form
def concat(b: plait.Builder, x: str, count: int) -> None:
    b.output(b.op("Concat", *_numbered(b, x, count), axis=0))


@_form
def sum_of_all(b: plait.Builder, x: str, count: int) -> None:
    b.output(b.op("Sum", *_numbered(b, x, count // 2)))


@_form
def max_of_all(b: plait.Builder, x: str, count: int) -> None:
    b.output(b.op("Max", *_numbered(b, x, count)))


@_form
def split(b: plait.Builder, x: str, count: int) -> None:
    pieces = b.op("Split", b.op("Tile", x, [count, 1]), num_outputs=count, out=count)
    b.output(b.op("Concat", *(b.op("Softmax", piece) for piece in reversed(pieces)), axis=0))


@_form
def table(b: plait.Builder, x: str, count: int) -> Arrays:
    """Many ops write a row of one table each, and as many look a row up."""
    rows = b.op("Concat", *_numbered(b, x, count // 3), axis=0)
    first = b.input("first", np.int64, [1])
    found = [b.op("Gather", rows, b.op("Add", first, i)) for i in range(count // 3)]
    b.output(b.op("Concat", *found, axis=0))
    return {"first": np.zeros(1, np.int64)}


@_form
def outputs(b: plait.Builder, x: str, count: int) -> None:
    b.output(*_numbered(b, x, count))


@_form
def inputs(b: plait.Builder, x: str, count: int) -> Arrays:
    feeds = {f"x{i}": _row(i) for i in range(count)}
    for name in feeds:
        x = b.op("Max", x, b.input(name, np.float32, [1, WIDTH]))
    b.output(x)
    return feeds


@_form
def state(b: plait.Builder, x: str, count: int) -> None:
    for i in range(count):
        last = b.op("Add", b.state(f"s{i}", _row(i)), x, out=f"s{i}")
    b.output(last)


@_form
def dense(b: plait.Builder, x: str, count: int) -> None:
    """Each op reads values from anywhere before it, so a good part of them are live at once.

    They are of many sizes, which is hardest for the arena, and large enough for several threads.
    """
    rng = np.random.default_rng(0)
    pools = [[b.op("Tile", x, [rows, 1])] for rows in range(1, 17)]
    read = set()
    for _ in range(count // 2):
        pool = pools[rng.integers(len(pools))]
        operands = [pool[i] for i in rng.integers(len(pool), size=2)]
        read.update(operands)
        pool.append(b.op("Softmax", b.op("Sub", *operands)))
    unread = [value for pool in pools for value in pool if value not in read]
    b.output(b.op("Concat", *unread, axis=0))


@_form
def ordered(b: plait.Builder, x: str, count: int) -> None:
    """Only `after` joins the ops."""
    values = [
        b.op("Mul", x, i / count, name=f"op{i}", after=[f"op{i // 2}", f"op{i - 1}"] if i else [])
        for i in range(count)
    ]
    b.output(b.op("Concat", *values, axis=0))


@_form
def segments(b: plait.Builder, x: str, count: int) -> None:
    for _ in range(count // 2):
        x = b.op("Compress", b.op("Softmax", x), [True], axis=0)
    b.output(x)


@_form
def branches(b: plait.Builder, x: str, count: int) -> Arrays:
    """Each If has a state variable of its own."""
    flag = b.input("flag", np.bool_, [])
    for i in range(count // 3):
        then, otherwise = b.block(), b.block()
        then.output(then.op("Max", x, b.state(f"s{i}", _row(i))))
        otherwise.output(otherwise.op("Neg", x))
        x = b.op("If", flag, then_branch=then, else_branch=otherwise)
    b.output(x)
    return {"flag": np.array(True)}


@_form
def training(b: plait.Builder, x: str, count: int) -> None:
    """A step of SGD on a chain in which each layer has its own parameter, and all share another."""
    shared = b.state("shared", _row(0) / count)
    parameters = [b.state(f"w{i}", _row(i) / count) for i in range(count // 5)]
    for parameter in parameters:
        x = b.op("Add", x, b.op("Mul", b.op("Tanh", b.op("Add", x, shared)), parameter))
    loss = b.op("ReduceMean", x, keepdims=0)
    parameters.append(shared)
    gradients = b.op("plait.Gradient", loss, *parameters, out=len(parameters))
    rate, decay = b.constant(np.float64(1 / count)), b.constant(np.float64(0))
    for parameter, gradient in zip(parameters, gradients, strict=True):
        b.op("plait.Sgd", parameter, gradient, rate, decay, out=parameter)
    b.output(loss)
