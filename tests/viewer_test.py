"""The page of `plait inspect --html`, in headless Chromium."""

import itertools
import random
import shutil

import numpy as np
import pytest
from cli_test import DIGITS
from playwright.sync_api import expect, sync_playwright

import plait
from tests.cli import plait as cli
from tests.drawn_programs import HOSTILE_NAMES, countdown, hostile, layers, two_devices

MOST_SHOWN = 400


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, which must ask for nothing and meet no error."""
    page = browser.new_page(viewport={"width": 1400, "height": 850})
    page.set_default_timeout(120_000)
    faults = []
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("console", lambda message: faults.append(message.text))
    page.on(
        "request", lambda request: request.is_navigation_request() or faults.append(request.url)
    )

    def open_page(html):
        (tmp_path / "page.html").write_text(html)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def item(page, name):
    return page.locator(".item").filter(has=page.locator("title").get_by_text(name, exact=True))


def names(page, kind=""):
    return page.locator(f".item{kind} > title").all_text_contents()


def fill(page, name):
    return item(page, name).filter(has_not_text="Copy").locator("rect").get_attribute("fill")


def search(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")
    return page.inner_text("#details")


def is_in_view(page, element):
    box, pane = element.bounding_box(), page.locator("#graph").bounding_box()
    return all(
        pane[start] <= box[start] and box[start] + box[size] <= pane[start] + pane[size]
        for start, size in [("x", "width"), ("y", "height")]
    )


def click_along(page, chart, y):
    """The names that clicks select along a line of a chart, which is `y` of the way down."""
    canvas, selected = page.locator(chart), []
    box = canvas.bounding_box()
    for x in range(125, int(box["width"]) - 15, 45):
        page.mouse.click(box["x"] + x, box["y"] + 6 + y * (box["height"] - 26))
        selected += names(page, ".selected")
    return [name for name, _ in itertools.groupby(selected)]


def test_the_commands_page_is_timed(show, tmp_path):
    cli("inspect", DIGITS, "--html", tmp_path / "digits.html")
    page = show((tmp_path / "digits.html").read_text())
    assert page.title() == str(DIGITS)
    assert {"image", "digits", "confidence"} <= set(names(page))
    assert "the critical path has" in page.inner_text("#timeline-caption")
    slowest = page.locator("#times td").first
    slowest.click()
    assert names(page, ".selected") == [slowest.inner_text()]
    assert "GFLOP/s" in page.inner_text("#details")


def test_ops_follow_their_inputs_and_say_what_they_were_fused_from(show):
    page = show(plait.Session(layers(2)).profile().html())
    fused = "/stage0/layer1/project + 2"
    order = ["x", "/stage0/layer0/skip", fused, "/stage0/layer1/weigh", "/stage0/layer1/skip"]
    boxes = [item(page, name).bounding_box() for name in order]
    assert all(a["y"] + a["height"] < b["y"] for a, b in itertools.pairwise(boxes))
    assert page.locator(".edge").count() == 9

    item(page, fused).click()
    details = page.inner_text("#details")
    assert (
        "Fused from\n/stage0/layer1/project MatMul, model.py:7\n/stage0/layer1/bias Add" in details
    )
    assert "on the critical path" in details
    assert page.locator(".edge.selected").count() == 2
    page.locator("#details").get_by_role("button", name="after0").click()
    assert names(page, ".selected") == ["/stage0/layer0/skip"]


def test_the_timeline_and_the_arena_select_ops(show):
    page = show(plait.Session(layers(2), threads=1).inspect().html())
    kernels = [
        f"/stage0/layer{i}/{name}" for i in (0, 1) for name in ("project + 2", "weigh", "skip")
    ]
    assert "not timed" in page.inner_text("#timeline-caption")
    assert click_along(page, "#timeline", 1 / 6) == kernels
    assert set(click_along(page, "#arena", 0.95)) - {kernels[-1]}

    page.locator("#timeline").hover(position={"x": 119, "y": 10})
    page.evaluate("window.zoomed = false, addEventListener('wheel', () => window.zoomed = true)")
    page.mouse.wheel(0, -2000)
    while not page.evaluate("window.zoomed"):
        page.wait_for_timeout(10)
    assert click_along(page, "#timeline", 1 / 6) == kernels[:4]


def test_devices_streams_and_events(show):
    page = show(plait.Session(two_devices()).profile(runs=3).html())
    assert page.locator(".edge.event").count() >= 1
    assert page.locator(".edge.fence").count() >= 1
    for mode, labels in [("device", ["cpu", "opencl:1"]), ("stream", ["thread 0", "of opencl:0"])]:
        page.select_option("#colouring", mode)
        assert all(label in page.inner_text("#legend") for label in labels)
    assert len({fill(page, name) for name in ("first", "second", "last")}) == 3
    assert len(page.locator("#arena-choice option").all()) >= 3
    page.select_option("#grouping", "strand")
    assert "on stream 0 of opencl:0" in " ".join(page.locator(".cluster title").all_text_contents())


def test_a_search_reaches_every_segment(show):
    page = show(plait.Session(countdown()).profile({"n": 2, "x": np.full(2, 9, "f")}).html())
    assert "root Sqrt" in search(page, "ROOT sqrt")
    assert "in block 1" in page.locator("#plan option:checked").text_content()
    assert search(page, "nothing like it") == "0 matches"


def test_ten_thousand_ops_in_scopes(show):
    page = show(plait.Session(layers(3400)).profile(runs=1).html())
    assert page.inner_text("#summary").startswith("10,200 ops")
    assert 2 < len(names(page)) <= 120

    assert "/stage61/layer3077/bias Add" in search(page, "layer3077/bias")
    assert is_in_view(page, page.locator(".item.selected"))
    item(page, "layer3078").click()
    assert "/stage61/layer3078/weigh" in names(page)
    page.locator(".cluster", has_text="layer3078").locator(".handle").click()
    assert "/stage61/layer3078/weigh" not in names(page)

    for _ in range(3):
        page.click("#open-more")
    assert "weigh" in search(page, "layer1500/weigh")
    assert MOST_SHOWN / 2 < len(names(page)) <= MOST_SHOWN
    page.select_option("#grouping", "strand")
    assert len(names(page)) <= 120


def test_ten_thousand_ops_with_no_names_and_edges_everywhere(show):
    b, draw = plait.Builder(opset=21), random.Random(0)
    values = [b.input("x", np.float32, [2, 2])]
    for _ in range(10_000):
        values.append(b.op("MatMul", values[-1], draw.choice(values)))
    b.output(values[-1])
    page = show(plait.Session(b.build(), threads=1).inspect().html())
    assert search(page, "#7777").startswith("#7777\n")
    assert is_in_view(page, page.locator(".item.selected"))
    page.click("#open-more")
    assert MOST_SHOWN / 2 < len(names(page)) <= MOST_SHOWN


def test_a_wide_fan(show):
    b = plait.Builder(opset=21)
    x = b.input("x", np.float32, [2])
    branches = [b.op("Softmax", b.op("Add", x, float(i))) for i in range(2000)]
    b.output(b.op("Concat", *branches, axis=0))
    page = show(plait.Session(b.build()).inspect().html())
    page.click("#open-more")
    for name in ("#3001", "#4000", "#77"):
        assert search(page, name).startswith(f"{name}\n")
        assert is_in_view(page, page.locator(".item.selected"))


def test_names_stay_text(show):
    page = show(plait.Session(hostile()).profile(runs=1).html())
    for name in HOSTILE_NAMES:
        search(page, name)
        page.locator("#times tr", has_text=name.split("\u2028")[0]).first.click()
        assert page.text_content("#details h2") in HOSTILE_NAMES
    assert set(HOSTILE_NAMES) == set(page.locator("#times td:first-child").all_text_contents())
    assert page.title() == "a program"
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def test_a_program_with_nothing_to_run(show):
    b = plait.Builder(opset=21)
    b.output(b.op("NonZero", b.input("x")))
    assert "no plan" in show(plait.Session(b.build()).profile().html()).inner_text("#summary")


def test_a_run_that_fails_is_still_drawn(show, tmp_path):
    b = plait.Builder(opset=21)
    b.output(b.op("Gather", [1.0], b.op("Add", b.input("i", np.int64), 5), name="lookup"))
    b.build().save(tmp_path / "m.pb")
    result = cli("inspect", tmp_path / "m.pb", "--html", tmp_path / "m.html")
    assert "nothing is timed" in result.stderr
    assert "lookup" in names(show((tmp_path / "m.html").read_text()))


class TestNotebook:
    def test_a_session_is_a_picture_that_cannot_reach_the_notebook(self, show):
        cell = plait.Session(hostile())._repr_html_()
        page = show(f"<!doctype html><meta charset=utf-8><title>notebook</title>{cell}<p>after</p>")
        expect(page.frame_locator("iframe").locator(".item.step")).to_have_count(
            len(HOSTILE_NAMES), timeout=60_000
        )
        assert (page.title(), page.inner_text("body").strip()) == ("notebook", "after")
        assert page.frames[1].evaluate("origin") == "null"

    def test_one_that_cannot_be_planned_says_what_to_do(self):
        b = plait.Builder(opset=21)
        b.output(b.op("Reshape", b.input("x", np.float32, [None]), [2, 3], name="<b>"))
        session = plait.Session(b.build())
        assert "inspect(feeds)" in session._repr_html_()
        assert "<b>" not in session._repr_html_()
        assert session.inspect({"x": np.ones(6, "f")})._repr_html_().startswith("<iframe")

    def test_a_loop_that_made_up_inputs_keep_going_is_given_up(self):
        b = plait.Builder(opset=21)
        body = b.block()
        body.input("i"), body.input("go"), body.input("h")
        body.output(body.op("Less", "h", 5), body.op("Add", "h", "h"))
        b.output(b.op("Loop", None, True, b.input("n", np.int64, []), body=body))
        assert "deadline" in plait.Session(b.build())._repr_html_()
