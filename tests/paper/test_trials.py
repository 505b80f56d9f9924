"""The experiments' short cuts give what the product itself gives."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import stats

import homeroom
from homeroom.campus.loading import find_settings, load_campus
from homeroom.experiments.paper.intervals import estimate
from homeroom.experiments.paper.stopwatch import Stopwatch
from homeroom.experiments.paper.trial import Trial, read, under
from homeroom.simulation import simulate


@pytest.fixture
def made(tmp_path, monkeypatch):
    monkeypatch.setattr("homeroom.simulation.campus.TASKS", ("band",))
    return simulate(tmp_path / "campus", days=1, pupils=12, test_days=1)


def test_ditto_on_fedavgs_model_is_the_products_ditto(made, tmp_path):
    options = {"experts": ["network"], "rounds": 5}
    run = homeroom.train(made.train, tmp_path / "run", method="ditto", privacy=False, **options)
    expected = homeroom.evaluate(run, made.test).cells
    campus = under(read(made.train), **options)
    found = Trial(under(campus, method="ditto")).judged(Trial(under(campus, method="fedavg")).trained(), made.test)
    assert_frame_equal(found.select(expected.columns), expected)


def test_timing_each_room_leaves_the_model_as_it_was(made):
    trial = Trial(under(read(made.train), experts=["network"], rounds=3))
    *_, timed = trial.steps(Stopwatch(trial))
    for ours, plain in zip(timed.history, trial.trained().history, strict=True):
        assert ours.room_losses["band"] == pytest.approx(plain.room_losses["band"], abs=1e-4)


@pytest.mark.parametrize("topology", ["star", "tree", "ring", "mesh"])
def test_default_local_steps_solve_a_regression_on_alike_columns(topology):
    """Alike columns make the loss steep. The label is one of them, so the least loss is nearly 0."""
    rng, frames = np.random.default_rng(0), {}
    for room in "abcd":
        level = rng.normal(size=(100, 1))
        frames[room] = {"link": pl.DataFrame(level + 0.05 * rng.normal(size=(100, 6)), [*"uvwxy", "label"])}
    settings = find_settings(frames, {"tasks": {"link": {"kind": "regression", "label": "label"}}})
    campus = under(load_campus(frames, settings), experts=["network"], topology=topology, local_steps=5, rounds=15)
    assert Trial(campus).trained().history[-1].losses["link"] < 0.1


@given(st.integers(2, 8), st.integers(0, 1000))
def test_intervals_are_students_over_the_seeds_means(seeds, draw):
    values = np.random.default_rng(draw).normal(size=(seeds, 3))
    found = estimate(pl.DataFrame({"seed": np.repeat(range(seeds), 3), "x": values.ravel()}), pl.col("x"))
    test = stats.ttest_1samp(values.mean(axis=1), 0)
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(test.confidence_interval())
    assert found.positive == (test.statistic > 0 if test.pvalue < 0.05 else None)


def test_one_seed_has_no_interval_and_decides_nothing():
    found = estimate(pl.DataFrame({"seed": [0, 0], "x": [1.0, 2.0]}), pl.col("x"))
    assert f"{found:.1f}" == "1.5"
    assert found.positive is None
