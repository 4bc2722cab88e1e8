"""`./dev gpu-bundle`: packs the device tests and benchmarks for a machine with no toolchain."""

import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from devtools import bazel, bundle, licenses, package, toolchain

NAME = "plait-gpu-bundle"
MOST_BYTES = 50 << 20

_PROGRAMS = [
    bazel.CLI,
    "//device:conformance_test",
    "//device/comm:nccl_test",
    "//ops/gpu:kernels_test",
    "//tests:device_programs_test",
    "//tests:device_training_test",
    "//tests:gradients_test",
]

_LAUNCHER = '''#!/usr/bin/env python3
"""Tests and times Plait on this machine's GPU. Run `./run --help`."""

import sys

from benchmarks.gpu.__main__ import main

sys.exit(main())
'''


def _lay_out(root: Path, skeletons: Path) -> None:
    programs = bazel.build(*_PROGRAMS)
    folder = toolchain.conda_environment("libraries") / "lib"
    libraries = set(map(Path, bundle.libraries_of(programs)))
    # The OpenCL driver, and all of CUDA, are the machine's.
    libraries |= {folder / name for name in [*bundle.LOADED_LATER, bundle.UNWINDER]}
    for name, files in {"bin": set(programs), "lib": libraries}.items():
        (root / name).mkdir(parents=True)
        for file in files:
            bundle.copy_relocated(file, root / name / file.name, "$ORIGIN/../lib")
    licenses.copy_all(libraries, root / "licenses")

    shutil.copytree(skeletons, root / "models")
    left_out = shutil.ignore_patterns("__pycache__", "*_test.py", "skeleton.py")
    # PyTorch trains the very modules that the generators export.
    for part in ["benchmarks/gpu", "benchmarks/generators"]:
        shutil.copytree(toolchain.ROOT / part, root / part, ignore=left_out)
    shutil.copy(toolchain.ROOT / "benchmarks/workloads.py", root / "benchmarks")
    (root / "benchmarks/__init__.py").touch()
    shutil.copy(toolchain.ROOT / "docs/gpu-bundle.md", root / "README.md")
    (root / "run").write_text(_LAUNCHER)
    (root / "run").chmod(0o755)


def pack(skeletons: Path, folder: Path) -> Path:
    """Writes the archive into `folder`, with the workloads that are in `skeletons`."""
    folder.mkdir(exist_ok=True)
    archive = folder / f"{NAME}.tar.xz"
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, NAME)
        _lay_out(root, skeletons)
        # The default preset takes several times as long.
        with tarfile.open(archive, "w:xz", preset=1) as tar:
            tar.add(root, NAME)
    if archive.stat().st_size >= MOST_BYTES:
        raise toolchain.StepFailed(f"{archive} is over {MOST_BYTES >> 20} MiB")
    return archive


def build(folder: Path) -> Path:
    """Packs every workload. Exporting them needs the peers' environment."""
    with tempfile.TemporaryDirectory() as skeletons:
        command = [str(package.interpreter(peers=True)), "-m", "benchmarks.gpu.skeleton", skeletons]
        subprocess.run(command, cwd=toolchain.ROOT, env=package.environment(), check=True)
        Path(skeletons).chmod(0o755)
        return pack(Path(skeletons), folder)
