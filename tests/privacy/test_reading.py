"""One more pupil, typed into generated campuses, changes nobody else's rows and moves no release by more than 1."""

from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from homeroom.campus.loading import load_campus
from homeroom.campus.settings import PrivacySettings, Settings, TrainingSettings
from homeroom.campus.table import PERSON, TIME
from homeroom.errors import HomeroomError
from homeroom.experiments.audit.reading import ODD_CELLS, ODD_TIMES
from homeroom.experts import recipe_for
from homeroom.federation.driver import drive
from homeroom.federation.rows import gather_campus
from homeroom.federation.transport import SideBySide, contribution
from homeroom.privacy.gate import Gate
from homeroom.privacy.units import units_of

SETTINGS = Settings(timezone="Europe/Berlin")
RECIPE = recipe_for(TrainingSettings(rounds=6), PrivacySettings(epsilon=100))
LAYOUTS = {
    "wide": ["time", "pupil", "a", "b"],
    "dated": ["date", "time", "pupil", "a", "b"],
    "long": ["time", "pupil", "metric", "value", "unit"],
}
SPELLINGS = {"iso": "%Y-%m-%d", "day": "%d/%m/%Y", "short": "%Y/%m/%d"}
ODD = st.sampled_from(
    ["", " ", *ODD_CELLS, *ODD_TIMES, "1e300", "-", "kg", "average", "a", "b", "2026-10-25 02:30", "0", "Zoë"]
)


def lines(layout, spelling, comma, pupils, seed):
    """Through the hour that comes twice, with numbers of three decimals and one that proves its mark."""
    rng, found = np.random.default_rng(seed), []
    for minutes in (0, 50, 10, 70):
        time = datetime(2026, 10, 25, 2) + timedelta(minutes=minutes)
        day, clock = f"{time:{SPELLINGS[spelling]}}", f"{time:%H:%M}"
        for pupil in pupils:
            a, b = (
                f"{x:.{digits}f}".replace(".", "," if comma else ".")
                for x, digits in zip(rng.normal(50, 9, 2), (3, 3 - comma), strict=True)
            )
            found += {
                "wide": [[f"{day} {clock}", pupil, a, b]],
                "dated": [[day, clock, pupil, a, b]],
                "long": [[f"{day} {clock}", pupil, "a", a, "bpm"], [f"{day} {clock}", pupil, "b", b, "count"]],
            }[layout]
    return found


def read(write, layout, comma, rooms):
    mark = ";" if comma else ","
    files = {
        f"{room}/t.csv": "".join(
            mark.join(f'"{cell}"' if mark in cell else cell for cell in row) + "\n" for row in [LAYOUTS[layout], *rows]
        )
        for room, rows in rooms.items()
    }
    return load_campus(write(files), SETTINGS)


def others(campus):
    frame = campus.public_tables["r0"]["t"].fresh.frame
    return Counter(frame.filter(pl.col(PERSON) != "new").with_columns(pl.col(TIME).to_physical()).rows())


def released(campus):
    return gather_campus(campus.public_tables, units_of(campus.public_tables, None))


@pytest.fixture(scope="module")
def base(write):
    @cache
    def base(layout, spelling, comma):
        rooms = {f"r{r}": lines(layout, spelling, comma, [f"S{r}{p}" for p in range(8)], r) for r in range(3)}
        campus = read(write, layout, comma, rooms)
        tasks, rows = campus.schema.tasks.values(), released(campus)
        plan = RECIPE.plan(tasks, 3)
        # So few pupils would be left to their rooms, so the states come from a run with next to no noise.
        quiet = replace(plan, releases={name: replace(one, cost=1e6) for name, one in plan.releases.items()})
        states = [
            progress.public
            for progress in drive(RECIPE, tasks, quiet, SideBySide(RECIPE, {range(quiet.rooms): rows}, Gate(quiet)))
        ]
        return rooms, campus, rows, dict(zip(RECIPE.schedule(tasks), states, strict=True))

    return base


@settings(max_examples=200)
@given(st.sampled_from(list(LAYOUTS)), st.sampled_from(list(SPELLINGS)), st.booleans(), st.data())
def test_one_more_pupil_changes_nobody_else(write, base, layout, spelling, comma, data):
    rooms, before, rows, states = base(layout, spelling, comma)
    new = data.draw(st.permutations(lines(layout, spelling, comma, ["new"], 9) * data.draw(st.sampled_from([1, 8]))))
    new, free = [list(row) for row in new], [i for i, name in enumerate(LAYOUTS[layout]) if name != "pupil"]
    for column, cell, count in data.draw(
        st.lists(st.tuples(st.sampled_from(free), ODD, st.sampled_from([1, 99])), min_size=1, max_size=2)
    ):
        for row in new[:count]:
            row[column] = cell
    at = data.draw(st.sampled_from([0, 5, len(rooms["r0"])]))
    try:
        after = read(write, layout, comma, rooms | {"r0": rooms["r0"][:at] + new + rooms["r0"][at:]})
    except HomeroomError:
        assume(False)
    assert after.schema.tasks == before.schema.tasks
    assert others(after) == others(before)
    more, gate = released(after), Gate(RECIPE.plan(before.schema.tasks.values(), 3))
    assert {"counts", "bins", "gaussian", "mixtures"} <= set(states)
    for release, public in states.items():
        one, other = (gate.clipped(contribution(RECIPE, release, public, own)) for own in (rows, more))
        assert sum(np.sum((one[name].astype(float) - other[name]) ** 2) for name in one) <= 1, release
