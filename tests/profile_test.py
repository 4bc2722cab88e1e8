"""Profiles, traces and DOT files, from the CLI and from Python."""

import collections
import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_test import DIGITS, EXAMPLES

import plait
from tests.cli import plait as cli
from tests.drawn_programs import HOSTILE_NAMES, countdown, hostile, layers, two_devices

REGRESSION = EXAMPLES / "regression.pbtxt"


pytestmark = pytest.mark.usefixtures("in_an_empty_folder")


def by_name(times):
    return {time["sources"][0]["name"]: time for time in times if time["sources"]}


class TestProfile:
    def test_has_the_users_names_and_each_ops_work(self):
        profile = plait.Session(layers(2, width=32)).profile(runs=5)
        product = by_name(profile.times)["/stage0/layer1/project"]
        assert [source["type"] for source in product["sources"]] == ["MatMul", "Add", "Relu"]
        assert product["sources"][0]["location"] == "model.py:7"
        assert (product["calls"], product["result"], profile.runs) == (1, "f32[4,32]", 5)
        assert 0 < product["flops"] - 2 * 4 * 32 * 32 <= 10 * 4 * 32  # The rest is its epilogue.
        assert product["bytes"] == pytest.approx(4 * (32 * 32 + 2 * 4 * 32), abs=8)
        nanos = [time["nanos"] for time in profile.times]
        assert nanos == sorted(nanos, reverse=True)
        assert min(nanos) > 0

        row = next(line for line in str(profile).splitlines() if "layer1/project" in line)
        share, _, _, calls, gflops, gbytes = row.split()[:6]
        assert row.endswith("/stage0/layer1/project + 2 more at model.py:7")
        assert float(share[:-1]) == pytest.approx(100 * product["nanos"] / sum(nanos), abs=0.06)
        assert calls == "1"
        for shown, amount in [(gflops, "flops"), (gbytes, "bytes")]:
            assert float(shown) == pytest.approx(product[amount] / product["nanos"], 0.01, 0.006)

    def test_adds_up_a_loops_iterations_and_sees_between_plans(self):
        feeds = {"n": 3, "x": np.full(2, 1e6, np.float32)}
        times = by_name(plait.Session(countdown()).profile(feeds, runs=2).times)
        assert times["less"]["calls"] == 3
        assert (times["find"]["calls"], times["find"]["kernel"]) == (1, "between plans")

    def test_changes_state_only_if_asked(self):
        session = plait.Session(REGRESSION)
        session.profile(), session.inspect(), session.check(), session._repr_html_()
        assert session.state.version == 0
        feeds = {"x": np.ones((1, 2), np.float32)}
        with pytest.raises(plait.Error, match="would learn from made-up inputs"):
            session.profile(feeds, commit=True)
        feeds["y"] = np.ones((1, 1), np.float32)
        assert "plait.Sgd" in str(session.profile(feeds, runs=2, commit=True))
        assert session.state.version == 3

    def test_has_the_kernels_of_devices(self):
        times = plait.Session(two_devices()).profile(runs=2).times
        places = {time["type"]: time["place"] for time in times if time["nanos"] > 0}
        assert (places["plait.MatMul"], places["Tanh"]) == ("opencl:0", "opencl:1")

    def test_names_an_unknown_input_and_no_missing_one(self):
        with pytest.raises(plait.Error, match=r'pbtxt: there is no input named "z"$'):
            plait.Session(REGRESSION).profile({"z": 1})

    def test_of_bench(self):
        layers(30).save("m.pb")
        text = cli("bench", "m.pb", "--steps", 2, "--profile").stdout
        assert re.search(r"share +time +calls +GFLOP/s +GB/s +type +kernel +result +op\n", text)
        assert "the other 70" in text
        result = json.loads(cli("bench", REGRESSION, "--steps", 2, "--profile", "--json").stdout)
        assert len(result["profile"]) == result["kernels"]
        assert "profile" not in cli("bench", REGRESSION, "--steps", 2, "--json").stdout


Span = collections.namedtuple("Span", "lane name begin end detail")


def read_trace(path="trace.json"):
    """Its spans, and its arrows as a kind and two spans."""
    events = json.loads(Path(path).read_text())["traceEvents"]
    lanes = {event["tid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    spans = [
        Span(lanes[e["tid"]], e["name"], e["ts"], e["ts"] + e["dur"], e["args"]["for"])
        for e in events
        if e["ph"] == "X"
    ]
    for _, lane in itertools.groupby(
        sorted(spans, key=lambda s: (s.lane, s.begin)), lambda s: s.lane
    ):
        assert all(a.end <= b.begin + 1e-3 for a, b in itertools.pairwise(lane))

    def around(event):
        lane = lanes[event["tid"]]
        return next(s for s in spans if s.lane == lane and s.begin <= event["ts"] <= s.end)

    starts = {event["id"]: around(event) for event in events if event["ph"] == "s"}
    return spans, [(e["name"], starts[e["id"]], around(e)) for e in events if e["ph"] == "f"]


class TestTrace:
    def test_has_lanes_for_streams_and_arrows_for_waits(self):
        two_devices().save("m.pb")
        np.save("x.npy", np.eye(64, dtype=np.float32))
        cli("run", "m.pb", "--input-dir", ".", "--steps", 3, "--trace", "trace.json")
        spans, arrows = read_trace()
        ran = [s for s in spans if s.name == "plait.MatMul"]
        queued = [s for s in spans if s.name == "queue plait.MatMul"]
        assert [s.lane for s in ran] == ["stream 0 of opencl:0"] * 3
        assert all(q.lane.startswith("thread ") for q in queued)
        assert all(q.begin <= r.begin + 1e-3 for q, r in zip(queued, ran, strict=True))
        assert 'op "first" (MatMul)' in ran[0].detail

        assert {"event", "fence"} <= {kind for kind, _, _ in arrows}
        for kind, before, after in arrows:
            assert before.lane != after.lane
            assert before.lane.startswith("stream") == (kind != "order")
            assert before.end <= after.begin + 1e-3

    def test_shows_the_threads_that_help_with_a_kernel(self):
        trace = plait.Trace()
        session = plait.Session(layers(1, width=512, rows=512), threads=2, trace=trace)
        if plait.Session(layers(1)).threads == 1:
            pytest.skip("there is one processor")
        for runs in range(1, 5000):  # A busy machine may leave the caller to do it all for a while.
            session.run({"x": np.ones((512, 512), np.float32)})
            trace.save("trace.json")
            spans, _ = read_trace()
            products = [s for s in spans if s.name == "plait.MatMul"]
            assert len(products) == runs
            if parts := [s for s in spans if s.name == "part of plait.MatMul"]:
                break
        assert parts
        for part in parts:
            whole = next(s for s in products if s.begin <= part.begin and part.end <= s.end + 1e-3)
            assert whole.lane != part.lane

    def test_must_be_a_trace(self):
        with pytest.raises(plait.Error, match=r"trace: expected a plait\.Trace or None, got str"):
            plait.Session(DIGITS, trace="trace.json")


STRING = r'"(?:[^"\\\n]|\\.)*"'


def read_dot(text):
    """The lines of each node's label, and the edges. Nothing else may be in the file."""
    attributes = rf"\[(?:\w+=(?:\w+|{STRING})(?:, )?)+\];"
    labels, edges = {}, []
    for line in text.split("\n")[1:-2]:
        if re.fullmatch(rf"subgraph cluster\d+ {{|  label={STRING};|}}", line):
            continue
        node, reader = re.fullmatch(rf"  (\w+)(?: -> (\w+))? {attributes}", line).groups()
        if reader:
            edges.append((node, reader, "dashed" in line))
        elif label := re.search(rf"label=({STRING})\]", line):
            labels[node] = json.loads(label[1]).replace("&amp;", "&").split("\n")
    assert {end for edge in edges for end in edge[:2]} <= labels.keys()
    return labels, edges


class TestDot:
    def test_has_data_edges_and_events(self):
        two_devices().save("m.pb")
        assert cli("inspect", "m.pb", "--dot", "m.dot").stdout.endswith("wrote m.dot\n")
        labels, edges = read_dot(Path("m.dot").read_text())
        assert ["plait.MatMul", "first", "stream 0 of opencl:0"] in labels.values()
        reached = {"input0"}
        for _ in edges:
            reached |= {reader for node, reader, dashed in edges if node in reached and not dashed}
        assert "result0" in reached
        assert any(dashed for _, _, dashed in edges)

    def test_has_each_segment(self):
        dot = plait.Session(countdown()).inspect({"n": 2}).dot()
        assert dot.count("subgraph") == 2
        assert any("less + 1 more" in lines for lines in read_dot(dot)[0].values())


class TestNamesStayText:
    def test_in_dot(self):
        labels, edges = read_dot(plait.Session(hostile()).inspect().dot())
        assert [lines[1] for node, lines in labels.items() if "step" in node] == HOSTILE_NAMES
        assert len(edges) == 2 * len(HOSTILE_NAMES)

    def test_in_json(self):
        hostile().save("m.pb")
        flags = ["--steps", 1, "--profile", "--json", "--trace", "trace.json"]
        result = json.loads(cli("bench", "m.pb", *flags).stdout)
        assert result["inputs"].keys() == by_name(result["profile"]).keys() == set(HOSTILE_NAMES)
        details = {span.detail for span in read_trace()[0]}
        assert all(any(f'op "{name}"' in detail for detail in details) for name in HOSTILE_NAMES)

    def test_bytes_that_are_not_text_are_shown_by_their_codes(self):
        b = plait.Builder(opset=21)
        b.output(b.op("Log", b.input("x"), name="a\x1b\udced\udca0\udc80\n"))
        session, shown = plait.Session(b.build()), r"a\x1B\xED\xA0\x80\x0A"
        profile = session.profile(runs=1)
        assert list(by_name(profile.times)) == [shown]
        for text in (str(profile), profile.text, str(session.check({"x": -1.0}))):
            assert shown in text
        for text in (profile.dot(), profile.html()):
            assert shown.replace("\\", "\\\\") in text

    def test_a_sequences_folder_is_not_a_tensors_file(self):
        b = plait.Builder(opset=21)
        b.output(b.input("a"), b.input("a.npy", sequence=True))
        b.build().save("m.pb")
        cli("bench", "m.pb", "--steps", 1, "--output-dir", "out")
        assert {path.name for path in Path("out").iterdir()} == {"a.npy", "a%2Enpy"}
        assert "made up" not in cli("check", "m.pb", "--input-dir", "out").stderr


@pytest.mark.parametrize("flag", ["--html", "--dot"])
def test_a_drawing_replaces_nothing_but_its_like(flag):
    shutil.copy(DIGITS, "m.pbtxt")
    assert "is not replaced" in cli("inspect", "m.pbtxt", flag, "m.pbtxt", status=1).stderr
    assert Path("m.pbtxt").read_bytes() == DIGITS.read_bytes()
    for _ in range(2):
        cli("inspect", "m.pbtxt", flag, "new/drawing")


def test_python_saves_by_the_extension():
    inspection = plait.Session(DIGITS).inspect()
    assert str(inspection) == inspection.text in cli("inspect", DIGITS).stdout
    inspection.save("m.html"), inspection.save(Path("m.dot"))
    assert Path("m.html").read_text() == inspection.html()
    assert Path("m.dot").read_text() == inspection.dot()
    with pytest.raises(plait.Error, match=r"ends in \.html or \.dot"):
        inspection.save("m.png")
