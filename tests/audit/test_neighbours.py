"""From the files to the gate, on two campuses that differ in one person."""

import numpy as np
import polars as pl
import pytest

from homeroom.api.options import overridden
from homeroom.campus.loading import load_campus
from homeroom.experiments.audit.tap import Tap
from homeroom.experts import recipe_for
from homeroom.federation.in_memory import InMemory


def on_disk(campus, folder):
    for room, tasks in campus.items():
        (folder / room).mkdir(parents=True)
        for task, frame in tasks.items():
            frame.write_csv(folder / room / f"{task}.csv")
    return folder


def with_person(campus, values):
    """Someone with many rows, in every room and both tasks, strewn among the others' rows."""
    added = {room: dict(tasks) for room, tasks in campus.items()}
    for tasks in added.values():
        for task, columns in (("band", "ab"), ("marks", "cd")):
            own = tasks[task].head(40).with_columns(pupil=pl.Series(["X9", " x9"] * 20))
            own = own.with_columns(pl.Series(name, np.resize(values, 40)) for name in columns)
            own = own.with_columns(course=pl.lit("unheard of"), label=pl.lit("c")) if task == "marks" else own
            tasks[task] = pl.concat([own[:20], tasks[task][:9], own[20:], tasks[task][9:]])
    return added


@pytest.mark.parametrize(
    ("values", "training"),
    [
        ([5000.0], {}),
        ([1e308, -1e308, np.inf, np.nan, 5e-324, 0.0, 1e39], {}),
        ([5000.0], {"topology": "ring", "rounds": 2, "local_steps": 2}),
    ],
    ids=["far and alike", "hostile numbers", "room noise"],
)
def test_one_person_moves_no_release_by_more_than_its_sensitivity(frames, settings, tmp_path, values, training):
    settings, campus = overridden(settings, training=training, privacy={"epsilon": 20}), frames()
    first = load_campus(on_disk(campus, tmp_path / "without"), settings)
    second = load_campus(on_disk(with_person(campus, values), tmp_path / "with"), settings)
    assert first.schema == second.schema

    trial = InMemory(recipe_for(settings.training, settings.privacy), {"x9": "r2"}, generator=np.random.default_rng(0))
    one = Tap(trial.gate(first.tables).plan, trial.generator)
    *_, ours = trial.steps(first.tables, one)
    other = Tap(one.plan, trial.generator, replay=one.passages)
    *_, theirs = trial.steps(second.tables, other)

    assert set(ours.models) == {"air", "band", "marks"}
    np.testing.assert_array_equal(ours.iterate.z, theirs.iterate.z)
    moved = dict.fromkeys(one.plan.releases, 0.0)
    for a, b in zip(one.passages, other.passages, strict=True):
        squares = 0.0
        for sums, others in zip(a.clean, b.clean, strict=True):
            assert {name: value.shape for name, value in sums.items()} == {n: v.shape for n, v in others.items()}
            squares += sum(np.sum((sums[name].astype(float) - others[name]) ** 2) for name in sums)
        assert np.sqrt(squares) <= 1, a.release
        moved[a.release] = max(moved[a.release], np.sqrt(squares))
    assert all(length > 0.1 for length in moved.values())
