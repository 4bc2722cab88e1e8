"""`./dev fuzz`: runs the targets of tests/fuzz under libFuzzer, ASan and UBSan."""

import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from devtools import bazel, toolchain

TARGETS = ["npy", "safetensors", "checkpoint", "program", "onnx", "run"]

_FUZZER = "//tests/fuzz:fuzzer"
_FOLDER = toolchain.CACHE / "fuzz"
_OPTIONS = [
    "-max_len=16384",
    "-timeout=30",
    "-malloc_limit_mb=256",
    "-rss_limit_mb=2048",
    "-entropic_scale_per_exec_time=1",
    "-print_final_stats=1",
    "-print_funcs=0",
]
_SANITIZERS = {
    # Stacks for each allocation would take half of the time. Trying a fault's input shows them.
    "ASAN_OPTIONS": "malloc_context_size=0:quarantine_size_mb=32",
    "UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1",
}


@dataclass
class Findings:
    """What the logs of one target's rounds say."""

    inputs: int = 0
    blocks: int = 0
    # By the first line of its report: the file that has an input with that fault.
    faults: dict[str, str] = field(default_factory=dict)

    def add(self, log: str) -> None:
        self.inputs += sum(map(int, re.findall(r"number_of_executed_units: (\d+)", log)))
        self.blocks = max([self.blocks, *map(int, re.findall(r" cov: (\d+)", log))])
        for path in re.findall(r"Test unit written to (\S+/(?:crash|leak|oom|timeout)-\w+)", log):
            cause = re.search(r"Check failed.*|\S+ runtime error.*|(?<=SUMMARY: ).*", log)
            self.faults.setdefault(cause[0] if cause else "no report", path)


def _build() -> Path:
    (library,) = toolchain.conda_environment("libfuzzer").glob(
        "lib/clang/*/lib/linux/libclang_rt.fuzzer_no_main-x86_64.a"
    )
    flags = ["--config=fuzz", "--nobuild_tests_only", f"--linkopt={library}"]
    if bazel.call("build", "--show_result=0", *flags, _FUZZER) != 0:
        raise toolchain.StepFailed("the build failed; see the error above")
    return Path(bazel.ask("info", *flags, "bazel-bin")) / bazel.relative_path(_FUZZER)


def _fuzz(fuzzer: Path, target: str, seconds: float) -> Findings:
    """Starts anew after each fault, until the time is up or the fault is among the corpus."""
    folder = _FOLDER / target
    corpus, log = folder / "corpus", folder / "log.txt"
    corpus.mkdir(parents=True, exist_ok=True)
    command = [str(fuzzer), f"--target={target}"]
    cases = (
        toolchain.python_environment("test") / toolchain.SITE_PACKAGES / "onnx/backend/test/data"
    )
    subprocess.run([*command, "--seeds", corpus, cases], check=True)

    findings, end = Findings(), time.monotonic() + seconds
    log.write_text("")
    while (left := round(end - time.monotonic())) > 0:
        start = log.stat().st_size
        options = [*_OPTIONS, f"-max_total_time={left}", f"-artifact_prefix={folder}/"]
        with tempfile.TemporaryDirectory() as scratch, log.open("a") as output:
            variables = os.environ | _SANITIZERS | {"TMPDIR": scratch}
            status = subprocess.call([*command, *options, corpus], stderr=output, env=variables)
        text = log.read_bytes()[start:].decode(errors="replace")
        findings.add(text)
        if status != 0 and not findings.faults:
            raise toolchain.StepFailed(f"the fuzzer failed; see {log}")
        if "INITED" not in text:
            break
    return findings


def run(targets: list[str], minutes: float) -> int:
    """Prints a line for each target and for each fault, and returns an exit status."""
    fuzzer, faults = _build(), 0
    for target in targets:
        found = _fuzz(fuzzer, target, 60 * minutes)
        print(f"{target}: {found.inputs} inputs, {found.blocks} blocks, {len(found.faults)} faults")
        for cause, path in found.faults.items():
            print(f"  {cause}\n    {fuzzer} --target={target} {path}")
        faults += len(found.faults)
    return 1 if faults else 0
