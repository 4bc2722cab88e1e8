"""Checks, then times, every engine on one workload. The judge is Plait on the CPU, in float32."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.gpu import model, process, step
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
        trains = step.is_training(skeleton)
        kinds = [step.KIND] if trains else model.PRECISIONS
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            try:
                if time.monotonic() >= self.deadline:
                    raise ValueError("not run: the time was spent")
                if trains:
                    step.Step(skeleton).write(folder / step.KIND)
                else:
                    source = model.Model(skeleton)
                    for precision in kinds:
                        source.write(folder / precision, precision)
                steps = str(step.CHECKED_STEP if trains else 1)
                self._plait(
                    [],
                    "run",
                    folder / kinds[0],
                    "--steps",
                    steps,
                    "--output-dir",
                    folder / "expected",
                )
            except (OSError, ValueError) as error:
                self.report.failures.append((name, str(error)))
                for kind in kinds:
                    self.report.row(kind, name)
                return
            (expected,) = (folder / "expected").iterdir()
            for kind in kinds:
                for engine, flags in _ENGINES.items():
                    try:
                        result = self._measure(folder / kind, expected, flags)
                    except (OSError, ValueError) as error:
                        self.report.failures.append((f"{name}, {kind}, {engine}", str(error)))
                        result = Result()
                    self.report.row(kind, name)[engine] = result
            if self.with_peers:
                self._measure_peers("torch_trainer" if trains else "torch_peer", skeleton, expected)

    def _process(self, *command: str | Path) -> process.Outcome:
        return process.run(command, min(self.deadline, time.monotonic() + _SECONDS_FOR_A_STEP))

    def _plait(self, prefix: list[str], command: str, folder: Path, *flags: str | Path) -> str:
        program = "model.pb" if folder.name == step.KIND else "model.pbtxt"
        call: list[str | Path] = [command, folder / program, "--input-dir", folder, *flags]
        outcome = self._process(*prefix, process.ROOT / "bin/plait", *call)
        if outcome.failure:
            raise ValueError(outcome.explanation())
        return outcome.output

    def _measure(self, folder: Path, expected: Path, flags: list[str]) -> Result:
        flags = ["--device", self.device, *flags]
        # By the third run the work is being replayed, as it is when it is timed.
        steps = str(step.CHECKED_STEP if folder.name == step.KIND else 3)
        self._plait(
            self.prefix, "run", folder, *flags, "--steps", steps, "--output-dir", folder / "out"
        )
        actual = model.load_floats(folder / "out" / expected.name)
        error = model.check(actual, model.load_floats(expected), kind=folder.name)
        if self.prefix:
            return Result(error)
        (line,) = _json_lines(
            self._plait([], "bench", folder, *flags, "--steps", str(self.runs), "--json")
        )
        return Result(error, json.loads(line)["median_ms"])

    def _measure_peers(self, module: str, skeleton: Path, expected: Path) -> None:
        name = skeleton.stem
        peer = [sys.executable, "-m", f"benchmarks.gpu.{module}"]
        outcome = self._process(*peer, skeleton, expected, self.device, str(self.runs))
        if outcome.failure:
            self.report.failures.append((f"{name}, PyTorch", outcome.explanation()))
        for line in map(json.loads, _json_lines(outcome.output)):
            kind, engine = line["kind"], PEERS[line["mode"]]
            self.report.row(kind, name)[engine] = Result(line.get("error"), line.get("ms"))
            if "failure" in line:
                self.report.failures.append((f"{name}, {kind}, {engine}", line["failure"]))
