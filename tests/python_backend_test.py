"""`plait.backend`. tests/onnx_node_test.py has all of ONNX's cases."""

import subprocess
import sys
import unittest

import numpy as np
import onnx.backend.base
import pytest
from onnx import helper

import plait
from tests.onnx_graphs import assert_same, model_of

X = np.array([[1, -2], [3, 4]], np.float32)
SUBTRACT = model_of([helper.make_node("Sub", ["b", "a"], ["d"])], {"b": X, "a": X}, ["d", "a", "d"])


def test_it_is_a_backend():
    assert isinstance(plait.backend, onnx.backend.base.Backend)
    assert plait.backend.supports_device("CPU")
    assert not plait.backend.supports_device("CUDA:99")
    assert not plait.backend.supports_device("abacus")


def test_a_model_takes_a_list_or_a_mapping():
    prepared = plait.backend.prepare(SUBTRACT, threads=1)
    assert prepared.session.threads == 1
    for inputs in [X, X.T], {"a": X.T, "b": X}:
        assert_same(list(prepared.run(inputs)), [X - X.T, X.T, X - X.T])
    assert_same(plait.backend.run_model(SUBTRACT, (X, X.T))["d"], X - X.T)
    with pytest.raises(plait.Error, match="expected 2 inputs"):
        prepared.run(X)


def test_compatible_means_that_it_loads():
    assert plait.backend.is_compatible(SUBTRACT)
    unknown = model_of([helper.make_node("Frobnicate", ["x"], ["y"])], {"x": X}, ["y"])
    assert not plait.backend.is_compatible(unknown)


@pytest.mark.parametrize(
    ("op", "names", "inputs", "expected"),
    [
        ("Neg", ["x"], X.astype(">f4"), -X),
        ("Clip", ["x", "", "most"], [X, np.float32(2)], np.minimum(X, 2)),
        ("Mul", ["x", "x"], [X, X], X * X),
        ("Identity", ["x"], [np.array(["é"])], np.array(["é"], object)),
        ("SequenceLength", ["x"], [[X, X]], np.array(2)),
        ("OptionalHasElement", ["x"], [None], np.array(False)),
    ],
)
def test_one_node(op, names, inputs, expected):
    (y,) = plait.backend.run_node(helper.make_node(op, names, ["y"]), inputs)
    assert_same(y, expected)


def test_a_node_of_an_older_opset():
    node = helper.make_node("Unsqueeze", ["x"], ["y"], axes=[0])
    assert_same(plait.backend.run_node(node, [X], opset_version=11).y, X[None])


@pytest.mark.full  # Making the runner computes every case's expected values.
@pytest.mark.filterwarnings("ignore")
def test_onnxs_own_runner():
    from onnx.backend.test import BackendTest

    names = "add|gemm_all_attributes|if_seq|loop11|identity_opt|string_concat|cast_FLOAT_to_INT4"
    runner = BackendTest(plait.backend, __name__).include(f"^test_({names})_cpu$")
    result = runner.test_suite.run(unittest.TestResult())
    assert (result.errors, result.failures) == ([], [])
    assert result.testsRun - len(result.skipped) == len(names.split("|"))


def test_onnx_is_needed_for_nothing_else():
    code = "import sys, plait; assert 'onnx' not in sys.modules and not hasattr(plait, 'other')"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_device_that_is_no_string():
    assert not plait.backend.supports_device(3)
    assert not plait.backend.is_compatible(SUBTRACT, 3)
    with pytest.raises(plait.Error, match="device: expected a string"):
        plait.backend.prepare(SUBTRACT, 3)


@pytest.mark.parametrize("value", [np.zeros(1, "M8[s]"), np.zeros(1, "i4,f4"), ([1], [2, 3])])
def test_an_input_of_no_onnx_type(value):
    with pytest.raises(plait.Error, match="no ONNX type"):
        plait.backend.run_node(helper.make_node("Neg", ["x"], ["y"]), [value])
