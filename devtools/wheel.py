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

from devtools import bazel, bundle, licenses, metadata, package, toolchain

# The oldest whose libgcc_s has what Highway needs.
_PLATFORM = "manylinux_2_35_x86_64"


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
        texts = Path(staging, metadata.folder_name(), metadata.LICENSES)
        licenses.copy_all(bundle.libraries_of([extension]), texts, binding=True)
        paths = sorted(path for path in Path(staging).rglob("*") if path.is_file())
        files = {str(path.relative_to(staging)): path.read_bytes() for path in paths}

    tag = f"cp{abi}-cp{abi}-{_PLATFORM}"
    about = f"Wheel-Version: 1.0\nGenerator: plait\nRoot-Is-Purelib: false\nTag: {tag}\n"
    files[f"{metadata.folder_name()}/WHEEL"] = about.encode()
    folder.mkdir(exist_ok=True)
    path = folder / f"{metadata.stem()}-{tag}.whl"
    write_archive(path, files, f"{metadata.folder_name()}/RECORD")
    return path


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    """Lets pip resolve the dependencies before anything is compiled."""
    return metadata.write(Path(metadata_directory)).name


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
    path = Path(sdist_directory) / f"{metadata.stem()}.tar.gz"
    with tarfile.open(path, "w:gz") as archive, tempfile.NamedTemporaryFile("w") as info:
        for name in names.split("\0")[:-1]:
            archive.add(toolchain.ROOT / name, f"{metadata.stem()}/{name}")
        print(metadata.core(), end="", file=info, flush=True)
        archive.add(info.name, f"{metadata.stem()}/PKG-INFO")
    return path.name
