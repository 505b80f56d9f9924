"""What the console knows of every room. It is kept in memory, and read again where a room's files have changed."""

import json
import math
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import cache
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from homeroom.campus.names import key
from homeroom.campus.schema import Category, Task
from homeroom.console.roles import Viewer
from homeroom.console.site import Setup, Site
from homeroom.episodes import areas
from homeroom.episodes.episode import HEALTH, UNTIMED, Episode
from homeroom.episodes.readings import Extent, Readings
from homeroom.episodes.store import FOLDER, JOURNAL, Action, Store
from homeroom.errors import HomeroomError
from homeroom.reporting import overview
from homeroom.reporting.overview import Air, Case, State
from homeroom.scoring.timeline import DAY, HOUR
from homeroom.storage import stamp

WEEK = 7 * DAY  # for so long, an episode that nobody has seen to stays on the first page
LOST = 60.0  # seconds without a sign of the broker, after which the feed counts as lost
_SEEN = 12 * HOUR  # a standing problem that comes back later than this needs acknowledging again
_EPOCH = date(1970, 1, 1)
_FRESH = 15.0  # seconds after which a page reads the rooms itself; the server does so more often
_TEXTS = ("id", "room", "task", "kind", "severity", "problem", "state")
HEADERS = (
    dict.fromkeys(_TEXTS, pl.String)
    | dict.fromkeys(("first", "last"), pl.Float64)
    | dict.fromkeys(("is_open", *sorted(areas.AREAS)), pl.Boolean)
)


@dataclass(frozen=True)
class Room:
    folder: Path
    tasks: dict[str, Task] = field(default_factory=dict)
    extents: dict[str, Extent] = field(default_factory=dict)
    headers: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=HEADERS))  # a row for each episode
    recent: tuple[Case, ...] = ()  # of the week up to the room's last episode, without notes
    marks: dict[str, bool] = field(default_factory=dict)
    actions: dict[str, list[Action]] = field(default_factory=dict)  # by episode
    air: Air | None = None  # in the last week
    listening: float | None = None  # when a feed was last connected, by the wall clock; 0 if it never got that far
    is_damaged: bool = False
    stamps: object = None
    version: object = None

    @property
    def name(self) -> str:
        return self.folder.name

    def task(self, name: str) -> Task:
        """Nothing is known of a task whose files and model are gone, so it counts as a pupil's health."""
        known = self.tasks.get(name) or next((one for one in self.tasks.values() if key(one.name) == key(name)), None)
        return known or Task(name=name, person="person", categories=(Category(name="pulse"),))

    def state(self, episode: Episode) -> State:
        if episode.id in self.marks:
            return "confirmed" if self.marks[episode.id] else "dismissed"
        seen = (one for one in self.actions.get(episode.id, ()) if one.what == "acknowledged")
        holds = any(one.severity == episode.severity and episode.spans[-1][0] <= one.seen + _SEEN for one in seen)
        return "acknowledged" if holds else "new"

    def case(self, episode: Episode) -> Case:
        task = self.task(episode.task)  # a topic may spell it otherwise
        return Case(replace(episode, task=task.name), task, self.state(episode))


def shown(cases: Iterable[Case], allowed: frozenset[areas.Area]) -> list[Case]:
    """The cases within these areas. Their reasons quote nothing from outside them but a room's own sensors."""
    return [
        replace(case, areas=allowed if areas.is_personal(case.task) else allowed | {"rooms"})
        for case in cases
        if allowed & areas.of_episode(case.task, case.episode.kind, case.episode.column)
    ]


def may_answer(viewer: Viewer, case: Case) -> bool:
    """What a pupil carries is judged only by those who can see its readings."""
    one, allowed = case.episode, viewer.areas(case.episode.room, "mark")
    if areas.is_personal(case.task):
        allowed &= viewer.areas(one.room, "devices")
    return bool(allowed & areas.of_episode(case.task, one.kind, one.column))


class School:
    def __init__(self, site: Site) -> None:
        self._site, self._lock, self._refreshed = site, threading.Lock(), 0.0
        self._rooms: dict[str, Room] = {}
        self.setup: Setup = site.setup()
        self.is_misconfigured = False  # the settings or the run cannot be read, so the last good ones stand

    @property
    def rooms(self) -> dict[str, Room]:
        if time.monotonic() - self._refreshed > _FRESH:
            self.refresh()
        return self._rooms

    @property
    def latest(self) -> float | None:
        """The time of the last reading. One from the future has a wrong clock."""
        lasts = [one.last for room in self._rooms.values() for one in room.extents.values() if one.last]
        return max((last for last in lasts if last <= self._site.now() + HOUR), default=None)

    @property
    def is_fed(self) -> bool:
        """Whether readings should be arriving now, through this server or a `watch` beside it."""
        return self._site.has_feed or any(time.time() - (room.listening or 0) < WEEK for room in self._rooms.values())

    @property
    def now(self) -> float:
        """Without a feed, the school is shown as it stood at its last reading."""
        return self._site.now() if self.is_fed else self.latest or self._site.now()

    def is_deaf(self, room: Room) -> bool:
        """Whether the room has a feed that is not connected."""
        return self.is_fed and room.listening is not None and time.time() - room.listening > LOST

    def refresh(self, only: str | None = None) -> None:
        """With `only`, that room is read again whatever its stamps say."""
        with self._lock:
            try:
                self.setup, self.is_misconfigured = self._site.setup(), False
            except HomeroomError:
                self.is_misconfigured = True
            run = self.setup.run
            names = {room for room, _ in run.places} if run else set()
            names |= {folder.parent.name for folder in self._site.campus.glob(f"[!.]*/{FOLDER}")}
            rooms = {name: self._rooms.get(name) or Room(self._site.campus / name) for name in sorted(names)}
            self._rooms = {name: self._indexed(room) for name, room in rooms.items()}
            day = (datetime.fromtimestamp(self.now, ZoneInfo(self.setup.settings.timezone)).date() - _EPOCH).days
            self._rooms = {name: self._stored(room, day, name == only) for name, room in self._rooms.items()}
            self._refreshed = time.monotonic()

    def seen_by(self, viewer: Viewer) -> dict[str, overview.Room]:
        """The rooms that hold anything in the viewer's areas."""
        rooms, now, seen = self.rooms, self.now, {}
        for name, room in rooms.items():
            allowed = viewer.areas(name)
            tasks = [task for task, one in room.tasks.items() if allowed & areas.of_task(one)]
            cases = [
                case
                for case in shown(room.recent, allowed)
                if case.episode.is_open
                or case.episode.last == UNTIMED
                or case.episode.last > now - (WEEK if case.state == "new" and case.episode.kind not in HEALTH else DAY)
            ]
            if tasks or cases or (allowed and not room.tasks):
                heard = {task: one.last or UNTIMED for task, one in room.extents.items() if one.sources}
                unread = [
                    one for one in tasks if room.is_damaged or (one in room.extents and not room.extents[one].is_read)
                ]
                air = room.air if "rooms" in allowed else None
                seen[name] = overview.Room(
                    name, {task: heard.get(task) for task in tasks}, cases, air, unread, self.is_deaf(room)
                )
        return seen

    def everything(self) -> pl.DataFrame:
        """The headers of all episodes."""
        return pl.concat([pl.DataFrame(schema=HEADERS), *(room.headers for room in self.rooms.values())])

    def headers(self, viewer: Viewer) -> pl.DataFrame:
        """Of every episode that the viewer may see."""
        rooms, groups = self.rooms, dict[frozenset[areas.Area], list[pl.DataFrame]]()
        for name, room in rooms.items():
            groups.setdefault(viewer.areas(name), []).append(room.headers)
        found = [pl.concat(own).filter(pl.any_horizontal(*allowed)) for allowed, own in groups.items() if allowed]
        return pl.concat([pl.DataFrame(schema=HEADERS), *found])

    def _indexed(self, room: Room) -> Room:
        readings, run = Readings(room.folder), self.setup.run
        touched = stamp(room.folder / FOLDER / "listening")
        listening = touched[1] / 1e9 if touched else 0.0 if (room.folder / FOLDER / JOURNAL).exists() else None
        if (stamps := (stamp(readings.path), self.setup.version)) == room.stamps:
            return replace(room, listening=listening)
        try:
            extents = readings.extents()
        except HomeroomError:
            extents = {}
        schema = run.manifest.campus if run else None
        tasks = {name: schema.task_of(room.name, name) for name in schema.rooms.get(room.name, ())} if schema else {}
        tasks |= {name: one.task for name, one in extents.items() if one.last or name not in tasks}
        return replace(room, tasks=dict(sorted(tasks.items())), extents=extents, listening=listening, stamps=stamps)

    def _stored(self, room: Room, day: int, is_forced: bool) -> Room:
        store, before = Store(room.folder), room.version if isinstance(room.version, tuple) else (None, None)
        known = room.tasks, {task: one.sources for task, one in room.extents.items()}
        if (stamps := (stamp(store.path), day, known)) == before[0] and not is_forced:
            return room
        try:
            version = store.version(), known
            air = Air.of(store.tallies(since=day - 6))
            room = replace(room, air=air, version=(stamps, version), is_damaged=False)
            return room if version == before[1] else _with_episodes(room, store)
        except HomeroomError:
            return replace(room, is_damaged=True, version=None)


def _with_episodes(room: Room, store: Store) -> Room:
    actions: dict[str, list[Action]] = {}
    for action in store.actions():
        actions.setdefault(action.episode, []).append(action)
    room = replace(room, marks=store.marks(), actions=actions)
    states: dict[str, str] = {one.id: room.state(one) for one in store.some({*room.marks, *actions})}

    @cache
    def described(task: str, fields: str) -> tuple[tuple[str, ...], bool, list[bool], Extent | None]:
        """The last is given where the index has none of the episode's devices."""
        kind, severity, problem, column, sources, is_replaced = json.loads(fields)
        known = room.task(task)
        own, extent = areas.of_episode(known, kind, column), room.extents.get(known.name)
        is_unknown = extent and areas.is_personal(extent.task) and any(sources) and extent.sources.isdisjoint(sources)
        flags = [area in own for area in sorted(areas.AREAS)]
        return (known.name, kind, severity, problem), is_replaced, flags, extent if is_unknown else None

    rows = []
    for name, task, first, last, is_open, fields in store.headers():
        texts, is_replaced, flags, extent = described(task, fields)
        # An index that covers its time without its pupil shows that they have withdrawn their consent.
        if not (extent and (extent.first or 0) - DAY <= first <= (extent.last or math.inf) and extent.is_read):
            state = "replaced" if is_replaced else states.get(name, "new")
            rows.append((name, room.name, *texts, state, first, last, bool(is_open), *flags))
    headers = pl.DataFrame(rows, HEADERS, orient="row")
    end = pl.col("last")
    told = headers.filter(pl.col("severity") != "note", pl.col("state") != "replaced")
    recent = told.filter(pl.col("is_open") | (end == UNTIMED) | (end > end.max() - WEEK))
    return replace(room, headers=headers, recent=tuple(map(room.case, store.some(recent["id"]))))


@cache
def school_of(site: Site) -> School:
    return School(site)
