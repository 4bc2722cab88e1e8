"""Runs each step in a process of its own, so that a crash or a hang costs only that step."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

# The unpacked archive.
ROOT = Path(__file__).resolve().parents[2]

_SECONDS_TO_DIE = 2


@dataclass(frozen=True)
class Outcome:
    output: str  # Both streams.
    failure: str | None = None

    def explanation(self) -> str:
        """The failure, and the end of the output."""
        return "\n".join([str(self.failure), *self.output.splitlines()[-40:]])


def run(
    command: Sequence[str | Path], deadline: float, variables: Mapping[str, str] | None = None
) -> Outcome:
    """`deadline` is a reading of `time.monotonic`."""
    seconds = deadline - time.monotonic()
    if seconds <= 0:
        return Outcome("", "not run: the time was spent")
    # A pipe would be held open by a process that is stuck in a driver and cannot be killed.
    with tempfile.TemporaryFile() as log:
        try:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env={**os.environ, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        except OSError as error:
            return Outcome("", f"could not start: {error}")
        try:
            status = process.wait(seconds)
            failure = f"exit status {status}" if status else None
        except subprocess.TimeoutExpired:
            failure = f"stopped after {seconds:.0f} s"
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_TO_DIE)
        log.seek(0)
        return Outcome(log.read().decode(errors="replace"), failure)
