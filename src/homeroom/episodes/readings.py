"""A room's readings by day, so that any stretch of a year can be plotted at once.

It is only an index of the room's files. Removing it loses nothing.
"""

import io
import json
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from homeroom.campus.cells import person_id, translate
from homeroom.campus.schema import Task
from homeroom.campus.table import DEVICE, PERSON, TIME, Table
from homeroom.episodes.episode import digest
from homeroom.episodes.files import Period, period_of
from homeroom.episodes.rows import SECONDS
from homeroom.episodes.store import FOLDER, connected
from homeroom.scoring.timeline import DAY, SERIES

WHEN, SOURCE = "@seconds", "@source"  # since 1970, and the digest of the device's id, else of the pupil's
_TABLES = """
CREATE TABLE IF NOT EXISTS tasks (task TEXT PRIMARY KEY, body TEXT);
CREATE TABLE IF NOT EXISTS parts (task TEXT, part TEXT, version TEXT, is_read INT, first REAL, last REAL);
CREATE TABLE IF NOT EXISTS devices (task TEXT, part TEXT, source TEXT, device TEXT, person TEXT, first REAL, last REAL);
CREATE TABLE IF NOT EXISTS days (task TEXT, part TEXT, day INT, columns TEXT, body BLOB);
CREATE INDEX IF NOT EXISTS by_day ON days (task, day);
CREATE INDEX IF NOT EXISTS by_source ON devices (task, source);
"""


class Wearer(NamedTuple):
    """A device while one pupil had it. Either id may be unknown."""

    source: str
    device: str | None
    person: str | None
    first: float | None
    last: float | None


class Part(NamedTuple):
    version: str
    is_read: bool
    period: Period | None


class Extent(NamedTuple):
    """Of one task's readings."""

    task: Task
    first: float | None
    last: float | None
    is_read: bool  # False where some file could not be read
    sources: frozenset[str]


def series(table: Table) -> pl.DataFrame:
    """The numbers of the rows that have a time and a reading, as the mean of each source's minute."""
    names = [number.name for number in table.task.numbers]
    rows = table.frame.filter(pl.Series(~table.blank) & table.frame[TIME].is_not_null())
    rows = rows.select(SECONDS.alias(WHEN), SERIES.alias(SOURCE), *(pl.col(name).cast(pl.Float32) for name in names))
    minutes = rows.group_by(SOURCE, (pl.col(WHEN) // 60).alias("@minute")).agg(pl.all().mean()).drop("@minute")
    return minutes.with_columns(translate(minutes[SOURCE], digest).alias(SOURCE)).sort(WHEN, SOURCE)


class Readings:
    """A task is indexed in parts, each of some files, which are replaced whole when their version changes."""

    def __init__(self, room: Path) -> None:
        self.path = room / FOLDER / "readings.index"

    def parts(self) -> dict[tuple[str, str], Part]:
        """By task and name."""
        found = self._read("SELECT task, part, version, is_read, first, last FROM parts")
        return {
            (task, part): Part(version, bool(is_read), first and (first, last))
            for task, part, version, is_read, first, last in found
        }

    def extents(self) -> dict[str, Extent]:
        sources = self._read("SELECT DISTINCT task, source FROM devices")
        query = "SELECT task, body, min(first), max(last), min(is_read) FROM parts JOIN tasks USING (task) GROUP BY 1"
        return {
            name: Extent(_task(body), first, last, bool(is_read), frozenset(one for of, one in sources if of == name))
            for name, body, first, last, is_read in self._read(query)
        }

    def wearers(self, task: str) -> list[Wearer]:
        """The latest last."""
        query = "SELECT source, device, person, min(first), max(last) FROM devices WHERE task = ? GROUP BY 1, 2, 3"
        return [Wearer(*row) for row in self._read(f"{query} ORDER BY 5", task)]

    def between(self, task: str, columns: Collection[str], start: float, end: float) -> pl.DataFrame:
        """As `series` gives them."""
        query = "SELECT columns, body FROM days WHERE task = ? AND day BETWEEN ? AND ?"
        days = [
            pl.read_ipc(io.BytesIO(body), columns=[WHEN, SOURCE, *own])
            for names, body in self._read(query, task, start // DAY, end // DAY)
            if (own := [name for name in json.loads(names) if name in columns])
        ]
        empty = pl.DataFrame(schema={WHEN: pl.Float64, SOURCE: pl.String} | dict.fromkeys(columns, pl.Float32))
        return pl.concat([empty, *days], how="diagonal").filter(pl.col(WHEN).is_between(start, end)).sort(WHEN)

    def put(self, task: Task, part: str, version: str, table: Table | None) -> None:
        """Without a `table`, the part is noted as one that cannot be read."""
        days, devices, period = [], [], None
        if table is not None and len(table := table.take(np.flatnonzero(_is_someones(table)))):
            names, period = json.dumps([number.name for number in task.numbers]), period_of(table)
            for (day,), own in series(table).group_by((pl.col(WHEN) // DAY).cast(pl.Int64).alias("@day")):
                own.write_ipc(body := io.BytesIO(), compression="lz4")
                days.append((task.name, part, day, names, body.getvalue()))
            found = _spelt(table).group_by(SOURCE, DEVICE, PERSON).agg(first=SECONDS.min(), last=SECONDS.max())
            devices = [(task.name, part, digest(name), *rest) for name, *rest in found.iter_rows()]
        with self._changing() as database:
            _drop(database, [(task.name, part)])
            verb = "INSERT OR IGNORE" if table is None else "REPLACE"
            database.execute(f"{verb} INTO tasks VALUES (?, ?)", (task.name, task.model_dump_json()))
            extent = table is not None, *(period or (None, None))
            database.execute("INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)", (task.name, part, version, *extent))
            database.executemany("INSERT INTO devices VALUES (?, ?, ?, ?, ?, ?, ?)", devices)
            database.executemany("INSERT INTO days VALUES (?, ?, ?, ?, ?)", days)

    def drop(self, parts: Collection[tuple[str, str]]) -> None:
        if parts:
            with self._changing() as database:
                _drop(database, parts)

    def erase(self, sources: Collection[str], before: float) -> None:
        """Drop each part that has one of these devices or pupils, or an older reading."""
        holding = {
            (task, part)
            for task, part, source, person, first in self._read("SELECT task, part, source, person, first FROM devices")
            if source in sources
            or digest(person_id(person or "") or "") in sources
            or (first is not None and first < before)
        }
        self.drop(holding)

    @contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        with connected(self.path, "remove it, since it is only an index") as database:
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                database.executescript(f"BEGIN IMMEDIATE; {_TABLES} PRAGMA user_version = 1; COMMIT;")
            with database:
                yield database

    def _read(self, query: str, *values: object) -> list[tuple]:
        if not self.path.exists():
            return []
        with self._changing() as database:
            return database.execute(query, values).fetchall()


@lru_cache(maxsize=256)
def _task(body: str) -> Task:
    return Task.model_validate_json(body)


def _spelt(table: Table) -> pl.DataFrame:
    """Each row's source and time, with its ids as the files spell them."""
    frame = table.frame.select(SERIES.alias(SOURCE), TIME, DEVICE, PERSON)
    roles = {DEVICE: table.task.device, PERSON: table.task.person}
    spelt = {role: table.carried[name].cast(pl.String) for role, name in roles.items() if name in table.carried.columns}
    return frame.with_columns(**spelt)


def _is_someones(table: Table) -> np.ndarray:
    """(rows,) False for those that were emptied for want of consent."""
    named = (table.frame[DEVICE].is_not_null() | table.frame[PERSON].is_not_null()).to_numpy()
    return named | ~table.blank | (table.task.identity is None)


def _drop(database: sqlite3.Connection, parts: Collection[tuple[str, str]]) -> None:
    for table in ("parts", "devices", "days"):
        database.executemany(f"DELETE FROM {table} WHERE task = ? AND part = ?", parts)
    database.execute("DELETE FROM tasks WHERE task NOT IN (SELECT task FROM parts)")
