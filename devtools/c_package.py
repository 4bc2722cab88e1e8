"""Packs the C library, with its headers and the CLI, into an archive that works from any folder."""

import shutil
import tarfile
import tempfile
from pathlib import Path

from devtools import bazel, bundle, licenses, toolchain

_LIBRARY = "//api/c:libplait.so.1"

# Folders of the archive, and the files of the checkout that go in each. A name that ends in `.in`
# loses that, and has the version filled in.
_SOURCES = {
    "include/plait": "api/c/plait/*",
    "lib/cmake/Plait": "api/c/package/*.cmake*",
    "lib/pkgconfig": "api/c/package/plait.pc.in",
    "share/plait": "proto/program.proto",
    "share/plait/docs": "docs/*",
    "share/plait/training_service": "examples/training_service/*",
}


def _copy_sources(root: Path) -> None:
    for folder, pattern in _SOURCES.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for source in filter(Path.is_file, toolchain.ROOT.glob(pattern)):
            content = source.read_bytes()
            if source.suffix == ".in":
                content = content.replace(b"@VERSION@", toolchain.plait_version().encode())
            (root / folder / source.name.removesuffix(".in")).write_bytes(content)


def _lay_out(root: Path) -> None:
    library, cli = bazel.build(_LIBRARY, bazel.CLI)
    _copy_sources(root)
    private = root / "lib/plait"
    private.mkdir()
    (root / "bin").mkdir()
    binaries = {library: root / "lib" / library.name, cli: root / "bin" / cli.name}
    for dependency in bundle.bundle(binaries, private):
        shutil.copy(dependency, private)
    (root / "lib/libplait.so").symlink_to(library.name)
    licenses.copy_all(bundle.libraries_of(binaries), root / "share/plait/licenses")


def build(folder: Path) -> Path:
    """Writes the archive into `folder`."""
    name = f"plait-{toolchain.plait_version()}-linux-x86_64"
    folder.mkdir(exist_ok=True)
    archive = folder / f"{name}.tar.gz"
    draft = archive.with_suffix(".draft")
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, name)
        _lay_out(root)
        # The default level takes many times as long, to save little.
        with tarfile.open(draft, "w:gz", compresslevel=3) as tar:
            tar.add(root, name)
    return draft.replace(archive)
