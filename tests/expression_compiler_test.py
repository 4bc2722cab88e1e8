"""examples/expression_compiler. docs_test.py follows its README."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import plait

EXAMPLE = Path(__file__).parent.parent / "examples/expression_compiler"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A copy of the example, with the schema compiled."""
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "copy")
    shutil.copy(plait.proto_path(), folder)
    subprocess.run(["protoc", "--python_out=.", "program.proto"], cwd=folder, check=True)
    return folder


def compile_in(folder, source):
    """With no Plait to import."""
    (folder / "test.expr").write_text(source)
    command = [sys.executable, "-E", "compiler.py", "test.expr", "test.pb"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def load(folder, source):
    assert compile_in(folder, source).stderr == ""
    return plait.Session(folder / "test.pb")


def run(session, **feeds):
    return [value.tolist() for value in session.run(feeds).values()]


def test_state_may_be_swapped(folder):
    session = load(folder, "a: state = -1\nb: state = 2\nt = a\na = b\nb = t\nreturn a, b")
    assert [run(session), run(session)] == [[2, -1], [-1, 2]]


def test_loops_nest_and_change_state(folder):
    source = """
n: input
total: state = 0
while n > 0:
    i = 0
    while not i == n:
        i = i + 1
        total = total + i * n
    n = n - 1
return total, n
"""
    session = load(folder, source)
    once = sum(i * n for n in range(5) for i in range(n + 1))
    assert [run(session, n=n) for n in (4, -3, 4)] == [[once, 0], [once, -3], [2 * once, 0]]


def test_quotient_and_remainder_agree(folder):
    session = load(folder, "a: input\nb: input\nq = a / b\nr = a % b\nreturn q, r")
    results = [run(session, a=a, b=b) for a in (7, -7) for b in (2, -2)]
    assert results == [[3, 1], [-3, 1], [-3, -1], [3, -1]]


def test_only_the_chosen_side_runs(folder):
    session = load(folder, "n: input\ny = [2, 3, 5][n] if n < 3 else -n\nreturn y")
    assert [run(session, n=2), run(session, n=7)] == [[5], [-7]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("y = [2, 3, 5][n]", "(Gather) at test.expr:3:5"),
        ("y = 1 + (n + (n < 2))", "(Add) at test.expr:3:10"),
        ("y = 0 if n < 0 else [1][n]", "(Gather) at test.expr:3:21"),
        ("y = 0\nwhile y < n:\n  y = y + [1, 1][y]", "(Gather) at test.expr:5:11"),
    ],
)
def test_plaits_errors_name_the_source_and_change_no_state(folder, line, message):
    session = load(folder, f"n: input\nruns: state = 0\n{line}\nruns = runs + 1\nreturn y")
    with pytest.raises(plait.Error, match=re.escape(message)):
        run(session, n=7)
    assert session.state["runs"] == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("y = 1 +\nreturn y", "test.expr:1:8: invalid syntax"),
        ("y = 1 + x\nreturn y", 'test.expr:1:9: "x" has no value'),
        ("y = 1.5\nreturn y", "test.expr:1:5: expected an integer of 64 bits"),
        ("y = 2 ** 3\nreturn y", "test.expr:1:5: the language has no such expression"),
        ("y = 1\ny = \0\nreturn y", "test.expr:2:5: a null character"),
        *(
            pytest.param(
                f"y = {term * count}1\nreturn y",
                "test.expr: an expression is too long; assign its parts first",
                id=f"{count} of {term}",
            )
            for term, count in (("1+", 600), ("1+", 20000), ("-", 20000))
        ),
        ("y = 1", "test.expr: the last statement must be `return`"),
    ],
)
def test_the_compilers_own_errors(folder, source, message):
    result = compile_in(folder, source)
    assert (result.returncode, result.stderr) == (1, message + "\n")
