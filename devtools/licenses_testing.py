"""Holds the licences in an unpacked package to NOTICE."""

import re
from pathlib import Path

from devtools import licenses, toolchain


def noticed(package: str) -> set[str]:
    """The folders that NOTICE lists under the heading "In PACKAGE:", if it has one."""
    notice = (toolchain.ROOT / "NOTICE").read_text()
    rows = "".join(re.findall(rf"^In {package}:\n\n((?:  .+\n)+)", notice, re.MULTILINE))
    return {row.split()[0] for row in rows.splitlines()}


def assert_as_noticed(folder: Path, package: str) -> None:
    for name in licenses.OWN:
        assert (folder / name).read_text() == (toolchain.ROOT / name).read_text()
    texts = {
        software.name.rpartition("-")[0]: "".join(
            file.read_text() for file in software.rglob("*") if file.is_file()
        )
        for software in (folder / licenses.THIRD_PARTY).iterdir()
    }
    differing = texts.keys() ^ (noticed("every package") | noticed(package))
    assert not differing, f"NOTICE and {package} differ in {differing}"
    for name, text in texts.items():
        assert "copyright" in text.lower(), name
    assert "GNU GENERAL PUBLIC LICENSE" in texts["libstdcxx"]
    assert "GCC RUNTIME LIBRARY EXCEPTION" in texts["libstdcxx"]
