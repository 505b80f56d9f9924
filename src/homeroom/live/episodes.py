"""A watched room's episodes: the engine's work put into the store, and what is to be sent into the journal."""

import json
import logging
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from homeroom.campus.settings import Settings
from homeroom.campus.table import TIME, Table
from homeroom.episodes import oddness
from homeroom.episodes.air import Tally, Void
from homeroom.episodes.engine import Engine
from homeroom.episodes.episode import Sign, digest
from homeroom.episodes.gathering import Event, Gathering
from homeroom.episodes.marks import row_keys
from homeroom.episodes.memory import Memory
from homeroom.episodes.oddness import Judged
from homeroom.episodes.store import FOLDER, JOURNAL, Store
from homeroom.errors import HomeroomError
from homeroom.live.recording import append
from homeroom.reporting.listing import Wording
from homeroom.storage import stamp

_SAVED_EVERY = 10.0  # seconds; a crash loses at most so much of what has not been announced
_log = logging.getLogger("homeroom.live")


@dataclass
class _Task:
    engine: Engine
    gathering: Gathering
    tallies: list[Tally] = field(default_factory=list)
    void: set[Void] = field(default_factory=set)
    rows: dict[str, list[str]] = field(default_factory=dict)  # by episode
    expected: set[str] = field(default_factory=set)  # the sources that the run knows
    is_saved: bool = True
    saved: float = 0.0  # when


class Episodes:
    def __init__(self, room: Path) -> None:
        self._room, self._store = room, Store(room)
        self._tasks: dict[str, _Task] = {}
        self._next_try = 0.0
        self._version: object = None

    def __len__(self) -> int:
        """How many are open, without the notes."""
        return sum(one.severity != "note" for task in self._tasks.values() for one in task.gathering.open)

    def follow(self, task: str, settings: Settings, trained: Memory, *, is_worn: bool) -> None:
        """Begin with a task, or go on under new settings. `trained` is what a run knows of its devices."""
        self._words = Wording(settings)
        own = self._tasks.get(task)
        memory = own.engine.memory if own else self._store.memory(task) or Memory()
        for source in trained.devices.keys() - memory.devices.keys():
            memory.devices[source] = replace(trained.devices[source], name=None)
            for rule, spells in trained.spells.items():
                memory.spells.setdefault(rule, {}).update({source: spells[source]} if source in spells else {})
        engine = Engine(task, settings, memory, is_worn=is_worn)
        if own:
            own.engine = engine
        else:
            recent = self._store.recent(task)
            self._tasks[task] = _Task(
                engine, Gathering(self._room.name, task, settings.timezone, self._store.secret, recent)
            )
        self._tasks[task].expected = set(trained.devices)

    def is_worn(self, task: str) -> bool:
        return self._tasks[task].engine.is_worn

    def take(self, task: str, table: Table, judged: Judged | None, now: float) -> None:
        own = self._tasks[task]
        timed, times = table, table.frame[TIME]
        if times.has_nulls():  # as in a task that was trained without times
            timed = replace(
                table, frame=table.frame.with_columns(times.fill_null(pl.lit(round(now * 1e6)).cast(times.dtype)))
            )
        checked, own.is_saved = own.engine.take(timed, judged), False
        own.tallies += checked.tallies
        own.void.update(checked.void)
        keys = row_keys(table).to_list() if any(sign.rows for sign in checked.signs) else []
        self._add(task, checked.signs, now, keys)

    def listen(self, task: str, heard: Mapping[str, float], started: float, now: float, *, opens: bool) -> None:
        """Begin and end silences, by when each series was last `heard`, and end what has been quiet.

        A device that the run knows, and that has not been heard, has been silent since the watch `started`.
        """
        own, sources = self._tasks[task], {digest(series): time for series, time in heard.items()}
        expected = own.expected - {digest("")} if heard else own.expected  # files without ids, and a feed with them
        for source in expected - sources.keys():
            device = own.engine.memory.devices.get(source)
            sources[source] = device.silent if device and device.silent else started
        self._add(task, own.engine.listen(sources, now, opens=opens), now)
        own.gathering.expire(max(heard.values(), default=0), now, own.engine.holds)

    def add_gap(self, task: str, start: float, end: float, reason: str) -> None:
        """A gap is over by the time that it is known."""
        own = self._tasks[task]
        own.gathering.end(own.gathering.add(own.engine.lost(start, end, reason), end))

    def save(self, now: float) -> list[Event]:
        """Put all changes on disk, and return what is to be sent."""
        events = [event for own in self._tasks.values() for event in own.gathering.events]
        # The journal goes first: an episode that is stored but was never announced would not be announced again.
        if events:
            append(
                self._room / FOLDER / JOURNAL,
                "".join(f"{journal_line(event, self._words)}\n" for event in events).encode(),
            )
        for task, own in self._tasks.items():
            waited, is_told, own.gathering.events = abs(now - own.saved), bool(own.gathering.events), []
            is_due = is_told or (waited >= _SAVED_EVERY and (own.gathering.changed or not own.is_saved))
            if is_due and now >= self._next_try:
                self._store_task(task, own, now)
        return events

    def _store_task(self, task: str, own: _Task, now: float) -> None:
        """Alerts must go on while the store cannot be used."""
        try:
            self._store.save(own.gathering.changed.values(), own.rows)
            own.gathering.changed, own.rows = {}, {}
            self._store.save_memory(task, own.engine.memory, own.tallies, own.void)
            own.tallies, own.void, own.is_saved, own.saved = [], set(), True, now
        except HomeroomError as error:
            self._next_try = now + _SAVED_EVERY
            _log.warning("%s Episodes are still sent, but cannot be listed or marked.", error)

    def _add(self, task: str, signs: Iterable[Sign], now: float, keys: list[str] | None = None) -> None:
        gathering = self._tasks[task].gathering
        if keys and (version := stamp(self._store.path)) != self._version:
            with suppress(HomeroomError):  # saving says why
                self._version, marked = version, dict.fromkeys(self._store.marks(), -math.inf)
                for own in self._tasks.values():
                    own.gathering.marked = marked
        for sign in signs:
            episode = gathering.add(replace(sign, reason=oddness.discreet(sign.reason)), now)
            if keys and sign.rows:
                self._tasks[task].rows.setdefault(episode.id, []).extend(keys[row] for row in sign.rows)


def journal_line(event: Event, words: Wording) -> str:
    """As JSON that may leave the room."""
    one = event.episode
    fields = {
        "event": event.name,
        "id": one.id,
        "room": one.room,
        "task": one.task,
        "kind": one.kind,
        "start": one.start and one.start.isoformat(),
        "end": one.end.isoformat() if event.name == "end" and one.end else None,
        "reason": one.reason,
        "readings": one.readings,
        "severity": one.severity,
        "problem": one.problem,
        "name": words.name(one.problem),
        "action": words.action(one.problem),
        "count": one.count,
        "replaced": one.replaced,
        "devices": len(one.sources),
    }
    return json.dumps(fields, ensure_ascii=False)
