"""Alerts gathered into episodes, and the journal of their starts and ends. Nothing here spells an id."""

import hmac
import json
import re
import secrets
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter, ValidationError

from homeroom.api.marks import FOLDER, digest, rows_path
from homeroom.errors import HomeroomError
from homeroom.live.recording import append
from homeroom.scoring import changes
from homeroom.storage import write_file, writing

JOURNAL = "episodes.jsonl"
GAP = 3600  # seconds; alerts closer than this are one episode, as thresholds assume
_GIVEN_UP = 31 * 86_400  # a device that has been silent for so long is taken to be retired
_MOST_SOURCES = 50  # listed for one episode
_CATEGORY = re.compile(r' is ".*"\)')  # a reason's quoted values, which may be names

Kind = Literal["unusual", "changed", "limit", "silent", "gap"]


class Alert(NamedTuple):
    kind: Kind
    time: float  # seconds since 1970
    series: str
    reason: str
    row: str  # its key, for marks
    opens: bool  # whether it is enough to start an episode, or only to prolong one
    column: str = ""  # of a change


class Episode(BaseModel):
    id: str
    room: str
    task: str
    kind: Kind
    start: datetime
    end: datetime | None = None
    reason: str
    readings: int = 0  # that raised an alert
    sources: list[str] = []  # digests of its devices' ids, which stay in the room's folder

    def line(self) -> str:
        """As JSON that may leave the room."""
        event = {"event": "end" if self.end else "start"}
        return json.dumps(event | self.model_dump(mode="json", exclude={"sources"}), ensure_ascii=False)


class _Open(BaseModel):
    episode: Episode
    last: float  # the time of its latest alert
    touched: float  # when that arrived
    silent: list[str] = []  # the sources that have yet to come back


_OPEN = TypeAdapter(dict[str, _Open])


class Episodes:
    def __init__(self, room: Path, zone: ZoneInfo) -> None:
        self._room, self._zone, self._path = room, zone, room / FOLDER / "open.json"
        self._events: list[Episode] = []
        self._rows: dict[str, list[str]] = {}
        self._saved = self._path.read_bytes() if self._path.exists() else b"{}"
        try:
            self._open = _OPEN.validate_json(self._saved)
        except ValidationError:
            raise HomeroomError(f"{self._path} is damaged. Remove it: only open episodes are lost.") from None

    @cached_property
    def _secret(self) -> bytes:
        path = self._room / FOLDER / "secret"
        if not path.exists():
            with writing(path):
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_file(path, secrets.token_hex(32).encode())
        return path.read_bytes()

    def __len__(self) -> int:
        return len(self._open)

    def add(self, task: str, alerts: Iterable[Alert], now: float) -> None:
        for alert in sorted(alerts, key=lambda alert: alert.time):
            source = digest(alert.series)
            # The budget counts a task's episodes. A limit has no budget, and one pupil's must not hide another's.
            place = f"{task}/{alert.kind}/{source if alert.kind == 'limit' else alert.column}"
            if place in self._open and alert.time - self._open[place].last >= _gap(alert.kind):
                self._end(place, self._open[place].last)
            if place not in self._open:
                if not alert.opens:
                    continue
                reason = _CATEGORY.sub(" has a value that is new to this room", alert.reason)
                self._start(place, task, alert.kind, alert.time, reason, [source], now)
            found = self._open[place]
            found.last, found.touched = max(found.last, alert.time), now
            found.episode.readings += 1
            if source not in found.episode.sources and len(found.episode.sources) < _MOST_SOURCES:
                found.episode.sources.append(source)
            if alert.kind != "changed":  # the row that tells a change is no incident, however it is marked
                self._rows.setdefault(found.episode.id, []).append(alert.row)

    def expire(self, task: str, latest: float, now: float) -> None:
        """End what has had no alert for long enough, by the task's `latest` reading or by the clock."""
        for place, found in self._of(task):
            kind = found.episode.kind
            if kind != "silent" and max(latest - found.last, now - found.touched) >= _gap(kind):
                self._end(place, found.last)

    def listen(self, task: str, heard: Mapping[str, float], patience: float, now: float, *, opens: bool = True) -> None:
        """End episodes of silence and, if it `opens`, start them. Devices that fall silent within an hour share one."""
        times = {digest(series): time for series, time in heard.items() if now - time < _GIVEN_UP}
        silent = {source for source, time in times.items() if patience and now - time > patience}
        for place, found in self._of(task):
            if found.episode.kind == "silent":
                back = [times.get(source, now) for source in found.silent]
                found.silent = [source for source in found.silent if source in silent]
                silent -= set(found.silent)
                if not found.silent:
                    self._end(place, max(back))
        if not (silent and opens):
            return
        recent = (one for _, one in self._of(task) if one.episode.kind == "silent" and now - one.touched < GAP)
        if (joined := next(recent, None)) is None:
            who = "a device has" if len(silent) == 1 else f"{len(silent)} devices have"
            reason = f"{who} sent no reading for {patience / 60:g} minutes"
            start = min(times[source] for source in silent)
            joined = self._start(f"{task}/silent/{now}", task, "silent", start, reason, sorted(silent), now)
        joined.silent += sorted(silent)
        joined.episode.sources = sorted({*joined.episode.sources, *silent})

    def add_gap(self, task: str, start: float, end: float, reason: str) -> None:
        """A gap is over by the time that it is known."""
        self._start(f"{task}/gap/", task, "gap", start, reason, [], end)
        self._end(f"{task}/gap/", end)

    def save(self) -> list[Episode]:
        """Put all changes on disk, and return the starts and ends among them."""
        for name, rows in self._rows.items():
            append(rows_path(self._room, name), "".join(f"{row}\n" for row in rows).encode())
        events, self._events, self._rows = self._events, [], {}
        for episode in events:
            write_file(self._room / FOLDER / f"{episode.id}.episode", episode.model_dump_json().encode())
        if events:
            append(self._room / FOLDER / JOURNAL, "".join(f"{episode.line()}\n" for episode in events).encode())
        if (state := _OPEN.dump_json(self._open)) != self._saved:
            write_file(self._path, state)
            self._saved = state
        return events

    def all(self) -> list[Episode]:
        """Every episode of the room, oldest first."""
        found = {}
        for path in (self._room / FOLDER).glob("*.episode"):
            try:
                found[path.stem] = Episode.model_validate_json(path.read_bytes())
            except ValidationError:
                raise HomeroomError(f"{path} is damaged. Remove it.") from None
        found |= {one.episode.id: one.episode for one in self._open.values()}
        return sorted(found.values(), key=lambda episode: (episode.start, episode.id))

    def _of(self, task: str) -> list[tuple[str, _Open]]:
        return [(place, found) for place, found in self._open.items() if found.episode.task == task]

    def _start(
        self, place: str, task: str, kind: Kind, time: float, reason: str, sources: list[str], now: float
    ) -> _Open:
        # The same alerts give the same id, so a start that a crash repeats can be recognised.
        # Without the room's secret, a reader could try each pupil's id until one gave this name.
        what = place if kind == "changed" else f"{task}/{kind}"  # one row may tell of several columns
        name = hmac.digest(self._secret, f"{what}/{time}/{sources}".encode(), "sha256").hex()[:10]
        start = datetime.fromtimestamp(time, self._zone)
        episode = Episode(
            id=name, room=self._room.name, task=task, kind=kind, start=start, reason=reason, sources=sources
        )
        self._events.append(episode.model_copy(update={"readings": int(kind not in ("silent", "gap"))}, deep=True))
        self._open[place] = _Open(episode=episode, last=time, touched=now)
        return self._open[place]

    def _end(self, place: str, time: float) -> None:
        episode = self._open.pop(place).episode
        self._events.append(episode.model_copy(update={"end": datetime.fromtimestamp(time, self._zone)}))


def _gap(kind: Kind) -> float:
    return changes.GAP if kind == "changed" else GAP
