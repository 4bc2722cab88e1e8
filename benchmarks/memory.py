"""How close the arena of Plait's plan comes to the least that the plan could do with."""

import json
import os
import subprocess
from dataclasses import dataclass

from benchmarks import model_cache


@dataclass(frozen=True)
class Memory:
    arena_bytes: int
    live_bytes: int


def at_one_thread(name: str, timeout_seconds: float) -> Memory:
    """Asks the CLI that PLAIT_CLI names. With more threads, concurrent ops need more memory."""
    command = [os.environ["PLAIT_CLI"], "bench", str(model_cache.model(name)), "--json"]
    command += ["--input-dir", str(model_cache.folder(name)), "--threads", "1", "--steps", "1"]
    report = json.loads(subprocess.check_output(command, timeout=timeout_seconds))
    return Memory(report["arena_bytes"], report["live_bytes"])
