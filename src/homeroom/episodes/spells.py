"""Stretches of a device's readings in which something holds, followed from one batch to the next."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from homeroom.episodes.rows import Rows, firsts
from homeroom.scoring.timeline import HOUR

LONGEST_STEP = 3 * HOUR  # a longer gap between readings, such as a night, counts as this much
_UNTIMED_STEP = 600  # seconds that a row without a time stands for


@dataclass
class Spell:
    code: float  # that all of its readings share
    start: float
    end: float
    seconds: float
    count: int
    peak: float
    is_long: bool  # enough to be told


class Length(NamedTuple):
    """How long a spell must last."""

    seconds: float = 0
    readings: int = 1
    longest_gap: float = math.inf


class Found(NamedTuple):
    who: int
    spell: Spell
    known: float  # the time of the first reading of this batch at which it was long enough
    rows: np.ndarray  # this batch's part of it
    long: np.ndarray  # those of `rows` at which it was long enough


def follow(
    rows: Rows, at: np.ndarray, codes: np.ndarray, values: np.ndarray, length: Length, carried: dict[str, Spell]
) -> Iterator[Found]:
    """The long enough runs of equal `codes`, which are NaN outside any spell, among the rows `at`.

    A spell's peak is its greatest of `values`. `carried` has each source's last spell, and is brought up to date.
    """
    if not len(at) or not (carried or (codes == codes).any()):
        return
    who, times = rows.who[at], rows.times[at]
    new, steps = firsts(who), np.diff(times, prepend=times[0])
    joined = ~new & ~firsts(codes)
    before: dict[int, Spell] = {}
    for row in np.flatnonzero(new).tolist():
        if (spell := carried.pop(rows.sources[who[row]], None)) and spell.code == codes[row]:
            before[row], joined[row], steps[row] = spell, True, times[row] - spell.end
    joined &= steps <= length.longest_gap
    steps = np.where(joined, steps.clip(0, LONGEST_STEP) if rows.is_timed else _UNTIMED_STEP, 0)

    opens = new | ~joined
    starts, run = np.flatnonzero(opens), np.cumsum(opens) - 1
    ends = np.append(starts[1:], len(at))
    before = {row: spell for row, spell in before.items() if joined[row]}
    lasted, counted = np.zeros(len(at)), np.zeros(len(at), int)
    for row, spell in before.items():
        lasted[row], counted[row] = spell.seconds, spell.count
    total = np.cumsum(steps)
    seconds = total - (total - steps - lasted)[starts][run]
    counts = np.arange(1, len(at) + 1) - (starts - counted[starts])[run]
    is_long = (seconds >= length.seconds - 1e-3) & (counts >= length.readings) & ~np.isnan(codes)

    is_last = np.append(new[1:], True)[ends - 1] & ~np.isnan(codes[starts])
    for one in np.flatnonzero(is_long[ends - 1] | is_last).tolist():
        first, last, earlier = int(starts[one]), int(ends[one]) - 1, before.get(int(starts[one]))
        peak = max(float(values[first : last + 1].max()), earlier.peak if earlier else -math.inf)
        start, end = earlier.start if earlier else times[first], max(times[last], earlier.end if earlier else 0)
        spell = Spell(
            float(codes[first]),
            float(start),
            float(end),
            float(seconds[last]),
            int(counts[last]),
            peak,
            bool(is_long[last]),
        )
        if is_last[one]:
            carried[rows.sources[who[first]]] = spell
        if spell.is_long:
            own, long = at[first : last + 1], at[first : last + 1][is_long[first : last + 1]]
            yield Found(int(who[first]), spell, float(rows.times[long[0]]), own, long)
