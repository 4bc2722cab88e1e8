"""Calls the pinned Bazel. Its progress goes to stderr."""

import os
import subprocess
import sys
from pathlib import Path

from devtools import toolchain

CLI = "//tools:plait"

_PROGRAM = toolchain.ROOT / "devtools/bin/bazel"


def call(*arguments: str, **variables: str) -> int:
    """Runs a command with extra process variables, and returns its exit status."""
    environment = toolchain.environment() | variables
    return subprocess.call(
        [_PROGRAM, *arguments], env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr
    )


def ask(*arguments: str, **variables: str) -> str:
    """The output of a command such as `info` or `query`, which shows its progress if it fails."""
    environment = toolchain.environment() | variables
    result = subprocess.run(
        [_PROGRAM, *arguments],
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=False,
    )
    if result.returncode != 0:
        sys.stderr.buffer.write(result.stderr)
        raise toolchain.StepFailed(f"`bazel {arguments[0]}` failed; see the error above")
    return os.fsdecode(result.stdout).rstrip("\n")


def build(*labels: str, **variables: str) -> list[Path]:
    """Builds targets that each make one file of their own name, and returns those files."""
    if call("build", "--show_result=0", *labels, **variables) != 0:
        raise toolchain.StepFailed("the build failed; see the error above")
    folder = Path(ask("info", "bazel-bin", **variables))
    return [folder / relative_path(label) for label in labels]


def relative_path(label: str) -> str:
    """`tools/plait` for `//tools:plait`."""
    return label.replace(":", "/").lstrip("/")
