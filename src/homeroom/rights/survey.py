"""Finding, in every table under a folder, the rows that are to go. Nothing here writes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

import polars as pl

from homeroom.campus.cells import distinct
from homeroom.campus.consent import is_about_people, roles_of
from homeroom.campus.delimited import read_grid
from homeroom.campus.files import SUFFIX, read_pages, read_parquet, read_sheet, reading
from homeroom.campus.layout import REFUSED, is_foreign, is_scored
from homeroom.campus.lists import id_places, list_lines
from homeroom.campus.names import key
from homeroom.campus.ownership import declared_column, id_columns, owner_of, person_column, rows_of, where, with_owner
from homeroom.campus.people import DIGEST, People, digest
from homeroom.campus.schema import Task
from homeroom.campus.settings import UNDECLARED, Settings, TaskSettings
from homeroom.campus.sheet import Sheet, frame_sheet
from homeroom.campus.table import DEVICE, PERSON, TIME
from homeroom.campus.time_columns import drafted_time_columns
from homeroom.campus.times import Kin, read_times
from homeroom.errors import HomeroomError
from homeroom.rights.rewriting import Cut
from homeroom.scoring.timeline import is_kept

ERASED = "erased"
_HISTORY = TaskSettings(person=PERSON, device=DEVICE, time=TIME)


@dataclass(frozen=True)
class Request:
    """The rows of some people, or those from before a moment."""

    ids: tuple[str, ...]  # as tables hold them
    before: datetime | None
    room: str | None = None  # the only one to look in, where ids restart in each
    column: str | None = None  # the one that holds these ids, where it is not the task's person

    @property
    def people(self) -> People:
        return People.of(self.ids, strict=True)


@dataclass(frozen=True)
class Page:
    """One table of a file, and its task's roles."""

    path: Path
    name: str
    sheet: Sheet
    roles: TaskSettings

    @property
    def when(self) -> list[pl.Series]:
        time = declared_column(self.sheet, self.roles, self.roles.time)
        ignored = set(map(key, self.roles.ignore))
        free = [name for name in self.sheet.names if key(name) not in ignored]
        return drafted_time_columns(self.sheet, None if time is None else time.name, free)

    @property
    def devices(self) -> list[pl.Series]:
        device = declared_column(self.sheet, self.roles, self.roles.device)
        return id_columns(self.sheet, self.roles) if device is None else [device]


def walk(root: Path, foreign: list[Path]) -> Iterator[list[Path]]:
    """The files of each folder, hidden ones too, once each. Other runs and campuses are added to `foreign`."""
    seen = set()

    def refuse(error: OSError) -> None:
        raise HomeroomError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    # Training follows links, so erasure must.
    for name, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        folder = Path(name)
        if folder.resolve() in seen or (folder != root and is_foreign(folder)):
            foreign += [folder] * (folder.resolve() not in seen)
            folders.clear()
            continue
        seen.add(folder.resolve())
        folders.sort()
        yield [folder / file for file in sorted(files) if (folder / file).is_file()]


def pages_of(path: Path, root: Path, settings: Settings, tasks: dict[str, Task]) -> list[Page]:
    """Empty for a file of another kind."""
    if not SUFFIX.search(path.name):
        return []
    roles = _HISTORY if path.name.endswith(".history.parquet") else _roles(path.relative_to(root), settings, tasks)
    # Scored files are named after their task too, but are written in one way whatever it declares.
    written = UNDECLARED if is_scored(path) else roles
    if roles is _HISTORY:  # most of its columns are numbers that scoring kept, which go with their rows
        with reading(path):
            sheets = {"": frame_sheet(read_parquet(path, lambda field: not is_kept(field.name)), str(path), settings)}
    elif path.suffix.lower() == ".xlsx":
        sheets = read_pages(path, settings, written)
    else:
        sheets = {"": read_sheet(path, settings, written)}
    for sheet in sheets.values():
        sheet.room = path.parent.name if roles is _HISTORY else path.relative_to(root).parts[0]
        sheet.owner = next(filter(None, (owner_of(path, name, sheet.room) for name in tasks)), None)
    return [Page(path, name, sheet, roles) for name, sheet in sheets.items()]


def _roles(path: Path, settings: Settings, tasks: dict[str, Task]) -> TaskSettings:
    """Of the task that the file, or a folder above it, is named after."""
    known = {key(name): declared for name, declared in settings.tasks.items()}
    for name, task in tasks.items():
        known[key(name)] = roles_of(task, known.get(key(name), UNDECLARED), is_about_people(task))
    names = (key(SUFFIX.sub("", part)) for part in path.parts[1:])
    return next((known[name] for name in names if name in known), TaskSettings())


def cut(page: Page, request: Request, kin: Kin) -> Cut:
    """`kin` are the dates of the folder's other files, which may tell the day from the month."""
    sheet, people = page.sheet, request.people
    owned = with_owner(replace(sheet, columns=dict(sheet.columns)), page.roles)
    roles = page.roles.model_copy(update={"person": request.column}) if request.column else page.roles
    if request.column and sheet.get(request.column) is None:
        people = People()
    rows, found = rows_of(people, owned, roles) if people else (pl.repeat(False, len(sheet), eager=True), set())
    perhaps = rows_of(replace(people, strict=False), owned, roles)[1] - found if people else set()
    if request.before and (when := page.when):
        rows |= (read_times(sheet, when, [], kin).dt.epoch("us") < request.before.timestamp() * 1e6).fill_null(False)
    renames, others = {}, ~rows
    # Another person's id may well contain this one, and their devices' ids with it.
    if people and (person := person_column(sheet, page.roles)) is not None:
        others &= ~where(person, people.mentioned)
    for column in id_columns(sheet, page.roles) if people else ():
        for cell in distinct(column.filter(others)) if column.dtype == pl.String else ():
            if span := next(people.mentions(cell), None):
                renames[cell] = cell.replace(span, ERASED)
    return Cut(sheet, rows, renames, page.name, found=frozenset(found), perhaps=frozenset(perhaps))


def list_cut(path: Path, settings: Settings, people: People) -> Cut:
    """Of a list of consent. Those who refused must stay left out, so digests take the place of their ids and names."""
    with reading(path):
        grid = read_grid(path, settings, UNDECLARED, headed=False)
    cells, stand_ins = grid.cells.rows(), {}
    column = next(places[0] for row in cells if (places := id_places(row)))
    for line in list_lines(cells, str(path)):
        spelt = [one for one in (*line.ids, *line.others) if not DIGEST.fullmatch(one)]
        if named := [one for one in spelt if people.named(one)]:
            theirs = line.ids if len(line.ids) == 1 else named
            names = [other for other in line.others if not any(person in other for person in line.ids)]
            left = [one for one in line.ids if one not in theirs]
            left += map(digest, dict.fromkeys((*theirs, *names))) if path.name == REFUSED else ()
            stand_ins[line.number] = [[""] * column + [one] for one in left]
    sheet = Sheet(
        str(path), {one.name: one for one in grid.cells}, range(1, len(cells) + 1), settings, [], grid.dialect
    )
    return Cut(sheet, pl.Series([number in stand_ins for number in sheet.rows], dtype=pl.Boolean), {}, "", stand_ins)
