import re

from devtools import toolchain
from devtools.licenses_testing import noticed

TOOLS = {"gxx_linux-64", "patchelf", "sysroot_linux-64"}
# These pins have the headers, and bring in another package for the library.
LIBRARY_OF = {"re2": "libre2-11", "tbb-devel": "tbb"}


def test_every_pinned_library_is_noticed():
    """One that is only headers shows in no package's files, so only its pin gives it away."""
    pins = re.findall(r"^[\w-]+", (toolchain.PINS / "libraries.txt").read_text(), re.MULTILINE)
    libraries = {LIBRARY_OF.get(pin, pin) for pin in pins} - TOOLS
    assert libraries - noticed(".+") == set()
