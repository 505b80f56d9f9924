"""A room that goes on learning keeps its budget as readings move, and hides no fault."""

import re
import shutil
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from classroom import air, between
from polars.testing import assert_frame_equal

import homeroom
from homeroom.campus.loading import load_table
from homeroom.campus.schema import Number, Task
from homeroom.campus.settings import Settings
from homeroom.scoring import history
from homeroom.scoring.history import remembered

TIME, CO2, WARMTH = pl.col("time"), pl.col("co2"), pl.col("temperature")
NEXT = air(14, 14)
START = 14 * 24  # hours, at which those rows begin
QUICK = {"experts": ["own", "context"]}


def trained(folder, rows, **options):
    return homeroom.train({"room": {"air": rows}}, folder / "run", method="alone", **options)


def scored(run, rows, **options):
    return rows.hstack(homeroom.score_rows(run, "room", "air", rows, **options).select("score", "alert", "reason"))


def rate(rows, where=True):
    return rows.filter(where)["alert"].mean()


def changes(rows):
    """The column, old level and new level of each change that was told."""
    found = re.findall(r"(\w+) has changed from about (\S+) to about ([^;\s]+)", " ".join(rows["reason"].drop_nulls()))
    return [(column, float(old), float(new)) for column, old, new in found]


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    """Two weeks, with every expert and a battery that has not moved."""
    return trained(tmp_path_factory.mktemp("room"), air(0, 14).with_columns(battery=96))


@pytest.fixture
def own(room, tmp_path):
    return homeroom.Run(shutil.copytree(room.folder, tmp_path / "own"))


def test_a_quiet_room_keeps_its_budget_and_tells_no_change(tmp_path):
    rows = scored(trained(tmp_path, air(0, 28)), air(28, 42))
    assert 0.005 < rate(rows) < 0.015
    assert rows.filter(alert=0)["reason"].null_count() == len(rows.filter(alert=0))


def test_the_first_weekend_makes_the_room_less_sure_but_not_blind(tmp_path):
    run, weekend = trained(tmp_path, air(0, 5)), TIME.dt.weekday() > 5
    unheated = air(5, 14).with_columns(WARMTH - weekend.cast(int))
    rows = scored(run, unheated)
    assert rate(rows, between(120, 168)) < 0.04 and rate(rows, between(168, 192)) < 0.04 and rate(rows) < 0.02
    fire = scored(run, unheated.with_columns(WARMTH + 15 * between(130, 131))).filter(between(130, 131))
    assert fire["reason"].str.contains("^temperature is .*, too high for any hour").all()
    # By the second weekend it knows that a lesson's air is wrong on a Saturday.
    for hour, found in ((130, 0), (298, 1)):
        rows = scored(run, unheated.with_columns(CO2 + 600 * between(hour, hour + 1)))
        assert rate(rows, between(hour, hour + 1)) == found


def test_hours_that_training_lacked_make_the_room_less_sure(tmp_path):
    run = trained(tmp_path, air(0, 12).filter(TIME.dt.hour().is_between(8, 16)), **QUICK)
    assert rate(scored(run, air(14, 7))) < 0.04


def test_a_battery_may_lose_a_point_but_not_all(room):
    assert rate(scored(room, NEXT[:96].with_columns(battery=95))) < 0.04
    assert rate(scored(room, NEXT[:20].with_columns(battery=5))) == 1


@pytest.mark.parametrize(("degrees", "hour"), [(1, 0), (-6, 14)])
def test_a_lasting_change_alerts_for_under_a_day_and_is_told_once(room, degrees, hour):
    start = START + hour
    rows = NEXT.with_columns(WARMTH + degrees * between(start, 1e4), battery=96)
    found = scored(room, rows)
    assert rate(found, between(start, start + 6)) > 0.8
    assert rate(found, between(start + 24, 1e4)) < 0.015
    usual = NEXT["temperature"].mean()
    assert changes(found) == [("temperature", pytest.approx(usual, abs=0.1), pytest.approx(usual + degrees, abs=0.1))]
    later = between(START + 58, START + 60)
    assert rate(scored(room, rows.with_columns(WARMTH + 1.5 * later)), later) == 1


def test_a_return_to_the_trained_level_raises_no_alert_and_is_told(room):
    rows = scored(room, NEXT.with_columns(WARMTH + 3 * between(START, START + 72), battery=96))
    assert rate(rows, between(START + 72, START + 96)) < 0.1
    assert [round(new - old) for _, old, new in changes(rows)] == [3, -3]


def test_a_slow_drift_is_told_as_it_adds_up(room):
    rows = scored(room, NEXT.with_columns(WARMTH + np.linspace(0, 1, len(NEXT)), battery=96))
    told = changes(rows)
    assert rate(rows) < 0.02
    assert 1 <= len(told) <= 3 and {column for column, _, _ in told} == {"temperature"}
    assert told[-1][2] - told[0][1] > 0.5


def test_a_sensor_that_turns_noisy_alerts_for_a_day_and_is_told(room):
    noise = np.random.default_rng(0).normal(0, 2, len(NEXT))
    rows = scored(room, NEXT.with_columns(WARMTH + noise, battery=96))
    assert rate(rows, between(START, START + 12)) > 0.6 and rate(rows, between(START + 24, 1e4)) < 0.025
    assert rows["reason"].str.contains(r"temperature has become \d+ times as noisy").sum() >= 1


def test_an_incident_of_six_hours_alerts_throughout_and_again_on_later_days(room):
    incidents = [between(START + 24 * day + 9, START + 24 * day + 15) for day in (0, 1, 3)]
    rows = scored(room, NEXT.with_columns(CO2 + 300 * pl.any_horizontal(incidents), battery=96))
    assert [rate(rows, incident) for incident in incidents] == [1, 1, 1]
    assert changes(rows) == []


def test_an_incident_of_six_hours_is_not_learnt_from_a_reading_a_minute(tmp_path):
    run, incident = trained(tmp_path, air(0, 4, minutes=1), **QUICK), between(105, 111)
    rows = scored(run, air(4, 1, minutes=1).with_columns(WARMTH + 1.5 * incident))
    assert rate(rows, incident) > 0.98 and rate(rows, between(96, 105)) < 0.04


def test_short_incidents_on_every_day_do_not_raise_the_threshold_past_them(room):
    incident = TIME.dt.hour() == (5 * TIME.dt.day()) % 24
    assert rate(scored(room, NEXT.with_columns(CO2 + 200 * incident, battery=96)), incident) > 0.95


def test_a_frozen_sensor_alerts_for_288_readings_and_then_stands_as_a_change(room):
    rows = scored(room, NEXT.with_columns(humidity=43.0, battery=96))
    assert rate(rows[20:288]) == 1 and rows["alert"][400:].mean() < 0.02
    assert rows["reason"].str.contains("humidity has stayed at 43 for good").arg_true().to_list() == [288]


def test_a_limit_holds_however_long_it_is_broken(room):
    rows = scored(room, NEXT.with_columns(CO2 + 2000, battery=96))
    assert rate(rows) == 1 and rows["reason"].str.contains("above the limit of 2000").all()


def test_the_profile_follows_a_new_timetable(room):
    rows = scored(room, NEXT.with_columns(TIME + timedelta(hours=2), battery=96))
    assert rate(rows, between(START + 72, 1e4)) < 0.015
    at_the_old_hour = between(START + 8 * 24 + 9, START + 8 * 24 + 10)
    rows = scored(room, rows.select(NEXT.columns).with_columns(CO2 + 500 * at_the_old_hour, battery=96))
    assert rate(rows, at_the_old_hour) == 1


@pytest.mark.parametrize("spelt", [True, False])
def test_offsets_without_a_time_zone_show_that_the_clocks_have_changed(tmp_path, spelt):
    def in_berlin(rows):
        times = TIME.dt.replace_time_zone("Europe/Berlin")
        return rows.with_columns(times.dt.to_string("%FT%T%:z") if spelt else times)

    run = trained(tmp_path, in_berlin(air(7, 20)), **({} if spelt else QUICK))
    assert rate(scored(run, in_berlin(air(28, 7)))) < 0.025


@pytest.mark.parametrize(("old", "new"), [("%F %T", "%F %T+08:00"), ("%FT%T+08:00", "%F %R")])
def test_a_change_in_how_times_are_written_stops_until_the_zone_is_set(tmp_path, old, new):
    past, today = (rows.with_columns(TIME.dt.to_string(form)) for rows, form in ((air(0, 14), old), (NEXT, new)))
    run = trained(tmp_path, past, **QUICK)
    with pytest.raises(homeroom.HomeroomError, match=r"was trained on times with.*timezone ="):
        scored(run, today)
    homeroom.refresh(run, {"room": {"air": past}}, settings={"timezone": "Asia/Shanghai"})
    assert rate(scored(run, today)) < 0.015


def test_a_pulse_that_was_never_missing_is_not_blamed_on_other_readings(tmp_path):
    def bands(first_day, days):
        rng, times = np.random.default_rng(first_day), air(first_day, days)["time"]
        effort = rng.random(len(times))
        pulse, steps = 70 + 40 * effort + rng.normal(0, 3, len(times)), 160 * effort + rng.normal(0, 8, len(times))
        return pl.DataFrame(
            {"time": times, "heart_rate": pulse, "steps": steps, "skin": rng.normal(33, 0.3, len(times))}
        )

    run, failed = trained(tmp_path, bands(0, 10)), bands(10, 7).with_columns(heart_rate=255)
    assert rate(scored(run, failed)) < 0.02
    assert rate(scored(run, failed[:20].with_columns(skin=pl.col("skin") + 4))) == 1


def test_ordinary_rows_from_a_clock_that_was_not_set_raise_no_alert(room):
    lesson = NEXT.filter(between(START + 10, START + 13)).with_columns(time=datetime(1970, 1, 1), battery=96)
    assert rate(scored(room, lesson)) == 0
    assert rate(scored(room, lesson.with_columns(temperature=45))) == 1


def test_a_stray_date_and_a_holiday_add_no_days_of_history(tmp_path):
    stray = air(0, 1)[:1].with_columns(time=datetime(2000, 1, 1))
    run = trained(tmp_path, pl.concat([stray, air(0, 7), air(49, 7)]), **QUICK)
    assert run.cell("room", "air").model.normal.days == pytest.approx(14, abs=0.1)
    alerts = scored(run, air(56, 35), episodes_per_day=0.1).filter(alert=1)
    assert (alerts["time"].diff().fill_null(timedelta(1)) >= timedelta(hours=1)).sum() <= 7


def test_one_unlabelled_incident_in_training_does_not_hide_the_next(tmp_path):
    run = trained(tmp_path, air(0, 14).with_columns(WARMTH + 6 * between(200, 206)), **QUICK)
    incident = between(START + 30, START + 32)
    rows = scored(run, NEXT.with_columns(CO2 + 150 * incident))
    assert rate(rows, incident) == 1 and rate(rows, ~incident) < 0.025


def eventful(minutes, days):
    """Two devices through a lasting change, a new timetable, a frozen value, an incident and gaps."""
    first = air(14, days, minutes=minutes).with_columns(
        WARMTH + 2 * between(START + 30, 1e4), CO2 + 400 * between(START + 60, START + 61), unit=pl.lit("a")
    )
    second = air(14, days, seed=1, minutes=minutes).with_columns(
        TIME + timedelta(minutes=97),
        humidity=pl.when(between(START + 20, START + 110)).then(41.5).otherwise("humidity"),
        co2=pl.when(TIME.dt.hour() != 3).then(CO2),
        unit=pl.lit("b"),
    )
    return pl.concat([first, second.filter(~between(START + 130, START + 170))]).sort("time")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    rows = pl.concat([air(0, 12, seed=seed).with_columns(unit=pl.lit(unit)) for seed, unit in enumerate("ab")])
    settings = {"holidays": ["2026-03-25"], "tasks": {"air": {"time": "time", "device": "unit"}}}
    return trained(tmp_path_factory.mktemp("pair"), rows, settings=settings)


def same(first, second):
    assert_frame_equal(first, second, rel_tol=1e-4, abs_tol=1e-4)


@pytest.mark.parametrize(("minutes", "days", "every"), [(15, 35, "1d"), (2, 4, "317m")])
def test_one_long_file_scores_as_its_parts_do_with_remember(pair, tmp_path, minutes, days, every):
    rows, folder = eventful(minutes, days), shutil.copytree(pair.folder, tmp_path / "run")
    whole, run = scored(pair, rows), homeroom.Run(folder)
    parts = [part for _, part in rows.group_by(TIME.dt.truncate(every), maintain_order=True)]
    same(pl.concat(scored(run, part, remember=True) for part in parts), whole)
    assert changes(whole) and whole["alert"].sum() > 100
    # The last rows of each device, and 96 samples on seven days of each kind.
    assert len(pl.read_parquet(run.history_path("room", "air"))) <= 2 * (293 + 96 * 14)


def test_no_score_depends_on_a_later_row_or_on_another_device(pair):
    whole = scored(pair, rows := eventful(15, 14))
    for count in (1, 333, 1500):
        same(scored(pair, rows[:count]), whole[:count])
    same(scored(pair, rows.filter(unit="b")), whole.filter(unit="b"))


def test_a_table_that_is_scored_in_stretches_scores_the_same(pair, monkeypatch):
    whole = scored(pair, rows := eventful(15, 14).reverse())
    monkeypatch.setattr(history, "_STRETCH", 2000)
    same(scored(pair, rows), whole)


def test_what_was_learnt_outlasts_a_refresh_and_a_change_is_not_told_again(own):
    warmer = NEXT.with_columns(WARMTH + 2, battery=96)
    assert len(changes(scored(own, warmer[:300], remember=True))) == 1
    homeroom.refresh(own, {"room": {"air": air(0, 14).with_columns(battery=96)}})
    rows = scored(own, warmer[300:])
    assert rate(rows[:96]) < 0.04 and changes(rows) == []


def test_a_room_without_its_history_starts_from_training(own):
    own.history_path("room", "air").unlink()
    incident = between(START, START + 3)
    rows = scored(homeroom.Run(own.folder), NEXT.with_columns(WARMTH + 3 * incident, battery=96))
    assert rate(rows, incident) == 1 and rate(rows, between(START + 12, 1e4)) < 0.015


def test_a_history_that_grows_a_batch_at_a_time_stays_in_one_piece():
    task, history = Task(name="air", time="time", numbers=(Number(name="co2"),)), None
    for rows in air(0, 2).iter_slices(8):
        history = remembered(history, load_table(rows, task, Settings())[0])
    assert max(history.frame.n_chunks("all")) == 1
