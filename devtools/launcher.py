"""`./plait`: runs the CLI, after building it if one of its sources has changed.

Starting Bazel takes seconds, so each build leaves a copy of the program, and a record of the files
that it was made from. While the record holds, a launch costs one `stat` for each of them.
"""

import json
import os
import shutil
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NoReturn

from devtools import bazel, toolchain

# For each path in the checkout, its size and the time of its last change; None if it is absent.
Record = dict[str, list[int] | None]

# What shapes the build without being a dependency that Bazel lists.
_SETTINGS = [
    ".bazelrc",
    "BUILD",
    "WORKSPACE",
    "devtools/pins/layout.txt",
    "devtools/pins/libraries.txt",
    "third_party/cuda.bzl",
    "third_party/layout.bzl",
    "third_party/libraries.BUILD",
    "third_party/libraries.bzl",
]

_SYSTEM_DRIVERS = Path("/etc/OpenCL/vendors")


def opencl_variables(given: Mapping[str, str], drivers: Path = _SYSTEM_DRIVERS) -> dict[str, str]:
    """What to add to `given` so that the pinned OpenCL loader, which has no drivers, finds some."""
    if "OCL_ICD_VENDORS" in given or "OPENCL_VENDOR_PATH" in given:
        return {}
    if any(drivers.glob("*.icd")):
        return {"OCL_ICD_VENDORS": str(drivers)}
    return {name: value for name, value in toolchain.pocl_variables().items() if name not in given}


def _sources() -> list[str]:
    """What the CLI is built from. A folder is listed too, as a new file in it may match a glob."""
    everything = f"deps({bazel.CLI})"
    query = f"filter('^//', kind('source file', {everything}) + buildfiles({everything}))"
    labels = bazel.ask("query", "--noimplicit_deps", query).splitlines()
    paths = [bazel.relative_path(label) for label in labels]
    return sorted({*paths, *map(os.path.dirname, paths), *_SETTINGS} - {""})


def record_of(root: Path, paths: list[str]) -> Record:
    def identity(path: str) -> list[int] | None:
        try:
            status = os.stat(os.path.join(root, path))
        except FileNotFoundError:
            return None
        return [status.st_size, status.st_ctime_ns]

    return {path: identity(path) for path in paths}


def is_current(root: Path, record_file: Path) -> bool:
    """Whether `record_file` exists, and nothing that it lists has changed under `root`."""
    if not record_file.exists():
        return False
    record: Record = json.loads(record_file.read_text())
    return record == record_of(root, list(record))


def _rebuild(program: Path, record_file: Path) -> None:
    # Taken first, so that an edit made during the build is seen next time.
    record = record_of(toolchain.ROOT, _sources())
    (built,) = bazel.build(bazel.CLI)
    program.parent.mkdir(parents=True, exist_ok=True)
    # Another launch may be using either file, so each is replaced whole.
    draft = program.with_name(f"draft.{os.getpid()}")
    shutil.copy(built, draft)
    draft.replace(program)
    draft.write_text(json.dumps(record))
    draft.replace(record_file)


def main() -> NoReturn:
    folder = toolchain.CACHE / "programs" / toolchain.digest(toolchain.ROOT)
    program, record_file = folder / "plait", folder / "sources.json"
    with toolchain.plain_errors():
        if not is_current(toolchain.ROOT, record_file):
            _rebuild(program, record_file)
        # Python ignores this signal, and the program would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execve(program, ["plait", *sys.argv[1:]], os.environ | opencl_variables(os.environ))
