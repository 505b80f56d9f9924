"""What needs doing, and how each room stands. The console's first page and the report are both made from this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from itertools import count
from typing import Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo

from homeroom.campus.schema import Task
from homeroom.campus.settings import Settings
from homeroom.episodes.air import Tally
from homeroom.episodes.areas import AREAS, Area, of_column, within
from homeroom.episodes.episode import UNTIMED, Episode
from homeroom.reporting.listing import Wording

State = Literal["new", "acknowledged", "confirmed", "dismissed"]
Status = Literal["urgent", "today", "unheard", "handled", "fine"]  # worst first
STATUSES: tuple[Status, ...] = get_args(Status)
_NEAR = 900  # seconds


class Air(NamedTuple):
    """Hours."""

    measured: float
    above_1000: float
    above_1500: float

    @classmethod
    def of(cls, tallies: Iterable[Tally]) -> Air | None:
        """On each day a room has the hours of its worst working sensor."""
        days: dict[int, dict[str, list[Tally]]] = {}
        for tally in tallies:
            days.setdefault(tally.day, {}).setdefault(tally.source, []).append(tally)
        worst = (
            sum(max(sum(getattr(one, name) for one in own) for own in day.values()) for day in days.values())
            for name in cls._fields
        )
        return cls(*worst) if days else None


@dataclass(frozen=True)
class Case:
    """An episode, as one reader may see it."""

    episode: Episode
    task: Task
    state: State = "new"
    areas: frozenset[Area] = AREAS
    cause: Episode | None = None  # another that accounts for it

    @property
    def heading(self) -> tuple[str, str]:
        """The problem and the severity under which it is listed."""
        told = self.cause or self.episode
        return told.problem, told.severity

    def weight(self, due: float) -> tuple[object, ...]:
        """Greater for what comes first: by severity, then what has gone on since `due`, then by gravity."""
        episode = self.episode
        severity, is_sure, *rest = episode.gravity
        is_current = episode.is_open or episode.last >= due
        return self.cause is None, severity, is_current, is_sure, episode.is_open and not is_sure, *rest

    def reasons(self, words: Wording) -> list[str]:
        """The one that names the problem first."""
        episode = self.episode
        parts = within(words.say.hidden(episode.reason, self.task), self.task, self.areas)
        parts.sort(key=lambda part: not part.startswith(f"{episode.column} "))
        if parts and episode.kind == "limit" and episode.peak is not None and episode.level is not None:
            side, column = "above" if episode.peak > episode.level else "below", words.say.column(episode.column)
            return [words.say.plain(f"overview.{side}", column=column, peak=episode.peak, level=episode.level)]
        if parts and episode.kind == "silent" and not episode.is_open and episode.start:
            return [words.say.plain("overview.silent", time=words.say.span(episode.last - episode.first))]
        told = [words.say.retold(part) for part in parts]
        return told or [words.say.plain("overview.withheld" if episode.reason else "overview.erased")]


@dataclass(frozen=True)
class Room:
    name: str
    heard: Mapping[str, float | None]  # by task: the time of its last reading, 0 if they have none, or None without any
    cases: Sequence[Case] = ()  # but no notes
    air: Air | None = None
    unread: Sequence[str] = ()  # the tasks of which some file cannot be read
    is_deaf: bool = False  # its feed is lost, so what was last heard says nothing of now


@dataclass(frozen=True)
class Standing:
    room: Room
    status: Status
    cases: list[Case]  # those behind its status, worst first
    unheard: list[str]  # tasks

    @property
    def last(self) -> float | None:
        return max(filter(None, self.room.heard.values()), default=None)

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(case.heading[0] for case in self.cases))


@dataclass
class Job:
    """One problem, at one severity, with the cases of each room that has it. The worst come first."""

    problem: str
    severity: str
    rooms: dict[str, list[Case]] = field(default_factory=dict)


@dataclass(frozen=True)
class Overview:
    jobs: list[Job]
    in_hand: list[Job]
    rooms: list[Standing]  # worst first

    def count(self, *statuses: Status) -> int:
        return sum(one.status in statuses for one in self.rooms)


def overview(rooms: Iterable[Room], due: float) -> Overview:
    """A task that has given no reading since `due` is unheard."""
    standings = [_standing(replace(room, cases=_with_causes(room.cases)), due) for room in rooms]
    standings.sort(key=lambda one: one.room.name)
    standings.sort(
        key=lambda one: (-STATUSES.index(one.status), [case.weight(due) for case in one.cases[:1]]), reverse=True
    )
    cases = [case for one in standings for case in one.room.cases]
    in_hand = (case for case in cases if case.state in ("acknowledged", "confirmed"))
    return Overview(_jobs([case for case in cases if case.state == "new"], due), _jobs(in_hand, due), standings)


def _standing(room: Room, due: float) -> Standing:
    """Dismissing a silence does not make a room heard."""
    cases = sorted(room.cases, key=lambda case: case.weight(due), reverse=True)
    silent = {case.episode.task for case in cases if case.episode.is_open and case.episode.kind in ("silent", "dead")}
    unheard = [task for task, last in room.heard.items() if last is None or UNTIMED < last < due or task in room.unread]
    unheard = [*room.heard] if room.is_deaf else unheard
    if new := [case for case in cases if case.state == "new"]:
        return Standing(room, "urgent" if new[0].episode.severity == "urgent" else "today", new, unheard)
    held = [case for case in cases if case.state != "dismissed" and case.episode.is_open]
    if unheard or silent or not room.heard:
        return Standing(room, "unheard", held, unheard or sorted(silent))
    return Standing(room, "handled" if held else "fine", held, [])


def previous_school_day(now: float, settings: Settings) -> float:
    """Its start. Many sensors, and all that pupils carry, rest at night and on days off."""
    zone = ZoneInfo(settings.timezone)
    days = (datetime.fromtimestamp(now, zone).date() - timedelta(back) for back in count(1))
    day: date = next(day for day in days if day.weekday() < 5 and day not in settings.holidays)
    return datetime.combine(day, time(), zone).timestamp()


def _with_causes(cases: Sequence[Case]) -> list[Case]:
    """While a room is jammed, its devices' traffic is odd in every way. That is one thing to do, and not several."""
    jams = [case for case in cases if case.episode.problem == "interference" and case.state != "dismissed"]

    def cause(case: Case) -> Episode | None:
        one = case.episode
        if not jams or one.kind != "unusual" or one.problem == "interference" or one.severity == "urgent":
            return None
        during = [
            jam for jam in jams if jam.episode.first - _NEAR <= one.first and one.last <= jam.episode.last + _NEAR
        ]
        is_traffic = one.start and of_column(case.task, one.column) == "devices"
        return next((jam.episode for jam in during if is_traffic and jam.state == case.state), None)

    return [replace(case, cause=found) if (found := cause(case)) else case for case in cases]


def _jobs(cases: Iterable[Case], due: float) -> list[Job]:
    jobs: dict[tuple[str, str], Job] = {}
    for case in sorted(cases, key=lambda case: case.weight(due), reverse=True):
        key = case.heading
        jobs.setdefault(key, Job(*key)).rooms.setdefault(case.episode.room, []).append(case)
    return list(jobs.values())
