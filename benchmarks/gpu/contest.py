"""Checks, then times, every engine on one workload. The judge is Plait on the CPU, in float32."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gpu import model, process
from benchmarks.gpu.report import ONE_STREAM, PEERS, PLAIT, Report, Result

_SECONDS_FOR_A_STEP = 40
_ENGINES = {PLAIT: [], ONE_STREAM: ["--streams", "1"]}


def _json_lines(output: str) -> list[str]:
    return [line for line in output.splitlines() if line.startswith('{"')]


@dataclass(frozen=True)
class Contest:
    device: str
    # What to run Plait under. Nothing is timed under anything.
    prefix: list[str]
    runs: int
    with_peers: bool
    deadline: float
    report: Report

    def hold(self, skeleton: Path) -> None:
        name = skeleton.stem
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            try:
                if time.monotonic() >= self.deadline:
                    raise ValueError("not run: the time was spent")
                source = model.Model(skeleton)
                for precision in model.TOLERANCES:
                    source.write(folder / precision, precision)
                self._plait([], "run", folder / "float32", "--output-dir", folder / "expected")
            except (OSError, ValueError) as error:
                self.report.failures.append((name, str(error)))
                for precision in model.TOLERANCES:
                    self.report.row(precision, name)
                return
            (expected,) = (folder / "expected").iterdir()
            for precision in model.TOLERANCES:
                for engine, flags in _ENGINES.items():
                    try:
                        result = self._measure(folder / precision, expected, flags)
                    except (OSError, ValueError) as error:
                        self.report.failures.append((f"{name}, {precision}, {engine}", str(error)))
                        result = Result()
                    self.report.row(precision, name)[engine] = result
            if self.with_peers:
                self._measure_peers(skeleton, expected)

    def _step(self, *command: str | Path) -> process.Outcome:
        return process.run(command, min(self.deadline, time.monotonic() + _SECONDS_FOR_A_STEP))

    def _plait(self, prefix: list[str], command: str, folder: Path, *flags: str | Path) -> str:
        call: list[str | Path] = [command, folder / "model.pbtxt", "--input-dir", folder, *flags]
        outcome = self._step(*prefix, process.ROOT / "bin/plait", *call)
        if outcome.failure:
            raise ValueError(outcome.explanation())
        return outcome.output

    def _measure(self, folder: Path, expected: Path, flags: list[str]) -> Result:
        flags = ["--device", self.device, *flags]
        # By the third run the work is being replayed, as it is when it is timed.
        self._plait(
            self.prefix, "run", folder, *flags, "--steps", "3", "--output-dir", folder / "out"
        )
        actual = model.load_floats(folder / "out" / expected.name)
        error = model.check(actual, model.load_floats(expected), precision=folder.name)
        if self.prefix:
            return Result(error)
        (line,) = _json_lines(
            self._plait([], "bench", folder, *flags, "--steps", str(self.runs), "--json")
        )
        return Result(error, json.loads(line)["median_ms"])

    def _measure_peers(self, skeleton: Path, expected: Path) -> None:
        name = skeleton.stem
        peer = [sys.executable, "-m", "benchmarks.gpu.torch_peer"]
        outcome = self._step(*peer, skeleton, expected, self.device, str(self.runs))
        if outcome.failure:
            self.report.failures.append((f"{name}, PyTorch", outcome.explanation()))
        for line in map(json.loads, _json_lines(outcome.output)):
            precision, engine = line["precision"], PEERS[line["mode"]]
            self.report.row(precision, name)[engine] = Result(line.get("error"), line.get("ms"))
            if "failure" in line:
                self.report.failures.append((f"{name}, {precision}, {engine}", line["failure"]))
