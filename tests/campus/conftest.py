from collections.abc import Callable
from pathlib import Path

import pytest

from homeroom.campus.loading import Campus, load_campus
from homeroom.campus.settings import parse_settings
from homeroom.campus.table import Table


@pytest.fixture(scope="session")
def load(write: Callable[..., Path]) -> Callable[..., Campus]:
    """Load files, or the content of `a/t.csv`. `t` holds that task's settings, and other keywords the campus's."""

    def load(files, known=None, for_scoring=False, t=None, **settings) -> Campus:
        folder = write(files if isinstance(files, dict) else {"a/t.csv": files})
        parsed = parse_settings(settings | ({} if t is None else {"tasks": {"t": t}}), "test")
        return load_campus(folder, parsed, known=known and known.schema, for_scoring=for_scoring)

    return load


@pytest.fixture(scope="session")
def read(load: Callable[..., Campus]) -> Callable[..., Table]:
    """The table of room `a` and task `t`."""
    return lambda *args, **options: load(*args, **options).tables["a"]["t"]
