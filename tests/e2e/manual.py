"""The manual's examples, for tests that type them as they are written."""

import re
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {path.stem: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def blocks(page):
    return [textwrap.dedent(block) for block in re.findall(r"(?<=\n\n)(?: {4}.*\n)+", PAGES[page])]


def example(page, start, **names):
    """The block that starts so, without its optional parts, and with values for the names that stand in capitals."""
    [text] = [block for block in blocks(page) if block.startswith(start)]
    text = re.sub(r" \[[^]]*\]", "", text)
    for name, value in names.items():
        text = re.sub(rf"\b{name}\b", str(value), text)
    return text
