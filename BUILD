# The layers, lowest first. Each is visible only to those after it, and to the tests.

LAYERS = [
    "proto",
    "device",
    "tensor",
    "formats",
    "ops",
    "graph",
    "executor",
    "report",
    "api",
    "train",
]

FRONT_DOORS = [
    "benchmarks",
    "examples",
    "python",
    "tests",
    "tools",
]

[
    package_group(
        name = layer + "_users",
        packages = ["//{}/...".format(folder) for folder in LAYERS[i:] + FRONT_DOORS],
    )
    for i, layer in enumerate(LAYERS)
]

exports_files(["docs/ops.md"])
