"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest
import typer.main
from snippets import DOCS, blocks, snippets

from soundproof.cli import app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(DOCS.glob("*.md"))]


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_commands_and_options_in_the_examples_exist():
    root = typer.main.get_command(app)
    scripts = [text for page in DOCS.glob("*.md") for language, text in blocks(page.name) if language == "sh"]
    lines = re.findall(r"^soundproof ([^#|&\n]*)", "".join(scripts).replace("\\\n", " "), re.MULTILINE)
    assert len(lines) > 40
    for line in lines:
        command, words = root, line.split()
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line


def test_the_python_example_runs():
    names = {}
    exec(snippets("python.md")[0], names)
    assert names["good"].status == "accepted"


def listed_files(table):
    """The paths in the rows of a table whose last two columns are a folder and its files."""
    rows = re.findall(r"\| `([^`]+)` \| (`.*`) \|$", table, re.MULTILINE)
    source = ROOT / "src" / "soundproof"
    return [source / folder / name for folder, names in rows for name in re.findall(r"`([^`]+)`", names)]


def test_the_files_that_an_accept_depends_on_exist_and_are_counted():
    section = (DOCS / "trust.md").read_text().split("## What an accept depends on")[1].split("\n## ")[0]
    always, optional = map(listed_files, section.split("| Feature |"))
    assert optional
    assert [path for path in always + optional if not path.exists()] == []
    files, lines = re.search(r"these (\d+) files, which hold about ([\d,]+) lines", section).groups()
    assert len(set(always)) == len(always) == int(files)
    counted = sum(len(path.read_text().splitlines()) for path in always)
    assert int(lines.replace(",", "")) == pytest.approx(counted, rel=0.05)
