"""The two steps of reading, for one task at a time: draft what the schema lacks, then read each row by it."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from homeroom.campus import consent as consents
from homeroom.campus import long_table
from homeroom.campus.conversion import NoReadings, as_it_stands, build_table
from homeroom.campus.files import read_sheet
from homeroom.campus.header import check_headers
from homeroom.campus.inference import draft_task, with_own_columns
from homeroom.campus.names import is_personal, key, listing
from homeroom.campus.ownership import owner_of, with_owner
from homeroom.campus.people import Consent
from homeroom.campus.roles import Absent, check_declared, draft_roles
from homeroom.campus.schema import Schema, Task
from homeroom.campus.settings import FILE_NAME, UNDECLARED, Settings, TaskSettings
from homeroom.campus.sheet import Dialect, Sheet, by_key, frame_sheet
from homeroom.campus.table import Note, Table
from homeroom.cores import side_by_side
from homeroom.errors import HomeroomError

Rooms = dict[str, list[Sheet]]
NO_CONSENT = "skipped, since all of its rows belong to people without consent"


class Read(NamedTuple):
    table: Table
    notes: list[str]
    dialects: list[Dialect]


def read_parts(parts: list[Any], task: Task, settings: Settings) -> tuple[Table, list[str]]:
    """One room's files or frames for a known task, for scoring."""
    declared, source = settings.tasks.get(task.name, UNDECLARED), source_of(parts, task.name)
    if len(parts) == 1 and (table := as_it_stands(parts[0], task, declared, settings, source)) is not None:
        return table, []
    sheets = opened(parts, "", task.name, settings, declared, for_scoring=True)
    sheets = _consented(sheets, task, declared, task.consent, keep_places=True)[0]
    return build_table(long_table.shaped(sheets, task, declared, source), task, declared, source, for_scoring=True)


class Reader:
    """Reads a campus task by task, and gathers its schema and notes."""

    def __init__(
        self,
        settings: Settings,
        consent: Consent,
        known: Schema | None,
        for_scoring: bool,
        notes: list[Note],
        public: Collection[str] = (),
    ) -> None:
        self.consent, self.notes, self.public = consent, notes, {*settings.tasks, *public}
        self._settings, self._known, self._for_scoring = settings, known or Schema(tasks={}, rooms={}), for_scoring
        self.tasks, self.own = dict(self._known.tasks), {room: dict(own) for room, own in self._known.own.items()}
        self.dialects: dict[str, dict[str, tuple[str | int, ...]]] = {}
        self.found: set[str] = set()  # the digests of the listed ids that the readings hold
        self.withheld: list[Note] = []
        self.unidentified: list[Note] = []

    def tables(
        self, name: str, rooms: Mapping[str, list[Any]], empty: dict[str, NoReadings]
    ) -> Iterator[tuple[str, Table]]:
        """From these rooms' files or frames. Those that have no readings are added to `empty`."""

        def usable[T](work: Callable[[str], T], chosen: Iterable[str]) -> Iterator[tuple[str, T]]:
            def attempt(room: str) -> tuple[str, T | NoReadings]:
                try:
                    return room, work(room)
                except NoReadings as error:
                    return room, error.with_traceback(None)

            for room, found in side_by_side(attempt, list(chosen)):
                if isinstance(found, NoReadings):
                    empty[room] = found
                else:
                    yield room, found

        def read(room: str) -> Read:
            return self.read(room, name, sheets.pop(room), source_of(rooms[room], f"{room}/{name}"))

        sheets = dict(usable(lambda room: self.open(room, name, rooms[room]), rooms))
        sheets = self.prepare(name, sheets) if sheets else {}
        return ((room, self.noted(room, name, one)) for room, one in usable(read, sheets))

    def open(self, room: str, name: str, parts: list[Any]) -> list[Sheet]:
        declared = self._settings.tasks.get(name, UNDECLARED)
        sheets = opened(parts, room, name, self._settings, declared, for_scoring=self._for_scoring)
        if not self._for_scoring and not any(map(len, sheets)):
            raise NoReadings(f"{sheets[0].source} has a header but no rows. Export it again, or remove it.")
        return sheets

    def prepare(self, name: str, rooms: Rooms) -> Rooms:
        """The first step. It drafts what the schema lacks, and gives the sheets that may be used, in its shape."""
        declared = self._settings.tasks.get(name, UNDECLARED)
        if (task := self.tasks.get(name)) is None:
            check_headers(rooms, declared)
            task, texts = draft_roles(name, rooms, declared)
            task = task.model_copy(update={"step_minutes": long_table.drafted_step(rooms.values(), task, declared)})
        new = [room for room in rooms if name in self.tasks and name not in self._known.rooms.get(room, ())]
        theirs = {room: draft_roles(name, {room: rooms[room]}, declared)[0] for room in new if not self._for_scoring}
        withheld = len(self.withheld)
        spelt = [column for own in rooms.values() for sheet in own for column in sheet.names]
        rooms = {
            room: long_table.shaped(sheets, self._task(room, name, task), declared, _common(sheets))
            for room, sheets in self._usable(task, rooms, declared).items()
        }
        if rooms and name not in self.tasks:
            sheets = list(chain(*rooms.values()))
            try:
                check_declared(name, declared, spelt + [n for one in sheets for n in one.names], sheets[0].source)
            except Absent:
                del self.withheld[withheld:]  # these rooms may be read again, once others have drafted the task
                raise
            self.public |= {name} if len(rooms) > 1 else set()
            self.tasks[name], own, more = draft_task(
                task, rooms, declared, is_declared=name in self._settings.tasks, is_public=name in self.public
            )
            self.notes += [Note(None, name, text) for text in (*texts, *more)]
            for room, wider in own.items():
                self._widen(room, wider)
        for room in theirs.keys() & rooms.keys():
            self._check_identity(room, task, theirs[room])
            self._widen(room, with_own_columns(task, theirs[room], rooms[room], declared))
        return rooms

    def read(self, room: str, name: str, sheets: list[Sheet], source: str) -> Read:
        """The second step. It changes nothing here, so rooms are read side by side."""
        task, declared = self._task(room, name, self.tasks[name]), self._settings.tasks.get(name, UNDECLARED)
        table, texts = build_table(sheets, task, declared, source, for_scoring=self._for_scoring)
        return Read(table, texts, [sheet.dialect for sheet in sheets])

    def noted(self, room: str, name: str, read: Read) -> Table:
        self.notes += [Note(room, name, text) for text in read.notes]
        facts = self.dialects.setdefault(name, {})
        for fact, value in (item for dialect in read.dialects for item in dialect.items()):
            facts[fact] = tuple(sorted({*facts.get(fact, ()), value}))
        return read.table

    def _task(self, room: str, name: str, public: Task) -> Task:
        return self.own.get(room, {}).get(name, public)

    def _widen(self, room: str, wider: Task) -> None:
        if wider != (public := self.tasks[wider.name]):
            self.own.setdefault(room, {})[wider.name] = wider
        if further := [name for name in wider.feature_names if name not in public.feature_names]:
            text = f"columns that too few rooms have to be public, which only this room learns from: {listing(further)}"
            self.notes.append(Note(room, wider.name, text))

    def _check_identity(self, room: str, task: Task, found: Task) -> None:
        """A room's own ids must not tell people apart where the schema cannot."""
        sure = found.person if found.person and is_personal(found.person) else None
        if not task.person and (column := sure if task.impersonal or task.identity else found.identity):
            if task.name not in self._known.tasks and task.unit == "row":  # it was drafted from other rooms just now
                raise HomeroomError(
                    f"In {room}, {column!r} tells people apart, unlike in the rooms that {task.name!r} was drafted "
                    f'from. Give the task a `person` in {FILE_NAME}, or unit = "row" if its rows are not about people.'
                )
            self.unidentified.append(Note(room, task.name, f"{column!r} tells people apart, but the schema lacks it"))

    def _usable(self, task: Task, rooms: Rooms, declared: TaskSettings) -> Rooms:
        """Without the rows that lack consent, and without the rooms to which the lists cannot be applied."""
        usable, roles = {}, consents.roles_of(task, declared, True)
        for room, sheets in rooms.items():
            kept, found = _consented(sheets, task, declared, self.consent, keep_places=self._for_scoring)
            self.found |= found
            # New rows that come without the task's column of pupils are the caller's own choice.
            needed = [] if self._for_scoring and task.person else sheets
            applies = self.consent and _is_personal(task, sheets)
            if applies and (why := consents.obstacle(self.consent, task, needed, roles)):
                self.withheld.append(
                    Note(room, task.name, f"NOT USED, since the list of consent cannot be applied: {why}")
                )
            elif self._for_scoring or any(map(len, kept)):
                usable[room] = kept
            else:
                self.withheld.append(Note(room, task.name, NO_CONSENT))
        return usable


def opened(
    parts: list[Any], room: str, name: str, settings: Settings, declared: TaskSettings, *, for_scoring: bool
) -> list[Sheet]:
    """Each file's or frame's sheet, with its aliases resolved."""
    aliases, sheets = {key(alias): column for column, told in declared.columns.items() for alias in told.aliases}, []
    for part in parts:
        if isinstance(part, str | Path):
            sheet = read_sheet(Path(part), settings, declared, keep_empty=for_scoring)
            sheet.owner = owner_of(Path(part), name, room)
        else:
            sheet = frame_sheet(part, source_of([part], f"{room}/{name}" if room else name), settings, declared)
        if aliases:
            renamed = (column.alias(aliases.get(found, column.name)) for found, column in sheet.columns.items())
            sheet.columns = by_key(renamed, sheet.source)
        sheet.room = room
        sheets.append(sheet)
    return sheets


def _consented(
    sheets: list[Sheet], task: Task, declared: TaskSettings, consent: Consent, *, keep_places: bool
) -> tuple[list[Sheet], set[str]]:
    sheets = [with_owner(sheet, task) for sheet in sheets]
    if not consent:
        return sheets, set()
    personal = _is_personal(task, sheets)
    roles = consents.roles_of(task, declared, personal)
    done = [consents.withhold(sheet, consent, roles, personal=personal, keep_places=keep_places) for sheet in sheets]
    return [sheet for sheet, _ in done], set().union(*(found for _, found in done))


def _is_personal(task: Task, sheets: list[Sheet]) -> bool:
    names = [n for sheet in sheets for n in (long_table.quantities(sheet) if long_table.pair(sheet) else sheet.names)]
    return consents.is_about_people(task, names)


def _common(sheets: list[Sheet]) -> str:
    sources = {sheet.source for sheet in sheets}
    return os.path.commonpath(sources) if len(sources) > 1 else sources.pop()


def source_of(parts: list[Any], name: str) -> str:
    return os.path.commonpath(parts) if all(isinstance(part, str | Path) for part in parts) else f"The frame for {name}"
