"""Makes a library independent of the toolchain, and of whatever else a process loads.

The shared libraries that it needs are copied beside it under new file names, as auditwheel does.
That is not enough here: the C++ runtime is one of them, and the loader merges some symbols of two
C++ runtimes whatever their files are called. So every symbol that the copies define is renamed too.
"""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from devtools import toolchain

_SYMBOL_MAP = ".symbols"

# Opened by name when a device is first asked for.
LOADED_LATER = ["libOpenCL.so.1", "libclblast.so.1"]

# Part of every Linux system. A process must have just one, to unwind through everybody's frames.
UNWINDER = "libgcc_s.so.1"


def _tool(name: str, *arguments: str | Path) -> str:
    return subprocess.check_output([name, *arguments], env=toolchain.environment(), text=True)


def libraries_of(binaries: Iterable[Path]) -> list[str]:
    """The paths of the toolchain's libraries that `binaries` load, directly or not."""
    folder = toolchain.conda_environment("libraries") / "lib"
    names = set(re.findall(r"^\s*(\S+) => ", _tool("ldd", *binaries), re.MULTILINE))
    paths = [folder / name for name in sorted(names) if name != UNWINDER]
    return [str(path) for path in paths if path.exists()]


def _private_name(library: str) -> str:
    """`libtbb-plait.so.12` for `.../libtbb.so.12`."""
    return Path(library).name.replace(".so", "-plait.so", 1)


def copy_relocated(source: Path, copy: Path, rpath: str) -> None:
    """Copies a program or a library without debugging data, to find its libraries in `rpath`."""
    shutil.copyfile(source, copy)
    copy.chmod(0o755)
    _tool("x86_64-conda-linux-gnu-strip", "--strip-debug", copy)
    _tool("patchelf", "--force-rpath", "--set-rpath", rpath, copy)


def _copy_patched(
    source: Path, copy: Path, libraries: list[str], symbols: Path, rpath: str
) -> None:
    copy_relocated(source, copy, rpath)
    renames = [("--replace-needed", Path(path).name, _private_name(path)) for path in libraries]
    _tool("patchelf", "--rename-dynamic-symbols", symbols, copy)
    _tool("patchelf", "--set-soname", copy.name, *(word for r in renames for word in r), copy)


def _install(prefix: Path, libraries: list[str]) -> None:
    prefix.mkdir()
    listing = _tool("x86_64-conda-linux-gnu-nm", "--dynamic", "--defined-only", *libraries)
    # An absolute symbol, of type A, only names a version.
    defined = set(re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)", listing, re.MULTILINE))
    symbols = prefix / _SYMBOL_MAP
    # Demanglers understand a suffix of this form.
    symbols.write_text("".join(f"{name} {name}.plait\n" for name in sorted(defined)))
    for path in libraries:
        _copy_patched(Path(path), prefix / _private_name(path), libraries, symbols, "$ORIGIN")


def bundle(binaries: dict[Path, Path], folder: Path) -> list[Path]:
    """Copies each of `binaries` to its destination, to find its libraries in `folder`.

    Returns those libraries, for the caller to copy or link there.
    """
    libraries = libraries_of(binaries)
    # The copies also depend on how this file makes them.
    pins = [*libraries, Path(__file__).read_text()]
    copies = toolchain.installed("bundle", pins, lambda prefix, _: _install(prefix, libraries))
    for binary, destination in binaries.items():
        rpath = f"$ORIGIN/{os.path.relpath(folder, destination.parent)}"
        _copy_patched(binary, destination, libraries, copies / _SYMBOL_MAP, rpath)
    return [copies / _private_name(path) for path in libraries]
