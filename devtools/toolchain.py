"""Installs the pinned tools and libraries into the user's cache, on first use.

Each environment's path holds a hash of its pins, so checkouts with the same pins share it and
a changed pin can never meet a stale installation.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "devtools" / "pins"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "plait"

# The Python in pins/libraries.txt, which every virtual environment here runs on.
PYTHON_VERSION = "3.12"
SITE_PACKAGES = f"lib/python{PYTHON_VERSION}/site-packages"


class StepFailed(Exception):
    """A step could not be done. Its own output, already shown, says why."""


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends the process with one line, not a traceback, if a step fails or is interrupted."""
    try:
        yield
    except (StepFailed, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"plait: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def plait_version() -> str:
    """The version of this checkout, which one header states."""
    header = (ROOT / "api/c/plait/version.h").read_text()
    (version,) = re.findall(r'#define PLAIT_VERSION "(.+)"', header)
    return str(version)


def digest(*parts: object) -> str:
    """A short name for `parts`."""
    return hashlib.sha256(os.fsencode(" ".join(map(str, parts)))).hexdigest()[:12]


def installed(name: str, pins: list[str], install: Callable[[Path, list[str]], None]) -> Path:
    """Returns the folder for these pins, calling `install` unless it is there and whole."""
    prefix = CACHE / f"{name}-{digest(*pins)}"
    complete = prefix / ".complete"
    if not complete.exists():
        if " " in str(CACHE):
            raise StepFailed(
                f'GCC cannot work from "{CACHE}": set XDG_CACHE_HOME to a path with no space'
            )
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"plait: installing {name} into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                try:
                    install(prefix, pins)
                except subprocess.CalledProcessError:
                    raise StepFailed(f"could not install {name}; see the error above") from None
                complete.touch()
    return prefix


def _pins(*names: str) -> list[str]:
    lines = [line for name in names for line in (PINS / f"{name}.txt").read_text().splitlines()]
    return [line for line in lines if line and not line.startswith("#")]


def _run(*command: str | Path) -> None:
    # Under `pip install`, PYTHONPATH would hide a virtual environment's own packages.
    variables = os.environ | {"PYTHONPATH": "", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, stdout=sys.stderr, env=variables)


def _installers() -> Path:
    def install(prefix: Path, pins: list[str]) -> None:
        _run(sys.executable, "-m", "venv", prefix)
        _run(prefix / "bin/python", "-m", "pip", "install", "--quiet", *pins)

    return installed("installers", _pins("installers"), install)


def _conda_install(prefix: Path, pins: list[str]) -> None:
    script = ROOT / "devtools" / "conda_install.py"
    _run(_installers() / "bin/python", "-I", script, CACHE / "packages", prefix, *pins)


def conda_environment(name: str) -> Path:
    """The prefix that holds the conda-forge packages listed in `pins/NAME.txt`."""
    return installed(name, _pins(name), _conda_install)


def python_environment(*names: str) -> Path:
    """A virtual environment with the PyPI packages listed in each `pins/NAME.txt`."""

    def install(prefix: Path, pins: list[str]) -> None:
        _run(conda_environment("libraries") / "bin/python", "-m", "venv", "--without-pip", prefix)
        pip = (_installers() / "bin/python", "-m", "pip", "--python", prefix / "bin/python")
        _run(*pip, "install", "--quiet", "--no-compile", *pins)

    return installed(names[-1], _pins(*names), install)


def python_headers(version: str) -> Path:
    """The folder of `Python.h` for a CPython version. The user's own may have no headers."""
    if version == PYTHON_VERSION:
        prefix = conda_environment("libraries")
    else:
        prefix = installed("python", [f"python={version}"], _conda_install)
    return prefix / "include" / f"python{version}"


def pocl_variables() -> dict[str, str]:
    """Process variables that make the pinned PoCL the only OpenCL driver, with two devices."""
    prefix = conda_environment("pocl")
    return {
        "OCL_ICD_VENDORS": str(prefix / "etc/OpenCL/vendors"),
        "POCL_CACHE_DIR": str(prefix / "kernels"),
        "POCL_DEVICES": "cpu cpu",
    }


def environment() -> dict[str, str]:
    """Process variables that lead to Bazel, the compiler, the libraries and PoCL."""
    bazel = conda_environment("bazel")
    libraries = conda_environment("libraries")
    path = [ROOT / "devtools" / "bin", libraries / "bin", os.environ["PATH"]]
    return (
        os.environ
        | pocl_variables()
        | {
            "PATH": os.pathsep.join(map(str, path)),
            "PLAIT_BAZEL": str(bazel),
            "PLAIT_CACHE": str(CACHE),
            "PLAIT_KERNEL_CACHE": str(CACHE / "kernels"),
            "PLAIT_LIBRARIES": str(libraries),
            "PLAIT_NANOBIND": str(libraries / SITE_PACKAGES / "nanobind"),
            "PLAIT_NETRON": str(python_environment("layout") / SITE_PACKAGES / "netron"),
            "PLAIT_NUMPY_HEADERS": str(
                python_environment("numpy") / SITE_PACKAGES / "numpy/_core/include"
            ),
            "PLAIT_PYTHON_HEADERS": str(python_headers(PYTHON_VERSION)),
        }
    )
