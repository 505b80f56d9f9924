"""A campus's files as text, to which a canary can be added, and which are then read as training reads them."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from homeroom.campus import long_table
from homeroom.campus.cells import as_text
from homeroom.campus.files import SUFFIX
from homeroom.campus.layout import find_files
from homeroom.campus.loading import Campus, Source, load_campus, parts_by_task
from homeroom.campus.names import key
from homeroom.campus.people import People
from homeroom.campus.quantities import stem
from homeroom.campus.reader import opened
from homeroom.campus.schema import FILE, Schema, Task
from homeroom.campus.settings import UNDECLARED, Settings
from homeroom.campus.sheet import Sheet
from homeroom.campus.table import Table
from homeroom.federation.in_memory import Tables
from homeroom.privacy.units import ROWS_PER_PERSON

CANARY = "zqcanary00"
_DAY = "1999-01-04"  # on which nobody else has a reading


@dataclass(frozen=True)
class Text:
    """One file."""

    name: str
    cells: pl.DataFrame
    separator: str = ","


def read_texts(files: Mapping[str, list[Text]], task: str, settings: Settings, known: Schema | None) -> Campus:
    """Write each room's files of one task to a private scratch folder, and read that."""
    with tempfile.TemporaryDirectory(prefix="homeroom-") as folder:
        for room, texts in files.items():
            for place, text in enumerate(texts):
                (path := Path(folder, room, task, f"part-{place}", f"{text.name}.csv")).parent.mkdir(parents=True)
                # Unquoted where it has no separator or line break, so that a stray quotation mark stays stray.
                risky = pl.all().str.contains(f"[{text.separator}\n\r]")
                quoted = pl.when(risky).then('"' + pl.all().str.replace_all('"', '""') + '"').otherwise(pl.all())
                rows = pl.concat([pl.DataFrame({name: [name] for name in text.cells.columns}), text.cells])
                rows = rows.select(quoted.name.keep())
                rows.write_csv(path, include_header=False, separator=text.separator, quote_style="never")
        return load_campus(folder, settings, known=known)


class Transcript:
    """The files of the first two rooms of each task. `tables` are the campus with those read from their text."""

    def __init__(self, source: Source, campus: Campus, tasks: list[str]) -> None:
        rooms: Mapping[str, Mapping[str, list[Any]]] = (
            {room: {name: [rows] for name, rows in source[room].items()} for room in campus.tables}
            if isinstance(source, Mapping)
            else find_files(Path(source))[0]
        )
        parts, agreed = parts_by_task(rooms, list(campus.schema.tasks)), campus.consent.agreed
        consent = replace(campus.consent, agreed=None if agreed is None else agreed | People.of([CANARY]))
        self.schema = campus.schema.with_consent(consent)
        # A transcript has its header in its first row, and is in UTF-8.
        plain = dict.fromkeys(("encoding", "separator", "sheet", "header_row"))
        declared = {name: told.model_copy(update=plain) for name, told in campus.settings.tasks.items()}
        self.settings = campus.settings.model_copy(update={"encoding": None, "tasks": declared})
        self.tables = {
            room: {name: table.fresh for name, table in own.items() if name in tasks}
            for room, own in campus.public_tables.items()
        }
        self.texts: dict[str, dict[str, list[Text]]] = {}
        for name in tasks:
            told = campus.settings.tasks.get(name, UNDECLARED)
            for room in [room for room, own in self.tables.items() if name in own][:2]:
                sheets = opened(parts[name][room], room, name, campus.settings, told, for_scoring=False)
                self.texts.setdefault(name, {})[room] = texts = [_text(sheet, name) for sheet in sheets if len(sheet)]
                self.tables[room][name] = self.read(room, name, texts)

    def read(self, room: str, name: str, texts: list[Text]) -> Table:
        return read_texts({room: texts}, name, self.settings, self.schema).public_tables[room][name].fresh

    def with_worst_unit(self, names: list[str]) -> Tables:
        """The campus and one more unit that pulls as hard as it can: a row, or a person in these tasks and two rooms.

        Its readings lie far beyond all others, and a person's rows are all alike.
        """
        planted = {room: dict(own) for room, own in self.tables.items()}
        # Where ids restart in some tasks only, one pupil has two ids, and is two units.
        for name in (one for one in names if self.schema.tasks[one].local_ids == self.schema.tasks[names[0]].local_ids):
            task = self.schema.tasks[name]
            # Where ids restart, the same one in a second room would be a second person.
            rooms = list(self.texts[name])[: 2 if task.unit == "person" else 1]
            for room in (room for room in rooms if not task.local_ids or room == self.home_of(names)):
                texts = self.texts[name][room]
                rows = canary(texts[0], task, 2 * ROWS_PER_PERSON if task.unit == "person" else 1)
                planted[room][name] = self.read(room, name, with_rows(texts, task, _far_off(rows, self.tables, task)))
        return planted

    def home_of(self, names: list[str]) -> str:
        return next(iter(self.texts[names[0]]))


def _text(sheet: Sheet, task: str) -> Text:
    name = sheet.owner or (SUFFIX.sub("", Path(sheet.source).name) if sheet.guessed else task)
    return Text(
        name, pl.DataFrame(map(as_text, sheet.columns.values())), ";" if sheet.dialect.get("separator") == ";" else ","
    )


def canary(text: Text, task: Task, moments: int) -> pl.DataFrame:
    """Rows of one more unit, spelt like the file's first: so many moments, each with every quantity if it is long."""
    sheet = Sheet("", {key(column.name): column for column in text.cells}, range(len(text.cells)), Settings())
    name = next((column.name for column in long_table.pair(sheet) if task.time), None)
    donors = text.cells.unique(name, maintain_order=True) if name else text.cells.head(1)
    identity = [task.identity, *task.identity.split("/")] if task.identity else []
    found = []
    for minute in range(moments):
        clock = f"{8 + minute // 60:02}:{minute % 60:02}"
        cells = {
            task.time_of_day: clock,
            task.time: _DAY if sheet.get(task.time_of_day) is not None else f"{_DAY} {clock}",
        }
        cells |= dict.fromkeys(identity, CANARY)
        spelt = {column.name: cell for role, cell in cells.items() if (column := sheet.get(role)) is not None}
        found.append(donors.with_columns(pl.lit(cell).alias(column) for column, cell in spelt.items()))
    return pl.concat(found)


def with_rows(texts: list[Text], task: Task, rows: pl.DataFrame) -> list[Text]:
    """The rows go first, so that whatever depends on a row's position changes for all the others."""
    first, *others = texts
    if task.identity == FILE and FILE not in rows.columns:
        return [replace(first, name=CANARY, cells=rows), *texts]
    return [replace(first, cells=pl.concat([rows, first.cells])), *others]


def _far_off(rows: pl.DataFrame, tables: Tables, task: Task) -> pl.DataFrame:
    numbers = np.vstack([own[task.name].numbers for own in tables.values() if task.name in own])
    wild = {
        stem(number.name): f"{np.nanmax(column) + 100 * (np.nanmax(column) - np.nanmin(column)) + 1:.4e}"
        for number, column in zip(task.numbers, numbers.T, strict=True)
        if number.type == "number" and not np.isnan(column).all()
    }
    if not (wide := [pl.lit(wild[stem(name)]).alias(name) for name in rows.columns if stem(name) in wild]):
        sheet = Sheet("", {key(column.name): column for column in rows}, range(len(rows)), Settings())
        for name, value in filter(None, [long_table.pair(sheet)]):
            cells = [wild.get(stem(quantity or ""), cell) for quantity, cell in zip(name, value, strict=True)]
            return rows.with_columns(pl.Series(value.name, cells, pl.String))
    return rows.with_columns(wide)
