"""`./dev test`: runs each suite in turn, and counts their cases."""

import subprocess
import sys
import tempfile
from pathlib import Path

from devtools import bazel, package, tally, toolchain
from devtools.tally import Tally


def _cpp(*flags: str) -> Tally:
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "events.json"
        status = bazel.call(
            "test", "--keep_going", f"--build_event_json_file={log}", *flags, "//..."
        )
        return tally.from_build_events(log).given(success=status == 0)


def _python(*, full: bool) -> Tally:
    try:
        python, environment = package.interpreter(peers=full), package.environment()
    except toolchain.StepFailed as error:
        print(f"plait: {error}", file=sys.stderr)
        return Tally(failed=1)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.xml"
        selection = "full" if full else "not full"
        status = subprocess.call(
            [python, "-m", "pytest", "--quiet", "-m", selection, f"--junitxml={report}"],
            cwd=toolchain.ROOT,
            env=environment,
        )
        return tally.from_junit(report).given(success=status == 0)


def run(*, full: bool) -> int:
    """Prints the count as the last line, and returns an exit status."""
    total = _cpp() + _python(full=False)
    if full:
        total += _cpp("--config=asan") + _cpp("--config=tsan") + _python(full=True)
    print(total)
    return 1 if total.failed else 0
