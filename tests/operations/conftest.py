"""The kits of the deployment tests, and the school, broker and webhook of the live ones, serve here too."""

import pytest
from deploy.conftest import campus, kits, provisioned  # noqa: F401
from live.conftest import mosquitto, no_outside_receivers, school, trained, webhook  # noqa: F401
from typer.testing import CliRunner

from homeroom import HomeroomError
from homeroom.cli import app


@pytest.fixture
def command():
    """Its status and what it printed, with an error as `main` prints one."""

    def command(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)))
        if result.exception and not isinstance(result.exception, HomeroomError | SystemExit):
            raise result.exception
        return result.exit_code, result.output + (
            f"Error: {result.exception}" * isinstance(result.exception, HomeroomError)
        )

    return command
