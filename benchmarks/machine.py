"""The machine's limits, as `probe.cc` measures them."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from devtools import bazel


def processors() -> int:
    return len(os.sched_getaffinity(0))


def processor_name() -> str:
    """With family and model, since virtual machines often give little more than a brand."""
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


@dataclass(frozen=True)
class Probe:
    binary: Path

    @classmethod
    def build(cls) -> "Probe":
        return cls(*bazel.build("//benchmarks:probe"))

    def flops_per_second(self, threads: int) -> float:
        return self._measure("flops", threads)

    def bytes_per_second(self, threads: int, working_set_bytes: int) -> float:
        return self._measure("bandwidth", threads, working_set_bytes)

    def core_latency_ns(self) -> float | None:
        """A round trip between two cores, or None if there is only one."""
        return 1e9 * self._measure("latency") if processors() > 1 else None

    def _measure(self, *arguments: str | int) -> float:
        return float(subprocess.check_output([self.binary, *map(str, arguments)]))
