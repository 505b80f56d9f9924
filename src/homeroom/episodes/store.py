"""A room's episodes, what was done about them, and its hours of stale air, in SQLite. Only a note may spell an id."""

import json
import os
import re
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter, ValidationError

from homeroom.campus.cells import person_id
from homeroom.campus.names import key
from homeroom.campus.people import is_distinctive
from homeroom.episodes.air import Tally, Void
from homeroom.episodes.episode import Episode, digest
from homeroom.episodes.gathering import STANDING
from homeroom.episodes.memory import MEMORY, Memory
from homeroom.errors import HomeroomError
from homeroom.runs import migrations
from homeroom.storage import write_file, writing

FOLDER = ".live"  # in a room's folder; hidden, so that it is never taken for a task
JOURNAL = "episodes.jsonl"  # there too: what has been announced
EPISODE = TypeAdapter(Episode)
_FORMAT = 2
# Of format 1. A new database goes through the migrations too, so that there is one way to each table.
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
_OF_FEED = "task = ? AND id NOT IN (SELECT episode FROM filed)"
_HEADERS = """
SELECT id, task, first, last, is_open,
    json_extract(body, '$.kind', '$.severity', '$.problem', '$.column', '$.sources', '$.replaced')
FROM episodes
"""


class Action(NamedTuple):
    """Something that a member of staff did about an episode, or a destination that was told of it."""

    episode: str
    time: float
    who: str
    what: Literal["acknowledged", "confirmed", "dismissed", "noted", "told"]
    text: str = ""  # the note, or the event that was told
    seen: float = 0.0  # how far the episode had come
    severity: str = ""  # and how grave it was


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
        """Those of the feed that a sign may yet join."""
        latest = next((time for (time,) in self._read(f"SELECT max(last) FROM episodes WHERE {_OF_FEED}", task)), None)
        query = f"SELECT body FROM episodes WHERE {_OF_FEED} AND (is_open OR last >= ?) ORDER BY first, id"
        found = self._read(query, task, (latest or 0) - STANDING)
        return [one for (body,) in found if not (one := self._parsed(EPISODE, body)).replaced]

    def find(self, episode: str) -> Episode | None:
        found = self._read("SELECT body FROM episodes WHERE id = ?", episode)
        return self._parsed(EPISODE, found[0][0]) if found else None

    def some(self, episodes: Iterable[str]) -> list[Episode]:
        query = "SELECT body FROM episodes WHERE id IN (SELECT value FROM json_each(?))"
        return [self._parsed(EPISODE, body) for (body,) in self._read(query, json.dumps(list(episodes)))]

    def headers(self) -> list[tuple[str, str, float, float, int, str]]:
        """Each episode's id, task, times, whether it is open, and as JSON its kind, severity, problem, column, sources
        and whether it was replaced. They cost far less to read than whole episodes."""
        return self._read(_HEADERS)

    def version(self) -> object:
        """What changes with any episode, mark or action, and not with a memory."""
        tables = ("episodes", "marks", "actions")
        return self._read(" UNION ALL ".join(f"SELECT max(rowid), count(*) FROM {table}" for table in tables))

    def actions(self) -> list[Action]:
        """Oldest first."""
        return [Action(*row) for row in self._read("SELECT * FROM actions ORDER BY time, rowid")]

    def act(self, actions: Iterable[Action]) -> None:
        with self.changing() as database:
            database.executemany("INSERT INTO actions VALUES (?, ?, ?, ?, ?, ?, ?)", actions)

    def filing(self, task: str) -> tuple[str, float | None]:
        """The version of the task's files whose episodes are stored, and the last time that a model has judged."""
        return next(iter(self._read("SELECT version, last FROM filings WHERE task = ?", task)), ("", None))

    def marks(self) -> dict[str, bool]:
        return {episode: bool(true) for episode, true in self._read("SELECT episode, is_true FROM marks")}

    def labels(self, task: str) -> dict[str, float]:
        """By the key of each row that raised a marked episode."""
        marked = self._read("SELECT task, key, is_true FROM marks JOIN rows USING (episode) ORDER BY marks.rowid")
        return {row: float(true) for name, row, true in marked if key(name) == key(task)}

    def memory(self, task: str) -> Memory | None:
        found = self._read("SELECT body FROM memories WHERE task = ?", task)
        return self._parsed(MEMORY, found[0][0]) if found else None

    def tallies(self, *, since: int = -(2**31)) -> list[Tally]:
        """From the day `since`."""
        query = "SELECT source, day, measured, above_1000, above_1500 FROM air WHERE day >= ?"
        return [Tally(*row) for row in self._read(query, since)]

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
        """Delete the episodes that had ended by then, with all that is kept about them."""
        with self.changing() as database:
            old = "SELECT id FROM episodes WHERE NOT is_open AND last < ?"
            for table in ("rows", "marks", "actions", "filed"):
                database.execute(f"DELETE FROM {table} WHERE episode IN ({old})", (time,))
            database.execute(f"DELETE FROM episodes WHERE id IN ({old})", (time,))

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        self._is_ready &= self.path.exists()
        with connected(self.path, "restore it from a backup") as database:
            if not self._is_ready:
                self._prepare(database)
            with database:
                yield database

    def _prepare(self, database: sqlite3.Connection) -> None:
        if (found := database.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
            raise HomeroomError(f"{self.path} was written by a later Homeroom. Upgrade this one.")
        if found < _FORMAT:
            steps = "".join(migrations.EPISODE_STORE.get(step, _TABLES) for step in range(found, _FORMAT))
            database.executescript(f"BEGIN IMMEDIATE; {steps} PRAGMA user_version = {_FORMAT}; COMMIT;")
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


@contextmanager
def connected(path: Path, mend: str) -> Iterator[sqlite3.Connection]:
    """A database that only its owner can read, and that overwrites what is deleted."""
    if not path.exists():
        with writing(path):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database:
            database.execute("PRAGMA secure_delete = ON")
            yield database
    except sqlite3.Error as error:
        raise HomeroomError(f"Cannot use {path}: {error}. Check its folder and the disk, or {mend}.") from None


def clear_notes(database: sqlite3.Connection, episodes: Iterable[Episode], ids: frozenset[str]) -> None:
    """Those on these episodes, and any other that spells an id of which `ids` has the digest."""

    def spells(text: str) -> bool:
        words = [word.strip(".") for word in re.findall(r"[\w.@-]+", text, re.ASCII) + re.findall(r"\w+", text)]
        runs = (" ".join(words[at : at + size]) for at in range(len(words)) for size in (1, 2, 3))
        return any(digest(one) in ids for run in runs for one in (run, person_id(run)) if one and is_distinctive(one))

    database.create_function("spells", 1, spells)
    which = "what != 'told' AND (episode IN (SELECT value FROM json_each(?)) OR spells(text))"
    # Replaced, and not updated, so that `version` changes.
    cleared = f"SELECT episode, time, who, what, '', seen, severity FROM actions WHERE text != '' AND {which}"
    listed = (json.dumps([episode.id for episode in episodes]),)
    database.execute(f"INSERT INTO actions {cleared}", listed)
    database.execute(f"DELETE FROM actions WHERE text != '' AND {which}", listed)


def write_episodes(database: sqlite3.Connection, episodes: Iterable[Episode], rows: Mapping[str, list[str]]) -> None:
    listed = [(one.id, one.task, one.first, one.last, one.is_open, EPISODE.dump_json(one).decode()) for one in episodes]
    database.executemany("REPLACE INTO episodes VALUES (?, ?, ?, ?, ?, ?)", listed)
    keys = [(episode, row) for episode, own in rows.items() for row in own]
    database.executemany("INSERT OR IGNORE INTO rows VALUES (?, ?)", keys)
