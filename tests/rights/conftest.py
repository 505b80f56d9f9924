from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest


@pytest.fixture(scope="session")
def band():
    """A room's wristbands: a reading a day from each pupil, up to half a day ago. S017's are all near 333."""

    def band(pupils=("S016", "S017", "S0170"), days=20):
        now, rng = datetime.now(UTC), np.random.default_rng(0)
        return pl.DataFrame(
            {
                "time": f"{now - timedelta(days=day - 0.5):%Y-%m-%d %H:%M:%S}",
                "device": f"band-{pupil}",
                "pupil": pupil,
                "beats": round(rng.normal(333 if pupil == "S017" else 70, 3), 2),
                "steps": round(rng.normal(30, 3), 2),
            }
            for day in range(days, 0, -1)
            for pupil in pupils
        )

    return band


@pytest.fixture
def campus(tmp_path, band):
    for room, pupils in (("a", ("S016", "S017", "S0170")), ("b", ("S020", "S021"))):
        (tmp_path / "campus" / room).mkdir(parents=True)
        band(pupils).write_csv(tmp_path / "campus" / room / "band.csv")
    (tmp_path / "campus/homeroom.toml").write_text('[training]\nexperts = ["mixtures", "own", "context"]\n')
    return tmp_path / "campus"
