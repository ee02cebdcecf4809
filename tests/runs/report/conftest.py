"""Runs written by hand, their reports, and a browser that fails a test on any error or request."""

import pytest
from browser import chromium
from typer.testing import CliRunner

from soundproof.cli import app


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def report(tmp_path):
    """Runs the command. The result's `file` is the report."""

    def run(*arguments, status=0):
        out = tmp_path / "report.html"
        result = CliRunner().invoke(app, ["report", "--out", str(out), *map(str, arguments)])
        assert result.exit_code == status, result.output
        result.file = out
        return result

    return run


@pytest.fixture
def visit(browser, report):
    """Makes a report and opens it. What went wrong is in the page's `trouble`."""
    trouble = []
    with browser.new_context(offline=True) as context:
        context.set_default_timeout(60_000)

        def run(*arguments):
            address = report(*arguments).file.as_uri()
            page = context.new_page()
            page.trouble = trouble
            page.on("console", lambda message: trouble.append(message.text))
            page.on("pageerror", lambda error: trouble.append(str(error)))
            page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
            page.on("request", lambda request: request.url == address or trouble.append(request.url))
            page.goto(address)
            return page

        yield run
    assert trouble == []
