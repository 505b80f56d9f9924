"""What `watch` keeps of a room's alerts: reasons, which quote readings, and digests of ids and rows.

An episode belongs to the room, so it stays, but without anything that came from the erased rows.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from homeroom.episodes.episode import Episode, digest
from homeroom.episodes.memory import MEMORY
from homeroom.episodes.readings import Readings
from homeroom.episodes.store import FOLDER, JOURNAL, Store, clear_notes, write_episodes
from homeroom.errors import HomeroomError
from homeroom.scoring.timeline import DAY
from homeroom.storage import write_file

_RECORDING = re.compile(r"(?:live|changes)-(\d{4}-\d\d-\d\d)(?:-\d+)?\.csv")


def recorded_on(path: Path) -> str | None:
    """The day of all of a file's rows, if `watch` wrote it."""
    named = _RECORDING.fullmatch(path.name)
    return named[1] if named and (path.parent.parent / FOLDER).is_dir() else None


@dataclass(frozen=True)
class Traces:
    used: frozenset[str]  # digests of the person's id and of every device in their rows
    own: frozenset[str]  # those that are in nobody else's rows
    before: datetime | None

    @classmethod
    def of(cls, used: set[str], others: set[str], before: datetime | None) -> Traces:
        return cls(frozenset(map(digest, used)), frozenset(map(digest, used - others)), before)

    def clear(self, room: Path) -> None:
        """In an order that is safe to interrupt: only the store says which lines of the journal are theirs."""
        store, folder = Store(room), room / FOLDER
        touched = [episode for episode in store.episodes() if self._touches(episode)]
        try:
            contents = dict(self._files(folder, {episode.id for episode in touched}))
        except ValueError, KeyError, TypeError, AttributeError:
            raise HomeroomError(f"{folder} holds a damaged journal or file of clocks. Remove it.") from None
        for path, content in contents.items():
            if content != path.read_bytes():
                write_file(path, content)
        if store.path.exists():
            self._clear_store(store, touched)
        Readings(room).erase(self.used, self.before.timestamp() if self.before else -math.inf)

    def _files(self, folder: Path, touched: set[str]) -> Iterator[tuple[Path, bytes]]:
        if (journal := folder / JOURNAL).exists():
            yield journal, b"".join(_unexplained(line, touched) for line in journal.read_bytes().splitlines(True))
        for clocks in sorted(folder.glob("*.clocks")):
            if not self.own.isdisjoint(saved := json.loads(clocks.read_bytes())):
                yield clocks, json.dumps({name: one for name, one in saved.items() if name not in self.own}).encode()

    def _clear_store(self, store: Store, touched: list[Episode]) -> None:
        before = self.before.timestamp() if self.before else -math.inf
        with store.changing() as database:
            write_episodes(database, map(self._anonymous, touched), {})
            clear_notes(database, touched, self.own)
            database.create_function("stays", 1, self._stays)
            database.execute("DELETE FROM rows WHERE NOT stays(key)")
            database.executemany("DELETE FROM air WHERE source = ?", [(source,) for source in self.own])
            database.execute("DELETE FROM air WHERE day < ?", (before / DAY,))
            for task, body in database.execute("SELECT task, body FROM memories").fetchall():
                memory = MEMORY.validate_json(body)
                for source in self.used | {source for source, one in memory.devices.items() if one.last < before}:
                    memory.forget(source)
                database.execute(
                    "UPDATE memories SET body = ? WHERE task = ?", (MEMORY.dump_json(memory).decode(), task)
                )

    def _is_old(self, episode: Episode) -> bool:
        """A problem that still stands is as new as its last reading."""
        return self.before is not None and episode.last < self.before.timestamp()

    def _touches(self, episode: Episode) -> bool:
        return self._is_old(episode) or not self.used.isdisjoint(episode.sources)

    def _stays(self, row: str) -> bool:
        time, _, source = row.partition("/")
        return source not in self.own and not (self.before and 0 < int(time) < self.before.timestamp() * 1e6)

    def _anonymous(self, episode: Episode) -> Episode:
        others = [] if self._is_old(episode) else [source for source in episode.sources if source not in self.own]
        place = episode.place if others and episode.place.endswith("/") else ""
        return replace(episode, reason="", peak=None, strength=0.0, parts=[], sources=others, place=place)


def _unexplained(line: bytes, episodes: set[str]) -> bytes:
    """A journal's line keeps its length, since each destination remembers its place as a count of bytes."""
    if not line.endswith(b"\n") or (event := json.loads(line))["id"] not in episodes:
        return line
    return json.dumps(event | {"reason": ""}, ensure_ascii=False).encode().ljust(len(line) - 1) + b"\n"
