"""No unit moves any release by more than 1, whatever its rows hold."""

from dataclasses import replace

import campuses
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from homeroom.campus.loading import find_settings, load_campus
from homeroom.experts import recipe_for
from homeroom.experts.mixtures import mean_shift
from homeroom.federation.in_memory import InMemory
from homeroom.federation.rows import gather_campus
from homeroom.federation.transport import contribution
from homeroom.privacy.units import units_of

TASKS = {name: task | {"person": "pupil"} for name, task in campuses.SETTINGS["tasks"].items() if name != "air"}
SETTINGS = find_settings({}, {"tasks": TASKS | {"air": {}}, "training": {"rounds": 8}, "privacy": {"epsilon": 50}})
FRAMES = {
    room: {
        task: frame if task == "air" else frame.with_columns(pupil=pl.format(room + "-{}", pl.int_range(pl.len())))
        for task, frame in tasks.items()
    }
    for room, tasks in campuses.frames(rooms=3, rows=120).items()
}
CAMPUS = load_campus(FRAMES, SETTINGS)
TRAINING = InMemory(recipe_for(SETTINGS.training, SETTINGS.privacy), generator=np.random.default_rng(0))
GATE = TRAINING.gate(CAMPUS.tables)
wild = st.sampled_from([0.0, 1.0, -7.5, 1013.0, 1e30, -1e300, 1e-300, float("inf"), float("nan")])


def rows_of(frames, home="room-0"):
    campus = load_campus(frames, SETTINGS)
    return campus, gather_campus(campus.tables, units_of(campus.tables, {"new": home}))


@pytest.fixture(scope="module")
def trained():
    """A public state with bins, mixtures, a network and uneven weights."""
    public = TRAINING.run(CAMPUS.tables).public
    assert set(public.models) == {"air", "pose", "marks", "link"}
    return public, rows_of(FRAMES)[1]


def clipped(release, public, rows):
    return GATE.clipped(contribution(TRAINING.recipe, release, public, rows))


def distance(release, public, rows, others):
    before, after = (clipped(release, public, own) for own in (rows, others))
    assert {name: part.shape for name, part in before.items()} == {name: part.shape for name, part in after.items()}
    return np.sqrt(sum(np.sum((after[name] - before[name]) ** 2) for name in before))


def distances(trained, frames, home="room-0"):
    _, others = rows_of(frames, home)
    return {release: distance(release, *trained, others) for release in GATE.plan.releases}


def with_rows(frames, room, task, values, repeats, **roles):
    """New rows go first, so that every other row changes its position."""
    frame = frames[room][task]
    numbers = [name for name, kind in frame.schema.items() if kind == pl.Float64]
    row = frame[:1].with_columns(**dict(zip(numbers, map(pl.lit, values), strict=False)), **roles)
    return frames | {room: frames[room] | {task: pl.concat([row] * repeats + [frame])}}


@settings(max_examples=12)
@given(st.lists(wild, min_size=4, max_size=4), st.sampled_from([1, 2, 40]), st.sampled_from(list(TASKS)), st.booleans())
def test_a_person_moves_no_release_by_more_than_its_bound(trained, values, repeats, task, everywhere):
    frames = FRAMES
    for room, name in [(room, name) for room in FRAMES for name in TASKS] if everywhere else [("room-1", task)]:
        frames = with_rows(frames, room, name, values, repeats, pupil=pl.lit("new"))
    found = distances(trained, frames, "room-1")
    assert all(distance <= 1 for distance in found.values()), found
    assert found["bins"] > 0.3


@settings(max_examples=12)
@given(st.lists(wild, min_size=3, max_size=3))
def test_a_row_moves_no_release_by_more_than_its_bound(trained, values):
    frames = with_rows(FRAMES, "room-0", "air", values, 1, time=pl.col("time") - pl.duration(days=1))
    found = distances(trained, frames)
    assert all(distance <= 1 for distance in found.values()), found


def test_the_bound_is_reached_so_that_the_tests_above_can_fail(trained):
    frames = with_rows(FRAMES, "room-0", "link", [1e9] * 3, 1, pupil=pl.lit("new"))
    assert distances(trained, frames)["mixtures"] > 0.95


@pytest.mark.parametrize(("few", "sums"), [(False, "link/incidents/counts"), (True, "link/shift")])
@settings(max_examples=5)
@given(st.lists(wild, min_size=3, max_size=3), st.sampled_from([1, 40]))
def test_a_persons_incidents_stay_within_the_bound_whether_few_or_many(trained, few, sums, values, repeats):
    public, rows = trained
    link = public.models["link"]
    state = link.states["mixtures"]
    state = replace(state, incidents=mean_shift.start(3) if few else state.gaussian)
    public = replace(public, models={"link": link.with_state("mixtures", state)})
    assert sums in clipped("mixtures", public, rows)
    _, others = rows_of(
        with_rows(FRAMES, "room-0", "link", values, repeats, pupil=pl.lit("new"), label=pl.lit(1, pl.Int64))
    )
    assert 0.2 < distance("mixtures", public, rows, others) <= 1


def test_a_person_counts_in_their_home_room_only():
    frames = with_rows(FRAMES, "room-0", "pose", [], 3, pupil=pl.lit("new"))
    tables = load_campus(with_rows(frames, "room-2", "link", [], 2, pupil=pl.lit("new")), SETTINGS).tables
    derived, listed = units_of(tables, None), units_of(tables, {"new": "room-2"})
    assert derived.of["room-0", "pose"][:3].tolist() == [-1] * 3
    assert derived.of["room-2", "link"][:2].tolist() == [-1, -1]
    assert listed.of["room-0", "pose"][:3].tolist() == [-1] * 3
    assert listed.of["room-2", "link"][0] == listed.of["room-2", "link"][1] > 0
    assert sorted((note.room, note.text[:6]) for note in derived.notes) == [("room-0", "3 rows"), ("room-2", "2 rows")]
