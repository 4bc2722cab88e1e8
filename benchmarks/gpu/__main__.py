"""Tests and times Plait on a device, carries on past any failure, and writes one report."""

from __future__ import annotations

import argparse
import importlib.util
import os
import shutil
import sys
import time
from pathlib import Path

from benchmarks.gpu import process, suites
from benchmarks.gpu.report import Report

# Kept back from the budget, to stop the last step and write the report.
_SECONDS_TO_FINISH = 10


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("run", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD", help="default: all")
    parser.add_argument("--device", default="cuda", help="cuda[:N] (default) or opencl[:N]")
    parser.add_argument("--minutes", type=float, default=8, help="the time allowed (default 8)")
    parser.add_argument("--quick", action="store_true", help="a sample of tests, and few runs")
    parser.add_argument("--no-tests", action="store_true", help="only the benchmarks")
    parser.add_argument(
        "--sanitizer",
        choices=["memcheck", "racecheck", "initcheck", "synccheck"],
        help="run under this tool of compute-sanitizer, and time nothing",
    )
    parser.add_argument("--report", type=Path, default=Path("report.md"), metavar="FILE")
    return parser.parse_args()


def _set_variables(device: str) -> None:
    os.environ["PLAIT_TEST_DEVICE"] = device
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    os.environ.setdefault("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")
    # Plait looks for CUDA's libraries beside each Python on the path, where PyTorch puts them.
    toolkit = os.environ.get("CUDA_HOME", "/usr/local/cuda")
    path = [os.environ.get("PATH", os.defpath), os.path.dirname(sys.executable), f"{toolkit}/bin"]
    os.environ["PATH"] = os.pathsep.join(path)


def _describe(deadline: float, *, with_peers: bool) -> str:
    commands: list[list[str | Path]] = [[process.ROOT / "bin/plait", "devices"]]
    if with_peers:
        commands.append([sys.executable, "-c", "import torch; print('PyTorch', torch.__version__)"])
    if shutil.which("nvidia-smi"):
        commands.append(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv"])
    outcomes = [process.run(command, deadline) for command in commands]
    lines = [outcome.explanation() if outcome.failure else outcome.output for outcome in outcomes]
    return "\n".join([" ".join(["run", *sys.argv[1:]]), *(line.strip() for line in lines)])


def _skeletons(names: list[str]) -> list[Path]:
    """The longest graphs come last, since they may take all the time that is left."""
    folder = process.ROOT / "models"
    if names:
        return [folder / f"{name}.json" for name in names]
    return sorted(folder.glob("*.json"), key=lambda file: file.stat().st_size)


def main() -> int:
    options = _parse()
    start, budget = time.monotonic(), 60 * float(options.minutes)
    end = start + budget - _SECONDS_TO_FINISH

    def after(share: float) -> float:
        return min(end, time.monotonic() + share * budget)

    _set_variables(options.device)
    prefix = []
    if options.sanitizer:
        # Some tests make calls fail on purpose.
        prefix = ["compute-sanitizer", "--tool", options.sanitizer, "--report-api-errors", "no"]
        prefix += ["--error-exitcode", "1"]
    has_torch = importlib.util.find_spec("torch") is not None
    with_peers = has_torch and options.device.startswith("cuda") and not prefix
    report = Report(options.report, _describe(after(0.1), with_peers=with_peers))

    def begin(step: str) -> None:
        print(f"{time.monotonic() - start:4.0f} s  {step}", flush=True)
        report.write()

    for name, share in {} if options.no_tests else suites.SHARES.items():
        begin(name)
        suites.run(name, prefix, after(share), report, quick=options.quick)
    try:
        from benchmarks.gpu.contest import Contest
    except ImportError as error:  # NumPy is missing.
        report.failures.append(("the benchmarks", str(error)))
    else:
        runs = 3 if options.quick else 200
        contest = Contest(options.device, prefix, runs, with_peers, end, report)
        for skeleton in _skeletons(options.workloads):
            begin(skeleton.stem)
            contest.hold(skeleton)

    result = f"Steps that FAILED: {len(report.failures)}" if report.failures else "All passed"
    verdict = f"{result}, in {time.monotonic() - start:.0f} s."
    report.write(verdict)
    print(f"{verdict} The report is {options.report}")
    return 1 if report.failures else 0


if __name__ == "__main__":
    sys.exit(main())
