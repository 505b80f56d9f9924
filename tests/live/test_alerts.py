"""Scores, episodes and marks, with the clock in the test's hands."""

import json
import re
import shutil
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import homeroom
from homeroom.campus.settings import AlertSettings
from homeroom.episodes.budget import opening_score
from homeroom.live import review
from homeroom.live.broker import Message

HOUR = 3600


def replay(school, room, rows, size=2):
    """Each batch arrives at the time of its last row."""
    for part in rows.iter_slices(size):
        now = datetime.fromisoformat(part["time"][-1]).timestamp()
        room.take(school.messages(part), now)
        room.tick(now)


def changed(rows, places, **values):
    chosen = pl.int_range(pl.len()).is_in(list(places))
    return rows.with_columns(pl.when(chosen).then(value).otherwise(name).alias(name) for name, value in values.items())


def assert_scored_as_files_are(school):
    (school.room / "iot.csv").unlink()
    offline = homeroom.score(school.run, school.campus).frames["room-01"]["iot"]
    offline, live = (
        rows.sort("time", "device") for rows in (offline, pl.read_ndjson(school.scores, infer_schema_length=None))
    )
    np.testing.assert_allclose(live["score"], offline["score"], rtol=1e-6, atol=1e-6)
    same = ["time", "device", "alert", "reason"]
    assert live.select(same).rows() == offline.select(same).rows()
    assert 0 < live["alert"].sum() < len(live) / 2


def test_live_scores_equal_those_of_the_recorded_files_across_a_restart(school):
    rows = changed(school.air(14, 8, seed=1), [100, 102, 700], temperature=30.0)
    rows = changed(changed(rows, [5, 50], co2=None), [9], co2=-999.0)
    replay(school, school.watched(), rows[:10], size=1)
    replay(school, school.watched(), rows[10:650], size=97)
    replay(school, school.watched(), rows[650:], size=31)
    assert_scored_as_files_are(school)


def test_a_lasting_change_is_one_changed_episode_across_restarts_and_a_refresh(school):
    rows = school.air(14, 6, seed=1).with_columns(pl.col("temperature") + 3)
    replay(school, school.watched(), rows[:70], size=35)
    replay(school, school.watched(), rows[70:300], size=46)
    live = pl.read_ndjson(school.scores, infer_schema_length=None)
    offline = homeroom.score_rows(homeroom.Run(school.run), "room-01", "iot", rows[:300])
    assert live["reason"].to_list() == offline["reason"].to_list()
    homeroom.refresh(school.run, school.campus)
    replay(school, school.watched(), rows[300:], size=92)
    [found] = [one for one in review.episodes(school.campus, notes=True, last=99) if one.episode.kind == "changed"]
    levels = re.fullmatch(r"temperature has changed from about (.*) to about (.*)", found.episode.reason).groups()
    assert list(map(float, levels)) == pytest.approx([20.5, 23.5], abs=0.1)
    assert sorted(found.devices) == ["air-a", "air-b"]
    assert pl.read_ndjson(school.scores, infer_schema_length=None)["alert"][96:].mean() < 0.02


def test_values_sent_on_change_are_held_as_a_long_table_s_are(school):
    rows = changed(school.air(14, 1, seed=1).head(24), [12], temperature=30.0)
    for part in rows.iter_slices(12):
        room = school.watched()
        for step, (time, device, co2, temperature) in enumerate(part.iter_rows()):
            values = {"co2": "unavailable" if step == 5 else co2, "temperature": temperature}
            messages = [Message(f"{device}/sensor/{name}/state", str(value).encode()) for name, value in values.items()]
            room.take(messages[: 1 + (step % 3 == 0)], datetime.fromisoformat(time).timestamp())
    assert_scored_as_files_are(school)


def test_alerts_within_an_hour_are_one_episode_with_a_start_an_end_and_a_reason(school):
    rows = changed(school.air(14, 1, seed=1), [40, 42, 43, 80], temperature=33.0)
    replay(school, school.watched(), rows[:42], size=6)
    replay(school, school.watched(), rows[42:], size=6)
    events = [one for one in school.events() if one["reason"].startswith("temperature is 33 (expected about")]
    assert [(one["event"], one["start"][11:16], (one["end"] or "")[11:16], one["readings"]) for one in events] == [
        ("start", "10:00", "", 1),
        ("end", "10:00", "10:30", 3),
        ("start", "20:00", "", 1),
        ("end", "20:00", "20:00", 1),
    ]
    assert [one.devices for one in review.episodes(school.campus) if one.episode.id == events[0]["id"]] == [
        ["air-a", "air-b"]
    ]


def test_replayed_and_retained_messages_do_not_keep_a_dead_sensor_alive(school):
    now, room = school.today, school.watched()
    cached = Message("zigbee2mqtt/a", json.dumps({"co2": 500, "last_seen": now * 1000}).encode())
    bare = Message("b/sensor/co2/state", b"500")
    room.take([cached, bare], now)
    for minutes in range(0, 80, 10):
        room = school.watched() if minutes == 30 else room
        stale = [cached, cached._replace(retained=True), bare._replace(retained=True)]
        room.take([*stale, bare._replace(payload=b"unavailable")], now + 60 * minutes)
        room.tick(now + 60 * minutes)
        assert any(one["kind"] == "silent" for one in school.events()) == (minutes > 60)
    for step, message in enumerate([bare, Message("zigbee2mqtt/a", b'{"co2":500}')]):
        room.take([message], now + 2 * HOUR)
        room.tick(now + 2 * HOUR)
        silences = [(one["event"], one["devices"]) for one in school.events() if one["kind"] == "silent"]
        assert silences == [(event, 2) for event in ("start", "end")][: step + 1]


@pytest.mark.parametrize("change", ["2024-03-31T01:00:00+00:00", "2024-10-27T01:00:00+00:00"])
def test_utc_and_local_times_give_the_same_alerts_when_the_clocks_change(school, change, tmp_path):
    first = datetime.fromisoformat(change) - timedelta(hours=4)
    times = [first + timedelta(minutes=30 * step) for step in range(16) for _ in "ab"]
    rows = changed(school.air(14, 1, seed=1)[:32], [14, 17], temperature=33.0)
    utc = rows.with_columns(time=pl.Series([time.isoformat() for time in times]))
    local = rows.with_columns(time=pl.Series([f"{t.astimezone(ZoneInfo('Europe/London')):%FT%T}" for t in times]))

    results = []
    for export in (utc, local):
        (tmp_path / "export" / "room-01").mkdir(parents=True, exist_ok=True)
        export.write_csv(tmp_path / "export" / "room-01" / "iot.csv")
        results.append(homeroom.score(school.run, tmp_path / "export").frames["room-01"]["iot"].drop("time"))
    assert results[0].equals(results[1])
    assert results[0]["alert"].gather([14, 17]).to_list() == [1, 1]

    room = school.watched()
    for part, time in zip(local.iter_slices(2), times[::2], strict=True):
        room.take(school.messages(part), time.timestamp() + 2)
    assert [datetime.fromisoformat(time).timestamp() for time in school.recorded()["time"]] == [
        t.timestamp() for t in times
    ]
    np.testing.assert_allclose(pl.read_ndjson(school.scores)["score"], results[0]["score"], atol=1e-6)


@pytest.mark.parametrize("has_model", [False, True])
def test_a_failed_heart_rate_is_no_emergency_but_one_beyond_the_limit_is(school, has_model):
    if has_model:
        pulse = np.random.default_rng(0).normal(80, 8, 400).round()
        school.air(0, 14)[:400].select("time", pupil=pl.lit("s1"), heart_rate=pulse).write_csv(school.room / "band.csv")
        homeroom.refresh(school.run, school.campus)
    room = school.watched()
    for step, rate in enumerate([80, 82, 0, -1, 255, 79, 230]):
        assert school.events() == []
        room.take([Message("bands/room-01/s1", b'{"heart_rate":%d}' % rate)], school.today + step)
    assert [one["reason"] for one in school.events()] == ["heart_rate is 230, above the limit of 220"]


def test_a_room_that_is_always_stuffy_still_breaks_the_limit(school):
    stuffy = school.air(0, 15).with_columns(pl.col("co2") + 1200)
    stuffy[:-96].write_csv(school.room / "iot.csv")
    homeroom.refresh(school.run, school.campus)
    replay(school, school.watched(), stuffy[-54:-48])
    assert pl.read_ndjson(school.scores)["alert"].to_list() == [1] * 6
    assert [(one["kind"], one["reason"][-23:]) for one in school.events()[:1]] == [("limit", "above the limit of 2000")]


def test_it_records_before_any_model_and_picks_one_up_without_a_restart(school):
    shutil.rmtree(school.run)
    (school.room / "iot.csv").unlink()
    room, rows = school.watched(), school.air(0, 3)
    replay(school, room, rows[:200], size=100)
    assert not school.scores.exists()
    homeroom.train(school.campus, school.run, experts=["own", "context"])
    replay(school, room, rows[200:204])
    assert len(pl.read_ndjson(school.scores)) == 2  # the first batch came before it looked

    homeroom.refresh(school.run, school.campus)
    room.tick(school.today)
    replay(school, room, rows[204:206])
    offline = homeroom.score(school.run, school.campus).frames["room-01"]["iot"]
    np.testing.assert_allclose(pl.read_ndjson(school.scores)["score"][-2:], offline["score"][-2:], atol=1e-6)

    (school.run / "run.json").write_text("{")
    replay(school, room, rows[206:210])
    assert len(pl.read_ndjson(school.scores)) == 8


def test_a_category_s_value_stays_out_of_an_episode(school):
    school.air(0, 14).with_columns(lesson=pl.lit("teacher")).write_csv(school.room / "iot.csv")
    homeroom.train(school.campus, school.run, experts=["own"], overwrite=True)
    replay(school, school.watched(), school.air(14, 1)[:1].with_columns(lesson=pl.lit("Li Ming")))
    assert "Li Ming" in school.scores.read_text()
    assert [one["reason"] for one in school.events()] == ["lesson has a value that is new to this room"]


@pytest.mark.parametrize("experts", [["own", "context"], ["own"], ["network", "mixtures", "own"]])
def test_refresh_learns_a_true_episode_as_an_incident_and_a_false_one_as_normal(school, experts):
    homeroom.train(school.campus, school.run, experts=experts, privacy=False, rounds=3, overwrite=True)
    shared = [path.read_bytes() for path in school.run.glob("*/model.safetensors")]
    noise = np.random.default_rng(0).normal(0, 0.3, 96)
    hot = changed(school.air(14, 1, seed=1), range(20, 60), temperature=pl.lit(pl.Series(30 + noise)))
    replay(school, school.watched(), hot, size=48)
    episode = max((one.episode for one in review.episodes(school.campus)), key=lambda one: one.readings)
    assert episode.readings >= 40

    alerts, again = {}, changed(school.air(16, 1, seed=2), range(20, 60), temperature=pl.lit(pl.Series(30 - noise)))
    for true in (True, False):
        review.mark(episode.id, true, campus=school.campus)
        run = homeroom.refresh(school.run, school.campus)
        assert ("forest" in run.cell("room-01", "iot").model.panel.own) == true
        scored = homeroom.score_rows(run, "room-01", "iot", again)
        alerts[true] = scored["alert"][20:60].mean()
        assert any("like the known incidents" in reason for reason in scored["reason"].drop_nulls()) == true
    assert alerts[True] > 0.9 and alerts[False] < 0.5
    assert run.manifest.campus.tasks["iot"].label is None
    assert [path.read_bytes() for path in school.run.glob("*/model.safetensors")] == shared


def test_a_slight_alert_is_not_sent_where_the_history_is_too_short_for_the_budget(school):
    rows = school.air(14, 1, seed=1).with_columns(
        pl.col("temperature") + pl.Series(np.r_[[0] * 32, [0, 0, 0, 1] * 16 * np.linspace(0, 5, 64)])
    )
    school.configure(after="[live]\nepisodes_per_day = 1e-5\n[episodes.problems.heat]\nharmless = [0, 1]\n")
    room, sent = school.watched(), []
    for part in rows.iter_slices(2):
        replay(school, room, part)
        sent += part.to_dicts() if school.events() else []
    normal = homeroom.Run(school.run).cell("room-01", "iot").model.normal
    alerts = pl.read_ndjson(school.scores, infer_schema_length=None).filter(alert=1)
    strong = alerts.filter(pl.col("score") > opening_score(normal, AlertSettings(episodes_per_day=1e-5)))
    assert alerts["time"][0] < strong["time"][0] and school.events()
    assert all(one["time"] >= strong["time"][0][:16] for one in sent)
