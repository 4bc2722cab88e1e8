import json

from devtools import tally
from devtools.tally import Tally

PASSING = '<testcase name="a"/><testcase name="b"><properties/></testcase>'
FAILING = "<testcase><failure/><failure/></testcase><testcase><error/></testcase>"
SKIPPED = '<testcase><skipped/></testcase><testcase status="notrun"/>'


def report(path, cases):
    path.write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
    return path


def result(status, path):
    outputs = [{"name": "test.log", "uri": "file:///"}, {"name": "test.xml", "uri": path.as_uri()}]
    return {"testResult": {"status": status, "testActionOutput": outputs}}


def test_the_closing_line():
    assert str(Tally(3)) == "3 passed, 0 failed"
    assert str(Tally(3, 2, 1)) == "3 passed, 2 failed, 1 skipped"


def test_each_case_counts_once(tmp_path):
    path = report(tmp_path / "report.xml", PASSING + FAILING + SKIPPED)
    assert tally.from_junit(path).given(success=False) == Tally(2, 2, 2)


def test_a_run_that_died_is_a_failure(tmp_path):
    (tmp_path / "cut.xml").write_text("<testsuites><testc")
    for name in ("cut.xml", "absent.xml"):
        assert tally.from_junit(tmp_path / name).given(success=False) == Tally(failed=1)


def test_build_events_count_late_crashes_and_broken_builds(tmp_path):
    passing = report(tmp_path / "a b.xml", PASSING)
    events = [
        {"progress": {}},
        result("PASSED", passing),
        {"completed": {"success": True}},
        result("FAILED", passing),
        {"completed": {"failureDetail": {}}},
    ]
    log = tmp_path / "events.json"
    log.write_text("\n".join(map(json.dumps, events)))
    assert tally.from_build_events(log) == Tally(passed=4, failed=2)
