"""The manual's code blocks, so that a test runs what a reader would copy."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def blocks(page):
    """The language and the text of each block of `docs/PAGE`, in order."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def snippets(page, language="python"):
    """The blocks of `docs/PAGE` in this language, in order. A page with none is an error."""
    found = [code for named, code in blocks(page) if named == language]
    assert found, f"docs/{page} has no {language} block"
    return found
