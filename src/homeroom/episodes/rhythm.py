"""Silence, by each device's own rhythm: the hours of school days and of other days at which it usually reports."""

import math
from collections.abc import Iterator
from datetime import date, datetime
from functools import lru_cache
from itertools import count, pairwise
from statistics import median
from zoneinfo import ZoneInfo

import numpy as np

from homeroom.episodes.memory import Device
from homeroom.episodes.rows import Rows, firsts
from homeroom.experts.context import profile
from homeroom.scoring.timeline import DAY, HOUR

GIVEN_UP = 31 * DAY  # a device that has been silent for so long is taken to be retired
_REMEMBERED = 14  # days with readings
_LONGEST_REST = 8  # days; a longer pause was a fault or the holidays, and is no part of a rhythm
_ALL_DAY = 2**24 - 1
_DOUBT = math.log(1000)  # a silence is a fault once the device's rhythm gives it less than this chance in one
_MISSED = 4  # readings of a device that reports around the clock
_SCHOOL = (8, 16)  # hours
_AWAY = 3  # whole school days, for what pupils carry


class Rhythm:
    def __init__(self, zone: str, holidays: tuple[date, ...], minutes: float | None, *, is_worn: bool) -> None:
        """`minutes` is a declared patience, which holds at any hour; with 0, silence is never a fault."""
        self._zone, self._declared, self.is_worn = ZoneInfo(zone), None if minutes is None else 60 * minutes, is_worn
        self._holidays = holidays
        self.is_deaf = minutes == 0
        self.least = min(self._declared or HOUR, HOUR)  # no shorter pause is a silence

    def learn(self, rows: Rows, devices: list[Device]) -> Iterator[tuple[int, float]]:
        """Take in the rows. Before each that ends a pause, yield its source's index and its time."""
        steps = np.diff(rows.times, prepend=0.0)
        steps[rows.starts] = rows.times[rows.starts] - [device.last for device in devices]
        hours = (rows.clocks // HOUR).astype(np.int64)
        starts = np.flatnonzero(firsts(rows.who) | firsts(hours) | (steps > self.least))
        lasts = rows.times[np.append(starts[1:], len(rows)) - 1]
        columns = rows.who[starts], rows.times[starts], steps[starts], hours[starts], lasts
        for who, time, step, hour, last in zip(*(column.tolist() for column in columns), strict=True):
            device, (day, bit) = devices[who], divmod(hour, 24)
            if step > self.least and device.last:
                yield who, time
            if not device.hours.get(day, 0) >> bit & 1:
                if day not in device.hours:
                    device.hours = dict(sorted(device.hours.items())[-_REMEMBERED:])
                device.hours[day] = device.hours.get(day, 0) | 1 << bit
                if device.last and step > 0:
                    device.steps = [*device.steps[-4:], step]
            device.last = max(device.last, last)

    def deadline(self, device: Device, last: float, until: float = math.inf) -> float:
        """When a device that was `last` heard has been silent for too long. It need not be exact beyond `until`."""
        if self._declared is not None:
            return last + (self._declared or math.inf)
        shift = self.clock(last) - last
        today = int((last + shift) // DAY)
        if self.is_worn:
            days = (day for day in count(today + 1) if not self.is_off(day))
            return ([next(days) for _ in range(_AWAY)][-1] + 1) * DAY - shift
        # Its first day began, and its last one ended, at any hour.
        pauses = pairwise(sorted(device.hours))
        whole = [
            day for one, other in pauses for day in range(one, other if other - one <= _LONGEST_REST else one + 1)
        ][1:]
        known: dict[bool, list[int]] = {False: [], True: []}
        for day in whole:
            known[self.is_off(day)].append(device.hours.get(day, 0))
        if all(bits == _ALL_DAY for days in known.values() for bits in days):
            return last + max(HOUR, _MISSED * median(device.steps or [0]))
        chances = {off: _surprises(days) for off, days in known.items()}
        surprise = 0.0
        for hour in range(int((last + shift) // HOUR) + 1, int((min(until, last + GIVEN_UP) + shift) // HOUR)):
            if (surprise := surprise + chances[self.is_off(hour // 24)][hour % 24]) >= _DOUBT:
                return (hour + 1) * HOUR - shift
        return math.inf

    def clock(self, time: float) -> float:
        """By the campus's wall clock."""
        offset = datetime.fromtimestamp(time, self._zone).utcoffset()
        return time + (offset.total_seconds() if offset else 0.0)

    def in_school(self, clocks: np.ndarray) -> np.ndarray:
        days, hours = np.divmod(clocks // HOUR, 24)
        return (hours >= _SCHOOL[0]) & (hours < _SCHOOL[1]) & ~profile.is_off(days, self._holidays)

    def may_be_night(self, device: Device, last: float, back: float) -> bool:
        """Whether a pause that is over could be the first night or weekend of a device whose rhythm is unknown."""
        first, final = (int(self.clock(time) // DAY) for time in (last, back))
        is_night = first < final <= first + _LONGEST_REST and all(map(self.is_off, range(first + 1, final)))
        return is_night and self._declared is None and len(device.hours) < 3

    def is_off(self, day: int) -> bool:
        return _is_off(day, self._holidays)


@lru_cache(maxsize=4096)
def _is_off(day: int, holidays: tuple[date, ...]) -> bool:
    return bool(profile.is_off(day, holidays))


def _surprises(days: list[int]) -> list[float]:
    """For each hour of such a day, minus the logarithm of the chance that it has no reading."""
    reported = (np.array(days, np.int64)[:, None] >> np.arange(24) & 1).sum(axis=0)
    return (-np.log1p(-reported / (len(days) + 1))).tolist()
