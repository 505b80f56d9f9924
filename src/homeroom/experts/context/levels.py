"""Each device's level, which follows a lasting change and not an incident, and the changes that are worth telling."""

import numpy as np

from homeroom.experts.context import series
from homeroom.experts.context.medians import trailing
from homeroom.scoring.timeline import DAY, HOUR, Timeline, is_first

SPAN = 20 * HOUR  # of observed time; a median over it follows a change that has lasted for half as long
_SETTLED = 12 * HOUR  # for which a level must stay away before its change is told
_AHEAD = 2048  # samples that are searched at once for the next change


def levels(line: Timeline, residuals: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """(new rows, columns) the median residual of the device's samples that are `usable`, up to the row's quarter.

    It is 0 until the device has been observed for half of `SPAN`.
    """
    samples = line.samples[usable[line.samples]]
    if not len(samples):
        return np.zeros((len(line.new), residuals.shape[1]), residuals.dtype)
    clock = line.observed(samples)
    own = (np.searchsorted(samples, line.new, side="right") - 1).clip(0)
    asked, back = np.unique(own, return_inverse=True)
    ripe = (line.series[samples[own]] == line.series[line.new]) & (_ages(line, samples, clock)[own] >= SPAN / 2)
    return np.nan_to_num(trailing(residuals[samples], clock, SPAN, asked))[back] * ripe[:, None]


def daily_move(line: Timeline, levels: np.ndarray) -> np.ndarray:
    """(columns,) how far (rows, columns) levels moved in a day of observed time, on four days in five."""
    samples = line.samples
    clock = line.observed(samples)
    if not len(later := np.flatnonzero(_ages(line, samples, clock) >= DAY + SPAN / 2)):
        return np.zeros(levels.shape[1])
    moves = levels[samples[later]] - levels[samples[np.searchsorted(clock, clock[later] - DAY)]]
    return np.quantile(np.abs(moves), 0.8, axis=0)


def changes(
    line: Timeline, what: str, levels: np.ndarray, start: np.ndarray | float, bar: np.ndarray | float
) -> np.ndarray:
    """(new rows, columns) the level that was last told, where a row tells a new one. Elsewhere NaN.

    A level is told when it has stayed over `bar` away from the last, whether it got there at once or drifted. A device
    starts from its first level, held within ±`start`.
    """
    samples, is_new = line.samples, np.zeros(len(line), bool)
    is_new[line.new] = True
    all_told, all_old = np.full((2, len(line.new), levels.shape[1]), np.nan, np.float32)
    if not len(fresh := np.flatnonzero(is_new[samples])):
        line.keep(what, all_told)
        return all_old
    ages = _ages(line, samples, clock := line.observed(samples))
    # New samples come in stretches. Each starts from its device's first level, or from what the sample before knows.
    opens = is_first(line.series[samples], ages >= SPAN / 2)[fresh]
    firsts = np.flatnonzero(opens | is_first(fresh - np.arange(len(fresh))))
    ends, now = np.r_[firsts[1:], len(fresh)], levels[samples[fresh]]
    known = line.recalled(what, samples[fresh[firsts] - 1])
    is_opening, initial = opens[firsts, None], now[firsts].clip(-start, start)
    told = np.repeat(np.where(is_opening, initial, known), ends - firsts, axis=0)
    old, bars = np.full(told.shape, np.nan), np.broadcast_to(bar, levels.shape[1])
    since = np.where(ages >= _SETTLED, np.searchsorted(clock, clock - _SETTLED), -1)
    for stretch, column in np.argwhere(np.logical_or.reduceat(np.abs(now - told) > bars, firsts)):
        turn, end = firsts[stretch], ends[stretch]
        while turn < end:
            ahead = fresh[turn : min(turn + _AHEAD, end)]
            first = max(np.searchsorted(clock, clock[ahead[0]] - _SETTLED), 0)
            gaps = levels[samples[first : ahead[-1] + 1], column] - told[turn, column]
            sides = np.sign(gaps) * (np.abs(gaps) > bars[column])
            runs = first + np.maximum.accumulate(np.arange(len(sides)) * is_first(sides))
            settled = (sides[ahead - first] != 0) & (runs[ahead - first] <= since[ahead])
            if settled.any():
                turn += settled.argmax()
                old[turn, column], told[turn:end, column] = told[turn, column], now[turn, column]
            turn += 1 if settled.any() else len(ahead)
    rows = np.argsort(line.new)[(np.cumsum(is_new) - 1)[samples[fresh]]]
    all_told[rows], all_old[rows] = told, old
    line.keep(what, all_told)
    return all_old


def frozen(line: Timeline) -> np.ndarray:
    """(new rows, columns) whether the device's samples have had one value for all of `SPAN`."""
    samples = line.samples
    if not len(samples):
        return np.zeros((len(line.new), line.numbers.shape[1]), bool)
    clock, own = line.observed(samples), (np.searchsorted(samples, line.new, side="right") - 1).clip(0)
    firsts = own[:, None] - series.repeats(line, samples)[own]
    return clock[own, None] - clock[firsts] >= SPAN


def significant(shifts: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Nothing of a shift within the noise, all of one beyond twice that, and a part in between."""
    return shifts * (np.abs(shifts) / noise.astype(shifts.dtype) - 1).clip(0, 1)


def _ages(line: Timeline, samples: np.ndarray, clock: np.ndarray) -> np.ndarray:
    """(samples,) for how long each one's device had been observed."""
    return clock - np.maximum.accumulate(clock * is_first(line.series[samples]))
