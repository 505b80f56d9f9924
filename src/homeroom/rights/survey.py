"""Finding, in every table under a folder, the rows that are to go. Nothing here writes."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import polars as pl

from homeroom.campus.cells import translate
from homeroom.campus.files import SUFFIX, read_bytes, read_pages, read_sheet
from homeroom.campus.layout import CONSENT, is_foreign
from homeroom.campus.limits import check_size
from homeroom.campus.names import key
from homeroom.campus.people import People, declared_column, digest, id_columns, is_distinctive, person_column
from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings, TaskSettings
from homeroom.campus.sheet import Sheet
from homeroom.campus.table import DEVICE, PERSON, TIME
from homeroom.campus.times import Kin, read_times, time_columns
from homeroom.errors import HomeroomError
from homeroom.rights.rewriting import Cut, decoded

ERASED = "erased"
_HISTORY = TaskSettings(person=PERSON, device=DEVICE, time=TIME)


@dataclass(frozen=True)
class Request:
    """The rows of one person, and those from before a moment."""

    person: str | None  # as tables hold ids
    before: datetime | None

    @property
    def people(self) -> People:
        return People.of([self.person] if self.person else [])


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
        return time_columns(self.sheet, None if time is None else time.name, free)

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
    sheets = read_pages(path, settings) if path.suffix.lower() == ".xlsx" else {"": read_sheet(path, settings)}
    return [Page(path, name, sheet, roles) for name, sheet in sheets.items()]


def _roles(path: Path, settings: Settings, tasks: dict[str, Task]) -> TaskSettings:
    """Of the task that the file, or a folder above it, is named after."""
    known = {key(name): declared for name, declared in settings.tasks.items()}
    for name, task in tasks.items():
        found = {role: getattr(task, role) for role in ("person", "device", "time") if getattr(task, role)}
        known[key(name)] = known.get(key(name), TaskSettings()).model_copy(update=found)
    names = (key(SUFFIX.sub("", part)) for part in path.parts[1:])
    return next((known[name] for name in names if name in known), TaskSettings())


def cut(page: Page, request: Request, kin: Kin) -> Cut:
    """`kin` are the dates of the folder's other files, which may tell the day from the month."""
    sheet, people = page.sheet, request.people
    rows = people.rows(sheet, page.roles) if people else pl.repeat(False, len(sheet), eager=True)
    person = person_column(sheet, page.roles)
    if page.path.name == CONSENT and person is not None:
        # They must stay left out, so a digest takes the id's place.
        stand_in = digest(request.person or "")
        return Cut(sheet, rows & person.ne_missing(stand_in), {}, stand_in=(person.name, stand_in))
    if request.before and (when := page.when):
        rows |= (read_times(sheet, when, [], kin).dt.epoch("us") < request.before.timestamp() * 1e6).fill_null(False)
    renames = {}
    # Another person's id may well contain this one, and their devices' ids with it.
    others = ~rows if person is None else ~rows & ~translate(person, people.lend_name_to, pl.Boolean).fill_null(False)
    for column in id_columns(sheet, page.roles) if people else ():
        for cell in column.filter(others).drop_nulls().unique():
            if people.lend_name_to(cell):
                renames[cell] = cell.replace(next(people.mentions(cell)), ERASED)
    return Cut(sheet, rows, renames, page.name)


def mentions(path: Path, person: str) -> bool:
    """Whether the file's name or text spells the id, in any encoding or packing that is read here."""
    if not is_distinctive(person):
        return False
    spelt = re.compile(rf"(?<![^\W_])(?<!\d\.)0*{re.escape(person)}(?![^\W_])", re.IGNORECASE)
    with suppress(HomeroomError, zipfile.BadZipFile, pl.exceptions.PolarsError):
        return any(_may_spell(text, person) and spelt.search(text) for text in _texts(path))
    return False


def _may_spell(text: str, person: str) -> bool:
    """A plain search, which is many times as fast as the pattern and rules out nearly every file."""
    return not (text.isascii() and person.isascii()) or person in text.lower()


def _texts(path: Path) -> Iterator[str]:
    yield f"{path.parent.name}/{path.name}"
    if path.suffix.lower() == ".parquet":
        frame = pl.read_parquet(path, glob=False)
        yield " ".join(frame.columns)
        yield from (" ".join(column.drop_nulls().unique().cast(pl.String)) for column in frame if _is_text(column))
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_size(path, "bytes when unpacked", sum(part.file_size for part in archive.infolist()))
            # Without its tags, where cells have names such as S17.
            yield from (re.sub(r"<[^>]*>", " ", decoded(archive.read(name))[0]) for name in archive.namelist())
    elif path.suffix != ".safetensors":
        yield decoded(read_bytes(path))[0]


def _is_text(column: pl.Series) -> bool:
    return column.dtype in (pl.String, pl.Categorical, pl.Enum)
