"""What every expert promises, those of the manual's page on extending too."""

from dataclasses import replace
from functools import cache

import campuses
import numpy as np
import polars as pl
import pytest

from homeroom import experts
from homeroom.api.cells import fit_room
from homeroom.api.options import overridden
from homeroom.campus.loading import find_settings, load_campus
from homeroom.experiments.audit.findings import bound_epsilon
from homeroom.experiments.audit.transcript import Transcript
from homeroom.federation.driver import begin, started
from homeroom.federation.in_memory import InMemory
from homeroom.federation.rows import gather_campus
from homeroom.federation.transport import contribution
from homeroom.privacy.gate import Gate
from homeroom.runs import archive
from homeroom.runs.run import Cell, Shared
from homeroom.scoring.fitting import Unfit

pytestmark = [pytest.mark.usefixtures("examples"), pytest.mark.xdist_group("contract")]
NAMES = [*experts.EXPERTS, "iforest", "centre"]
FRAMES = campuses.frames(rooms=3, rows=160)
SETTINGS = find_settings({}, campuses.SETTINGS | {"training": {"rounds": 12}, "privacy": {"epsilon": 20}})
CAMPUS = load_campus(FRAMES, SETTINGS)
NEW = load_campus(campuses.frames(1, 1, 60, first=160), SETTINGS, known=CAMPUS.schema, for_scoring=True).tables[
    "room-0"
]


@cache
def trained(name):
    """The shared models, and room 0's for each task that the expert serves."""
    settings = overridden(SETTINGS, training={"experts": [name]})
    recipe = experts.recipe_for(settings.training, None if name == "trees" else settings.privacy)
    shared, found = InMemory(recipe, generator=np.random.default_rng(0)).run(CAMPUS.tables).models, {}
    for task, table in CAMPUS.tables["room-0"].items():
        try:
            found[task] = fit_room(table, settings, shared.get(task))
        except Unfit:
            continue
    assert found and bool(shared) == bool(experts.find(name).sharing)
    return shared, found


def said(model, table):
    return model.scores(table, None).values if table.task.kind == "anomaly" else model.predictions(table)


@pytest.mark.parametrize("name", NAMES)
def test_scores_are_finite_also_where_values_are_missing_or_wild(name):
    for task, model in trained(name)[1].items():
        table = NEW[task]
        odd = [
            pl.Series(one.name, np.roll(np.resize([np.nan, 1e300, np.nan, -1e30, 0], 60), place), nan_to_null=True)
            for place, one in enumerate(table.task.numbers)
        ]
        blank = [pl.lit(None, table.frame[one].dtype).alias(one) for one in table.task.feature_names]
        for columns in ([], odd, blank):
            found = said(model, replace(table, frame=table.frame.with_columns(columns)))
            assert len(found) == 60 and np.isfinite(found).all(), task


@pytest.mark.parametrize("name", NAMES)
def test_a_row_scores_the_same_without_later_rows_and_by_itself(name):
    for task, model in trained(name)[1].items():
        whole = said(model, NEW[task])
        assert np.ptp(whole, axis=0).min() > 0
        np.testing.assert_allclose(said(model, NEW[task].take(slice(25))), whole[:25], rtol=1e-3, atol=1e-4)
        row = 0 if model.memory else 33  # with a memory, only the first has no past
        np.testing.assert_allclose(said(model, NEW[task].take(np.array([row]))), whole[[row]], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_what_is_stored_scores_the_same_and_can_be_adapted_again(name):
    shared, models = trained(name)
    stored = archive.from_bytes(archive.to_bytes(Shared(shared, ())), Shared).models
    for task, model in models.items():
        opened = archive.from_bytes(archive.to_bytes(Cell(model, 0, ())), Cell).model
        again = fit_room(
            CAMPUS.tables["room-0"][task], overridden(SETTINGS, training={"experts": [name]}), stored.get(task)
        )
        for other in (opened, again):
            np.testing.assert_allclose(said(other, NEW[task]), said(model, NEW[task]), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    "name", [*(name for name, one in experts.EXPERTS.items() if one.sharing and name != "trees"), "centre"]
)
def test_the_worst_unit_moves_each_release_by_its_bound_and_no_more(name):
    training = overridden(SETTINGS, training={"experts": [name], "rounds": 6}).training
    trial = InMemory(experts.recipe_for(training, SETTINGS.privacy), generator=np.random.default_rng(0))
    sent = [task.name for task in CAMPUS.schema.tasks.values() if trial.recipe.shares(task)]
    found, shared = bound_epsilon(trial, Transcript(FRAMES, CAMPUS, sent))
    own = [one for one in found.releases if trial.recipe.turns[one.release].expert == name]
    assert shared == sorted(sent) and max(one.shift for one in own) > 0.9
    assert all(one.shift <= 1 and not one.side_door for one in found.releases)


@pytest.mark.parametrize("release", ["trees", "boosting"])
def test_one_row_moves_trees_sums_beyond_any_bound_so_a_private_gate_refuses_them(release):
    recipe = experts.recipe_for(overridden(SETTINGS, training={"experts": ["trees"]}).training, None)
    public = started(recipe, begin(trained("trees")[0], 3).public)
    rows = gather_campus(CAMPUS.tables, None)
    with_row, without = (
        contribution(recipe, release, public, {task: own.take(slice(first, None)) for task, own in rows.items()})
        for first in (0, 1)
    )
    assert np.linalg.norm([np.linalg.norm(with_row.sums[name] - without.sums[name]) for name in without.sums]) > 1.5
    with pytest.raises(TypeError, match="not clipped"):
        Gate(experts.recipe_for(SETTINGS.training, SETTINGS.privacy).plan(CAMPUS.schema.tasks.values(), 3)).clipped(
            with_row
        )
