"""Settings drafted from a campus's files. Whatever is drawn from rows stays commented out."""

import datetime
import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from homeroom.campus.cells import MISSING, identifier, translate
from homeroom.campus.consent import read_lists
from homeroom.campus.layout import find_files
from homeroom.campus.loading import find_settings, parts_by_task
from homeroom.campus.names import USUAL_TASKS, key
from homeroom.campus.people import Consent
from homeroom.campus.quantities import limits_in_words
from homeroom.campus.reader import Reader
from homeroom.campus.schema import FILE, Task
from homeroom.campus.settings import FILE_NAME, UNDECLARED, Settings, TaskSettings, read_toml
from homeroom.campus.sheet import Sheet
from homeroom.campus.table import Note
from homeroom.errors import HomeroomError

_OPENING = """\
# Settings for Homeroom.
#
# What becomes public, with a trained model: the names of rooms, of tasks that several rooms have and of columns that
# most rooms have, each column's type, and every task, column, class, group, category, range and limit that this file
# declares. Aliases and topics never do.
#
# Lines marked "from rows" were drawn from your data, so they are commented out. Remove a "#" only if the line tells
# nothing about any one pupil. Better still, write what is possible rather than what was seen. Delete the others
# before you share this file.
"""
_EXAMPLES = {
    "timezone": '"Asia/Shanghai"  # of times that name no zone; the default is UTC',
    "date_order": '"day-first"  # or "month-first", for dates such as 01/02/2026',
    "holidays": "[2026-10-01, 2026-10-02]",
}
_NOT_PEOPLE = "only if no row is about a pupil, since a guarantee for each row protects no pupil"
_FEW = 30  # more distinct values than this are not listed


@dataclass(frozen=True)
class Draft:
    text: str
    notes: list[Note]  # what was recognised, and each room's problems


def draft_settings(folder: str | Path) -> Draft:
    """A `homeroom.toml` that reads the campus as it is read now, and so keeps what an existing one says."""
    settings = find_settings(folder)
    rooms, notes = find_files(Path(folder))
    own = read_toml(path) if (path := Path(folder, FILE_NAME)).exists() else {}
    written = own.pop("tasks", {})
    lines = [_OPENING, *_lines({name: value for name, value in own.items() if not isinstance(value, dict)})]
    lines += [f"# {name} = {example}" for name, example in _EXAMPLES.items() if name not in own]
    for name, table in own.items():
        lines += _table(_name(name), table) if isinstance(table, dict) else []
    lists, parts = read_lists(folder, settings), parts_by_task(rooms, list(settings.tasks))
    consent, found = lists.consent(Consent(), for_scoring=False), set[str]()
    for name in sorted({*parts, *settings.tasks}):
        reader, sheets = _survey(name, parts.get(name, {}), settings, consent, notes)
        found |= reader.found
        if (task := reader.tasks.get(name)) is None:
            lines += _table(f"tasks.{_name(name)}", written[name]) if name in written else []
            continue
        facts = {fact: values[0] for fact, values in reader.dialects.get(name, {}).items() if len(values) == 1}
        block = _task_lines(task, sheets, settings.tasks.get(name, UNDECLARED), written.get(name, {}), facts)
        if name not in reader.public:
            block = ["", "# Only one room has this task, so it stays there. To declare it makes its name public."] + [
                f"#{line}" for line in block if line
            ]
        lines += block
    return Draft("\n".join(lines) + "\n", notes + [Note(None, None, text) for text in lists.counts(found)])


def _survey(
    name: str, by_room: dict[str, list[Path]], settings: Settings, consent: Consent, notes: list[Note]
) -> tuple[Reader, list[Sheet]]:
    """Read a task as training would, but note each problem and go on."""
    reader, rooms = Reader(settings, consent, None, False, notes), {}
    for room, files in by_room.items():
        try:
            rooms[room] = reader.open(room, name, files)
        except HomeroomError as error:
            notes.append(Note(room, name, str(error)))
    if declared := settings.tasks.get(name):
        # Lists that are still to be declared stand in for themselves here, and only here.
        seen = {
            plural: tuple(_distinct([sheet for own in rooms.values() for sheet in own], column)) or ("?",)
            for plural, column, needed in (
                ("classes", declared.label or "label", declared.kind == "classification"),
                ("groups", declared.group, declared.group),
            )
            if needed and not getattr(declared, plural)
        }
        settings = settings.model_copy(update={"tasks": {name: declared.model_copy(update=seen)}})
    reader = Reader(settings, consent, None, False, notes, USUAL_TASKS)
    try:
        rooms = reader.prepare(name, rooms) if rooms else {}
    except HomeroomError as error:
        notes.append(Note(None, name, str(error)))
        return reader, []
    for room, own in rooms.items():
        try:
            task = reader.noted(room, name, reader.read(room, name, own, own[0].source)).task
            notes += [Note(room, name, text) for number in task.numbers if (text := limits_in_words(number))]
        except HomeroomError as error:
            notes.append(Note(room, name, str(error)))
    notes += reader.withheld
    return reader, [sheet for own in rooms.values() for sheet in own]


def _unit_lines(task: Task) -> list[str]:
    if task.unit == "person":
        whose = "each file" if task.identity == FILE else f"each value of {_value(task.identity)}"
        return [f"# The unit of privacy is {whose}, with all of its rows.", f'# unit = "row"  # {_NOT_PEOPLE}']
    if task.unit == "kept":
        return [
            "# This task is kept in its rooms. To share readings of people, give each row a pupil's id.",
            f'# unit = "row"  # {_NOT_PEOPLE}',
        ]
    return [
        "# No id was found, so the unit of privacy is the row, which protects no pupil. Say which holds:",
        '# unit = "row"  # its rows are not about people',
        '# Or unit = "person", which keeps it in its rooms until it has a column of pupils.',
    ]


def _task_lines(
    task: Task, sheets: list[Sheet], declared: TaskSettings, written: dict[str, Any], facts: dict[str, Any]
) -> list[str]:
    own, heading = dict(written), f"tasks.{_name(task.name)}"
    columns = own.pop("columns", {})
    roles = task.model_dump(include={"label", "time", "time_of_day", "person", "device"}, exclude_none=True)
    roles |= task.model_dump(include={"local_ids", "step_minutes"}, exclude_defaults=True)
    lines = ["", f"[{heading}]", *_lines(own | roles), *([] if declared.unit else _unit_lines(task))]
    lines += [f"# {line}  # as its files are now" for line in _lines({f: v for f, v in facts.items() if f not in own})]
    labels = _distinct(sheets, task.label or "label")
    if not task.label and "kind" not in own and len(labels) > 1:
        kind = "classification" if len(labels) <= _FEW else "regression"
        lines += [f'# kind = "{kind}"  # without this line, the task is to find anomalies', '# label = "label"']
    if 1 < len(labels) <= _FEW and not declared.classes and (task.classes or not (task.label or "kind" in own)):
        lines.append(f"# classes = {_value(labels)}  # from rows")
    features = task.feature_names
    group = task.group or next((column for column in features if key(column) in ("gender", "sex", "性别")), None)
    if group and not declared.groups and 0 < len(groups := _distinct(sheets, group)) <= _FEW:
        lines += [] if task.group else [f"# group = {_value(group)}  # to be fair between these groups"]
        lines.append(f"# groups = {_value(groups)}  # from rows")
    if task.ids:
        lines.append(f"# Copied to scored files, and never learnt from: {_value(task.ids)}")

    lines += ["", f"[{heading}.columns]", *_lines(columns)]
    told = {key(column) for column in (*columns, group or "")}
    for number in task.numbers:
        if key(number.name) in told or number.type == "boolean":
            continue
        if number.failed:
            known = number.model_dump(include={"range", "limits", "failed"}, exclude_none=True)
            lines.append(f"{_name(number.name)} = {_value(known)}  # usual for this quantity")
        elif bounds := _range(sheets, number.name):
            lines.append(f"# {_name(number.name)} = {_value({'range': bounds})}  # from rows")
    for category in task.categories:
        if key(category.name) not in told and 0 < len(values := _distinct(sheets, category.name)) <= _FEW:
            lines.append(f"# {_name(category.name)} = {_value({'categories': values})}  # from rows")
    return lines


def _distinct(sheets: list[Sheet], name: str | None) -> list[str]:
    columns = [column.unique() for sheet in sheets if (column := sheet.get(name)) is not None]
    values = {value for column in columns for value in translate(column, identifier).drop_nulls()}
    return sorted(value for value in values if value.lower() not in MISSING)


def _range(sheets: list[Sheet], name: str) -> list[float] | None:
    """Round bounds on most readings, so that no one's extreme value is offered for publication."""
    values = pl.concat(sheet.numbers(column).values for sheet in sheets if (column := sheet.get(name)) is not None)
    values = values.filter(values.abs() < 1e100)
    low, high = (float(values.quantile(share) or 0) for share in (0.01, 0.99))
    if high - low < 1e-12 * max(1, abs(high)):
        return None
    step = 10.0 ** math.floor(math.log10(high - low))
    return [float(f"{bound * step:.15g}") for bound in (math.floor(low / step), math.ceil(high / step))]


def _table(heading: str, table: dict[str, Any]) -> list[str]:
    nested = {name: value for name, value in table.items() if isinstance(value, dict) and name in ("topics", "columns")}
    lines = ["", f"[{heading}]", *_lines({name: value for name, value in table.items() if name not in nested})]
    return lines + [line for name, value in nested.items() for line in ("", f"[{heading}.{name}]", *_lines(value))]


def _lines(table: dict[str, Any]) -> list[str]:
    return [f"{_name(name)} = {_value(value)}" for name, value in table.items()]


def _name(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _value(name)


def _value(value: Any) -> str:
    """TOML on one line, so that a comment cannot end inside it."""
    if isinstance(value, dict):
        return "{ " + ", ".join(_lines(value)) + " }"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_value, value)) + "]"
    if isinstance(value, datetime.date):
        return value.isoformat()
    text = json.dumps(value, ensure_ascii=False).removesuffix(".0")
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda odd: f"\\u{ord(odd[0]):04x}", text)
