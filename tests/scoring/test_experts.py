import campuses
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import NearestNeighbors

from homeroom.campus.loading import find_settings, load_campus
from homeroom.campus.settings import AlertSettings, Settings
from homeroom.experts import EXPERTS
from homeroom.scoring import similar, thresholds
from homeroom.scoring.folds import folds_of
from homeroom.scoring.judges import Room


def table(task, frame):
    return load_campus({"room": {task: frame}}, find_settings({}, campuses.settings(task))).tables["room"][task]


def test_a_rooms_forest_is_as_accurate_as_scikit_learns():
    digits = load_digits()
    frame = pl.DataFrame(digits.data).with_columns(label=digits.target.astype(str))
    settings = {"tasks": {"t": {"kind": "classification", "label": "label", "classes": list("0123456789")}}}
    whole = load_campus({"room": {"t": frame}}, find_settings({}, settings)).tables["room"]["t"]
    train, test = whole.take(np.arange(600)), whole.take(np.arange(600, len(whole)))
    said = EXPERTS["forest"].fit(Room(train, Settings())).judge(test)["forest"]
    reference = ExtraTreesClassifier(80, random_state=0).fit(train.numbers, train.labels)
    np.testing.assert_allclose(said.sum(axis=1), 1, atol=1e-5)
    assert np.mean(said.argmax(axis=1) == test.labels) > reference.score(test.numbers, test.labels) - 0.02


def test_neighbours_are_scikit_learns_and_leave_out_known_incidents():
    rng = np.random.default_rng(0)
    stored = similar.fit(table("link", campuses.link(rng, 300, 20)))
    points = stored.place(table("link", campuses.link(rng, 600, 0)))
    assert len(stored.points) == 280
    expected = NearestNeighbors(n_neighbors=3).fit(stored.points).kneighbors(points, return_distance=False)
    np.testing.assert_array_equal(stored.nearest(points, 3), expected)


def test_two_unlabelled_incidents_do_not_vouch_for_a_third():
    rng = np.random.default_rng(0)

    def rows(count, odd):
        return table(
            "link", campuses.link(rng, count, odd).with_columns(pl.col("a") * (1 + 2 * pl.col("label")), label=0)
        )

    distances = EXPERTS["neighbours"].fit(Room(rows(300, 2), Settings())).judge(rows(1010, 10))["neighbours"]
    assert distances[:10].min() > np.quantile(distances[10:], 0.95)


def test_folds_keep_a_person_or_a_stretch_of_time_together():
    rng = np.random.default_rng(0)
    people = campuses.pose(rng, 200).with_columns(pupil=rng.integers(20, size=200))
    folds = people.with_columns(fold=folds_of(table("pose", people))[0])
    assert folds.group_by("pupil").agg(pl.col("fold").n_unique())["fold"].max() == 1
    assert folds["fold"].n_unique() > 2
    assert np.all(np.diff(folds_of(table("air", campuses.air(rng, 200).reverse()))[0]) <= 0)


def kept(scores):
    return thresholds.keep(scores, pl.Series([None] * len(scores), dtype=pl.Datetime))


@pytest.mark.parametrize(("rows", "least", "most"), [(30, 0.028, 0.037), (300, 0.009, 0.015), (5000, 0.009, 0.012)])
def test_a_threshold_gives_the_rate_that_it_states(rows, least, most):
    rng = np.random.default_rng(0)
    found = [kept(rng.exponential(size=rows)).threshold(AlertSettings()) for _ in range(400)]
    true = np.exp([-threshold.value for threshold in found])
    assert least < true.mean() < most
    assert np.mean([threshold.rate for threshold in found]) == pytest.approx(true.mean(), rel=0.25)
    assert np.mean([one.low <= rate <= one.high for one, rate in zip(found, true, strict=True)]) > 0.8


@pytest.mark.parametrize(("normal", "odd", "most"), [(395, 5, 7), (39, 1, 10)])
def test_a_few_unlabelled_incidents_do_not_put_the_threshold_out_of_reach(normal, odd, most):
    scores = np.r_[np.random.default_rng(0).exponential(size=normal), np.full(odd, 50.0)]
    assert kept(scores).cut(AlertSettings()) < most


@given(st.lists(st.floats(-100, 100), min_size=8, max_size=300), st.floats(1e-4, 0.5))
def test_no_more_held_out_rows_would_alert_than_two_or_twice_the_budget(scores, budget):
    passed = np.sum(np.array(scores) > kept(np.array(scores)).cut(AlertSettings(budget=budget)))
    assert passed <= max(2, 2 * budget * len(scores))


@given(st.integers(0, 1000), st.integers(8, 600))
def test_a_stricter_budget_never_lowers_the_threshold(seed, rows):
    normal = kept(np.random.default_rng(seed).standard_t(3, rows))
    cuts = [normal.cut(AlertSettings(budget=budget)) for budget in np.geomspace(1e-4, 0.5, 30)]
    assert np.all(np.diff(cuts) <= 1e-12)


def test_a_quiet_regime_keeps_its_own_scale_beside_a_far_louder_one():
    rng = np.random.default_rng(0)

    def traffic(rows, leak=0.0):
        app = rng.integers(3, size=rows)
        up = np.array([4, 100, 20_000])[app] * rng.lognormal(0, 0.2, rows) + leak * (app == 1)
        return table("link", pl.DataFrame({"a": up, "b": 10 * app + rng.normal(size=rows), "c": 0.0, "label": 0})), app

    judge = EXPERTS["mixtures"].fit(Room(traffic(1500)[0], Settings()))
    (normal, _), (leaking, app) = traffic(2000), traffic(300, leak=900)
    usual, odd = (judge.judge(rows)["mixtures-reading"] for rows in (normal, leaking))
    assert np.mean(odd[app == 1] > np.quantile(usual, 0.99)) > 0.9
