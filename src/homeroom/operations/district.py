"""The district as its coordinator sees it: what is wrong with each server, and the rooms by their air and sensors."""

import math
import tomllib
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from importlib.metadata import version
from pathlib import Path
from zoneinfo import ZoneInfo

from homeroom.campus.settings import Problem, Settings
from homeroom.deploy.kit import COORDINATOR, Kit
from homeroom.deploy.report import Report, Sensors, machine_report
from homeroom.deploy.status import RoomStatus, Status, read_status
from homeroom.errors import HomeroomError
from homeroom.reporting.words import Words

RENEWAL = timedelta(days=30)  # before a certificate expires
SKEW = 120  # seconds
_STALE = timedelta(days=4)  # without a reading, as over a long weekend


@cache
def concerns() -> dict[str, Problem]:
    listed = tomllib.loads(Path(__file__).with_name("concerns.toml").read_text(encoding="utf-8"))
    return {name: Problem.model_validate(one) for name, one in listed.items()}


def is_nearly_full(report: Report) -> bool:
    return report.free_gb < 1 or (report.free_percent < 10 and report.free_gb < 20)


@dataclass(frozen=True)
class Server:
    name: str
    status: RoomStatus
    concerns: tuple[str, ...]  # gravest first

    @property
    def is_troubled(self) -> bool:
        return any(concerns()[one].severity != "note" for one in self.concerns)


@dataclass(frozen=True)
class Rank:
    room: str
    sensors: Sensors | None
    is_current: bool  # False for a room whose figures are old or missing, which must not pass for healthy


@dataclass(frozen=True)
class District:
    status: Status | None  # None until the coordinator has first run
    coordinator: Server
    edges: list[Server]  # worst first
    ranked: tuple[str, ...]  # the tasks
    ranking: list[Rank]  # worst first; empty unless the owner named tasks


def survey(kit: Kit, settings: Settings, now: datetime) -> District:
    try:
        status = read_status(kit.folder)
    except HomeroomError:
        status = None
    charter, patience = kit.card.charter, timedelta(minutes=settings.upkeep.silent_edge_minutes)
    rooms = {room: (status and status.rooms.get(room)) or RoomStatus(connected=False) for room in charter.rooms}
    # Nobody can be heard while the coordinator is away, and then the rooms need time to find it again.
    is_hearing = bool(status and status.running and now - (status.started or now) > patience)
    edges = [Server(room, one, _concerns(one, now, patience if is_hearing else None)) for room, one in rooms.items()]
    order = {name: place for place, name in enumerate(concerns())}
    edges.sort(key=lambda one: min(map(order.__getitem__, one.concerns), default=len(order)))
    edges.sort(key=lambda one: (not one.is_troubled, one.status.connected))

    own = machine_report(kit.folder, kit.card.expires)
    is_away = status is not None and not status.running and now - status.time > patience
    centre = RoomStatus(connected=bool(status and status.running), heard=status.time if status else None, report=own)
    coordinator = Server(COORDINATOR, centre, ("coordinator",) * is_away + _machine(own, now))
    ranked = charter.reporting.ranked if charter.reporting else ()
    ranking = sorted((_rank(room, one, now) for room, one in rooms.items() if ranked), key=_badness, reverse=True)
    return District(status, coordinator, edges, ranked, ranking)


def _concerns(room: RoomStatus, now: datetime, patience: timedelta | None) -> tuple[str, ...]:
    if room.heard is None:
        return ("absent",)
    silent = ("edge",) * (patience is not None and now - room.heard > patience)
    if (report := room.report) is None:
        return (*silent, "unreported")
    spent, most = report.spent, room.most_spent
    found = {
        "feed": report.is_listening is False,
        "ledger": bool(spent and most and spent.cost < most.cost * (1 - 1e-9) and spent.epsilon < most.epsilon),
        "upkeep": not report.is_kept_up,
        "clock": abs(room.skew) > SKEW,
        "version": report.version != version("homeroom"),
        "unready": spent is None,
        "untrained": report.trained is None,
    }
    named = {*silent, *_machine(report, now), *filter(found.get, found)}
    return tuple(name for name in concerns() if name in named)


def _machine(report: Report, now: datetime) -> tuple[str, ...]:
    return ("disk",) * is_nearly_full(report) + ("certificate",) * (report.expires - now < RENEWAL)


def _rank(name: str, room: RoomStatus, now: datetime) -> Rank:
    sensors = room.report.sensors if room.report else None
    return Rank(name, sensors, bool(room.connected and sensors and sensors.latest and now - sensors.latest < _STALE))


def _badness(rank: Rank) -> tuple[float, ...]:
    one = rank.sensors
    return (not rank.is_current, *((one.above_1500, one.faulty, one.above_1000) if one else (0, 0, 0)))


def with_concerns(settings: Settings) -> Settings:
    """So that alerts have their names and next steps."""
    episodes = settings.episodes.model_copy(update={"problems": concerns() | settings.episodes.problems})
    return settings.model_copy(update={"episodes": episodes})


def detail(concern: str, server: Server, settings: Settings, say: Words) -> str:
    """The fact behind one of a server's concerns."""
    room, zone = server.status, ZoneInfo(settings.timezone)
    facts: dict[str, object] = {"heard": room.heard and say.moment(room.heard.astimezone(zone))}
    facts |= {
        "skew": say.span(abs(room.skew)),
        "most": room.most_spent and math.ceil(100 * room.most_spent.epsilon) / 100,
    }
    if report := room.report:
        facts |= {"gb": report.free_gb, "percent": report.free_percent, "version": report.version}
        facts["expires"] = say.day(report.expires.astimezone(zone))
    return say.plain(f"concern.{concern}", **facts)
