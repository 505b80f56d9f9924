"""What the default product gains over `alone` as the campus grows."""

import shutil
from pathlib import Path

import polars as pl

from homeroom.experiments.paper.comparison import Findings
from homeroom.experiments.paper.results import Effort
from homeroom.experiments.paper.trial import Trial, only, read, under
from homeroom.simulation import simulate

_TESTED = 3


def grow(folder: Path, effort: Effort, days: int, seed: int) -> Findings:
    """All rooms train together, but only the first three are fitted and tested. They are the same at every size."""
    made = simulate(
        folder, rooms=max(effort.sizes), days=days, pupils=effort.pupils, test_days=effort.test_days, seed=seed
    )
    campus, test = under(read(made.train), seed=seed), made.test
    rooms = list(campus.tables)
    for room in rooms[_TESTED:]:
        shutil.rmtree(test / room)
    yield "sizes", Trial(under(campus, method="alone")).judged(None, test).with_columns(days=days, rooms=pl.lit(1))
    for size in effort.sizes:
        trial = Trial(only(campus, rooms[:size]), private=True)
        yield "sizes", trial.judged(trial.trained(), test).with_columns(days=days, rooms=pl.lit(size))
