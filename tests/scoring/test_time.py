from datetime import timedelta

import campuses
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import homeroom
from homeroom.campus.loading import find_settings, load_campus
from homeroom.experts.context import context, series
from homeroom.experts.context.medians import trailing
from homeroom.experts.network import clock
from homeroom.federation.rows import gather
from homeroom.models.features import features_of
from homeroom.scoring.timeline import Timeline


def table(frame, zone="UTC", **roles):
    settings = find_settings({}, {"timezone": zone, "tasks": {"air": {"time": "time", **roles}}})
    return load_campus({"room": {"air": frame}}, settings).tables["room"]["air"]


def air(rows, seed=0, first=0):
    return campuses.air(np.random.default_rng(seed), rows, first)


def test_hours_follow_the_local_clock_through_a_change_to_summer_time():
    rows = table(air(48 * 30), "Europe/Berlin")
    expected = [24 * time.weekday() + time.hour + time.minute / 60 for time in rows.frame["@time"]]
    np.testing.assert_allclose(features_of(rows).hours, expected, atol=1e-6)


@given(st.floats(0, 168, exclude_max=True) | st.just(np.nan))
def test_every_time_weighs_the_same_and_only_weekends_are_marked(hours):
    marks = clock.marks(np.array([hours]))[0]
    assert marks[:24].sum() == pytest.approx(clock.marks(np.zeros(1)).sum())
    assert marks[24] == (hours >= 5 * 24)


def test_whole_hours_are_held_out_but_never_from_a_private_release():
    rows = table(air(2000))
    held_out = gather({0: rows}).held_out
    assert 0.1 < held_out.mean() < 0.15
    np.testing.assert_array_equal(held_out[::2], held_out[1::2])
    assert not gather({0: rows}, {0: np.zeros(2000, int)}).held_out.any()


def test_a_score_is_lowered_only_by_its_own_devices_last_one():
    rows = table(air(6).with_columns(unit=pl.Series(list("ababab"))), device="unit")
    np.testing.assert_allclose(series.lasting(Timeline(rows), np.array([0.0, 10, 10, 9, 9, 2])), [0, 9, 7, 9, 10, 2])


@pytest.mark.parametrize(
    ("minutes", "expected", "sources"),
    [
        (5, [8, 8 * np.exp(-0.5), 8 * np.exp(-1), 0.8 * 8 / 4, 0.8 * 8 / 5], [0] * 5),
        (15, [8, 0, 0, 0, 0], [0, 1, 2, 3, 4]),
    ],
)
def test_a_score_lingers_only_where_readings_come_within_a_quarter_of_an_hour(minutes, expected, sources):
    times = pl.Series([air(1)["time"][0] + timedelta(minutes=minutes * step) for step in range(5)])
    found = series.lingering(Timeline(table(air(5).with_columns(time=times))), np.r_[8.0, 0, 0, 0, 0])
    np.testing.assert_allclose(found[0], expected)
    assert found[1].tolist() == sources


@pytest.mark.parametrize(("window", "irregular"), [(20, 0.5), (200, 0.5), (60, 0.005)])
def test_trailing_medians_are_numpys_whether_windows_are_sorted_or_slid(window, irregular):
    rng = np.random.default_rng(0)
    values, wanted = rng.normal(size=(400, 2)), np.arange(100, 400)
    clock = np.cumsum(1 + 3 * (rng.random(400) < irregular))
    values[::3, 0] = np.nan
    expected = [np.nanmedian(values[(clock >= now - window) & (clock < now)], axis=0) for now in clock[wanted]]
    np.testing.assert_allclose(trailing(values, clock, window, wanted), expected)


def test_the_profile_takes_a_clear_pattern_whole_and_ignores_noise():
    rows = table(air(48 * 5))
    fitted = context.fit(rows, ())
    usual = pl.DataFrame(fitted.scale.restore(fitted.profile[:96:2]), schema=rows.task.feature_names)
    assert np.abs(usual["gas"].to_numpy() - 700 - 200 * np.sin(np.arange(48) * np.pi / 24)).max() < 20
    assert usual["pressure"].std() < 0.7  # a slot's own median would vary by 1.6


def trained(tmp_path, rows):
    options = {"settings": campuses.settings("air"), "experts": ["network"], "method": "alone"}
    return homeroom.train({"room": {"air": rows}}, tmp_path / "run", **options)


def test_the_network_finds_ordinary_readings_at_the_wrong_hour(tmp_path):
    run, new = trained(tmp_path, air(1500)), air(2000, seed=1, first=1500)
    assert homeroom.score_rows(run, "room", "air", new)["alert"].mean() < 0.025
    late = new.with_columns(pl.col("time") + timedelta(hours=12)).filter((pl.col("gas") - 700).abs() > 150)
    assert homeroom.score_rows(run, "room", "air", late)["alert"].mean() > 0.8


def test_an_hour_that_the_room_has_never_seen_is_no_reason_for_alerts(tmp_path):
    def steady(seed):
        rng = np.random.default_rng(seed)
        return air(4000).with_columns(gas=rng.normal(700, 10, 4000), warmth=rng.normal(21, 1, 4000))

    morning = pl.col("time").dt.hour().is_between(8, 11) & (pl.col("time").dt.weekday() < 6)
    run = trained(tmp_path, steady(1).filter(morning))
    assert homeroom.score_rows(run, "room", "air", steady(2).filter(~morning))["alert"].mean() < 0.04


def test_rows_that_share_a_time_score_the_same_in_two_files_as_in_one(tmp_path):
    run = homeroom.train({"room": {"air": air(100)}}, tmp_path / "run", method="alone", experts=["own", "context"])
    new = pl.concat([air(8, seed, first=100) for seed in (1, 2)]).sort("time")
    whole = homeroom.score_rows(run, "room", "air", new)["score"]
    parts = [homeroom.score_rows(run, "room", "air", part, remember=True)["score"] for part in new.iter_slices(4)]
    np.testing.assert_allclose(pl.concat(parts), whole, atol=1e-5)
