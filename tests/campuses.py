"""Small made-up campuses. All share a few shapes of task, so that compiled steps are reused."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

SETTINGS = {
    "tasks": {
        "air": {"time": "time"},
        "pose": {"kind": "classification", "label": "label", "classes": ["lie", "sit", "walk"], "person": "pupil"},
        "marks": {"kind": "regression", "label": "label"},
        "link": {"label": "label"},
    }
}
TOML = """
[tasks.air]
time = "time"
[tasks.pose]
kind = "classification"
label = "label"
classes = ["lie", "sit", "walk"]
person = "pupil"
"""


def air(rng, rows, first=0):
    """A daily cycle every half hour, and two readings that follow it."""
    steps = first + np.arange(rows)
    load = np.sin(steps * 2 * np.pi / 48)
    return pl.DataFrame(
        {
            "time": [datetime(2026, 3, 2, tzinfo=UTC) + timedelta(minutes=30 * int(step)) for step in steps],
            "gas": 700 + 200 * load + rng.normal(0, 10, rows),
            "warmth": 21 + 2 * load + rng.normal(0, 0.1, rows),
            "pressure": 1013 + rng.normal(0, 3, rows),
        }
    )


def pose(rng, rows, room=""):
    label = rng.integers(3, size=rows)
    return pl.DataFrame(
        {
            "pupil": [f"{room}p{row}" for row in range(rows)],
            "pace": 3 * (label == 2) + rng.normal(size=rows),
            "strap": rng.choice(["tight", "loose"], rows),
            "tilt": 3 * (label == 0) + rng.normal(size=rows),
            "label": np.array(["lie", "sit", "walk"])[label],
        }
    )


def marks(rng, rows):
    x = rng.normal(size=(rows, 3))
    return pl.DataFrame(x, schema=["a", "b", "c"]).with_columns(
        label=60 + 10 * x[:, 0] + 5 * np.abs(x[:, 1]) + rng.normal(size=rows)
    )


def link(rng, rows, incidents):
    """Incidents lie well within each column's range, in one corner."""
    x = rng.normal(size=(rows, 3))
    x[:incidents] = [1.8, -1.8, 1.0] + 0.15 * x[:incidents]
    return pl.DataFrame(x, schema=["a", "b", "c"]).with_columns(label=(np.arange(rows) < incidents).astype(int))


def frames(seed=0, rooms=4, rows=200, tasks=("air", "pose", "marks", "link"), first=0):
    rng, campus = np.random.default_rng(seed), {}
    for room in range(rooms):
        made = {
            "air": air(rng, rows, first),
            "pose": pose(rng, rows, room),
            "marks": marks(rng, rows),
            "link": link(rng, rows, 8),
        }
        campus[f"room-{room}"] = {task: made[task] for task in tasks}
    return campus


def settings(*tasks, **sections):
    return {"tasks": {task: SETTINGS["tasks"][task] for task in tasks}, **sections}


def write(folder, **options):
    """A campus of `air` and `pose` in files."""
    for room, tasks in frames(tasks=("air", "pose"), **options).items():
        (folder / room).mkdir(parents=True)
        for task, frame in tasks.items():
            frame.write_csv(folder / room / f"{task}.csv")
    (folder / "homeroom.toml").write_text(TOML)
    return folder


def command(*words):
    return [sys.executable, "-m", "homeroom", *map(str, words)]


def homeroom_says(*words):
    return subprocess.run(command(*words), capture_output=True, text=True, check=False)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
