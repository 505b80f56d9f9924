"""Readings that were lost while `watch` was away, as the devices that report at a steady period show."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

REMEMBERED = 8  # readings from which a period is known
_SHORTEST = 0.1  # seconds; readings that are closer came in a burst
_JITTER = 0.2  # of a period
_UNNOTICED = 120  # seconds for which a lost connection may look open, or a device take to connect again

Stream = tuple[str, str]  # a series and, for bare values, their column


class Gap(NamedTuple):
    start: float  # seconds since 1970
    end: float
    reason: str


@dataclass
class _Awaited:
    period: float
    last: float  # the time of its latest reading that is sure
    undated: int = 0  # readings since then that waited in the queue, and have no time of their own


class Gaps:
    """One task's. It reports at most one gap for each absence."""

    def __init__(self) -> None:
        self._times: dict[Stream, deque[float]] = {}
        self._awaited: dict[Stream, _Awaited] = {}
        self._left = self._back = 0.0
        self._found: list[Gap] = []

    def recall(self, stream: Stream, times: Iterable[float]) -> None:
        self._times[stream] = deque(sorted({*self._times.get(stream, ()), *times}), REMEMBERED)

    def resume(self, left: float | None, back: float) -> None:
        """Note an absence, which began at the latest reading unless `left` says when."""
        latest = max((times[-1] for times in self._times.values() if times), default=back)
        self._left, self._back = latest if left is None else left, back
        self._awaited = {
            stream: _Awaited(period, times[-1])
            for stream, times in self._times.items()
            if (period := _period(times)) and self._left - times[-1] <= 1.5 * period + _UNNOTICED
        }

    def lose(self, reason: str) -> None:
        """Report the whole of the absence."""
        self._report(Gap(self._left, self._back, reason))

    def add(self, stream: Stream, time: float, *, undated: bool) -> None:
        """Take a new reading. An `undated` one waited in the queue, and `time` is only that of its arrival."""
        times = self._times.get(stream) or self._times.setdefault(stream, deque(maxlen=REMEMBERED))
        if undated:
            times.clear()
        if not times or time > times[-1]:
            times.append(time)
        if (one := self._awaited.get(stream)) is None:
            return
        if undated:
            one.undated += 1
            return
        # Readings due since the last, and those of them that fell in the absence. Over a long time only a count is
        # known, and the period's error adds up.
        due, due_away = (time - one.last) / one.period - 1, (min(time, self._back) - one.last) // one.period
        is_short = min(due + 0.25, due_away) - one.undated >= max(1, _JITTER * due_away if one.undated else 0)
        if is_short and self._left < time <= self._back + 1.5 * one.period + _UNNOTICED:
            reason = "readings that were due from a steady device while `watch` was away never came"
            self._report(Gap(one.last, time, reason))
        elif time > self._back:
            del self._awaited[stream]
        elif time > one.last:
            one.last, one.undated = time, 0

    def take(self) -> list[Gap]:
        found, self._found = self._found, []
        return found

    def _report(self, gap: Gap) -> None:
        self._found.append(gap)
        self._awaited = {}


def _period(times: Iterable[float]) -> float | None:
    """The time between readings, if at least three intervals, and all but one in five, agree on it."""
    steps = [later - earlier for earlier, later in pairwise(times)]
    if len(steps) < 3 or (period := median(steps)) < _SHORTEST:
        return None
    return period if sum(abs(step - period) > _JITTER * period for step in steps) <= len(steps) // 5 else None
