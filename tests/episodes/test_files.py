"""The episodes of scored files: levels, health, names and what `score` writes."""

import shutil
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from classroom import MONDAY, air, between

import homeroom
from homeroom.rights.erasure import plan

pytestmark = pytest.mark.xdist_group("episodes")
QUICK = {"method": "alone", "experts": ["own"]}
WEEK = 14 * 24  # the hour at which new rows begin


def daytime(rows):
    return rows.filter(pl.col("time").dt.hour().is_between(7, 17), pl.col("time").dt.weekday() <= 5)


def sensors(first_day, days):
    return pl.concat(air(first_day, days, seed=seed).with_columns(sensor_id=pl.lit(f"air-{seed}")) for seed in range(3))


def pulses(first_day, days):
    times = daytime(air(first_day, days)).select("time")
    rng = np.random.default_rng(first_day)
    return pl.concat(
        times.with_columns(pupil=pl.lit(f"s{pupil}"), heart_rate=rng.normal(80, 8, len(times)).round())
        for pupil in range(3)
    )


def campus(first_day, days):
    return {
        "lab": {"air": air(first_day, days), "band": pulses(first_day, days)},
        "hall": {"many": sensors(first_day, days)},
        "shed": {"air": daytime(air(first_day, days, seed=5))},
    }


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return homeroom.train(campus(0, 14), tmp_path_factory.mktemp("episodes") / "run", **QUICK)


def put(rows, where, **values):
    return rows.with_columns(pl.when(where).then(value).otherwise(name).alias(name) for name, value in values.items())


def found(run, room, task, change, *, days=7, notes=False, **options):
    """The episodes of one room and task, whose new rows have been changed."""
    new = campus(14, days)
    new[room][task] = change(new[room][task])
    episodes = homeroom.score(run, new, **options).episodes.filter(room=room, task=task)
    return episodes if notes else episodes.filter(pl.col("severity") != "note")


def at(hours):
    return f"{MONDAY + timedelta(hours=hours):%Y-%m-%dT%H:%M:%S}+00:00"


def test_nights_weekends_and_bands_that_went_home_are_no_faults(run):
    assert homeroom.score(run, campus(14, 14)).episodes.filter(pl.col("kind") != "unusual").is_empty()


def test_a_holiday_that_is_added_to_the_settings_is_no_silence(run):
    def closed(rows):
        return rows.filter(~between(WEEK + 24, WEEK + 48))

    assert found(run, "shed", "air", closed)["kind"].to_list() == ["silent"]
    assert found(run, "shed", "air", closed, settings={"holidays": ["2026-03-17"]}).is_empty()


@pytest.mark.parametrize(
    ("values", "kind", "column"),
    [
        ({"co2": None, "temperature": None, "humidity": None}, "dead", None),
        ({"co2": 0, "temperature": -127, "humidity": 255}, "dead", None),
        ({"co2": 65_535}, "dead", "co2"),
        ({"co2": 2000}, "stuck", "co2"),
        ({"co2": 1990 + pl.int_range(pl.len()) % 11}, "stuck", "co2"),
        ({"co2": pl.col("co2") + 3500}, "implausible", "co2"),
        ({"co2": pl.col("co2") / 10}, "implausible", "co2"),
    ],
)
def test_a_broken_sensor_is_one_episode_and_not_bad_air(run, values, kind, column):
    episodes = found(run, "lab", "air", lambda rows: put(rows, between(WEEK + 48, WEEK + 120), **values))
    episodes = episodes.filter(pl.col("column").is_null() | (pl.col("column") == "co2"))
    assert episodes.select("kind", "column", "start", "end").rows() == [
        (kind, column, at(WEEK + 48), at(WEEK + 119.75))
    ]
    assert episodes["action"][0].startswith("Broken sensor.")


def test_a_column_that_fails_from_the_first_row_is_dead(run):
    assert found(run, "lab", "air", lambda rows: rows.with_columns(co2=0))["kind"].to_list().count("dead") == 1


def test_devices_that_stop_together_share_an_episode_and_a_later_one_has_its_own(run):
    def stopped(rows):
        return rows.filter(
            ~pl.when(sensor_id="air-0").then(between(WEEK + 100, 9999)).otherwise(between(WEEK + 10, WEEK + 30))
        )

    assert found(run, "hall", "many", stopped).sort("start").select("kind", "device", "start", "end").rows() == [
        ("silent", "air-1; air-2", at(WEEK + 9.75), at(WEEK + 30)),
        ("silent", "air-0", at(WEEK + 99.75), at(WEEK + 167.75)),
    ]


def test_a_device_or_a_room_that_is_absent_from_the_files_is_silent(run):
    episodes = found(run, "hall", "many", lambda rows: rows.filter(pl.col("sensor_id") != "air-1"))
    assert episodes.select("kind", "device").rows() == [("silent", "air-1")]
    episodes = homeroom.score(run, {"hall": campus(14, 2)["hall"]}).episodes.filter(kind="silent")
    assert sorted(episodes.select("room", "task").rows()) == [("lab", "air"), ("lab", "band"), ("shed", "air")]


@pytest.mark.parametrize("dead", [lambda rows: rows.with_columns(co2=0), lambda rows: rows.head(0)])
def test_a_room_without_usable_rows_is_left_out_and_flagged_while_the_others_go_on(tmp_path, dead):
    rooms = {name: {"air": air(0, 3, seed=seed).select("time", "co2")} for seed, name in enumerate("abc")}
    rooms["c"]["air"] = dead(rooms["c"]["air"])
    run = homeroom.refresh(homeroom.train(rooms, tmp_path / "run", **QUICK), rooms)
    assert run.places == [("a", "air"), ("b", "air")]
    assert any("c is left out" in note.text for note in run.cell("a", "air").notes)
    assert homeroom.score(run, rooms).episodes.filter(room="c")["severity"].to_list() == ["today"]


def test_air_that_is_always_bad_is_one_standing_problem_with_its_true_peak_and_its_hours(tmp_path):
    def stuffy(first_day, days):
        return air(first_day, days).with_columns(co2=430 + (pl.col("co2") - 430) * 2)

    run, new = homeroom.train({"lab": {"air": stuffy(0, 14)}}, tmp_path / "run", **QUICK), stuffy(14, 7)
    scored, bad = homeroom.score(run, {"lab": {"air": new}}), new.filter(pl.col("co2") > 1500)
    (episode,) = scored.episodes.filter(kind="limit").to_dicts()
    assert (episode["severity"], episode["peak"]) == ("today", new["co2"].max())
    assert (episode["start"][:19], episode["end"][:19]) == (bad["time"][0].isoformat(), bad["time"][-1].isoformat())
    assert episode["reason"] == f"co2 is {new['co2'].max():g}, above the limit of 1500 (5 times)"
    assert episode["action"].startswith("Poor ventilation.")
    assert scored.air.rows() == [("lab", 168, (new["co2"] > 1000).sum() / 4, len(bad) / 4)]


@pytest.mark.parametrize(("hours", "limits"), [(0.5, 0), (0.75, 1)])
def test_a_level_must_last(run, hours, limits):
    episodes = found(run, "lab", "air", lambda rows: put(rows, between(WEEK + 10, WEEK + 10 + hours), co2=1600))
    assert episodes["kind"].to_list().count("limit") == limits


def test_each_pupil_s_pulse_is_an_urgent_episode_of_its_own(run):
    def upset(rows):
        rows = put(rows, between(WEEK + 10, WEEK + 11) & (pl.col("pupil") == "s0"), heart_rate=213)
        return put(rows, between(WEEK + 10.5, WEEK + 11.25) & (pl.col("pupil") == "s1"), heart_rate=28)

    episodes = found(run, "lab", "band", upset).filter(pl.col("start") < at(WEEK + 12)).sort("start")
    assert episodes.select("person", "kind", "severity", "peak").rows() == [
        ("s0", "limit", "urgent", 213),
        ("s1", "limit", "urgent", 28),
    ]


def test_oddness_in_a_harmless_direction_is_a_note(run):
    episodes = found(
        run, "lab", "air", lambda rows: put(rows, between(WEEK + 11, WEEK + 12), co2=300), days=1, notes=True
    )
    assert set(episodes.filter(column="co2")["severity"]) == {"note"}


def test_limits_levels_and_problems_take_effect_without_training(run):
    limits = {"tasks": {"air": {"columns": {"co2": {"limits": [0, 900]}}}}}
    assert "the limit of 900" in found(run, "lab", "air", lambda rows: rows, settings=limits)["reason"][0]
    scored = homeroom.score(run, campus(14, 1), settings=limits).frames["lab"]["air"]
    assert scored["alert"].sum() >= (air(14, 1)["co2"] > 900).sum() > 0
    own = {
        "language": "zh",
        "levels": [{"column": "humidity", "above": 46, "minutes": 60, "severity": "urgent"}],
        "problems": {"mould": {"columns": ["humidity"], "direction": "high", "name": "=霉", "action": {"zh": "除湿"}}},
    }
    episodes = found(run, "lab", "air", lambda rows: rows, days=1, settings={"episodes": own}).filter(kind="limit")
    assert episodes.select("severity", "action").rows() == [("urgent", "=霉。除湿")]
    assert "高于上限 46" in episodes["reason"][0]


@pytest.mark.parametrize(
    ("episodes", "said"),
    [
        ({"levels": [{"column": "co2"}]}, "either `above` or `below`"),
        ({"levels": [{"column": "co2", "above": 1, "minute": 3}]}, "minutes"),
        ({"routes": [{"to": "the nurse"}]}, "environment variable"),
    ],
)
def test_a_mistake_in_the_settings_is_named(run, episodes, said):
    with pytest.raises(homeroom.HomeroomError, match=said):
        homeroom.score(run, campus(14, 1), settings={"episodes": episodes})


def test_overwriting_leaves_no_earlier_file_and_spares_others(run, tmp_path):
    homeroom.score(run, campus(14, 1), out := tmp_path / "out")
    (out / "notes.md").write_text("mine")
    homeroom.score(run, {"lab": {"band": pulses(15, 1)}}, out, overwrite=True)
    assert {path.relative_to(out).as_posix() for path in out.rglob("*")} == {
        "lab",
        "lab/band.csv",
        "episodes.csv",
        "digest.txt",
        "notes.md",
    }
    header = "id,room,task,device,person,kind,severity,start,end,column,peak,reason,action"
    assert (out / "episodes.csv").read_text("utf-8-sig").splitlines()[0] == header
    assert "Device not reporting" in (out / "digest.txt").read_text()


def test_remembering_a_day_keeps_its_episodes_and_carries_a_fault_into_the_next(tmp_path):
    run = homeroom.train({"lab": {"air": air(0, 14)}}, tmp_path / "run", method="alone", experts=["own", "context"])
    days = [{"lab": {"air": put(air(day, 1), between(WEEK + 12, 9999), co2=pl.col("co2") + 3500)}} for day in (14, 15)]
    first = homeroom.score(run, days[0], remember=True).episodes
    assert homeroom.score(run, days[0]).episodes.equals(first) and "implausible" not in first["kind"]
    second = homeroom.score(run, days[1]).episodes.filter(column="co2")
    assert second.select("kind", "start").rows() == [("implausible", at(WEEK + 12))]


def test_a_holiday_that_is_added_later_is_scored_as_one(tmp_path):
    run = homeroom.train({"lab": {"air": air(0, 14)}}, tmp_path / "run", method="alone", experts=["own", "context"])
    empty = {"lab": {"air": air(19, 1).with_columns(pl.col("time") - timedelta(days=5))}}
    alerts = [
        homeroom.score(run, empty, settings={"holidays": days}).frames["lab"]["air"]["alert"].mean()
        for days in ([], ["2026-03-16"])
    ]
    assert alerts[1] < 0.05 < alerts[0]


def test_a_run_keeps_nothing_of_worn_devices_and_says_when_its_memory_is_damaged(run, tmp_path):
    assert not run.memories_path("lab", "band").exists()
    copy = homeroom.Run(shutil.copytree(run.folder, tmp_path / "run"))
    copy.memories_path("lab", "air").write_text("{")
    with pytest.raises(homeroom.HomeroomError, match="is damaged"):
        homeroom.score(copy, campus(14, 1), tmp_path / "out")


def test_what_was_real_before_a_sensor_froze_stays(run):
    def falling(rows):
        pulse = pl.when(between(WEEK + 9, WEEK + 10)).then(35 + pl.col("time").dt.minute() / 15).otherwise(32)
        every_minute = air(14, 1, minutes=1).filter(between(WEEK + 9, WEEK + 12)).select("time", pupil=pl.lit("s0"))
        return every_minute.with_columns(heart_rate=pulse)

    assert sorted(found(run, "lab", "band", falling, days=1).select("kind", "severity").rows()) == [
        ("limit", "urgent"),
        ("stuck", "today"),
    ]

    def stale(rows):
        rows = put(rows, between(WEEK + 8, WEEK + 14), co2=pl.col("co2") / 2 + 1400)
        return put(rows, between(WEEK + 14, WEEK + 60), co2=1800)

    episodes = found(run, "lab", "air", stale).filter(pl.col("kind") != "unusual").sort("start")
    assert episodes.select("kind", "start", "end").rows() == [
        ("limit", at(WEEK + 8), at(WEEK + 14)),
        ("stuck", at(WEEK + 14), at(WEEK + 59.75)),
    ]


def test_an_outage_of_most_rooms_is_not_taken_for_the_end_of_the_export(run):
    new = campus(14, 5)
    for room in ("lab", "shed"):
        new[room]["air"] = new[room]["air"].filter(between(0, WEEK + 30))
    assert sorted(homeroom.score(run, new).episodes.filter(kind="silent")["room"]) == ["lab", "shed"]


def test_a_stray_date_makes_no_other_room_silent(run):
    new = campus(14, 2)
    new["lab"]["air"] = put(new["lab"]["air"], pl.int_range(pl.len()) == 5, time=pl.col("time") + timedelta(days=20))
    assert set(homeroom.score(run, new).episodes.filter(kind="silent")["room"]) <= {"lab"}


def test_a_new_room_s_nights_are_no_silence_but_its_failure_codes_are_a_fault(run):
    new = campus(14, 3) | {"annex": {"air": daytime(air(14, 3)).with_columns(co2=0)}}
    assert homeroom.score(run, new).episodes.filter(room="annex").select("kind", "column").rows() == [("dead", "co2")]


def test_a_task_that_was_dead_in_every_room_is_still_checked(tmp_path):
    rooms = {name: {"air": air(0, 3).select("time", co2=0), "desk": air(0, 3).drop("co2")} for name in "ab"}
    run = homeroom.train(rooms, tmp_path / "run", experts=["mixtures", "own"])
    assert homeroom.summarise(run) and homeroom.report(run, tmp_path / "r.html", test=rooms)
    assert homeroom.score(run, rooms).episodes.filter(task="air")["kind"].to_list() == ["dead"] * 2


def test_a_sensor_s_floor_and_bands_in_their_tray_are_no_faults(run):
    floored = found(run, "lab", "air", lambda rows: put(rows, pl.col("co2") < 490, co2=400))
    assert set(floored["kind"]) <= {"unusual"}

    def charging(rows):
        nights = (
            air(14, 7).select("time").join(rows, on="time", how="anti").with_columns(pupil=pl.lit("s0"), heart_rate=0.0)
        )
        return pl.concat([rows, nights])

    assert set(found(run, "lab", "band", charging)["kind"]) <= {"unusual"}
    failing = found(run, "lab", "band", lambda rows: put(rows, between(WEEK, WEEK + 48), heart_rate=0))
    assert failing.filter(kind="dead")["person"].to_list() == ["s0; s1; s2"]


def test_a_low_pulse_is_urgent_even_where_its_rows_lack_their_times(run):
    episodes = found(run, "lab", "band", lambda rows: put(rows, pl.int_range(pl.len()) < 4, heart_rate=31, time=None))
    assert episodes.filter(severity="urgent").select("person", "start").rows() == [("s0", None)]


def test_scored_files_inside_the_campus_are_no_room_and_keep_no_reading_after_erasure(tmp_path):
    (room := tmp_path / "campus" / "lab").mkdir(parents=True)
    rows = pulses(0, 3).with_columns(pupil="pupil-" + pl.col("pupil"))
    put(rows, pl.int_range(pl.len()) < 3, heart_rate=233.77).write_csv(room / "band.csv")
    run = homeroom.train(room.parent, tmp_path / "run", **QUICK)
    homeroom.score(run, room.parent, out := room.parent / "scored")
    assert "233.77" in (out / "digest.txt").read_text()
    assert homeroom.refresh(run, room.parent).places == [("lab", "band")]
    assert plan(run.folder, room.parent, person="pupil-s0").carry_out() == []
    assert not [path for path in room.parent.rglob("*.*") if "233.77" in path.read_text()]


def test_rows_that_lost_their_times_are_no_silence_but_excuse_no_longer_one(run):
    def unset(rows):
        return put(rows.filter(~between(WEEK + 50, WEEK + 70)), between(WEEK + 9, WEEK + 12), time=None)

    assert found(run, "lab", "air", unset).filter(kind="silent")["start"].to_list() == [at(WEEK + 49.75)]
