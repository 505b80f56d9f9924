"""The daily profile: what training found for the room, and how each device has lately differed from it."""

import datetime
from collections.abc import Iterator

import numpy as np

from homeroom.experts.context.medians import median, middle, ordered, padded
from homeroom.scoring.history import DAYS
from homeroom.scoring.timeline import DAY, HOUR, QUARTER, Timeline, earlier, is_first

SLOTS = DAY // QUARTER
_EPOCH = datetime.date(1970, 1, 1)  # a Thursday


def slots(line: Timeline, holidays: tuple[datetime.date, ...]) -> np.ndarray:
    """(rows,) the quarter of an hour on the local clock, counted on for days off. The last is for a missing time."""
    off = is_off(line.days, holidays)
    return np.where(line.timed, line.local % DAY // QUARTER + SLOTS * off, 2 * SLOTS)


def is_off(days: np.ndarray | int, holidays: tuple[datetime.date, ...] = ()) -> np.ndarray:
    """Whether each of these days since 1970 is at a weekend, or a holiday."""
    return ((days + 3) % 7 >= 5) | np.isin(days, [(day - _EPOCH).days for day in holidays])


def met(slots: np.ndarray) -> np.ndarray:
    """(2 * SLOTS + 1,) whether these rows have each slot's hour and kind of day. A stray row is not enough."""
    counts = np.bincount(slots // 4, minlength=SLOTS // 2 + 1)[:-1]
    return np.r_[np.repeat(counts >= min(2, np.median(counts[counts > 0])), 4), False]


def at(line: Timeline, slots: np.ndarray, profile: np.ndarray, met: np.ndarray, phase: float) -> np.ndarray:
    """(rows, columns) the profile, drawn straight between slots whose rows came `phase` seconds into them."""
    past = (line.local % QUARTER - phase) * line.timed / QUARTER
    if not past.any():
        return profile[slots]
    beside = slots - slots % SLOTS + (slots + np.sign(past).astype(int)) % SLOTS
    return profile[slots] + (np.abs(past) * met[beside])[:, None] * (profile[beside] - profile[slots])


def fit(z: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Medians by hour, then by quarter, then by kind of day. Each refines the last as far as its rows allow."""
    every, profile = np.arange(2 * SLOTS), np.zeros((2 * SLOTS + 1, z.shape[1]), np.float32)
    z, slots = z[slots < 2 * SLOTS].astype(np.float32), slots[slots < 2 * SLOTS]
    for cells in (every % SLOTS // 4, every % SLOTS, every // 4, every) if len(z) else ():
        profile[:-1] += _effects(z - profile[slots], cells[slots])[cells]
    return profile.astype(float)


def corrections(
    line: Timeline, slots: np.ndarray, rests: np.ndarray, trained: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(new rows, columns) the median of `rests` at this time on the device's last days of this kind.

    Also (new rows,) whether the time is known: it is if `trained`, or once two of those days have had it.
    """
    samples = line.samples[np.argsort(slots[line.samples] // SLOTS, kind="stable")]
    if not len(samples):
        return np.zeros((len(line.new), rests.shape[1]), rests.dtype), trained[line.new]
    owners = 2 * line.series[samples] + slots[samples] // SLOTS
    opens = is_first(owners, line.days[samples])
    days = np.cumsum(opens) - 1
    clock = np.maximum.accumulate(2 * DAY * days + line.local[samples] % DAY)  # it stands still when clocks go back

    turns = np.empty(len(line), np.intp)
    turns[samples] = np.arange(len(samples))
    own = line.samples[(np.searchsorted(line.samples, line.new, side="right") - 1).clip(0)]
    asked, back = np.unique(turns[own], return_inverse=True)
    before = earlier(days[asked], owners[opens], DAYS)
    times = 2 * DAY * before + (clock[asked] % DAY)[:, None]
    after = np.searchsorted(clock, times).clip(0, len(clock) - 1)
    nearest = np.where(times - clock[(after - 1).clip(0)] < clock[after] - times, (after - 1).clip(0), after)
    found = (before >= 0) & (clock[nearest] // HOUR == times // HOUR)

    def beside(step: int) -> np.ndarray:
        places = (nearest + step).clip(0, len(clock) - 1)
        return rests[samples[np.where(np.abs(clock[places] - clock[nearest]) < 3 * QUARTER, places, nearest)]]

    # The median of three neighbours takes out noise, and keeps the edge at which a lesson starts.
    first, middle, last = beside(-1), beside(0), beside(1)
    low, high = np.fmin(first, last), np.fmax(first, last)
    high = np.fmin(high, middle)
    values = np.fmax(low, high)
    values[~found] = np.nan
    # Until there are enough days, training speaks for the missing ones.
    values[np.isnan(values) & trained[samples[asked], None, None]] = 0
    known = trained[line.new] | ((found.sum(axis=1) >= 2)[back] & line.timed[line.new])
    return np.nan_to_num(median(values))[back] * known[:, None], known


def _effects(rests: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """(2 * SLOTS, columns) each cell's median, shrunk by as much of the medians' spread as chance explains."""
    medians, counts = np.zeros((2, 2 * SLOTS, rests.shape[1]), rests.dtype)
    for chosen, members in _members(cells):
        ascending, sizes = ordered(padded(rests).take(members, axis=0))
        medians[chosen], counts[chosen] = np.nan_to_num(middle(ascending, sizes)), sizes
    filled = np.count_nonzero(counts, axis=0)
    spare = counts.sum(axis=0) - filled
    # Of one row, from the mean distance. Cells of a single row cannot tell chance from pattern.
    chance = 2.5 * (np.fmax(np.abs(rests - medians[cells]), 0).sum(axis=0) / np.maximum(spare, 1)) ** 2
    pattern = np.maximum((counts * medians**2).sum(axis=0) - filled * chance, 0) / np.maximum(counts.sum(axis=0), 1)
    worth = counts * pattern * (spare >= filled / 2)
    return medians * worth / (worth + chance + 1e-12)


def _members(cells: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Cells of like size, and (cells, any) their rows, filled up with -1."""
    order, sizes = np.argsort(cells.astype(np.uint8), kind="stable"), np.bincount(cells)
    kinds = np.where(sizes * 8 > sizes.max(), 2, sizes > 0)
    for chosen in filter(len, (np.flatnonzero(kinds == kind) for kind in (1, 2))):
        turns = np.arange(sizes[chosen].max())
        places = (np.cumsum(sizes) - sizes)[chosen, None] + turns
        yield chosen, np.where(turns < sizes[chosen, None], order.take(places, mode="clip"), -1)
