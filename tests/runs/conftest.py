import pytest
from typer.testing import CliRunner

from soundproof.cli import app


@pytest.fixture
def runs():
    """Runs `soundproof runs`, and checks its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, ["runs", *map(str, arguments)])
        assert result.exit_code == status, result.output
        return result

    return run
