"""Runs the C++ test programs on the device."""

from __future__ import annotations

import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.gpu import process
from benchmarks.gpu.report import Report

# Each program, and the share of the whole time that it may take.
SHARES = {
    "conformance_test": 0.1,
    "nccl_test": 0.05,
    "kernels_test": 0.25,
    "device_programs_test": 0.15,
    "gradients_test": 0.25,
    "device_training_test": 0.1,
}

# The others open the device anew for each case, which a driver does for one process at a time.
_MOST_SHARDS = {"kernels_test": 8}
# It also has cases for the host alone.
_FILTERS = {"gradients_test": "*DeviceGradient*"}
_QUICK_SHARDS = 6


def run(name: str, prefix: list[str], deadline: float, report: Report, *, quick: bool) -> None:
    """Runs shards side by side: compiling takes most of the time, and a crash ends just one shard.

    A quick run is one shard of several.
    """
    shards = (
        _QUICK_SHARDS if quick else min(_MOST_SHARDS.get(name, 1), len(os.sched_getaffinity(0)))
    )

    def run_shard(index: int) -> process.Outcome:
        variables = {"GTEST_TOTAL_SHARDS": str(shards), "GTEST_SHARD_INDEX": str(index)}
        variables["GTEST_FILTER"] = _FILTERS.get(name, "*")
        return process.run([*prefix, process.ROOT / "bin" / name], deadline, variables)

    start = time.monotonic()
    with ThreadPoolExecutor(shards) as pool:
        outcomes = list(pool.map(run_shard, range(1 if quick else shards)))
    output = "\n".join(outcome.output for outcome in outcomes)
    marks = re.findall(r"^\[ +(OK|FAILED|SKIPPED) +\] .* \(\d+ ms\)$", output, re.MULTILINE)

    # What the cases that passed printed is of no interest.
    passing = r"^\[ RUN +\] .*\n\[ +OK \] .*\n"
    failures = [
        f"{outcome.failure}\n{re.sub(passing, '', outcome.output, flags=re.MULTILINE)[-20_000:]}"
        for outcome in outcomes
        if outcome.failure
    ]
    if not failures and "OK" not in marks:
        failures.append(f"no case ran\n{output[-2000:]}")
    report.failures += [(name, why) for why in failures]
    counts = [str(marks.count(mark)) for mark in ("OK", "FAILED", "SKIPPED")]
    seconds = f"{time.monotonic() - start:.0f}"
    report.suites.append([name, "FAILED" if failures else "passed", *counts, seconds])
