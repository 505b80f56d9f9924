"""An episode, and the signs that it is made of. Times are in seconds since 1970. Nothing here spells an id."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import NamedTuple, get_args
from zoneinfo import ZoneInfo

from homeroom.campus.settings import EpisodeKind, Severity
from homeroom.scoring.timeline import HOUR

GAP = HOUR  # signs closer than this are one episode, as thresholds assume
UNTIMED = 0.0  # stands for the time of a row that has none
HEALTH = ("silent", "dead", "stuck", "implausible")


def rank(severity: Severity) -> int:
    return get_args(Severity).index(severity)


@lru_cache(maxsize=16_384)
def digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Sign:
    """Evidence of a problem at one device, from `start` to `end`."""

    kind: EpisodeKind
    problem: str  # its key in the table of problems
    severity: Severity
    source: str  # the digest of the device's id, else of the pupil's
    known: float  # when it became evident
    start: float
    end: float
    reason: str
    column: str = ""
    peak: float | None = None
    direction: int = 0  # 1 where a higher peak is worse, and -1 where a lower one is
    level: float | None = None  # the limit that was passed
    strength: float = 0.0  # by how much a score passed the threshold
    shared: bool = False  # whether the problem is the room's, whichever devices show it
    readings: int = 0
    rows: Sequence[int] = ()  # in the table at hand
    person: str = ""  # the digest of the pupil's id, since a device may be handed on


class Part(NamedTuple):
    """One device's stretch beyond a limit."""

    source: str
    start: float
    end: float
    peak: float
    level: float
    readings: int


@dataclass
class Episode:
    id: str
    room: str
    task: str
    kind: EpisodeKind
    problem: str
    severity: Severity
    reason: str
    zone: str | float  # its name, or seconds ahead of UTC
    spans: list[tuple[float, float]]  # one for each time that it came
    place: str = ""  # what a sign must match to join it
    column: str = ""
    peak: float | None = None
    level: float | None = None
    strength: float = 0.0  # of its strongest sign
    readings: int = 0
    sources: list[str] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)  # of a limit, so that a broken sensor's can be taken back
    is_open: bool = True
    replaced: bool = False  # by an episode that explains it, as a broken sensor explains bad air

    @property
    def first(self) -> float:
        return self.spans[0][0]

    @property
    def last(self) -> float:
        return self.spans[-1][1]

    @property
    def count(self) -> int:
        return len(self.spans)

    @property
    def start(self) -> datetime | None:
        return self.clock(self.first)

    @property
    def end(self) -> datetime | None:
        """None while it goes on."""
        return None if self.is_open else self.clock(self.last)

    @property
    def gravity(self) -> tuple[int, bool, bool, float]:
        """Greater for what staff should see first."""
        lasted = sum(end - start for start, end in self.spans)
        is_sure = self.kind == "limit" or self.kind in HEALTH
        return rank(self.severity), is_sure, self.kind == "limit", lasted if is_sure else self.strength

    def clock(self, time: float) -> datetime | None:
        zone = ZoneInfo(self.zone) if isinstance(self.zone, str) else timezone(timedelta(seconds=self.zone))
        return None if time == UNTIMED else datetime.fromtimestamp(time, zone)
