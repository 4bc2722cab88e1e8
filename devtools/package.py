"""Lays out the Python package as it is installed, and runs Python with it."""

import os
import shutil
from pathlib import Path

from devtools import bazel, bundle, metadata, toolchain

EXTENSION = "//python:_plait.so"
_LIBRARIES = "libs"


def lay_out(extension: Path, folder: Path) -> None:
    """Makes the package and its metadata anew in `folder`, with a built extension."""
    package = folder / "plait"
    shutil.rmtree(package, ignore_errors=True)
    sources = toolchain.ROOT / "python/plait"
    shutil.copytree(sources, package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(toolchain.ROOT / "proto/program.proto", package)
    metadata.write(folder)
    libraries = package / _LIBRARIES
    libraries.mkdir()
    for library in bundle.bundle({extension: package / extension.name}, libraries):
        (libraries / library.name).symlink_to(library)


def environment() -> dict[str, str]:
    """Builds the package and the CLI, and returns process variables that lead to both."""
    extension, cli = bazel.build(EXTENSION, bazel.CLI)
    folder = extension.with_name("site-packages")
    lay_out(extension, folder)
    # An installed package takes these from the system, which may have neither.
    for name in bundle.LOADED_LATER:
        (folder / "plait" / _LIBRARIES / name).symlink_to(
            toolchain.conda_environment("libraries") / "lib" / name
        )
    return toolchain.environment() | {
        "PLAIT_CLI": str(cli),
        "PYTHONPATH": os.pathsep.join(map(str, [folder, toolchain.ROOT])),
    }


def interpreter(*, peers: bool) -> Path:
    """The Python of the test environment, or of the one that also has the benchmarks' peers."""
    names = ["test", "peers"] if peers else ["test"]
    return toolchain.python_environment(*names) / "bin/python"
