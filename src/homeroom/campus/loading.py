"""From a campus folder, or frames, to typed tables."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from homeroom.campus import consent
from homeroom.campus.conversion import build_table
from homeroom.campus.files import read_sheet, read_text
from homeroom.campus.header import check_headers
from homeroom.campus.inference import infer_task, is_reading
from homeroom.campus.layout import ROSTER, find_files
from homeroom.campus.long_table import is_long, pivot
from homeroom.campus.names import key, listing, suggestion
from homeroom.campus.people import People
from homeroom.campus.plain import plain_table
from homeroom.campus.roster import read_roster
from homeroom.campus.schema import Schema, Task
from homeroom.campus.settings import FILE_NAME, Settings, TaskSettings, parse_settings
from homeroom.campus.sheet import Sheet, by_key, frame_sheet
from homeroom.campus.table import Note, Table
from homeroom.errors import HomeroomError

Source = str | Path | Mapping[str, Mapping[str, Any]]  # a campus folder, or polars or pandas frames by room and task
_UNDECLARED, _NOBODY = TaskSettings(), People()


@dataclass(frozen=True)
class Campus:
    settings: Settings
    schema: Schema
    tables: dict[str, dict[str, Table]]  # by room, then task, both sorted
    roster: dict[str, str] | None  # each person's home room
    notes: list[Note]
    folder: Path | None
    without_consent: People = _NOBODY
    withheld: tuple[Note, ...] = ()  # one for each room and task whose rows are all theirs


def find_settings(
    source: Source, given: Settings | Mapping[str, Any] | str | Path | None = None, default: Settings | None = None
) -> Settings:
    """The settings given, else the campus's own, else `default`, else the defaults."""
    if given is None and isinstance(source, str | Path) and os.path.lexists(Path(source) / FILE_NAME):
        given = Path(source) / FILE_NAME
    if isinstance(given, str | Path):
        try:
            return parse_settings(tomllib.loads(read_text(Path(given))), str(given))
        except tomllib.TOMLDecodeError as error:
            raise HomeroomError(f'{given} is not valid TOML: {error}. Write each line as key = "value".') from None
    if given is None:
        return default or Settings()
    return given if isinstance(given, Settings) else parse_settings(given, "settings")


def load_campus(
    source: Source, settings: Settings, *, known: Schema | None = None, for_scoring: bool = False
) -> Campus:
    """Read every room. The tasks of `known` are read by it, and stay in the schema even if no room has them now.

    `for_scoring` gives one row for each row in, and skips tasks that `known` lacks.
    """
    folder = Path(source) if isinstance(source, str | Path) else None
    rooms, notes = find_files(folder) if folder else (_frames(source), [])
    tasks = dict(known.tasks) if known else {}
    listed = consent.read_consent(source, settings)
    remembered = frozenset(digest for task in tasks.values() for digest in task.without_consent)
    # Only a list that rooms are fitted with can take someone off it.
    people = People((listed or _NOBODY).digests | (remembered if for_scoring or listed is None else frozenset()))
    parts = parts_by_task(rooms, [*tasks, *settings.tasks])
    if known is None and not for_scoring and (absent := [name for name in settings.tasks if name not in parts]):
        raise HomeroomError(
            f"{FILE_NAME} has [tasks.{absent[0]}], but no room has {absent[0]}.csv. "
            f"Add the file, or remove the task.{suggestion(absent[0], parts)}"
        )
    tables: dict[str, dict[str, Table]] = {}
    withheld = []
    for name, by_room in parts.items():
        if known and for_scoring and name not in tasks:
            notes += [Note(room, name, "skipped, since the run has no such task") for room in by_room]
            continue
        declared = settings.tasks.get(name, _UNDECLARED)
        sheets = {
            room: read_sheets(given, f"{room}/{name}", settings, declared, tasks.get(name), for_scoring, people)
            for room, given in by_room.items()
        }
        for room in [room for room, own in sheets.items() if not own]:
            withheld.append(Note(room, name, "skipped, since all of its rows belong to people without consent"))
            del sheets[room], by_room[room]
        if not sheets:
            continue
        if name not in tasks:
            check_headers(sheets, declared)
            tasks[name], texts = infer_task(name, list(chain(*sheets.values())), settings.tasks.get(name))
            notes += [Note(None, name, text) for text in texts]
        for room, given in by_room.items():
            where = _source(given, f"{room}/{name}")
            table, texts = build_table(sheets.pop(room), tasks[name], declared, where, for_scoring=for_scoring)
            tables.setdefault(room, {})[name] = table
            notes += [Note(room, name, text) for text in texts]
    if not tables and not all(parts.values()):
        raise HomeroomError(
            f"Every row of {folder or 'the campus'} belongs to a person without consent. Check the list."
        )
    if not tables:
        raise HomeroomError(
            f"{folder or 'The campus'} has only the tasks {listing(parts)}, and the run only {listing(tasks)}. "
            "Name each file after its task."
        )
    tables = dict(sorted(tables.items()))
    roster = read_roster(folder / ROSTER, tables, settings) if folder and (folder / ROSTER).exists() else None
    if not for_scoring and (elsewhere := sorted(set((roster or {}).values()) - set(tables))):
        notes.append(Note(None, None, f"{ROSTER} names rooms that have no readings here: {listing(elsewhere)}"))
    schema = Schema(tasks=dict(sorted(tasks.items())), rooms={room: tuple(own) for room, own in tables.items()})
    return Campus(settings, schema, tables, roster, notes + withheld, folder, people, tuple(withheld))


def load_table(rows: Any, task: Task, settings: Settings) -> tuple[Table, list[Note]]:
    """One file, or one polars or pandas frame, for scoring."""
    if (table := plain_table(rows, task, settings, _converted)) is not None:
        return table, []
    return _converted(rows, task, settings)


def _converted(rows: Any, task: Task, settings: Settings) -> tuple[Table, list[Note]]:
    declared = settings.tasks.get(task.name, _UNDECLARED)
    sheets = read_sheets([rows], task.name, settings, declared, task, for_scoring=True)
    table, texts = build_table(sheets, task, declared, sheets[0].source, for_scoring=True)
    return table, [Note(None, task.name, text) for text in texts]


def parts_by_task(rooms: Mapping[str, Mapping[str, list[Any]]], names: list[str]) -> dict[str, dict[str, list[Any]]]:
    """The files or frames by task, then room. `Band.csv` and `band.csv` are one task, spelt as in `names` if there."""
    spelt = {key(name): name for name in reversed(names)}
    parts: dict[str, dict[str, list[Any]]] = {}
    for room in sorted(rooms):
        for name, given in rooms[room].items():
            parts.setdefault(spelt.setdefault(key(name), name), {}).setdefault(room, []).extend(given)
    return dict(sorted(parts.items()))


def read_sheets(
    parts: list[Any],
    name: str,
    settings: Settings,
    declared: TaskSettings,
    task: Task | None,
    for_scoring: bool,
    without_consent: People | None = None,
) -> list[Sheet]:
    """One room's files or frames for one task, with aliases resolved and long tables pivoted.

    For training there are none if every row is of someone `without_consent`, who by default are the task's.
    """
    sheets = [
        read_sheet(Path(part), settings, keep_empty=for_scoring, is_reading=partial(is_reading, declared, task))
        if isinstance(part, str | Path)
        else frame_sheet(part, _source([part], name), settings)
        for part in parts
    ]
    if not for_scoring and not any(map(len, sheets)):
        raise HomeroomError(f"{sheets[0].source} has a header but no rows. Export it again, or remove it.")
    roles = declared.model_copy(update={"person": task.person, "device": task.device}) if task else declared
    if without_consent is None:
        without_consent = People(task.without_consent) if task else _NOBODY
    sheets = [consent.withhold(sheet, without_consent, roles, keep_places=for_scoring) for sheet in sheets]
    if not for_scoring and not any(map(len, sheets)):
        return []
    aliases = {key(alias): column for column, told in declared.columns.items() for alias in told.aliases}
    for sheet in sheets if aliases else ():
        renamed = (column.alias(aliases.get(found, column.name)) for found, column in sheet.columns.items())
        sheet.columns = by_key(renamed, sheet.source)
    long = [is_long(sheet, declared, task) for sheet in sheets]
    if not any(long):
        return sheets
    pivoted = pivot(
        [s for s, chosen in zip(sheets, long, strict=True) if chosen], declared, task, aliases, _source(parts, name)
    )
    return [pivoted, *(sheet for sheet, chosen in zip(sheets, long, strict=True) if not chosen)]


def _source(parts: list[Any], name: str) -> str:
    return os.path.commonpath(parts) if isinstance(parts[0], str | Path) else f"The frame for {name}"


def _frames(source: Any) -> dict[str, dict[str, list[Any]]]:
    if isinstance(source, Mapping):
        source = {room: tasks for room, tasks in source.items() if room != consent.KEY}
    if not (isinstance(source, Mapping) and all(isinstance(tasks, Mapping) for tasks in source.values())):
        raise HomeroomError('Give a campus folder, or frames by room and task: {"room-01": {"band": frame}}.')
    if not any(source.values()):
        raise HomeroomError('The campus has no frames. Give them by room and task: {"room-01": {"band": frame}}.')
    for name in (*source, *(task for tasks in source.values() for task in tasks)):
        if not isinstance(name, str) or not name.strip() or name[0] == "." or set(name) & set("/\\\0"):
            raise HomeroomError(f"{name!r} cannot name a room or a task. Use text that could name a folder.")
    return {room: {task: [frame] for task, frame in tasks.items()} for room, tasks in source.items()}
