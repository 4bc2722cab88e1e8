"""examples/graph_convolution, on small graphs."""

import dataclasses
import re
import subprocess
import sys

import numpy as np

from examples.graph_convolution import train as example


def test_it_learns_as_the_dense_network_does():
    graph = example.planted_partition(2000, seed=1)
    dense = dataclasses.replace(graph, adjacency=graph.adjacency.toarray())
    history, expected = (np.array(list(example.train(g, 30, seed=1))) for g in (graph, dense))
    np.testing.assert_allclose(history[:, 0], expected[:, 0], rtol=1e-3)
    assert history[0, 1] < 0.3
    assert history[-1, 1] > 0.8


def test_it_needs_the_edges():
    graph = example.planted_partition(2000, seed=1)
    alone = dataclasses.replace(graph, adjacency=example.sparse.eye_array(2000, dtype=np.float32))
    assert list(example.train(alone, 30, seed=1))[-1][1] < 0.4


def test_it_reports_on_a_graph_that_could_not_be_dense():
    command = [sys.executable, example.__file__, "--nodes", "100003", "--steps", "2"]
    report = subprocess.check_output(command, text=True)
    assert "dense, 40.0 GB" in report
    assert re.search(r"step 2: loss \d\.\d+, accuracy \d+\.\d%", report)
    assert re.search(r"peak memory \d+\.\d+ GB", report)
