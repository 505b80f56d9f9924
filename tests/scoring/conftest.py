import campuses
import numpy as np
import polars as pl
import pytest

import homeroom


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Every kind of task, with the default noise. Room 3 lacks a column and has a constant and an empty one."""
    frames = campuses.frames(rows=300)
    frames["room-3"]["air"] = frames["room-3"]["air"].drop("warmth").with_columns(pressure=1000.0)
    frames["room-3"]["link"] = frames["room-3"]["link"].with_columns(c=pl.lit(None, pl.Float64))
    frames["room-3"]["pose"] = frames["room-3"]["pose"][:30]
    del frames["room-3"]["marks"]
    out = tmp_path_factory.mktemp("scoring") / "run"
    return homeroom.train(frames, out, settings=campuses.SETTINGS, generator=np.random.default_rng(0))
