"""Devices' clocks: the times that they spell, and by how much each is off.

A reading's lag is its time of arrival less its stamp. A wrong clock gives every reading the same lag, whereas a
backlog arrives all at once, so that each of its readings has less lag than the one before.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from homeroom.episodes.episode import digest
from homeroom.live.notices import Notices
from homeroom.live.recording import replace

# All in seconds.
TOLERANCE = 120  # a clock that is off by no more is left alone
_EARLIEST, _LATEST = 946_684_800, 4_102_444_800  # 2000 and 2100; a clock that was not set counts up from 1970
_STEADY = 10  # for how long a lag must hold to be the clock's
_HALF_HOUR, _NEAR = 1800, 30  # a lag so near to a multiple of half an hour is that of another zone
_FACTORY_ZONES = (0, 3600)  # east of UTC: most boards', and Tasmota's
_STOPPED = 3  # further readings, all different, under one stamp

_SAVED = TypeAdapter(dict[str, tuple[FiniteFloat, FiniteFloat | None]])


class Stamp(NamedTuple):
    seconds: float  # since 1970
    zone: float | None  # seconds east of UTC, if the device named no zone and the campus's was assumed


def read_stamp(spelt: Any, zone: ZoneInfo, now: float) -> Stamp | None:
    """None where a device's clock is absent or not set."""
    east = None
    try:
        if isinstance(spelt, str) and not spelt.replace(".", "").isdigit():
            time = datetime.fromisoformat(spelt)
            if time.tzinfo is None:
                time, again = time.replace(tzinfo=zone), time.replace(tzinfo=zone, fold=1)
                # In the hour that comes twice, the second pass is meant once it has begun.
                time = again if time.timestamp() < again.timestamp() <= now + TOLERANCE else time
                east = offset.total_seconds() if (offset := time.utcoffset()) else 0.0
            seconds = time.timestamp()
        else:
            seconds = float(spelt)
            while 1e11 <= seconds < 1e20:  # milliseconds, microseconds or nanoseconds
                seconds /= 1000
    except ValueError, TypeError, OverflowError:
        return None
    return Stamp(seconds, east) if _EARLIEST <= seconds < _LATEST else None


class _Seen(NamedTuple):
    stamp: float
    arrival: float


@dataclass
class _Clock:
    offset: float = 0.0  # what its stamps lack
    zone: float | None = None  # that was assumed of the stamp which gave the offset
    is_known: bool = False  # it has been right, so that a reading with an old stamp is probably old
    is_guess: bool = False  # the offset rests on one reading
    latest: _Seen | None = None
    odd: _Seen | None = None  # the first of the latest readings whose lag the offset does not explain
    repeats: int = 0  # of the latest stamp

    def shift(self, stamp: Stamp) -> float:
        """A clock in a zone of its own does not follow the campus into summer time."""
        if self.offset and stamp.zone is not None and self.zone is not None:
            return self.offset + stamp.zone - self.zone
        return self.offset


class Clocks:
    """One task's clocks, by series. Those that are off are kept in `path`, under digests."""

    def __init__(self, path: Path, notices: Notices) -> None:
        self._path, self._notices, self._clocks = path, notices, dict[str, _Clock]()
        self._off: dict[str, tuple[float, float | None]] = {}
        with suppress(FileNotFoundError, ValidationError):  # they are soon learnt again
            self._off = _SAVED.validate_json(path.read_bytes())
        self._saved = dict(self._off)

    @property
    def wrong(self) -> int:
        return len(self._off)

    def recall(self, recorded: Collection[str]) -> None:
        """Take up the clocks of the series that have been recorded, and forget all others."""
        self._clocks = {
            series: self._clocks.get(series) or _Clock(*self._off.get(digest(series), (0.0, None)), is_known=True)
            for series in recorded
        }
        self._off = {digest(series): (one.offset, one.zone) for series, one in self._clocks.items() if one.offset}
        for offset, _ in self._off.values():
            self._report(offset)

    def time(self, series: str, stamp: Stamp, now: float) -> float | None:
        """When a reading was taken, or None if its stamp cannot say."""
        if (clock := self._clocks.get(series)) is None:
            shift = 0.0
        elif clock.repeats >= _STOPPED and clock.latest and stamp.seconds == clock.latest.stamp:
            return None
        else:
            shift = clock.shift(stamp)
        ahead = stamp.seconds + shift - now
        if ahead <= TOLERANCE:
            return stamp.seconds + shift
        was_set_right = stamp.seconds <= now + TOLERANCE and ahead > shift / 2
        return stamp.seconds if was_set_right else None

    def compare(self, series: str, stamps: list[Stamp], now: float, *, prompt: bool) -> bool:
        """Learn from a series' new readings that arrived together, and say whether they show it to be alive `now`.

        None of them may be retained, or known to have waited. `prompt` says that they are known not to have.
        """
        clock = self._clocks.get(series) or self._clocks.setdefault(series, _Clock())
        stamp = max(stamps, key=lambda one: one.seconds)
        lag, shift, before = now - stamp.seconds, clock.shift(stamp), clock.latest
        clock.latest = _Seen(stamp.seconds, now)
        if abs(lag - shift) <= TOLERANCE:
            clock.is_known, clock.is_guess, clock.odd, clock.repeats = True, False, None, 0
            if shift != clock.offset:
                self._set(series, shift, stamp)
            return True
        if before and stamp.seconds == before.stamp:
            clock.repeats += now - before.arrival >= 1
            if clock.repeats >= _STOPPED:
                self._notices.give("a device's clock has stopped, so its readings take their time of arrival.")
            return clock.repeats >= _STOPPED
        clock.repeats = 0
        span = stamp.seconds - min(one.seconds for one in stamps)
        is_burst = span > TOLERANCE or bool(before and stamp.seconds - before.stamp > 2 * (now - before.arrival) + 2)
        if abs(lag) <= TOLERANCE and (shift > 0 or not is_burst):
            self._set(series, 0.0, stamp)
            return True
        if clock.is_guess and lag < shift:
            self._set(series, 0.0, stamp)
        if not is_burst and _is_other_zone(clock, stamp, lag, prompt):
            self._set(series, _whole(lag), stamp)
            clock.is_guess = True
            return True
        was_odd = clock.odd is not None
        # A device that sends its readings in batches is late by up to the length of one.
        if _is_steady(clock, lag, now) and not 0 < lag <= span + TOLERANCE:
            self._set(series, _whole(lag), stamp)
            return True
        if lag < shift:
            self._notices.give("a device's clock is ahead, so its readings take their time of arrival for now.")
            return True
        keeps_coming = was_odd and before is not None and now - before.arrival >= _STEADY
        return not is_burst and (keeps_coming or not clock.is_known)

    def save(self) -> None:
        if self._off != self._saved:
            replace(self._path, _SAVED.dump_json(self._off))
            self._saved = dict(self._off)

    def _set(self, series: str, offset: float, stamp: Stamp) -> None:
        clock = self._clocks[series]
        clock.offset, clock.zone, clock.is_known, clock.is_guess, clock.odd = offset, stamp.zone, True, False, None
        if offset:
            self._off[digest(series)] = offset, stamp.zone
            self._report(offset)
        else:
            self._off.pop(digest(series), None)

    def _report(self, offset: float) -> None:
        hours, minutes = divmod(round(abs(offset) / 60), 60)
        size = " ".join(f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count)
        self._notices.give(
            f"a device's clock is {size} {'behind' if offset > 0 else 'ahead'}, so its times are corrected. "
            "Set its time and zone, and check `timezone` in homeroom.toml."
        )


def _whole(lag: float) -> float:
    """To the second, or to the half hour where that is near."""
    zoned = round(lag / _HALF_HOUR) * _HALF_HOUR
    return float(zoned if abs(lag - zoned) <= _NEAR else round(lag))


def _is_other_zone(clock: _Clock, stamp: Stamp, lag: float, prompt: bool) -> bool:
    """Whether one reading is enough: a local time of some other zone, which no wait is likely to explain."""
    if stamp.zone is None or (whole := _whole(lag)) % _HALF_HOUR:
        return False
    east = stamp.zone - whole
    return -12 * 3600 <= east <= 14 * 3600 and (prompt or lag < 0 or (east in _FACTORY_ZONES and not clock.is_known))


def _is_steady(clock: _Clock, lag: float, now: float) -> bool:
    """Whether the lag has held for long enough. If it has changed, it is timed afresh."""
    if clock.odd:
        elapsed, change = now - clock.odd.arrival, lag - (clock.odd.arrival - clock.odd.stamp)
        if abs(change) <= min(2 + elapsed / 10, TOLERANCE / 2):
            return elapsed >= _STEADY
    clock.odd = clock.latest
    return False
