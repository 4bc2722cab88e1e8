"""The archive of `./dev package`, unpacked elsewhere. docs_test.py builds programs against it."""

import os
import re
import subprocess

from devtools import toolchain
from devtools.licenses_testing import assert_as_noticed


def output(*command):
    """Nothing that is run is told where the checkout or the toolchain is."""
    return subprocess.check_output(command, env={"PATH": os.defpath}, text=True)


def nm():
    return toolchain.conda_environment("libraries") / "bin/x86_64-conda-linux-gnu-nm"


def test_needs_only_the_c_runtime_from_outside(c_root):
    for binary in ["lib/libplait.so", "bin/plait"]:
        found = dict(re.findall(r"(\S+) => (\S+)", output("ldd", c_root / binary)))
        outside = {name for name, path in found.items() if not path.startswith(str(c_root))}
        runtime = r"lib(c|m|dl|rt|pthread|gcc_s)\.so\.\d"
        assert [name for name in outside if not re.fullmatch(runtime, name)] == []
        assert str(toolchain.CACHE) not in str(found)


def test_exports_what_the_header_declares_and_nothing_else(c_root):
    listing = output(nm(), "-D", "--defined-only", "-j", c_root / "lib/libplait.so")
    header = re.sub(r"//.*", "", (c_root / "include/plait/plait.h").read_text())
    assert set(listing.split()) == set(re.findall(r"\b(plait_\w+)\((?!\*)", header))


def test_private_libraries_have_private_symbols(c_root):
    listing = output(nm(), "-D", "--defined-only", *c_root.glob("lib/plait/*"))
    names = re.findall(r"^[0-9a-f]+ [^A] ([^@\s]+)", listing, re.MULTILINE)
    assert names
    assert [name for name in names if not name.endswith(".plait")] == []


def test_has_the_cli_and_the_schema(c_root):
    assert output(c_root / "bin/plait", "--version") == f"plait {toolchain.plait_version()}\n"
    model = toolchain.ROOT / "examples/accumulator.pbtxt"
    assert "total" in output(c_root / "bin/plait", "inspect", model)
    assert "message Program" in (c_root / "share/plait/program.proto").read_text()


def test_has_the_licences(c_root):
    assert_as_noticed(c_root / "share/plait/licenses", "the C archive")


def test_has_the_docs_with_their_pictures(c_root):
    assert set(os.listdir(c_root / "share/plait/docs")) == set(os.listdir(toolchain.ROOT / "docs"))
