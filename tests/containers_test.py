"""What a session calls holds no container that crashes or leaks after a failed allocation."""

import re

from devtools import toolchain


def test_no_map_or_set_is_abseils():
    users = [
        str(path.relative_to(toolchain.ROOT))
        for folder in ("api", "device", "executor", "formats", "graph", "ops", "report", "tensor")
        for path in (toolchain.ROOT / folder).rglob("*")
        if path.suffix in (".cc", ".h") and re.search("_hash_|btree_", path.read_text())
    ]
    assert not users, "use those of the standard library"
