"""Usage: conda_install.py CACHE PREFIX SPEC...; runs where py-rattler is installed."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def install(cache: Path, prefix: Path, specs: list[str]) -> None:
    """Solves `specs` against conda-forge and links the result into `prefix`."""
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # Rattler's worker threads can crash an interpreter that shuts down under them.
    os._exit(0)
