"""What the tests need of a Markdown page: its code blocks, links and anchors."""

import re
from dataclasses import dataclass

from devtools import toolchain

PAGES = sorted(
    str(path.relative_to(toolchain.ROOT))
    for pattern in ["*.md", "docs/*.md", "examples/*/README.md"]
    for path in toolchain.ROOT.glob(pattern)
)

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$(?=\n\nIt prints\s`(.*?)`|)", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    language: str
    text: str
    line: int
    prints: str | None  # What the sentence after it says that it prints.

    @property
    def file_name(self):
        """The name in a comment that is its first line, or None."""
        match = re.match(r"(?:#|//) ([\w/]+\.\w+)\n", self.text)
        return match and match[1]


class Page:
    def __init__(self, path):
        self.path = toolchain.ROOT / path
        text = self.path.read_text()
        self.blocks = [
            Block(m[1], m[2], text.count("\n", 0, m.start()) + 2, m[3])
            for m in _FENCE.finditer(text)
        ]
        self.prose = _FENCE.sub("", text)

    def code_spans(self):
        return re.findall(r"`([^`\n]+)`", self.prose)

    def links(self):
        """The targets of links and pictures, but for those on the web."""
        targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]+`", "", self.prose))
        return [target for target in targets if "://" not in target]

    def anchors(self):
        """As GitHub makes them."""
        headings = re.findall(r"^#+ (.+)", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def commands(block):
    """Each command of a `sh` or `console` block, with the output that is shown for it or None."""
    text = block.text.replace("\\\n", "")
    if block.language == "sh":
        return [(line, None) for line in text.splitlines() if line.strip()]
    before, *entries = re.split(r"^\$ ", text, flags=re.MULTILINE)
    assert not before, f"line {block.line}: a console block begins with `$ `"
    return [tuple(entry.split("\n", 1)) for entry in entries]


def shows(shown, output):
    """Whether `output` is as `shown`, where `...` is anything and a number may differ a little.

    That is by 1 in its last decimal, and by as much as another processor's float32 might.
    """
    pieces = re.split(r"(\.\.\.|(?<![\w.])\d+(?:\.\d+)?)", shown.strip())
    pattern, numbers = "", []
    for i, piece in enumerate(pieces):
        if i % 2 == 0:
            pattern += re.escape(piece)
        elif piece == "...":
            pattern += ".*?"
        elif piece.isdigit():
            # Matched in the pattern, so that it tells `...` where to end.
            pattern += rf"(?:{piece}(?:\.00000\d+)?|{int(piece) - 1}\.99999\d+)"
        else:
            pattern += r"(\d+(?:\.\d+)?)"
            numbers.append(piece)
    match = re.fullmatch(pattern, output.strip(), re.DOTALL)
    return bool(match) and all(map(_is_near, numbers, match.groups()))


def _is_near(shown, actual):
    unit = 10 ** -len(shown.partition(".")[2])
    return abs(float(shown) - float(actual)) <= 1.01 * unit + 1e-5 * float(shown)
