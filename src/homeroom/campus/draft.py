"""Settings drafted from a campus's files. Whatever is drawn from rows stays commented out."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from homeroom.campus.cells import MISSING, identifier, translate
from homeroom.campus.consent import read_consent
from homeroom.campus.conversion import build_table
from homeroom.campus.header import check_headers
from homeroom.campus.inference import infer_task
from homeroom.campus.layout import find_files
from homeroom.campus.loading import find_settings, parts_by_task, read_sheets
from homeroom.campus.names import key
from homeroom.campus.people import People
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings, TaskSettings
from homeroom.campus.sheet import Sheet
from homeroom.campus.table import Note
from homeroom.errors import HomeroomError

_OPENING = """\
# Settings for Homeroom.
#
# What becomes public, with a trained model: the names of rooms, tasks and columns, each column's type,
# and every class, group, category, range and limit that this file declares.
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
_FEW = 30  # more distinct values than this are not listed


@dataclass(frozen=True)
class Draft:
    text: str
    notes: list[Note]  # what was recognised, and each room's problems


def draft_settings(folder: str | Path) -> Draft:
    """A `homeroom.toml` that reads the campus as it is read now, and so keeps what an existing one says."""
    settings = find_settings(folder)
    rooms, notes = find_files(Path(folder))
    own = settings.model_dump(mode="json", exclude_unset=True, exclude_none=True, exclude={"tasks"})
    lines = [_OPENING, *_lines({name: value for name, value in own.items() if not isinstance(value, dict)})]
    lines += [f"# {name} = {example}" for name, example in _EXAMPLES.items() if name not in own]
    for name, table in own.items():
        lines += ["", f"[{name}]", *_lines(table)] if isinstance(table, dict) else []
    without_consent = read_consent(folder, settings) or People()
    parts = parts_by_task(rooms, list(settings.tasks))
    for name in sorted({*parts, *settings.tasks}):
        declared = settings.tasks.get(name)
        task, sheets = _survey(name, parts.get(name, {}), settings, without_consent, notes)
        lines += _task_lines(name, task, sheets, declared or TaskSettings()) if task or declared else []
    return Draft("\n".join(lines) + "\n", notes)


def _survey(
    name: str, by_room: dict[str, list[Path]], settings: Settings, without_consent: People, notes: list[Note]
) -> tuple[Task | None, list[Sheet]]:
    """Read a task as training would, but note each problem and go on."""
    declared, sheets = settings.tasks.get(name, TaskSettings()), {}
    for room, files in by_room.items():
        try:
            sheets[room] = read_sheets(files, name, settings, declared, None, False, without_consent)
            if not sheets[room]:
                del sheets[room]
        except HomeroomError as error:
            notes.append(Note(room, name, str(error)))
    every = [sheet for own in sheets.values() for sheet in own]
    if not every:
        return None, []
    # Lists that are still to be declared stand in for themselves here, and only here.
    seen = {
        plural: tuple(_distinct(every, column)) or ("?",)
        for plural, column, needed in (
            ("classes", declared.label or "label", declared.kind == "classification"),
            ("groups", declared.group, declared.group),
        )
        if needed and not getattr(declared, plural)
    }
    try:
        check_headers(sheets, declared)
        task, texts = infer_task(name, every, declared.model_copy(update=seen) if name in settings.tasks else None)
    except HomeroomError as error:
        notes.append(Note(None, name, str(error)))
        return None, every
    notes += [Note(None, name, text) for text in texts]
    for room, own in sheets.items():
        try:
            texts = build_table(own, task, declared, own[0].source, for_scoring=False)[1]
        except HomeroomError as error:
            texts = [str(error)]
        notes += [Note(room, name, text) for text in texts]
    return task, every


def _task_lines(name: str, task: Task | None, sheets: list[Sheet], declared: TaskSettings) -> list[str]:
    own = declared.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    columns = own.pop("columns", {})
    heading = f"tasks.{_name(name)}"
    if task is None:
        return ["", f"[{heading}]", *_lines(own), f"[{heading}.columns]", *_lines(columns)]
    roles = task.model_dump(include={"label", "time", "person", "device"}, exclude_none=True)
    lines = ["", f"[{heading}]", *_lines(roles | own)]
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
    text = json.dumps(value, ensure_ascii=False).removesuffix(".0")
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda odd: f"\\u{ord(odd[0]):04x}", text)
