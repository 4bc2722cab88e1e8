"""Gathers the licences that a package must carry: Plait's, and those of what is bundled in it.

NOTICE lists the same software, and the test of each package holds the two to each other.
"""

import json
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from devtools import toolchain

OWN = ["LICENSE", "NOTICE"]
THIRD_PARTY = "third_party"

# The conda packages whose code reaches a binary through headers or sources, with no shared library.
_COMPILED_IN = ["clblast", "cli11", "libhwy", "nlohmann_json", "opencl-headers"]
_COMPILED_INTO_BINDING = ["nanobind", "python"]

# GCC's packages have only their exception to the GPL. This package has the GPL itself.
_GPL = ("binutils_impl_linux-64", "COPYING3")


def _conda_packages() -> dict[str, dict[str, Any]]:
    records = toolchain.conda_environment("libraries").glob("conda-meta/*.json")
    packages = [json.loads(record.read_text()) for record in records]
    return {package["name"]: package for package in packages}


def _texts_of(package: dict[str, Any]) -> Path:
    return Path(package["extracted_package_dir"], "info/licenses")


def _copy_conda_licenses(names: list[str], libraries: set[str], folder: Path) -> None:
    prefix = toolchain.conda_environment("libraries")
    packages = _conda_packages()
    owners = [
        name
        for name, package in packages.items()
        if any(f"lib/{library}" in package["files"] for library in libraries)
    ]
    for name in {*names, *owners}:
        package = packages[name]
        destination = folder / f"{name}-{package['version']}"
        if "GCC-exception" not in package["license"]:
            shutil.copytree(_texts_of(package), destination)
            continue
        destination.mkdir(parents=True)
        shutil.copy(_texts_of(packages[_GPL[0]]) / _GPL[1], destination)
        for file in package["files"]:
            if file.startswith("share/licenses/"):
                shutil.copy(prefix / file, destination)


def _copy_numpy_license(folder: Path) -> None:
    site = toolchain.python_environment("numpy") / toolchain.SITE_PACKAGES
    (info,) = site.glob("numpy-*.dist-info")
    (folder / info.stem).mkdir()
    shutil.copy(info / "licenses/LICENSE.txt", folder / info.stem)


def copy_own(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in OWN:
        shutil.copy(toolchain.ROOT / name, folder)


def copy_all(libraries: Iterable[str | Path], folder: Path, *, binding: bool = False) -> None:
    """For a package that has these of the toolchain's shared libraries, and perhaps the binding."""
    copy_own(folder)
    names = _COMPILED_IN + (_COMPILED_INTO_BINDING if binding else [])
    _copy_conda_licenses(names, {Path(path).name for path in libraries}, folder / THIRD_PARTY)
    if binding:
        _copy_numpy_license(folder / THIRD_PARTY)
