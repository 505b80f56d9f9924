"""Writing the simulated campus, one room, task and week at a time."""

import datetime
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from homeroom.campus.settings import FILE_NAME
from homeroom.errors import HomeroomError
from homeroom.simulation.fleet import draw_fleet
from homeroom.simulation.handhelds import APPS
from homeroom.simulation.incidents import add_incidents
from homeroom.simulation.link import NETWORKS
from homeroom.simulation.room import GROUPS, TASKS, Room, draw_room
from homeroom.simulation.timetable import TIMEZONE, school_day, weeks
from homeroom.storage import new_folder


@dataclass(frozen=True)
class Simulation:
    train: Path
    test: Path
    rooms: int
    pupils: int  # in all rooms
    train_rows: int
    test_rows: int
    incident_rows: int
    skewed_room: str


def simulate(
    folder: Path,
    *,
    rooms: int = 3,
    days: int = 10,
    pupils: int = 25,
    test_days: int = 5,
    seed: int = 0,
    progress: Callable[[int, int], None] | None = None,
) -> Simulation:
    """Write `days` school days of normal history to `folder`/train, and the next `test_days` to `folder`/test.

    `pupils` is the size of a typical room. `progress` is told the rooms done, and the rooms in all.
    """
    check_sizes(rooms, days, pupils, test_days, seed)
    first, split, end = school_day(0), school_day(days), school_day(days + test_days - 1) + datetime.timedelta(1)
    folder, skewed_room = Path(folder), ""
    everyone = train_rows = test_rows = incident_rows = 0
    with new_folder(folder) as draft:
        train, test = draft / "train", draft / "test"
        train.mkdir()
        (train / FILE_NAME).write_text(settings_text(TASKS), encoding="utf-8")
        for number in range(1, rooms + 1):
            room = draw_room(number, rooms, pupils, seed)
            append(pl.DataFrame({"person": room.pupils, "room": room.name}), train / "roster.csv")
            train_rows += write_days(room, train, first, split, with_incidents=False)[0]
            rows, incidents = write_days(room, test, split, end, with_incidents=True)
            test_rows, incident_rows, everyone = (
                test_rows + rows,
                incident_rows + incidents,
                everyone + len(room.pupils),
            )
            if room.skewed:
                skewed_room = room.name
            if progress:
                progress(number, rooms)
    return Simulation(
        folder / "train", folder / "test", rooms, everyone, train_rows, test_rows, incident_rows, skewed_room
    )


def check_sizes(rooms: int, days: int, pupils: int, test_days: int, seed: int = 0) -> None:
    for name, value, least, most in (
        ("rooms", rooms, 1, 10_000),
        ("days", days, 1, 10_000),
        ("pupils", pupils, 2, 500),
        ("test days", test_days, 1, 10_000),
        ("seed", seed, 0, 2**32 - 1),
    ):
        if not least <= value <= most:
            raise HomeroomError(f"Cannot simulate with {name} = {value}. Choose a number from {least} to {most:,}.")


def write_days(
    room: Room, campus: Path, first: datetime.date, end: datetime.date, *, with_incidents: bool
) -> tuple[int, int]:
    """Write a room's files, and count their rows and their rows of incidents."""
    (campus / room.name).mkdir(parents=True)
    rows = incident_rows = 0
    for task in TASKS:
        for dates in weeks(first, end):
            fleet = draw_fleet(room, task, dates)
            if with_incidents:
                fleet, incidents = add_incidents(fleet)
                frame = fleet.rows({"label": (incidents != "").astype(int), "incident": incidents})
                frame = frame.with_columns(pl.col("incident").replace("", None))
                incident_rows += frame["incident"].count()
            else:
                frame = fleet.rows({})
            append(frame, campus / room.name / f"{task}.csv")
            rows += frame.height
    return rows, incident_rows


def append(frame: pl.DataFrame, path: Path) -> None:
    with path.open("ab") as file:
        text = frame.write_csv(include_header=file.tell() == 0, datetime_format="%Y-%m-%d %H:%M:%S")
        file.write(text.encode())


def settings_text(tasks: tuple[str, ...]) -> str:
    lines = [f'timezone = "{TIMEZONE}"', "", "[alerts]", "budget = 0.003"]
    for task in tasks:
        lines += ["", f"[tasks.{task}]", 'time = "time"', 'device = "device"']
        if task == "iot":
            lines += ['unit = "row"']
        else:
            lines += ['person = "pupil"', 'group = "gender"', f"groups = {json.dumps(GROUPS)}"]
        lines += ['ignore = ["incident"]', f"columns.network.categories = {json.dumps(NETWORKS)}"]
        if task in ("phone", "tablet"):
            lines += [f"columns.app.categories = {json.dumps(list(APPS))}"]
    return "\n".join(lines) + "\n"
