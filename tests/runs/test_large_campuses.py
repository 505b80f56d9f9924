"""More cores and less memory change no result."""

import os
import subprocess
import sys
import time

import campuses
import loky
import numpy as np
import polars as pl
import psutil
import pytest

import homeroom
from homeroom import shelf, workers
from homeroom.campus import loading, table
from homeroom.privacy.units import units_of


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(workers, "_JOBS_A_CORE", 1e-3)


def little_memory(monkeypatch):
    monkeypatch.setattr(shelf, "HELD", 0)
    monkeypatch.setattr(table, "_BATCH", 1)
    monkeypatch.setattr(loading, "_AT_ONCE", 1)
    monkeypatch.setattr(loading, "_FEWEST_AT_ONCE", 2)


def written(folder, rooms=4):
    rng = np.random.default_rng(0)
    for room in (f"room-{number}" for number in range(rooms)):
        (folder / room).mkdir(parents=True)
        campuses.air(rng, 300).write_csv(folder / room / "air.csv")
        campuses.pose(rng, 200, room).write_csv(folder / room / "pose.csv")
    (folder / "homeroom.toml").write_text(campuses.TOML)
    return folder


def results(campus, out):
    run = homeroom.train(campus, out, generator=np.random.default_rng(0), rounds=4)
    assert run.manifest.together == ("air", "pose")
    frames = homeroom.score(run, campus).frames.values()
    return [pl.concat(own[task] for own in frames) for task in ("air", "pose")]


@pytest.mark.parametrize("change", ["processes", "memory"])
def test_the_same_noise_gives_the_same_run(tmp_path, monkeypatch, request, change):
    campus = written(tmp_path / "campus")
    air, pose = results(campus, tmp_path / "plain")
    request.getfixturevalue("two_cores") if change == "processes" else little_memory(monkeypatch)
    other_air, other_pose = results(campus, tmp_path / "changed")
    np.testing.assert_allclose(other_air["score"], air["score"], atol=1e-3)
    assert other_pose.equals(pose)


def test_a_pupil_whom_two_batches_have_counts_in_neither(tmp_path, monkeypatch):
    little_memory(monkeypatch)
    rooms = {room: {"t": pl.DataFrame({"pupil": [f"{room}1", "both"], "x": [1.0, 2.0]})} for room in "ab"}
    units = units_of(homeroom.preview(rooms, tmp_path / "run").tables, None).of
    (first, shared), (second, again) = units["a", "t"], units["b", "t"]
    assert shared == again == -1 and 0 <= first < second


def test_pupils_that_only_a_room_read_later_names_stop_a_task_whose_unit_is_the_row(tmp_path, monkeypatch):
    little_memory(monkeypatch)
    path = written(tmp_path / "campus") / "room-1/air.csv"
    pl.read_csv(path).with_columns(pupil=pl.format("S{}", pl.int_range(pl.len()) % 9)).write_csv(path)
    with pytest.raises(homeroom.HomeroomError, match="In room-1, 'pupil' tells people apart"):
        homeroom.preview(tmp_path / "campus", tmp_path / "run")


def test_jobs_go_to_another_process_and_come_home_if_that_is_killed(two_cores):
    with workers.hired(1, "os") as crew:
        (other,) = {crew.run(os.getpid) for _ in range(crew.threads)} - {os.getpid()}
        psutil.Process(other).kill()
        assert {crew.run(os.getpid) for _ in range(crew.threads)} == {os.getpid()}


def test_no_worker_outlives_a_killed_command():
    code = (
        "import os, loky, time; from homeroom import workers; loky.cpu_count = lambda: 2\n"
        "with workers.hired(100, 'os') as crew:\n"
        "    print(*{crew.run(os.getpid) for _ in range(3)} - {os.getpid()}, flush=True); time.sleep(60)"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as command:
        worker = psutil.Process(int(command.stdout.readline()))
        command.kill()
    for _ in range(200):
        if has_ended := not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            break
        time.sleep(0.05)
    assert has_ended


def test_a_declared_column_may_be_in_none_of_the_rooms_that_are_read_first(tmp_path, monkeypatch):
    path = written(tmp_path / "campus") / "room-1/air.csv"
    pl.read_csv(path).with_columns(radon=pl.int_range(pl.len()) % 9).write_csv(path)

    def features(column):
        settings = {"tasks": {"air": {"columns": {column: {"range": [0, 9]}}}}}
        tables = loading.load_campus(path.parents[1], loading.find_settings({}, settings)).tables
        return {room: own["air"].task.feature_names for room, own in tables.items()}

    at_once = features("radon")
    little_memory(monkeypatch)
    assert features("radon") == at_once and "radon" in at_once["room-0"]
    with pytest.raises(homeroom.HomeroomError, match="'rodan', which no room has"):
        features("rodan")
