"""From a campus folder, or frames, to typed tables."""

import math
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from homeroom.campus import consent as consents
from homeroom.campus.conversion import NoReadings
from homeroom.campus.layout import ROSTER, find_files
from homeroom.campus.names import key, listing, suggestion
from homeroom.campus.people import Consent
from homeroom.campus.reader import NO_CONSENT, Reader, read_parts
from homeroom.campus.roles import Absent
from homeroom.campus.roster import read_roster
from homeroom.campus.schema import Schema, Task
from homeroom.campus.settings import FILE_NAME, Settings, parse_settings, read_toml
from homeroom.campus.table import Note, Table, Tables, mapped
from homeroom.errors import HomeroomError
from homeroom.shelf import Fetched, Shelf

Source = str | Path | Mapping[str, Mapping[str, Any]]  # a campus folder, or polars or pandas frames by room and task
_AT_ONCE = 64 << 20  # bytes of one task's files; as cells they take four times as many
_FEWEST_AT_ONCE = 4  # rooms


@dataclass(frozen=True)
class Campus:
    settings: Settings
    schema: Schema
    tables: Tables  # rooms and tasks are sorted
    roster: dict[str, str] | None  # each person's home room
    notes: list[Note]
    folder: Path | None
    consent: Consent = field(default_factory=Consent)
    withheld: tuple[Note, ...] = ()  # one for each room and task of which no row may be used
    unidentified: tuple[Note, ...] = ()  # rooms whose files tell people apart where a known task does not
    public: frozenset[str] = frozenset()  # the names of tasks that may be published

    @property
    def public_tables(self) -> Tables:
        """What releases may be computed from: the public columns of the tasks that have any."""
        tasks = {name: task for name, task in self.schema.tasks.items() if task.feature_names}
        return mapped(self.tables, lambda room, name, table: table.narrowed(tasks[name]), tasks)


def find_settings(
    source: Source, given: Settings | Mapping[str, Any] | str | Path | None = None, default: Settings | None = None
) -> Settings:
    """The settings given, else those in the campus's folder `source`, else `default`, else the defaults."""
    if given is None and isinstance(source, str | Path) and os.path.lexists(Path(source) / FILE_NAME):
        given = Path(source) / FILE_NAME
    if given is None:
        return default or Settings()
    if not isinstance(given, str | Path):
        return given if isinstance(given, Settings) else parse_settings(given, "settings")
    settings = parse_settings(read_toml(Path(given)), str(given))
    if settings.privacy.ledger is None:
        return settings
    ledger = Path(given).resolve().parent / settings.privacy.ledger.expanduser()
    return settings.model_copy(update={"privacy": settings.privacy.model_copy(update={"ledger": ledger})})


def load_campus(
    source: Source,
    settings: Settings,
    *,
    known: Schema | None = None,
    for_scoring: bool = False,
    public: Collection[str] = (),
) -> Campus:
    """Read every room. The tasks of `known` are read by it, and stay in the schema even if no room has them now.

    `for_scoring` gives one row for each row in, and skips tasks that `known` lacks. The tasks named in `public` are
    so even if only one room has them.
    """
    folder = Path(source) if isinstance(source, str | Path) else None
    rooms, notes = find_files(folder) if folder else (_frames(source), [])
    lists, known_tasks = consents.read_lists(source, settings), known.tasks if known else {}
    remembered = next((task.consent for task in known_tasks.values()), Consent())
    reader = Reader(settings, lists.consent(remembered, for_scoring=for_scoring), known, for_scoring, notes, public)
    parts = parts_by_task(rooms, [*known_tasks, *settings.tasks])
    if known is None and not for_scoring and (absent := [name for name in settings.tasks if name not in parts]):
        raise HomeroomError(
            f"{FILE_NAME} has [tasks.{absent[0]}], but no room has {absent[0]}.csv. "
            f"Add the file, or remove the task.{suggestion(absent[0], parts)}"
        )
    shelf, shelved = Shelf(bounded=not for_scoring), dict[str, dict[str, Callable[[], Table]]]()
    unread: list[NoReadings] = []
    for name, by_room in parts.items():
        if known and for_scoring and name not in known_tasks:
            notes += [Note(room, name, "skipped, since the run has no such task") for room in by_room]
            continue
        empty: dict[str, NoReadings] = {}
        for room, table in _tables(reader, name, by_room, empty):
            shelved.setdefault(room, {})[name] = shelf.put(table, int(table.frame.estimated_size()))
        if len(empty) == len(by_room) and name in reader.tasks.keys() - known_tasks.keys():  # it has nothing to send
            reader.tasks[name] = reader.tasks[name].model_copy(update={"unit": "kept"})
        unread += empty.values()
        notes += [
            Note(None, name, f"{room} is left out, since none of its readings is usable; check its sensor")
            for room in empty
        ]
    tables = {room: Fetched(own) for room, own in sorted(shelved.items())}
    if not tables and unread:
        raise unread[0]
    if not tables and reader.withheld:
        why = reader.withheld[0]
        if why.text == NO_CONSENT:
            raise HomeroomError(
                f"Every row of {folder or 'the campus'} belongs to a person without consent. Check the list."
            )
        raise HomeroomError(f"No task of {folder or 'the campus'} can be used. {why.task}: {why.text}.")
    if not tables:
        raise HomeroomError(
            f"{folder or 'The campus'} has only the tasks {listing(parts)}, and the run only {listing(known_tasks)}. "
            "Name each file after its task."
        )
    roster = read_roster(folder / ROSTER, tables, settings) if folder and (folder / ROSTER).exists() else None
    if not for_scoring and (elsewhere := sorted(set((roster or {}).values()) - set(tables))):
        notes.append(Note(None, None, f"{ROSTER} names rooms that have no readings here: {listing(elsewhere)}"))
    notes += [Note(None, None, text) for text in lists.counts(reader.found)]
    schema = Schema(
        tasks=dict(sorted(reader.tasks.items())),
        rooms={room: tuple(own) for room, own in tables.items()},
        own=reader.own,
        dialects=reader.dialects,
    )
    found = tuple(reader.withheld), tuple(reader.unidentified), frozenset(reader.public)
    return Campus(settings, schema, tables, roster, [*notes, *reader.withheld], folder, reader.consent, *found)


def _tables(
    reader: Reader, name: str, rooms: Mapping[str, list[Any]], empty: dict[str, NoReadings]
) -> Iterator[tuple[str, Table]]:
    """Rooms that lack a declared column wait until others have drafted the task."""
    turns = list(_in_turns(rooms))
    last = len(turns) - 1
    for number, turn in enumerate(turns):
        try:
            yield from reader.tables(name, {room: rooms[room] for room in turn}, empty)
        except Absent:
            if number >= last:
                raise
            turns.append(turn)


def _in_turns(rooms: Mapping[str, list[Any]]) -> Iterator[list[str]]:
    """As many rooms as memory should hold, each time from all over the campus. A task is drafted from the first."""
    size = sum(_size(part) for parts in rooms.values() for part in parts)
    turns = max(min(math.ceil(size / _AT_ONCE), len(rooms) // _FEWEST_AT_ONCE), 1)
    return (list(rooms)[turn::turns] for turn in range(turns))


def size_of(source: Source) -> tuple[int, int]:
    """How many tables a campus has, and the bytes of its files. Reading it says what is wrong with it."""
    with suppress(HomeroomError):
        rooms = find_files(Path(source))[0] if isinstance(source, str | Path) else _frames(source)
        tables = [parts for own in rooms.values() for parts in own.values()]
        return len(tables), sum(_size(part) for parts in tables for part in parts)
    return 0, 0


def _size(part: Any) -> int:
    with suppress(OSError):
        return Path(part).stat().st_size if isinstance(part, str | Path) else 0
    return 0


def load_table(rows: Any, task: Task, settings: Settings) -> tuple[Table, list[Note]]:
    """One file, or one polars or pandas frame, for scoring."""
    table, texts = read_parts([rows], task, settings)
    return table, [Note(None, task.name, text) for text in texts]


def parts_by_task(rooms: Mapping[str, Mapping[str, list[Any]]], names: list[str]) -> dict[str, dict[str, list[Any]]]:
    """The files or frames by task, then room. `Band.csv` and `band.csv` are one task, spelt as in `names` if there."""
    spelt = {key(name): name for name in reversed(names)}
    parts: dict[str, dict[str, list[Any]]] = {}
    for room in sorted(rooms):
        for name, given in rooms[room].items():
            parts.setdefault(spelt.setdefault(key(name), name), {}).setdefault(room, []).extend(given)
    return dict(sorted(parts.items()))


def _frames(source: Any) -> dict[str, dict[str, list[Any]]]:
    if isinstance(source, Mapping):
        source = {room: tasks for room, tasks in source.items() if room not in consents.KEYS}
    if not (isinstance(source, Mapping) and all(isinstance(tasks, Mapping) for tasks in source.values())):
        raise HomeroomError('Give a campus folder, or frames by room and task: {"room-01": {"band": frame}}.')
    if not any(source.values()):
        raise HomeroomError('The campus has no frames. Give them by room and task: {"room-01": {"band": frame}}.')
    for name in (*source, *(task for tasks in source.values() for task in tasks)):
        if not isinstance(name, str) or not name.strip() or name[0] == "." or set(name) & set("/\\\0"):
            raise HomeroomError(f"{name!r} cannot name a room or a task. Use text that could name a folder.")
    return {room: {task: [frame] for task, frame in tasks.items()} for room, tasks in source.items()}
