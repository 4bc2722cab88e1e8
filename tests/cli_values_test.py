"""Strings, complex and narrow numbers, sequences and optionals on the command line."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cli_test import assert_run_fails, identity, plait, program

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

LIST_AND_MAYBE = """
    inputs { name: "list" dtype: INT64 shape: -1 sequence: true }
    inputs { name: "maybe" dtype: FLOAT32 shape: -1 optional: true }
    outputs: ["list", "maybe"]
"""


@pytest.mark.parametrize(
    ("dtype", "x", "summary"),
    [
        ("STRING", np.array([["é", ""], ["a\n", "猫b"]]), r'[["é", ""], ["a\n", "猫b"]]'),
        ("COMPLEX64", np.array([[1 + 2j, -3j], [0, 4]], "c8"), "[[1+2j, -0-3j], [0+0j, 4+0j]]"),
        ("COMPLEX128", np.arange(30).reshape(5, 6) * 1j, "0+5j, ..."),
        ("FLOAT8E5M2", np.array([[0.5, -2]], ml_dtypes.float8_e5m2), "[[0.5, -2]]"),
        ("INT4", np.arange(32).reshape(4, 8).astype(ml_dtypes.int4), "min -8, max 7, mean -0.5"),
    ],
)
def test_any_layout_gives_the_same_result(dtype, x, summary):
    model = identity(["x"], dtype)
    swapped = x.astype(x.dtype.newbyteorder(">")) if x.itemsize > 1 else x
    for given in (x, np.asfortranarray(swapped)):
        np.save("x.npy", given)
        assert summary in plait("run", model, "--input-dir", ".", "--output-dir", "out").stdout
        assert np.load("out/x.npy").view(x.dtype).tolist() == x.tolist()
    assert "made up" in plait("check", model).stderr


def test_what_npy_cannot_hold_is_named():
    np.save("x.npy", np.zeros(2, ml_dtypes.int4))
    assert_run_fails(identity(["x"], "INT8"), "--input", "x=x.npy", saying=["narrow types"])
    model = program('outputs: "s"', r'constants { name: "s" dtype: STRING strings: "\377" }')
    assert "not valid UTF-8" in plait("run", model, "--output-dir", "out", status=1).stderr


def test_sequences_are_folders_and_absent_values_are_nothing():
    model = program(LIST_AND_MAYBE)
    Path("in/list").mkdir(parents=True)
    for i in range(11):
        np.save(f"in/list/{i}.npy", np.arange(i))
    np.save("in/maybe.npy", np.ones(1, np.float32))
    printed = plait("run", model, "--input-dir", "in", "--output-dir", "out").stdout
    assert "list: sequence of 11\n  0: i64[0] = []\n  1: i64[1] = [0]\n" in printed
    assert np.load("out/list/10.npy").tolist() == list(range(10))
    assert np.load("out/maybe.npy").tolist() == [1]

    Path("none").mkdir()
    printed = plait("run", model, "--input", "list=none", "--output-dir", "out").stdout
    assert printed == "list: sequence of 0\nmaybe: absent\n"
    assert list(Path("out").rglob("*")) == [Path("out/list")]


def test_an_absent_output_spares_a_folder_of_its_name():
    Path("none").mkdir()
    Path("out/maybe").mkdir(parents=True)
    np.save("out/maybe/0.npy", np.arange(2))
    arguments = "run", program(LIST_AND_MAYBE), "--input", "list=none", "--output-dir", "out"
    assert "move it away" in plait(*arguments, status=1).stderr
    assert Path("out/maybe/0.npy").exists()


def test_bad_sequences_are_refused():
    model = program(LIST_AND_MAYBE)
    Path("list").mkdir()
    np.save("list/1.npy", np.arange(2))
    assert_run_fails(model, "--input-dir", ".", saying=["0.npy", "cannot open"])
    assert_run_fails(model, "--input", "list=list/1.npy", saying=["a sequence is a folder"])
    np.save("list/0.npy", np.zeros(2))
    assert_run_fails(model, "--input-dir", ".", saying=["expected sequence of i64[?]", "f64[2]"])


@pytest.mark.parametrize("command", ["bench", "inspect", "check"])
def test_sequences_and_optionals_are_made_up(command):
    model = program(LIST_AND_MAYBE)
    steps = ["--steps", 1] if command == "bench" else []
    assert "a sequence of one i64[1]" in plait(command, model, *steps).stderr
    assert '"maybe": f32[3]' in plait(command, model, *steps, "--shape", "maybe=3").stderr
