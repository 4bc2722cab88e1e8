import re

from devtools import fuzz, toolchain

CRASHED = """\
#512	NEW    cov: 90 ft: 120 corp: 3/9b
ops/slice.cc:12:5: runtime error: division by zero
SUMMARY: libFuzzer: deadly signal
artifact_prefix='/f/'; Test unit written to /f/crash-{}
stat::number_of_executed_units: 600
"""
FINISHED = """\
artifact_prefix='/f/'; Test unit written to /f/slow-unit-cc
#900	DONE   cov: 95 ft: 130 corp: 4/12b
stat::number_of_executed_units: 900
"""


def test_rounds_add_up_and_a_fault_counts_once():
    findings = fuzz.Findings()
    for log in CRASHED.format("aa"), CRASHED.format("bb"), FINISHED:
        findings.add(log)
    cause = "ops/slice.cc:12:5: runtime error: division by zero"
    assert findings == fuzz.Findings(inputs=2100, blocks=95, faults={cause: "/f/crash-aa"})


def test_every_target_is_listed():
    sources = "".join(p.read_text() for p in (toolchain.ROOT / "tests/fuzz").glob("*_target.cc"))
    assert sorted(re.findall(r'const Target \w+ = {"(\w+)"', sources)) == sorted(fuzz.TARGETS)
