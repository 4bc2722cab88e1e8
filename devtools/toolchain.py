"""Installs the pinned tools and libraries into the user's cache, on first use.

Each environment's path holds a hash of its pins, so checkouts with the same pins share it and
a changed pin can never meet a stale installation.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PINS = ROOT / "devtools" / "pins"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "plait"


def _installed(pin_files: list[str], install: Callable[[Path, list[str]], None]) -> Path:
    """Returns the environment for these pins, calling `install` unless it is there and whole."""
    lines = [line for name in pin_files for line in (PINS / name).read_text().splitlines()]
    pins = [line for line in lines if line and not line.startswith("#")]
    name = Path(pin_files[-1]).stem
    prefix = CACHE / f"{name}-{hashlib.sha256(' '.join(pins).encode()).hexdigest()[:12]}"
    complete = prefix / ".complete"
    if not complete.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with (CACHE / f"{name}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                print(f"plait: installing {name} into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                install(prefix, pins)
                complete.touch()
    return prefix


def _run(*command: str | Path, **extra_environment: str) -> None:
    subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | extra_environment)


def _install_installers(prefix: Path, pins: list[str]) -> None:
    _run(sys.executable, "-m", "venv", prefix)
    _run(prefix / "bin/python", "-m", "pip", "install", "--quiet", *pins, PYTHONPATH="")


def _installers() -> Path:
    return _installed(["installers.txt"], _install_installers)


def conda_environment(name: str) -> Path:
    """The prefix that holds the conda-forge packages listed in `pins/NAME.txt`."""

    def install(prefix: Path, pins: list[str]) -> None:
        script = ROOT / "devtools" / "conda_install.py"
        _run(_installers() / "bin/python", "-I", script, CACHE / "packages", prefix, *pins)

    return _installed([f"{name}.txt"], install)


def python_environment(*names: str) -> Path:
    """A virtual environment with the PyPI packages listed in each `pins/NAME.txt`."""

    def install(prefix: Path, pins: list[str]) -> None:
        _run(conda_environment("libraries") / "bin/python", "-m", "venv", "--without-pip", prefix)
        pip = [_installers() / "bin/python", "-m", "pip", "--python", prefix / "bin/python"]
        _run(*pip, "install", "--quiet", "--no-compile", *pins, PYTHONPATH="")

    return _installed([f"{name}.txt" for name in names], install)


def environment() -> dict[str, str]:
    """Process variables that put Bazel, the compiler and the libraries on the path."""
    bazel = conda_environment("bazel")
    libraries = conda_environment("libraries")
    path = [ROOT / "devtools" / "bin", libraries / "bin", os.environ["PATH"]]
    return os.environ | {
        "PATH": os.pathsep.join(map(str, path)),
        "PLAIT_BAZEL": str(bazel),
        "PLAIT_CACHE": str(CACHE),
        "PLAIT_LIBRARIES": str(libraries),
    }
