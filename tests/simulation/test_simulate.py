import tracemalloc

import numpy as np
import polars as pl
import pytest

from homeroom.campus.loading import find_settings, load_campus
from homeroom.errors import HomeroomError
from homeroom.simulation import simulate
from homeroom.simulation.room import TASKS

ROOMS = ("room-01", "room-02", "room-03")


@pytest.fixture(scope="module")
def campus(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("simulated"))


def read(folder, room, task):
    return pl.read_csv(folder / room / f"{task}.csv", try_parse_dates=True, schema_overrides={"incident": pl.String})


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.csv")}


def test_history_is_unlabelled_and_the_test_days_follow_it(campus):
    kinds, totals = set(), np.zeros(3)
    for room in ROOMS:
        for task in TASKS:
            train, test = read(campus.train, room, task), read(campus.test, room, task)
            assert test.columns == [*train.columns, "label", "incident"]
            assert train["time"].is_sorted() and train["time"].max() < test["time"].min()
            assert 1500 <= len(train) <= 4100 and 1000 <= len(test) <= 1500
            assert 0.04 <= test["label"].mean() <= 0.05
            assert (test["label"] == test["incident"].is_not_null()).all()
            kinds |= set(test["incident"].drop_nulls())
            totals += len(train), len(test), test["label"].sum()
    assert kinds == {"exfiltration", "hijack", "jamming", "sensor-fault", "ventilation", "heart-rate"}
    assert list(totals) == [campus.train_rows, campus.test_rows, campus.incident_rows]


@pytest.mark.parametrize("task", TASKS)
def test_three_sigma_on_each_column_is_not_enough(campus, task):
    alerts, labels = [], []
    for room in ROOMS:
        train, test = read(campus.train, room, task).select(pl.selectors.numeric()), read(campus.test, room, task)
        history, rows = train.to_numpy(), test[train.columns].to_numpy()
        alerts += list((abs(rows - np.nanmean(history, 0)) > 3 * np.nanstd(history, 0)).any(1))
        labels += list(test["label"])
    assert 0.1 < 2 * np.dot(alerts, labels) / (sum(alerts) + sum(labels)) < 0.6


def test_it_loads_as_an_ordinary_campus(campus):
    settings = find_settings(campus.train)
    loaded = load_campus(campus.train, settings)
    assert settings.alerts.budget == 0.003
    assert loaded.schema.rooms == dict.fromkeys(ROOMS, tuple(sorted(TASKS)))
    phone = loaded.schema.tasks["phone"]
    assert (phone.time, phone.person, phone.device, phone.group) == ("time", "pupil", "device", "gender")
    assert [category.name for category in phone.categories if category.values] == ["app", "network"]


def test_each_pupil_has_one_home_room_and_many_rows_on_four_devices(campus):
    roster = pl.read_csv(campus.train / "roster.csv")
    assert roster["person"].n_unique() == len(roster) == campus.pupils
    assert roster["room"].value_counts()["count"].n_unique() > 1
    for room in ROOMS:
        rows = pl.concat(read(campus.train, room, task)["pupil", "device", "gender"] for task in TASKS[1:])
        assert set(rows["pupil"]) == set(roster.filter(room=room)["person"])
        each = rows.group_by("pupil").agg(pl.all().n_unique(), pl.len() > 200)
        assert each.drop("pupil").unique().rows() == [(4, 1, True)]


def test_readings_follow_the_school_day_and_each_other(campus):
    iot, watch = read(campus.train, "room-01", "iot"), read(campus.train, "room-01", "watch")
    lesson = iot.filter(pl.col("time").dt.hour() == 9, pl.col("time").dt.weekday() < 6)
    night = iot.filter(pl.col("time").dt.hour() == 2)
    assert night["co2_ppm"].max() < 500 < lesson["co2_ppm"].median() < 1500
    assert night["bandwidth_mbps"].mean() > lesson["bandwidth_mbps"].mean()
    assert watch.select(pl.corr("steps_per_min", "heart_rate_bpm")).item() > 0.6


def test_one_rooms_bands_are_skewed(campus):
    still = {room: (read(campus.train, room, "band")["motion_mg"] < 27).mean() for room in ROOMS}
    assert still.pop(campus.skewed_room) > 0.85 > max(still.values())


def test_the_seed_decides_everything_and_more_rooms_leave_the_first_ones_alone(campus, tmp_path):
    calls = []
    simulate(tmp_path / "more", rooms=4, progress=lambda *call: calls.append(call))
    simulate(tmp_path / "other", seed=1)
    default, more, other = (contents(path) for path in (campus.train.parent, tmp_path / "more", tmp_path / "other"))
    assert all(more[name].startswith(text) and other[name] != text for name, text in default.items())
    assert calls == [(1, 4), (2, 4), (3, 4), (4, 4)]


def test_memory_does_not_grow_with_the_days(tmp_path):
    peaks = []
    for days in (5, 40):
        tracemalloc.start()
        simulate(tmp_path / str(days), rooms=1, days=days)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("days", range(1, 7))
def test_the_smallest_campus_has_incidents_whichever_day_it_starts_on(tmp_path, days):
    campus = simulate(tmp_path, rooms=1, days=days, pupils=2, test_days=days)
    assert all(read(campus.test, "room-01", task)["label"].sum() for task in TASKS)


def test_it_refuses_bad_sizes_and_a_used_folder_and_leaves_nothing_behind(tmp_path):
    with pytest.raises(HomeroomError, match="rooms = 0"):
        simulate(tmp_path / "new", rooms=0)
    with pytest.raises(ZeroDivisionError):
        simulate(tmp_path / "new", progress=lambda done, rooms: 1 / 0)
    assert not list(tmp_path.iterdir())
    (tmp_path / "mine").touch()
    with pytest.raises(HomeroomError, match="already exists"):
        simulate(tmp_path)
