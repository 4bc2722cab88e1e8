"""Programs for the tests of profiles, traces and drawings."""

import numpy as np

import plait

HOSTILE_NAMES = [
    "../x",
    "a/b",
    "</script><script>document.title = 'broken'</script>",
    "<!--<script>",
    '"><img src=x onerror="document.title = `broken`">',
    'a"]; b -> c [label="',
    "back\\slash\\",
    "&lt;&#x3c;",
    "__proto__",
    "größe \u2028 猫",
]


def hostile():
    """Each of those names is that of an input, an op, a result and a location."""
    b = plait.Builder(opset=21)
    for name in HOSTILE_NAMES:
        x = b.input(name, np.float32, [2])
        b.output(b.op("Softmax", x, name=name, location=name, out=name))
    return b.build()


def layers(count, width=8, rows=4):
    """Three kernels each, one of them fused from three ops, in scopes of two levels."""
    b = plait.Builder(opset=21)
    x = b.input("x", np.float32, [rows, width])
    w = b.constant(np.eye(width, dtype=np.float32), "w")
    for i in range(count):
        scope = f"/stage{i // 50}/layer{i}"
        h = b.op("MatMul", x, w, name=f"{scope}/project", location="model.py:7")
        h = b.op("Relu", b.op("Add", h, 0.5, name=f"{scope}/bias"), name=f"{scope}/rectify")
        h = b.op("Softmax", h, name=f"{scope}/weigh")
        x = b.op("Add", h, x, name=f"{scope}/skip", out=f"after{i}")
    b.output(x)
    return b.build()


def two_devices():
    """The host waits for the second OpenCL device, which waits for the first."""
    b = plait.Builder(opset=21)
    x = b.input("x", np.float32, [64, 64])
    first = b.op("MatMul", x, x, name="first", device="opencl:0")
    second = b.op("Tanh", first, name="second", device="opencl:1")
    b.output(b.op("Softmax", second, name="last", device="cpu", out="y"))
    return b.build()


def countdown():
    """Takes the root of x - 1 in each of n iterations, and then finds what is not 0."""
    b = plait.Builder(opset=21)
    body = b.block()
    body.input("i"), body.input("go"), body.input("h")
    body.output("go", body.op("Sqrt", body.op("Sub", "h", 1.0, name="less"), name="root"))
    n, x = b.input("n", np.int64, []), b.input("x", np.float32, [2])
    y = b.op("Loop", n, None, x, body=body, out="y")
    b.output(y, b.op("NonZero", b.op("Neg", y), name="find"))
    return b.build()
