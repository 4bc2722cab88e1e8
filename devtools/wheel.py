"""Builds the wheel. This is also the project's PEP 517 back end, which pip calls."""

import base64
import hashlib
import os
import subprocess
import sysconfig
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from devtools import bazel, package, toolchain

# The oldest whose libgcc_s has what Highway needs.
_PLATFORM = "manylinux_2_35_x86_64"


def _project() -> dict[str, Any]:
    import tomllib  # New in Python 3.11, which `./dev` needs for nothing else.

    project: dict[str, Any] = tomllib.loads((toolchain.ROOT / "pyproject.toml").read_text())
    return {**project["project"], "version": toolchain.plait_version()}


def _stem() -> str:
    return "{name}-{version}".format_map(_project())


def _metadata() -> str:
    project = _project()
    fields = [
        "Metadata-Version: 2.2",
        f"Name: {project['name']}",
        f"Version: {project['version']}",
        f"Summary: {project['description']}",
        f"Requires-Python: {project['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in project["dependencies"]),
    ]
    return "\n".join([*fields, ""])


def write_archive(path: Path, files: dict[str, bytes], record: str) -> None:
    """Writes `files` as a wheel, with their hashes in one more file named `record`."""

    def line(name: str, content: bytes) -> str:
        checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        return f"{name},sha256={checksum.decode()},{len(content)}\n"

    listing = "".join(line(*file) for file in files.items()) + f"{record},,\n"
    draft = path.with_suffix(".draft")
    with zipfile.ZipFile(draft, "w") as archive:
        for name, content in (files | {record: listing.encode()}).items():
            # A bare ZipInfo has a fixed date, so the same files make the same wheel.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    draft.replace(path)


def build(folder: Path) -> Path:
    """Writes a self-contained wheel for the running interpreter into `folder`."""
    version = sysconfig.get_python_version()
    abi = version.replace(".", "")
    if sysconfig.get_config_var("SOABI") != f"cpython-{abi}-x86_64-linux-gnu":
        raise toolchain.StepFailed("the package needs a standard build of CPython on x86-64 Linux")
    headers = str(toolchain.python_headers(version))
    (extension,) = bazel.build(package.EXTENSION, PLAIT_PYTHON_HEADERS=headers)
    with tempfile.TemporaryDirectory() as staging:
        package.lay_out(extension, Path(staging))
        paths = sorted(path for path in Path(staging).rglob("*") if path.is_file())
        files = {str(path.relative_to(staging)): path.read_bytes() for path in paths}

    tag = f"cp{abi}-cp{abi}-{_PLATFORM}"
    scripts = "".join(f"{name} = {target}\n" for name, target in _project()["scripts"].items())
    about = {
        "METADATA": _metadata(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: plait\nRoot-Is-Purelib: false\nTag: {tag}\n",
        "entry_points.txt": f"[console_scripts]\n{scripts}",
    }
    files |= {f"{_stem()}.dist-info/{name}": text.encode() for name, text in about.items()}
    folder.mkdir(exist_ok=True)
    path = folder / f"{_stem()}-{tag}.whl"
    write_archive(path, files, f"{_stem()}.dist-info/RECORD")
    return path


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    """Lets pip resolve the dependencies before anything is compiled."""
    folder = Path(metadata_directory) / f"{_stem()}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(_metadata())
    return folder.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """Leaves no server or output base, since pip may be building a clone that it will delete."""
    with toolchain.plain_errors(), tempfile.TemporaryDirectory() as output_base:
        os.environ["PLAIT_OUTPUT_BASE"] = output_base
        toolchain.environment()
        try:
            return build(Path(wheel_directory)).name
        finally:
            bazel.call("shutdown")


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """The files that Git tracks."""
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=toolchain.ROOT, text=True)
    path = Path(sdist_directory) / f"{_stem()}.tar.gz"
    with tarfile.open(path, "w:gz") as archive, tempfile.NamedTemporaryFile("w") as metadata:
        for name in names.split("\0")[:-1]:
            archive.add(toolchain.ROOT / name, f"{_stem()}/{name}")
        print(_metadata(), end="", file=metadata, flush=True)
        archive.add(metadata.name, f"{_stem()}/PKG-INFO")
    return path.name
