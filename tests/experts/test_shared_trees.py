import campuses
import numpy as np
import polars as pl
import pytest

import homeroom
from homeroom.campus.settings import PrivacySettings, TrainingSettings
from homeroom.experts import recipe_for

TASKS = ("pose", "marks", "link")


def test_no_private_plan_holds_trees(tmp_path):
    tasks = homeroom.preview(campuses.frames(), tmp_path, settings=campuses.SETTINGS).campus.schema.tasks.values()
    assert {"trees", "boosting"} <= recipe_for(TrainingSettings(), None).plan(tasks, 4).releases.keys()
    assert {"trees", "boosting"}.isdisjoint(recipe_for(TrainingSettings(), PrivacySettings()).plan(tasks, 4).releases)


def test_a_room_without_labels_learns_from_the_others_trees(tmp_path):
    frames = campuses.frames(tasks=TASKS[:2])
    frames["room-0"] = {task: frame.with_columns(label=None) for task, frame in frames["room-0"].items()}
    settings = campuses.settings(*TASKS[:2])
    run = homeroom.train(frames, tmp_path / "run", settings=settings, experts=["trees"], privacy=False)
    found = homeroom.evaluate(run, {"room-0": campuses.frames(seed=1, tasks=TASKS[:2])["room-0"]}).overall
    assert found["f1"] > 0.85
    assert found["r2"] > 0.8


def test_thresholds_come_from_trees_that_never_saw_the_row(tmp_path):
    """Labels that nothing predicts are learnt by heart, so the trees' own rows would set far too low a threshold."""
    rng = np.random.default_rng(0)

    def noise(rows):
        return pl.DataFrame(rng.normal(size=(rows, 6))).with_columns(label=(rng.random(rows) < 0.2).astype(int))

    options = {"settings": {"tasks": {"t": {"label": "label"}}}, "experts": ["trees", "mixtures"], "privacy": False}
    run = homeroom.train({room: {"t": noise(600)} for room in "abc"}, tmp_path / "run", **options)
    assert homeroom.score_rows(run, "a", "t", noise(3000), budget=0.1)["alert"].mean() == pytest.approx(0.1, abs=0.05)


def test_asking_for_trees_under_privacy_leaves_the_other_experts(tmp_path):
    frames, options = campuses.frames(tasks=["pose"]), {"settings": campuses.settings("pose")}
    run = homeroom.train(frames, tmp_path / "run", experts=["trees", "own"], **options)
    assert homeroom.evaluate(run, campuses.frames(seed=1, tasks=["pose"])).overall["f1"] > 0.8
