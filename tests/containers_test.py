"""What a session calls holds no container that crashes once an allocation has failed in it."""

import re

from devtools import toolchain


def test_no_hash_table_is_abseils():
    users = [
        str(path.relative_to(toolchain.ROOT))
        for folder in ("api", "device", "executor", "graph", "ops", "tensor")
        for path in (toolchain.ROOT / folder).rglob("*")
        if path.suffix in (".cc", ".h") and re.search(r"(flat|node)_hash_", path.read_text())
    ]
    assert not users, "use std::unordered_map or std::unordered_set"
