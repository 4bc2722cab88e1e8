"""Counts test cases from the reports that Bazel and pytest write."""

import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


@dataclass(frozen=True)
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.passed + other.passed, self.failed + other.failed, self.skipped + other.skipped
        )

    def __str__(self) -> str:
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        return f"{self.passed} passed, {self.failed} failed{skipped}"

    def given(self, *, success: bool) -> "Tally":
        """Counts a failure that no case accounts for, such as a crash or a broken build, as one."""
        return self if success or self.failed else self + Tally(failed=1)


def from_junit(report: Path) -> Tally:
    """The cases in a JUnit XML file. A run that died may have left none."""
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except (FileNotFoundError, ElementTree.ParseError):
        return Tally()
    tally = Tally()
    for case in cases:
        marks = {child.tag for child in case}
        if marks & {"failure", "error"}:
            tally += Tally(failed=1)
        elif "skipped" in marks or case.get("status") == "notrun":
            tally += Tally(skipped=1)
        else:
            tally += Tally(passed=1)
    return tally


def from_build_events(log: Path) -> Tally:
    """The cases of all tests in the file that Bazel's `--build_event_json_file` names."""
    tally = Tally()
    for event in map(json.loads, log.read_text().splitlines() if log.exists() else []):
        if result := event.get("testResult"):
            outputs = result.get("testActionOutput", [])
            reports = [output["uri"] for output in outputs if output["name"] == "test.xml"]
            cases = sum((from_junit(Path(unquote(urlparse(r).path))) for r in reports), Tally())
            tally += cases.given(success=result["status"] == "PASSED")
        elif "completed" in event and not event["completed"].get("success"):
            tally += Tally(failed=1)  # A target that did not build.
    return tally
