"""From what earlier releases stored to today's formats. No other module knows an earlier one.

A document comes as JSON gives it, and is changed in place. Archives need none: each format has added
fields to models, with defaults that score as the earlier formats did.
"""

import json
from datetime import datetime
from pathlib import Path
from typing import Any

from homeroom.campus.inference import unit_of
from homeroom.campus.names import IMPERSONAL, key, named_for, usual_role
from homeroom.campus.quantities import QUANTITIES, named_quantity
from homeroom.campus.schema import Task
from homeroom.campus.settings import TaskSettings, TrainingSettings
from homeroom.errors import HomeroomError

Document = dict[str, Any]
_CLOCKS = ("time", "hour", "time_of_day", "clock", "时间", "小时", "时刻")

# By the format that each leads from: the statements that bring a room's episode database to the next.
EPISODE_STORE = {
    1: """
    CREATE TABLE IF NOT EXISTS actions (
        episode TEXT, time REAL, who TEXT, what TEXT, text TEXT, seen REAL, severity TEXT
    );
    CREATE TABLE IF NOT EXISTS filed (episode TEXT PRIMARY KEY, task TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS filings (task TEXT PRIMARY KEY, version TEXT, last REAL);
    """
}


def manifest(found: Document) -> None:
    """A task keeps the unit that it was trained with: its person, else the row."""
    for task in found["campus"]["tasks"].values() if found["format"] < 4 else ():
        _task(task)


def public_schema(found: Document) -> None:
    """Of a schema's file or a kit, in format 1. It is for runs to come, so each task gets today's unit."""
    for name, task in found["tasks"].items():
        _task(task)
        ids = [column for column in named_for("id", task["ids"]) if usual_role(column)[1] != IMPERSONAL]
        people = named_for("person", task["ids"]) + ids * (not task["device"])
        if not task["person"] and people:
            task["person"], task["ids"] = people[0], [column for column in task["ids"] if column != people[0]]
        drafted, declared = (
            Task.model_validate(task),
            TaskSettings.model_validate(found["settings"]["tasks"].get(name, {})),
        )
        task["unit"] = unit_of(drafted, drafted.feature_names, declared)[0]
    found["format"] = 2


def resumable(training: TrainingSettings, begun: int) -> TrainingSettings:
    """The settings with which a run that was `begun` in this format goes on. Format 1 had no shared trees."""
    experts = tuple(name for name in training.experts if name != "trees" or begun > 1)
    return training.model_copy(update={"experts": experts})


def live_files(folder: Path) -> list[Path]:
    """What `watch` kept of episodes and marks before they had a database. Its journal is as it was."""
    return [path for kind in ("*.episode", "*.rows", "*.mark", "open.json") for path in sorted(folder.glob(kind))]


def live_episodes(files: list[Path]) -> tuple[list[Document], dict[str, list[str]], dict[str, Document]]:
    """The episodes in those files, and by episode its rows' keys and its mark. What was open ends at its last alert."""
    episodes, rows, marks, lasts = {}, {}, {}, {}
    for path in files:
        try:
            if path.suffix == ".rows":
                rows[path.stem] = path.read_text().split()
            elif path.suffix == ".mark":
                found = json.loads(path.read_bytes())
                marks[path.stem] = {"task": str(found["task"]), "true": bool(found["true"])}
            elif path.suffix == ".episode":
                episodes[path.stem] = _episode(json.loads(path.read_bytes()))
            else:
                lasts = {
                    one["episode"]["id"]: _episode(one["episode"], one["last"])
                    for one in json.loads(path.read_bytes()).values()
                }
        except (ValueError, KeyError, TypeError, AttributeError):
            raise HomeroomError(f"{path} is damaged. Remove it.") from None
    return list((episodes | lasts).values()), rows, marks


def event(found: Document) -> Document:
    """A line of the journal that may have waited through the upgrade."""
    return {"severity": "today", "problem": found["kind"], "count": 1, "replaced": False} | found


def _episode(found: Document, last: float | None = None) -> Document:
    start = datetime.fromisoformat(found["start"]).timestamp()
    end = last or datetime.fromisoformat(found["end"] or found["start"]).timestamp()
    kept = {name: found[name] for name in ("id", "room", "task", "kind", "reason", "readings", "sources")}
    offset = datetime.fromisoformat(found["start"]).utcoffset()
    return kept | {
        "problem": found["kind"],
        "severity": "today",
        "zone": offset.total_seconds() if offset else 0.0,
        "spans": [(start, end)],
        "is_open": last is not None,
    }


def _task(task: Document) -> None:
    for number in task["numbers"]:
        known = [name for name, one in QUANTITIES.items() if number["failed"] and {*number["failed"]} <= {*one.failed}]
        quantity = known[0] if len(known) == 1 else named_quantity(number["name"])
        if quantity in known and number["limits"]:
            scale = "°C" if quantity == "temperature" and 85 in number["failed"] else None
            number |= {"quantity": quantity, "scale": scale}
    # The time of day stood among the ids, or was itself the task's time.
    columns = [name for name in (task["time"], *task["ids"]) if name]
    clock = next((name for name in columns if key(name) in _CLOCKS), None)
    dates = [name for name in columns if name != clock and usual_role(name) != ("time", 0)]
    date = next((name for name in dates if name == task["time"] or usual_role(name)[0] == "time"), None)
    if task["time"] and clock and date and task["time"] in (clock, date):
        task |= {"time": date, "time_of_day": clock, "ids": [name for name in task["ids"] if name not in (date, clock)]}
