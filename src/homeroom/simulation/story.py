"""The demo's school: quiet weeks, and then one in which a few rooms each have a different problem."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.campus.settings import FILE_NAME
from homeroom.cores import side_by_side
from homeroom.simulation import air
from homeroom.simulation.campus import append, check_sizes, settings_text
from homeroom.simulation.fleet import Columns, Fleet, draw_fleet
from homeroom.simulation.link import add_powers
from homeroom.simulation.room import Room, draw_room
from homeroom.simulation.timetable import school_day

ROOMS = 40
TASKS = ("iot", "band", "tablet")
_NOTE = ".story"  # in the history's folder


def _stop_fan(fleet: Fleet, on: np.ndarray) -> Columns:
    """It cuts out each morning, until someone resets it at noon."""
    failed = on[0].reshape(len(fleet.dates), -1) & (air.HOURS < 12)
    normal, stale = air.climate(fleet.room, fleet.dates), air.climate(fleet.room, fleet.dates, failed)
    return {name: fleet.state[name] + (stale[name] - normal[name]).ravel() for name in normal}


def _one(fleet: Fleet, on: np.ndarray) -> np.ndarray:
    """Of the devices, only the first that is there throughout."""
    return on & (np.arange(len(on)) == np.argmax((fleet.present | ~on).all(axis=1)))[:, None]


def _race(fleet: Fleet, on: np.ndarray) -> Columns:
    pulse = fleet.state["heart_rate_bpm"]
    return {"heart_rate_bpm": np.where(_one(fleet, on), 222 + np.nan_to_num(pulse) % 7, pulse)}


def _jam(fleet: Fleet, on: np.ndarray) -> Columns:
    noise = fleet.state["interference"]
    return {"interference": np.where(on, add_powers(noise, noise + 24), noise)}


def _mine(fleet: Fleet, on: np.ndarray) -> Columns:
    on, state = _one(fleet, on), fleet.state
    return {"cpu_pct": np.minimum(state["cpu_pct"] + 70 * on, 100), "connections": state["connections"] + 90 * on}


def _upload(fleet: Fleet, on: np.ndarray) -> Columns:
    return {"up_kbps": fleet.state["up_kbps"] + 9000 * _one(fleet, on)}


def _stick(fleet: Fleet, on: np.ndarray) -> Columns:
    return {"co2_ppm": np.where(_one(fleet, on), 842, fleet.state["co2_ppm"])}


def _cool(fleet: Fleet, on: np.ndarray) -> Columns:
    return {"temperature_c": fleet.state["temperature_c"] - np.minimum(0.6 * on.cumsum(axis=1), 8) * on}


class Problem(NamedTuple):
    place: float  # of its room among all, from 0 to 1
    tasks: tuple[str, ...]
    hours: tuple[float, float]  # from the midnight that begins the last day
    change: Callable[[Fleet, np.ndarray], Columns] | None  # None for a device that falls silent


# A school has one of these for every four rooms.
PROBLEMS = (
    Problem(0.17, ("iot",), (-48, 24), _stop_fan),
    Problem(0.3, ("band",), (9.5, 11.5), _race),
    Problem(0.57, ("tablet",), (8, 16), _mine),
    Problem(0.1, ("iot",), (-13.5, 96), _stick),
    Problem(0.45, TASKS, (-10.5, -9.25), _jam),
    Problem(0.67, ("iot",), (-9, 96), None),
    Problem(0.87, ("iot",), (3, 24), _cool),
    Problem(0.77, ("tablet",), (-14, -11), _upload),
    Problem(0.97, ("iot",), (11, 20), _cool),  # it begins while the console is open
)


@dataclass(frozen=True)
class Story:
    """Times are by the school's wall clock."""

    rooms: int = ROOMS
    days: int = 10  # school days of history
    test_days: int = 5
    pupils: int = 25

    def __post_init__(self) -> None:
        check_sizes(self.rooms, self.days, self.pupils, self.test_days)

    @classmethod
    def of(cls, history: Path) -> Story | None:
        return cls(**json.loads((history / _NOTE).read_bytes())) if (history / _NOTE).is_file() else None

    def midnight(self, day: int) -> datetime:
        """That begins a school day, counted from 0 or back from the last."""
        return datetime.combine(school_day(day % (self.days + self.test_days)), time())

    @property
    def end(self) -> datetime:
        """Of the files. The console's feed goes on from there."""
        return self.midnight(-1) + timedelta(hours=11)

    def room(self, number: int) -> Room:
        return draw_room(number, self.rooms, self.pupils, seed=0)

    def problems(self, number: int) -> list[Problem]:
        planted = PROBLEMS[: max(self.rooms // 4, 1)]
        return [one for one in planted if 1 + int(one.place * self.rooms) == number]

    def rows(self, room: Room, task: str, start: datetime, end: datetime) -> pl.DataFrame:
        """From `start` up to `end`. They are drawn by whole weeks, so that any two calls agree."""
        monday = start.date() - timedelta(start.weekday())
        weeks = [
            self._week(room, task, np.datetime64(monday) + np.timedelta64(day, "D"))
            for day in range(0, (end.date() - monday).days + 1, 7)
        ]
        return pl.concat(weeks).filter(pl.col("time").is_between(start, end, closed="left"))

    def write(self, history: Path, week: Path, progress: Callable[[int, int], None]) -> None:
        history.mkdir(parents=True)
        (history / FILE_NAME).write_text(_settings(), encoding="utf-8")
        (history / _NOTE).write_text(json.dumps(asdict(self)))

        def write_room(number: int) -> Room:
            room, split = self.room(number), self.midnight(self.days)
            for task in TASKS:
                rows = self.rows(room, task, self.midnight(0), self.end)
                for folder, own in ((history, pl.col("time") < split), (week, pl.col("time") >= split)):
                    (folder / room.name).mkdir(parents=True, exist_ok=True)
                    append(rows.filter(own), folder / room.name / f"{task}.csv")
            return room

        for room in side_by_side(write_room, range(1, self.rooms + 1)):
            append(pl.DataFrame({"person": room.pupils, "room": room.name}), history / "roster.csv")
            progress(room.number, self.rooms)

    def _week(self, room: Room, task: str, monday: np.datetime64) -> pl.DataFrame:
        fleet = draw_fleet(room, task, monday + np.arange(7).astype("m8[D]"))
        hours = (fleet.times - np.datetime64(self.midnight(-1))) / np.timedelta64(1, "h")
        is_sent = np.ones(hours.shape, bool)
        for problem in (one for one in self.problems(room.number) if task in one.tasks):
            on = (hours >= problem.hours[0]) & (hours < problem.hours[1])
            on &= fleet.times >= np.datetime64(self.midnight(self.days))
            if problem.change:
                fleet = fleet.changed(problem.change(fleet, on))
            else:
                is_sent &= ~_one(fleet, on)
        return fleet.rows({"sent": is_sent}).filter("sent").drop("sent")


def topic(room: str, task: str, device: str, pupil: str | None) -> str:
    return "/".join(filter(None, ("school", room, task, device, pupil)))


def _settings() -> str:
    patterns = {task: topic("{room}", task, "{device}", "{person}" * (task != "iot")) for task in TASKS}
    lines = [f'"{pattern}" = {{ task = "{task}" }}' for task, pattern in patterns.items()]
    return "\n".join([settings_text(TASKS), "[live.topics]", *lines, ""])
