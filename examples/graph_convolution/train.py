"""Trains a graph convolutional network to find the communities of a large random graph."""

import argparse
import resource
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

import plait

COMMUNITIES = 8
FEATURES = 32
HIDDEN = 32
EDGES_PER_NODE = 8
SHARE_WITHIN_COMMUNITY = 0.7
SHARE_LABELLED = 0.05
UNLABELLED = -1


@dataclass(frozen=True)
class Graph:
    adjacency: Any  # Sparse, or for a small graph dense.
    features: NDArray[np.float32]
    communities: NDArray[np.int64]
    labelled: NDArray[np.bool_]


def planted_partition(nodes: int, seed: int) -> Graph:
    """Most edges join nodes of one community. A node's own features say little about which."""
    rng = np.random.default_rng(seed)
    communities = np.arange(nodes) % COMMUNITIES
    sources = np.repeat(np.arange(nodes, dtype=np.int32), EDGES_PER_NODE)
    targets = rng.integers(nodes, size=sources.size, dtype=np.int32)
    within = rng.random(sources.size) < SHARE_WITHIN_COMMUNITY
    targets[within] += (sources - targets)[within] % COMMUNITIES
    targets[targets >= nodes] -= COMMUNITIES

    # Kipf and Welling's D^-1/2 (A + I) D^-1/2. The edges are in no order, and some are repeated.
    loops = np.arange(nodes, dtype=np.int32)
    rows = np.concatenate([sources, targets, loops])
    columns = np.concatenate([targets, sources, loops])
    scale = np.bincount(rows).astype(np.float32) ** -0.5
    adjacency = sparse.coo_array((scale[rows] * scale[columns], (rows, columns)), (nodes, nodes))

    centres = 0.15 * rng.standard_normal((COMMUNITIES, FEATURES), np.float32)
    features = centres[communities] + rng.standard_normal((nodes, FEATURES), np.float32)
    return Graph(adjacency, features, communities, rng.random(nodes) < SHARE_LABELLED)


def training_step(adjacency: Any, seed: int) -> plait.Program:
    """One step of Adam on the whole graph, which returns the loss and each node's best guess."""
    rng = np.random.default_rng(seed)
    shapes = {"w1": (FEATURES, HIDDEN), "w2": (HIDDEN, COMMUNITIES)}
    b = plait.Builder(opset=21)
    for name, shape in shapes.items():
        b.state(name, rng.standard_normal(shape, np.float32) * shape[0] ** -0.5)
    a = b.constant(adjacency, "adjacency")
    x = b.input("features", np.float32, [None, FEATURES])
    labels = b.input("labels", np.int64, [None])

    hidden = b.op("Relu", b.op("MatMul", b.op("MatMul", a, x), "w1"))
    logits = b.op("MatMul", a, b.op("MatMul", hidden, "w2"))
    loss = b.op("SoftmaxCrossEntropyLoss", logits, labels, ignore_index=UNLABELLED, out="loss")
    b.output(loss, b.op("ArgMax", logits, axis=1, keepdims=0, out="guesses"))

    step = b.op("Add", b.state("step", 0), 1, out="step")
    gradients = b.op("plait.Gradient", loss, *shapes, out=len(shapes))
    for (name, shape), gradient in zip(shapes.items(), gradients, strict=True):
        moments = [b.state(f"{name}.{m}", np.zeros(shape, np.float32)) for m in ("mean", "square")]
        updated = [name, *moments]
        rate, decay, betas, epsilon = 0.05, 0.0, (0.9, 0.999), 1e-8
        b.op("plait.Adam", *updated, gradient, rate, decay, step, *betas, epsilon, out=updated)
    return b.build()


def train(graph: Graph, steps: int, seed: int) -> Iterator[tuple[float, float]]:
    """Yields each step's loss, and its accuracy on the nodes that have no label."""
    session = plait.Session(training_step(graph.adjacency, seed))
    labels = np.where(graph.labelled, graph.communities, UNLABELLED)
    for _ in range(steps):
        results: dict[str, Any] = session.run({"features": graph.features, "labels": labels})
        right = results["guesses"] == graph.communities
        yield float(results["loss"]), float(right[~graph.labelled].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500_000)
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.nodes < 1000:
        parser.error("--nodes must be at least 1000, so that some have labels")

    graph = planted_partition(options.nodes, options.seed)
    dense_gb = 4 * options.nodes**2 / 1e9
    print(f"{options.nodes:,} nodes, {graph.adjacency.nnz:,} entries; dense, {dense_gb:,.1f} GB")
    start = time.perf_counter()
    for step, (loss, accuracy) in enumerate(train(graph, options.steps, options.seed), 1):
        if step == 1 or step % 10 == 0 or step == options.steps:
            print(f"step {step}: loss {loss:.3f}, accuracy {accuracy:.1%}", flush=True)
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{time.perf_counter() - start:.1f} s, peak memory {peak_gb:.2f} GB")


if __name__ == "__main__":
    main()
