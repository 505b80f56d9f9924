"""A room's episodes, marks and hours of stale air, in SQLite. It spells no id."""

import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from homeroom.campus.names import key
from homeroom.episodes.air import Tally, Void
from homeroom.episodes.episode import Episode
from homeroom.episodes.gathering import STANDING
from homeroom.episodes.memory import MEMORY, Memory
from homeroom.errors import HomeroomError
from homeroom.runs import migrations
from homeroom.storage import write_file, writing

FOLDER = ".live"  # in a room's folder; hidden, so that it is never taken for a task
JOURNAL = "episodes.jsonl"  # there too: what has been announced
EPISODE = TypeAdapter(Episode)
_FORMAT = 1
_TABLES = """
CREATE TABLE IF NOT EXISTS episodes (id TEXT PRIMARY KEY, task TEXT, first REAL, last REAL, is_open INT, body TEXT);
CREATE INDEX IF NOT EXISTS by_time ON episodes (last);
CREATE TABLE IF NOT EXISTS rows (episode TEXT, key TEXT, PRIMARY KEY (episode, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (episode TEXT PRIMARY KEY, task TEXT, is_true INT);
CREATE TABLE IF NOT EXISTS memories (task TEXT PRIMARY KEY, body TEXT);
CREATE TABLE IF NOT EXISTS air (
    task TEXT, source TEXT, day INT, measured REAL, above_1000 REAL, above_1500 REAL, PRIMARY KEY (task, source, day)
);
"""


class Store:
    """Each call is one transaction, on a connection of its own, so threads and processes can share the file."""

    def __init__(self, room: Path) -> None:
        self.path, self._is_ready = room / FOLDER / "episodes.sqlite", False

    @property
    def secret(self) -> bytes:
        if not (path := self.path.with_name("secret")).exists():
            with writing(path):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_file(path, secrets.token_hex(32).encode())
        return path.read_bytes()

    def episodes(self, *, since: float = -1e18) -> list[Episode]:
        """Those that are open or went on `since` then, oldest first."""
        query = "SELECT body FROM episodes WHERE is_open OR last >= ? ORDER BY first, id"
        return [self._parsed(EPISODE, body) for (body,) in self._read(query, since)]

    def recent(self, task: str) -> list[Episode]:
        """Those that a sign may yet join."""
        latest = next((time for (time,) in self._read("SELECT max(last) FROM episodes WHERE task = ?", task)), None)
        return [one for one in self.episodes(since=(latest or 0) - STANDING) if one.task == task and not one.replaced]

    def find(self, episode: str) -> Episode | None:
        found = self._read("SELECT body FROM episodes WHERE id = ?", episode)
        return self._parsed(EPISODE, found[0][0]) if found else None

    def marks(self) -> dict[str, bool]:
        return {episode: bool(true) for episode, true in self._read("SELECT episode, is_true FROM marks")}

    def labels(self, task: str) -> dict[str, float]:
        """By the key of each row that raised a marked episode."""
        marked = self._read("SELECT task, key, is_true FROM marks JOIN rows USING (episode) ORDER BY marks.rowid")
        return {row: float(true) for name, row, true in marked if key(name) == key(task)}

    def memory(self, task: str) -> Memory | None:
        found = self._read("SELECT body FROM memories WHERE task = ?", task)
        return self._parsed(MEMORY, found[0][0]) if found else None

    def tallies(self) -> list[Tally]:
        return [Tally(*row) for row in self._read("SELECT source, day, measured, above_1000, above_1500 FROM air")]

    def mark(self, episode: Episode, true: bool) -> None:
        with self.changing() as database:
            database.execute("REPLACE INTO marks VALUES (?, ?, ?)", (episode.id, episode.task, true))

    def save(self, episodes: Iterable[Episode], rows: Mapping[str, list[str]]) -> None:
        with self.changing() as database:
            write_episodes(database, episodes, rows)

    def save_memory(self, task: str, memory: Memory, tallies: Iterable[Tally], void: Iterable[Void]) -> None:
        with self.changing() as database:
            database.execute("REPLACE INTO memories VALUES (?, ?)", (task, MEMORY.dump_json(memory).decode()))
            sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in Tally._fields[2:])
            query = f"INSERT INTO air VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET {sums}"
            database.executemany(query, [(task, *tally) for tally in tallies])
            query = "DELETE FROM air WHERE task = ? AND source = ? AND day BETWEEN ? AND ?"
            database.executemany(query, [(task, *days) for days in void])

    def drop_before(self, time: float) -> None:
        """Delete the episodes that had ended by then, with their marks."""
        with self.changing() as database:
            old = "SELECT id FROM episodes WHERE NOT is_open AND last < ?"
            for table, column in (("rows", "episode"), ("marks", "episode"), ("episodes", "id")):
                database.execute(f"DELETE FROM {table} WHERE {column} IN ({old})", (time,))

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            self._is_ready = False
            with writing(self.path):
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database:
                database.execute("PRAGMA secure_delete = ON")
                if not self._is_ready:
                    self._prepare(database)
                with database:
                    yield database
        except sqlite3.Error as error:
            raise HomeroomError(
                f"Cannot use {self.path}: {error}. Check its folder and the disk, or restore it from a backup."
            ) from None

    def _prepare(self, database: sqlite3.Connection) -> None:
        if (found := database.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
            raise HomeroomError(f"{self.path} was written by a later Homeroom. Upgrade this one.")
        if not found:
            database.executescript(f"BEGIN IMMEDIATE; {_TABLES} PRAGMA user_version = {_FORMAT}; COMMIT;")
        if files := migrations.live_files(self.path.parent):
            episodes, rows, marks = migrations.live_episodes(files)
            with database:
                write_episodes(database, map(EPISODE.validate_python, episodes), rows)
                listed = [(episode, mark["task"], mark["true"]) for episode, mark in marks.items()]
                database.executemany("REPLACE INTO marks VALUES (?, ?, ?)", listed)
            with writing(self.path.parent):
                for path in files:
                    path.unlink(missing_ok=True)
        self._is_ready = True

    def _read(self, query: str, *values: object) -> list[Any]:
        if not (self.path.exists() or migrations.live_files(self.path.parent)):
            return []
        with self.changing() as database:
            return database.execute(query, values).fetchall()

    def _parsed(self, kind: TypeAdapter[Any], body: str) -> Any:
        try:
            return kind.validate_json(body)
        except ValidationError:
            raise HomeroomError(f"{self.path} is damaged. Restore it from a backup.") from None


def write_episodes(database: sqlite3.Connection, episodes: Iterable[Episode], rows: Mapping[str, list[str]]) -> None:
    listed = [(one.id, one.task, one.first, one.last, one.is_open, EPISODE.dump_json(one).decode()) for one in episodes]
    database.executemany("REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?)", listed)
    keys = [(episode, row) for episode, own in rows.items() for row in own]
    database.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?)", keys)
