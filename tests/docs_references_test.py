"""What the manual refers to exists, and it leaves out no page or flag."""

import re

import pytest

from devtools.toolchain import ROOT
from tests.cli import plait
from tests.markdown import PAGES, Page


@pytest.mark.parametrize("name", PAGES)
def test_links_resolve(name):
    page = Page(name)
    for link in page.links():
        file, _, anchor = link.partition("#")
        target = page.path.parent / file if file else page.path
        assert target.exists(), link
        assert not anchor or anchor in Page(target).anchors(), link


@pytest.mark.parametrize("name", PAGES)
def test_the_sources_and_targets_that_it_names_exist(name):
    page = Page(name)
    for span in page.code_spans():
        is_path = re.fullmatch(r"\w+/[\w./]*", span)
        if is_path and (ROOT / span.split("/")[0]).is_dir():
            assert (ROOT / span).exists(), span
    for folder, target in re.findall(r"\s//([\w/]+):(\w+)", page.path.read_text()):
        assert f'name = "{target}"' in (ROOT / folder / "BUILD").read_text(), target


def test_the_readme_lists_every_page():
    linked = {link.partition("#")[0] for link in Page("README.md").links()}
    assert {name for name in PAGES if name.startswith("docs/")} - linked == set()


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))


def test_the_clis_commands_and_flags_are_those_on_its_page():
    usage = plait("--help").stdout
    commands = re.findall(r"^  ([a-z]+) ", usage.partition("SUBCOMMANDS:")[2], re.MULTILINE)
    assert "run" in commands
    prose = Page("docs/cli.md").prose
    assert [command for command in commands if f"`plait {command}" not in prose] == []
    helps = [usage, *(plait(command, "--help").stdout for command in commands)]
    assert flags_in("".join(helps)) == flags_in(prose)
