"""The manual's samples run, and print what it says. docs/development.md has the conventions."""

import contextlib
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import plait
from devtools import toolchain
from tests import markdown, training_cli

ROOT = toolchain.ROOT

# The beginnings of commands, or parts of them after `...`, and why no test runs them from here.
NOT_RUN = {
    "... --device cuda": "it needs a GPU",
    "./dev test": "it runs this test",
    "./dev exec bazel test": "`./dev test` runs those targets",
    "./dev python -m pytest": "`./dev test` runs those tests",
    "./dev python --peers -m pytest": "`./dev test --full` runs those tests",
    "./dev bench": "it installs gigabytes, and takes many minutes",
    "./dev package": "the archive in the scratch folder's dist/ is made by the same function",
    "pip install": "devtools/wheel_test.py installs into an environment of its own",
    "./dev gpu-bundle": "devtools/gpu_bundle_test.py packs one, with a small workload",
    "... plait-gpu-bundle": "devtools/gpu_bundle_test.py unpacks and runs that one",
    "micromamba": "it is not pinned; the scratch folder's deps/ has the same packages",
    "build/training_service": "its port is fixed; training_service_test.py runs it on a free one",
    "curl": "training_service_test.py sends those requests",
}
# The pages whose samples take too long for every run. Any block that mentions torch is `full` too.
SLOW = {"examples/graph_convolution/README.md", "examples/training_service/README.md"}
NOT_CODE = {"", "text", "json"}
COMPILERS = {"c": "cc -xc", "cpp": "c++ -xc++"}


def is_excused_by(rule, command):
    return rule[3:] in command if rule.startswith("...") else command.startswith(rule)


def needs_torch(block):
    return block.language == "python" and "torch" in block.text


def steps_of(name, full):
    """The page's blocks. After one that needs PyTorch, its Python may use that one's results."""
    blocks, has_torch = [], False
    for block in markdown.Page(name).blocks:
        has_torch |= needs_torch(block)
        if block.language not in NOT_CODE and (full or not has_torch or block.language != "python"):
            blocks.append(block)
    return blocks if full or name not in SLOW else []


def cases():
    for name in markdown.PAGES:
        if steps_of(name, full=False):
            yield pytest.param(name, False, id=name)
        if steps_of(name, full=True) != steps_of(name, full=False):
            yield pytest.param(name, True, id=f"{name}, full", marks=pytest.mark.full)


def write_stand_ins():
    """A classifier, and data for it under each name that the pages use."""
    rng = np.random.default_rng(0)
    training_cli.model(
        "(float[N, 4] x) => (float[N, 3] y) { h = Gemm(x, w, b) r = Relu(h) y = MatMul(r, v) }",
        w=rng.standard_normal((4, 8), np.float32),
        b=rng.standard_normal(8, np.float32),
        v=rng.standard_normal((8, 3), np.float32),
    )
    os.rename("m.onnx", "model.onnx")
    x = rng.standard_normal((64, 4), np.float32)
    for folder in map(Path, [".", "inputs", "data"]):
        folder.mkdir(exist_ok=True)
        np.save(folder / "x.npy", x)
        np.save(folder / "labels.npy", x[:, :3].argmax(axis=1))


class Reader:
    """Follows one page in the current folder, as a reader with one shell and one Python would."""

    def __init__(self, name, tools):
        self.name = name
        self.tools = tools
        self.globals = {}
        path = [tools, Path(sys.executable).parent, os.environ["PATH"]]
        self.variables = os.environ | {"PATH": os.pathsep.join(map(str, path))}
        for place in Path("plait"), tools / "plait":
            place.symlink_to(os.environ["PLAIT_CLI"])

    def equip_for_c(self, archive, root):
        """`cc` and `c++` are the pinned compilers, held to the oldest supported standards."""
        for name, compiler, standard in ("cc", "gcc", "c99"), ("c++", "g++", "c++17"):
            # The system's C++ runtime may be older than this compiler's.
            flags = f"-std={standard} -Wall -Wextra -Wpedantic -Werror -static-libstdc++"
            script = f'#!/bin/sh\nexec x86_64-conda-linux-gnu-{compiler} {flags} "$@"\n'
            (self.tools / name).write_text(script)
            (self.tools / name).chmod(0o755)
        service = toolchain.conda_environment("service")
        Path("deps").symlink_to(service)
        Path("dist").symlink_to(archive.parent)
        self.variables |= {
            "CMAKE_GENERATOR": "Ninja",
            "PATH": f"{service / 'bin'}{os.pathsep}{self.variables['PATH']}",
            "PKG_CONFIG_PATH": str(root / "lib/pkgconfig"),
            "PLAIT_FOLDER": str(root),
        }

    def shell(self, command, stdin=""):
        """Returns its standard output, and keeps its folder and the variables that it exports."""
        kept = self.tools / "variables"
        script = f"set -eo pipefail\n{command}\nstatus=$?\nenv -0 >{kept}\nexit $status"
        result = subprocess.run(
            ["bash", "-c", script],
            input=stdin,
            env=self.variables,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        self.variables = dict(pair.split("=", 1) for pair in kept.read_text().split("\0")[:-1])
        os.chdir(self.variables["PWD"])
        return result.stdout

    def python(self, block):
        code = compile("\n" * (block.line - 1) + block.text, ROOT / self.name, "exec")
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code, self.globals)
        return output.getvalue()

    def outputs(self, block):
        """Yields what each part of `block` is said to print, or None, and what it does print."""
        if block.language == "pbtxt":
            plait.Session(plait.Program.from_text(block.text))
        if block.file_name:
            save(block)
        elif block.language in ("sh", "console"):
            for command, shown in markdown.commands(block):
                if not any(is_excused_by(rule, command) for rule in NOT_RUN):
                    yield shown, self.shell(command)
        elif block.language == "python":
            yield block.prints, self.python(block)
        elif block.language in COMPILERS:
            build = f"{COMPILERS[block.language]} - -o sample $(pkg-config --cflags --libs plait)"
            yield block.prints, self.shell(f"{build} && ./sample", block.text)
        elif block.language == "diff":
            subprocess.run(
                ["git", "apply", "--check"], input=block.text, cwd=ROOT, text=True, check=True
            )
        else:
            assert block.language == "pbtxt", f"nothing runs a block of {block.language}"


def save(block):
    """A block that is named after a file that exists must be that file, but for comments."""
    path = Path(block.file_name)
    if path.exists():
        shown, actual = (re.sub("#.*", "", text).split() for text in (block.text, path.read_text()))
        assert shown == actual
    else:
        path.write_text(block.text)


@pytest.mark.parametrize(("name", "full"), list(cases()))
def test_the_samples_run(name, full, request, tmp_path, monkeypatch):
    folder, tools = tmp_path / "work", tmp_path / "tools"
    tools.mkdir()
    if name.startswith("examples/"):
        shutil.copytree((ROOT / name).parent, folder)
    else:
        shutil.copytree(ROOT / "examples", folder / "examples")
    monkeypatch.chdir(folder)
    write_stand_ins()

    reader, blocks = Reader(name, tools), steps_of(name, full)
    if any(block.language in COMPILERS or "cmake" in block.text for block in blocks):
        reader.equip_for_c(*map(request.getfixturevalue, ["c_archive", "c_root"]))
    for block in blocks:
        for shown, output in reader.outputs(block):
            assert shown is None or markdown.shows(shown, output), f"{name}:{block.line}\n{output}"


def test_every_exception_is_still_needed():
    commands = [
        command
        for name in markdown.PAGES
        for block in markdown.Page(name).blocks
        if block.language in ("sh", "console")
        for command, _ in markdown.commands(block)
    ]
    assert [rule for rule in NOT_RUN if not any(is_excused_by(rule, c) for c in commands)] == []
    assert set(markdown.PAGES) >= SLOW


@pytest.mark.parametrize(
    ("shown", "output", "is_same"),
    [
        ("y: f32[2] = [0.876639, 1]", "y: f32[2] = [0.876642, 0.999999]\n", True),
        ("y: f32[2] = [0.876639, 1]", "y: f32[2] = [0.8767, 1]", False),
        ("y: f32[2] = [8, 8]", "y: f32[2] = [8, 9]", False),
        ("y: f32[2] = [8, 8]", "y: f32[2] = [8, 8.1]", False),
        ("y: f32[2] = [8, 8]", "y: f32[2] = [8, -8]", False),
        ("y: f32[2]", "y: f64[2]", False),
        ("a\n...\nd", "a\nb\nc\nd", True),
        ("a\n...\nd", "a\nb\nc", False),
        ("...\nstep 2\n...", "step 0\nstep 1\nstep 2\nend", True),
        ("a", "a\nb", False),
    ],
)
def test_outputs_are_compared_closely(shown, output, is_same):
    assert markdown.shows(shown, output) == is_same
